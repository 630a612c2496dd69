//! Release on change beside the real hub agent, with every default, and judged by what the real member has.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::flux::{Flux, example};
use super::releases::{on_real_member, settings};
use super::{NO_RUN_CONTROLLER, with_hub_agent, with_member};
use crate::admission::assert_says;
use crate::auto_release::{not_starting, run, runs, turn_on};
use crate::content::tuning;
use crate::support::{Client, GROUP, Gate, Hub, Scope, World, in_both_scopes, merged, wait_until};

fn in_both_modes(test: impl Fn(&Hub) + Sync) {
    let with = |agent_flags: &[&str], our_flags: &[&str]| {
        let hub = with_hub_agent(agent_flags, |sandbox| with_member(sandbox.arg("--clusters=4")));
        let _gate = Gate::start(&hub, our_flags);
        test(&hub);
    };
    std::thread::scope(|threads| {
        threads.spawn(|| with(&[], &["--auto-release"]));
        with(&[NO_RUN_CONTROLLER], &["--auto-release", "--loops=staged"]);
    });
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent, and Flux's kustomize-controller"]
fn commits_alone_take_an_application_through_a_burst_a_join_a_rollback_and_its_revert() {
    in_both_modes(|hub| {
        let mut world = World::empty(hub, Scope::Cluster, "flux");
        world.name = "shop".into();
        let real = json!({"apiVersion": "cluster.kubernetes-fleet.io/v1beta1", "kind": "MemberCluster", "metadata": {"name": "real-1"}});
        let other = merged(&real, json!({"metadata": {"name": "canary-1"}}));
        for cluster in [&real, &other] {
            hub.admin.patch(cluster, json!({"metadata": {"labels": {"env": "prod"}}})).ok();
        }
        let member = Client::from_kubeconfig(&hub.dir.join("member-kubeconfig"));
        let on_member = || member.get(&settings(&world))["data"].take();
        let arrives = |version: &str, colour: &str| {
            wait_until(version, on_member, |data| *data == json!({"version": version, "colour": colour}));
        };
        let mut flux = Flux::install(hub, "flux.yaml");
        let mut commit = |version: &str, colour: &str| {
            let mut files = BTreeMap::from(
                ["app/kustomization.yaml", "app/rollout.yaml"].map(|path| (path.to_owned(), example(path))),
            );
            files.insert(
                "app/shop.yaml".into(),
                example("app/shop.yaml").replace("\"1\"", &format!("\"{version}\"\n  colour: {colour}")),
            );
            flux.commit_files(files);
            flux.reports("ReconciliationSucceeded", "");
        };
        let approve = |run: &Value| {
            world.approve(&world.alice, &world.asks(run, "before", "prod")).ok();
            world.succeeds(run);
        };

        commit("1", "red");
        world.asks(&run(&world, 1), "before", "prod");
        assert_eq!(on_member(), Value::Null);
        approve(&run(&world, 1));
        arrives("1", "red");

        for version in ["2", "3", "4"] {
            commit(version, "red");
        }
        approve(&run(&world, 2));
        arrives("4", "red");

        // The member leaves the placement, and joins it again while version 5 waits.
        hub.admin.patch(&real, json!({"spec": {"taints": [{"key": "away", "effect": "NoSchedule"}]}})).ok();
        let spec = json!({"placementName": "shop", "clusterName": "real-1"});
        world.alice.create(&world.object("ResourcePlacementEviction", "away", spec)).ok();
        collect_garbage(&world, &member);
        commit("5", "red");
        world.asks(&run(&world, 3), "before", "prod");
        hub.admin.patch(&real, json!({"spec": {"taints": null}})).ok();
        arrives("4", "red");
        world.asks(&run(&world, 4), "before", "prod");
        assert_eq!(on_member()["version"], "4");
        approve(&run(&world, 4));
        arrives("5", "red");

        commit("bad", "red");
        approve(&run(&world, 5));
        arrives("bad", "red");
        world.cli(&["rollback", "shop"]).ok();
        approve(&world.run("rollback-1", "Run"));
        arrives("5", "red");
        commit("bad", "blue");
        assert_says(&not_starting(&world, "Refused"), &["data.version", "rolled back"]);
        commit("5", "blue");
        approve(&run(&world, 6));
        arrives("5", "blue");
        assert_eq!(runs(&world), ["rollback-1", "run-1", "run-2", "run-3", "run-4", "run-5", "run-6"]);
    });
}

/// The member has no controller that would delete what a deleted AppliedWork owns.
fn collect_garbage(world: &World, member: &Client) {
    let applied = json!({"apiVersion": format!("{GROUP}/v1beta1"), "kind": "AppliedWork", "metadata": {"name": "shop-work"}});
    wait_until(
        "the AppliedWork's deletion",
        || member.get(&applied),
        |it| it["metadata"]["deletionTimestamp"].is_string(),
    );
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}});
    member.patch(&namespace, json!({"metadata": {"ownerReferences": null}})).ok();
    member.delete(&settings(world)).ok();
    member.patch(&applied, json!({"metadata": {"finalizers": null}})).ok();
    wait_until(
        "the binding to go",
        || world.bindings(),
        |all| all.iter().all(|it| it["spec"]["targetCluster"] != "real-1"),
    );
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent"]
fn twelve_changes_to_objects_and_overrides_each_reach_the_member_by_one_run() {
    in_both_modes(|hub| {
        in_both_scopes(|scope| {
            let (world, member) = on_real_member(hub, scope, "flows", json!([]));
            turn_on(&world, "5m");
            world.succeeds(&run(&world, 1));
            for number in 2..=13 {
                let value = number.to_string();
                let field = if number % 3 == 0 { "mood" } else { "version" };
                let patch = json!({"op": "add", "path": "/data/mood", "value": value});
                let rule =
                    json!({"clusterSelector": {"clusterSelectorTerms": []}, "jsonPatchOverrides": [patch]});
                let tuned = merged(&tuning(&world, &[rule]), json!({"spec": {"placement": null}}));
                match (field, number) {
                    ("mood", 3) => world.alice.create(&tuned).ok(),
                    ("mood", _) => world.alice.patch(&tuned, tuned.clone()).ok(),
                    _ => world.edit_app(&value),
                };
                world.succeeds(&run(&world, number));
                assert_eq!(member.get(&settings(&world))["data"][field], value, "{}", world.name);
            }
            assert_eq!(runs(&world).len(), 13);
        });
    });
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent"]
fn a_new_value_of_a_label_that_an_override_reads_reaches_the_member() {
    in_both_modes(|hub| {
        in_both_scopes(|scope| {
            let (world, member) = on_real_member(hub, scope, "zoned", json!([]));
            let real = merged(&world.cluster("a-1"), json!({"metadata": {"name": "real-1"}}));
            let move_to = |zone: &str| {
                hub.admin.patch(&real, json!({"metadata": {"labels": {&world.name: zone}}})).ok();
            };
            let variable = format!("${{MEMBER-CLUSTER-LABEL-KEY-{}}}", world.name);
            let terms = json!([{"labelSelector": {"matchLabels": {"env": "staging"}}}]);
            let patch = json!({"op": "add", "path": "/data/zone", "value": variable});
            let rule =
                json!({"clusterSelector": {"clusterSelectorTerms": terms}, "jsonPatchOverrides": [patch]});
            move_to("1");
            world.alice.create(&merged(&tuning(&world, &[rule]), json!({"spec": {"placement": null}}))).ok();
            turn_on(&world, "5m");
            for number in 1..=3 {
                move_to(&number.to_string());
                world.succeeds(&run(&world, number));
                assert_eq!(
                    member.get(&settings(&world))["data"]["zone"],
                    number.to_string(),
                    "{}",
                    world.name
                );
            }
            assert_eq!(runs(&world).len(), 3);
        });
    });
}
