//! Member clusters and evictions, around an active run.

use serde_json::json;

use super::hub::*;
use super::objects::Progress::*;
use super::objects::*;
use super::table::*;
use crate::api::Scope;
use crate::api::keys::CONFIRM_REMOVAL;
use crate::rules::Level;

pub fn pairs(t: &mut Table) {
    members(t);
    approved_runs(t);
    evictions(t);
}

fn approved_runs(t: &mut Table) {
    let mut spec = tuning("prod", "add", "/spec/zone", "${MEMBER-CLUSTER-LABEL-KEY-zone}")["spec"].take();
    spec["policy"]["overrideRules"][0]["clusterSelector"]["clusterSelectorTerms"][0]["labelSelector"] =
        json!({"matchLabels": {"tier": "gold"}});
    let snapshot = json!({"kind": "ResourceOverrideSnapshot", "metadata": {"name": "tune-0"}, "spec": spec});
    let prod = member("prod-1").label("zone", "east").label("tier", "gold");
    let hub_at = |state, progress| {
        let pinned = "status.stagesStatus.1.clusters.0.clusterResourceOverrideSnapshots";
        hub_with_run(state, progress)
            .with(snapshot.clone())
            .with(first_run(state, progress).set(pinned, ["tune-0"]))
    };
    for (key, value) in [("zone", "west"), ("tier", "tin")] {
        let relabel = |hub: Hub| hub.update(&prod, prod.label(key, value));
        for (harmful, harmless) in [
            (relabel(hub_at("Run", InProd)), relabel(hub_at("Run", AtGate))),
            (relabel(hub_at("Stop", InProd)), relabel(hub_at("Run", Succeeded))),
            (
                relabel(hub_at("Run", AtGate).with(approved_by("bob"))),
                hub_at("Run", InProd).update(&prod, prod.label("team", "a")),
            ),
        ] {
            t.denies(
                "cluster-changes-approved-run",
                "metadata.labels",
                "has been approved, and under these labels",
            )
            .when(harmful)
            .but_not(harmless);
        }
    }
}

fn members(t: &mut Table) {
    let dot_at = |at| hub().create(member(&format!("{}.b", "a".repeat(at))));
    t.denies("name-has-dot", "metadata.name", "Use a dash").when(dot_at(26)).but_not(dot_at(27));

    let rule = "cluster-change-aborts-run";
    let active = hub_with_run("Run", InCanary);
    let newcomer = member("prod-2");
    let planned = member("prod-1");
    let tainted = newcomer.set("spec.taints", json!([{"key": "new"}]));
    for harmless in [active.create(tainted), hub_with_run("Stop", InCanary).create(newcomer.clone())] {
        t.warns(rule, "metadata.name", "once the scheduler picks this cluster, that aborts run")
            .when(active.create(newcomer.clone()))
            .but_not(harmless);
    }
    t.warns(rule, "metadata.labels", "change the stages")
        .when(active.update(&planned, planned.label("env", "canary")))
        .but_not(active.update(&planned, planned.label("team", "canary")));
    t.warns(rule, "metadata.name", "removing this cluster aborts")
        .when(active.delete(planned.clone()))
        .but_not(active.delete(newcomer.clone()));

    // Only our loop can carry on past a change.
    let under = |changes| active.with(rollout_policy(json!({"fleetChanges": changes})));
    if t.has_loops {
        t.warns(rule, "metadata.name", r#"of placement "web""#)
            .when(under("Abort").delete(planned.clone()))
            .but_not(under("Tolerate").delete(planned));
    } else {
        t.warns(rule, "metadata.name", r#"of placement "web""#)
            .when(under("Tolerate").delete(planned))
            .but_not(under("Tolerate").delete(newcomer));
    }
}

fn evictions(t: &mut Table) {
    let rule = "eviction-aborts-run";
    let active = hub_with_run("Run", InCanary);
    let unless = if t.has_loops { "unless the scheduler picks" } else { "or leaves the cluster empty" };
    t.warns(rule, "spec.targetCluster", unless)
        .when(active.delete(bound("prod-1", 0)))
        .but_not(active.delete(unscheduled("prod-1")));
    if t.scope == Scope::Cluster {
        let level = if t.has_loops { Level::Warn } else { Level::Deny };
        t.finds(found(level, rule, "spec.clusterName", "aborts run"))
            .when(active.create(eviction("prod-1")))
            .but(
                active.create(eviction("prod-1").annotate(CONFIRM_REMOVAL, "drain")),
                [warning(rule, "spec.clusterName", "aborts run")],
            );
        let fixed = active.with(placement().set("spec.policy.placementType", "PickFixed"));
        for (invalid, field, says) in [
            (active.create(eviction("prod-2")), "spec.clusterName", "is not on cluster"),
            (fixed.create(eviction("prod-1")), "spec.placementName", "is PickFixed"),
        ] {
            t.finds(found(level, rule, "spec.clusterName", r#"off cluster "prod-1" aborts run "first""#))
                .when(active.create(eviction("prod-1")))
                .but(invalid, [denial("eviction-invalid", field, says)]);
        }
    }
}
