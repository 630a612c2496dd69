//! What a member, a source or a newer KubeFleet would make of something, said before it comes to that.

use serde_json::{Value, json};

use super::hub::*;
use super::objects::*;
use super::overrides::stocked;
use super::table::*;
use crate::api::Scope;

const PLACEMENT: &str = "spec.placementName";

pub fn pairs(t: &mut Table) {
    fields(t);
    queries(t);
    newer_kubefleet(t);
    placements(t);
}

fn built_in(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec})
}

fn fields(t: &mut Table) {
    let release = |before: &Value, after: &Value| {
        let snapshots = [(0, before), (1, after)].map(|(at, it)| snapshot_of(at, &[widget("a"), it.clone()]));
        stocked().with_all(snapshots).create(run("first", "Run"))
    };
    let service = |port| built_in("v1", "Service", json!({"ports": [port]}));
    let plain = service(json!({"port": 80}));
    t.warns("run-field-dropped", PLACEMENT, "drops the nodePort of Service")
        .when(release(&plain, &service(json!({"port": 80, "nodePort": 30080}))))
        .but_not(release(&plain, &service(json!({"port": 81}))));

    let job = |image| {
        built_in(
            "batch/v1",
            "Job",
            json!({"template": {"spec": {"containers": [{"name": "m", "image": image}]}}}),
        )
    };
    t.warns("run-change-refused", PLACEMENT, "a change of spec.template in Job")
        .when(release(&job("m:1"), &job("m:2")))
        .but_not(release(&job("m:1"), &job("m:1").set("spec.parallelism", 2)));
}

fn queries(t: &mut Table) {
    let create = |query: &str| {
        let check = json!({"name": "errors", "requiredBefore": env("prod"), "source": "metrics", "query": query, "max": 1});
        hub().create(rollout_policy(json!({"checks": [check]})))
    };
    for (query, says) in [
        ("max by (cluster) (errors", "is not PromQL"),
        (r#"errors{app="{{ target }}"}"#, r#""{{ target }}" is not filled in"#),
        ("errors[5m]", "gives a range"),
        ("sum(errors) / sum(requests)", "Aggregate with by (cluster)"),
    ] {
        t.warns("check-query", "spec.checks[0].query", says)
            .when(create(query))
            .but_not(create(r#"max by (cluster) (errors{app=~"$placement"})"#));
    }
}

fn newer_kubefleet(t: &mut Table) {
    if t.has_loops {
        let gated = strategy().set("spec.deleteStageTasks", json!([{"type": "Approval"}]));
        t.denies("run-strategy-invalid", "spec.stagedRolloutStrategyName", r#"field "deleteStageTasks""#)
            .when(hub().with(gated).create(run("first", "Run")))
            .but_not(hub().create(run("first", "Run")));
    } else {
        let ask = |stage: &str| {
            let renamed =
                request().set("metadata.name", "first-before-delete").set("spec.targetStage", stage);
            hub_with_run("Run", Progress::AtGate).create(renamed)
        };
        t.denies("approval-identity", "metadata.name", "would never see this request")
            .when(ask("canary"))
            .but_not(ask("kubernetes-fleet.io/deleteStage"));
    }
}

fn placements(t: &mut Table) {
    let selecting = |count: usize| {
        let by_label = |at| widgets().set("labelSelector", json!({"matchLabels": {format!("l{at}"): "x"}}));
        hub()
            .without(placement())
            .create(placement().set("spec.resourceSelectors", Vec::from_iter((0..count).map(by_label))))
    };
    t.warns(
        "selector-may-overlap",
        "spec.resourceSelectors[1]",
        "The same goes for spec.resourceSelectors[2]",
    )
    .when(selecting(17))
    .but_not(selecting(1));
    if t.scope == Scope::Namespaced {
        let reserved = |kind| {
            empty_hub()
                .create(placement().set("metadata.namespace", "kube-system").set("spec.strategy.type", kind))
        };
        t.warns("placement-unwatched", "metadata.namespace", r#"does not watch namespace "kube-system""#)
            .when(reserved("RollingUpdate"))
            .but_not(reserved("External"));
    }
}
