//! Clusters that join or return.

use serde_json::{Value, json};

use super::{at_gate, finish, not_starting, released, run, runs, version_on};
use crate::admission::assert_says;
use crate::policy::partial_freeze::freeze_of;
use crate::policy::{freeze, policy};

use crate::support::{Recorder, Scope, World, find_condition, in_both_scopes, wait_until};

#[track_caller]
fn gets(world: &World, cluster: &str, version: &str) {
    wait_until(cluster, || version_on(world, cluster), |it| it == version);
    let available = || find_condition(&world.binding(cluster)["status"], "Available")["status"].clone();
    wait_until("it to be available", available, |status| status == "True");
}

#[test]
fn a_joining_cluster_gets_its_stages_release_and_not_the_one_that_waits() {
    in_both_scopes(|scope| {
        let world = released(scope, "joins", "1h");
        let recorder = Recorder::start(&world);
        world.hub.hub_agent().create(&world.cluster("prod-2")).ok();
        gets(&world, "prod-2", "1");
        world.edit_app("2");
        at_gate(&world, 2);

        world.edit_app("3");
        not_starting(&world, "RunAhead");

        // That aborts the waiting run, and one of the same content takes its place.
        world.hub.hub_agent().create(&world.cluster("prod-3")).ok();
        gets(&world, "prod-3", "1");
        at_gate(&world, 3);
        assert_eq!(recorder.ever_on_snapshot(&world, 1), ["a-1"]);
        assert_eq!(version_on(&world, "a-1"), "2");
        finish(&world, 3);
        at_gate(&world, 4);
        assert_eq!(world.on_snapshot(1), ["prod-1", "prod-2", "prod-3"]);
        assert_eq!(runs(&world), ["run-1", "run-2", "run-3", "run-4"]);
    });
}

#[test]
fn a_cluster_that_returns_waits_for_a_freeze_and_clusters_catch_up_one_at_a_time() {
    in_both_scopes(|scope| {
        let world = released(scope, "returns", "1h");
        world.hub.hub_agent().create(&world.cluster("prod-2")).ok();
        gets(&world, "prod-2", "1");
        let rest = |reason: Value| {
            world
                .alice
                .patch(
                    &world.cluster("prod-2"),
                    json!({"metadata": {"annotations": {"fleetgate.dev/maintenance": reason}}}),
                )
                .ok()
        };
        rest("disks".into());
        world.edit_app("2");
        finish(&world, 2);

        let rules = world
            .alice
            .create(&policy(&world, freeze_of(json!({"world": world.name, "stage": "prod"}), -5, 3600)))
            .ok();
        world.tell("prod-2", "hang");
        rest(Value::Null);
        for joining in ["prod-3", "a-2"] {
            world.hub.hub_agent().create(&world.cluster(joining)).ok();
        }
        gets(&world, "a-2", "2");
        assert_says(&world.cli(&["status", &world.name]).ok(), &["Behind", "catches up later", "\"sale\""]);
        assert_eq!([version_on(&world, "prod-2"), version_on(&world, "prod-3")], ["1", ""]);

        world.alice.patch(&rules, json!({"spec": freeze(-5, 3)})).ok();
        wait_until("the thaw", || version_on(&world, "prod-2"), |it| it == "2");
        world.hub.hub_agent().create(&world.cluster("a-3")).ok();
        gets(&world, "a-3", "2");
        assert_eq!(version_on(&world, "prod-3"), "");
        world.tell("prod-2", "succeed");
        gets(&world, "prod-3", "2");
        assert_eq!(runs(&world), ["run-1", "run-2"]);
    });
}

#[test]
fn an_untried_override_rule_and_a_policy_that_the_release_has_not_met_each_take_a_run() {
    in_both_scopes(|scope| {
        let world = released(scope, "stranded", "1h");
        let second = json!([{"labelSelector": {"matchLabels": {"order": "2"}}}]);
        let patch = json!({"op": "add", "path": "/data/mood", "value": "calm"});
        let spec = json!({
            "resourceSelectors": [{"group": "", "version": "v1", "kind": "ConfigMap", "name": "settings"}],
            "policy": {"overrideRules": [{"clusterSelector": {"clusterSelectorTerms": second}, "jsonPatchOverrides": [patch]}]},
        });
        world.add_override(Scope::Namespaced, "tune", spec);
        let third = json!({"matchLabels": {"world": world.name, "order": "3"}});
        world
            .alice
            .create(&policy(&world, json!({"approvals": [{"requiredBefore": third, "allowStarter": true}]})))
            .ok();

        for number in [2, 3] {
            let cluster = format!("prod-{number}");
            world.hub.hub_agent().create(&world.cluster(&cluster)).ok();
            let request = at_gate(&world, number);
            assert_eq!(version_on(&world, &cluster), "");
            world.approve(&world.alice, &request).ok();
            world.succeeds(&run(&world, number));
            gets(&world, &cluster, "1");
        }
    });
}
