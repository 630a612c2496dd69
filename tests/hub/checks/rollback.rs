//! Automatic rollback, judged by what the clusters are bound to.

use serde_json::json;

use super::*;
use crate::admission::{assert_says, soon_warned};
use crate::release::out_of_service::maintain;
use crate::release::{annotation, sync};
use crate::support::{Answer, Endpoint, Monitored, Recorder, driven, in_both_scopes, name_of};

const NOT_ROLLED_BACK: &str = "fleetgate.dev/not-rolled-back";

/// Every cluster has snapshot 0, and the hub has the next version.
fn released_world<'h>(hub: &'h Hub, scope: Scope, test: &str) -> World<'h> {
    let world = canary_world(hub, scope, test);
    let first = world.start("one");
    world.approve(&world.alice, &world.asks(&first, "after", "canary")).ok();
    world.succeeds(&first);
    world.edit_app("2");
    world
}

pub fn spoil(world: &World, how: &str, index: u32) {
    let key = format!("sandbox.fleetgate.dev/{how}-snapshot");
    let patch = json!({"metadata": {"annotations": {key: world.snapshot_name(index)}}});
    world.alice.patch(&world.placement(), patch).ok();
}

fn rollback_of(world: &World, run: &Value) -> Value {
    world.run(&format!("undo-{}", &text(&run["metadata"]["uid"])[..8]), "Run")
}

fn runs(world: &World) -> usize {
    let all = world.alice.list(&world.run("", "Run"), "");
    all.iter().filter(|run| run["spec"]["placementName"] == world.name).count()
}

pub fn a_bad_version_is_rolled_back(monitored: &Monitored, scope: Scope) {
    let world = released_world(&monitored.hub, scope, "undone");
    let sink = Endpoint::start(Answer::status(200));
    monitored.add("sinks", &world.name, json!({"format": "cloudevents", "url": sink.url}));
    set_policy(
        &world,
        json!({"checks": [check(json!({"onFailure": "RollBack"}))], "notify": [{"to": world.name}]}),
    );
    spoil(&world, "spoiled", 1);
    let recorder = Recorder::start(&world);
    let manifest = world.run("two", "Run");
    assert!(sync(&monitored.hub, &manifest, false).0);
    let run = world.alice.get(&manifest);
    let rollback = rollback_of(&world, &run);
    world.succeeds(&rollback);
    assert_eq!(world.on_snapshot(0).len(), 3);
    assert_eq!(recorder.ever_on_snapshot(&world, 1), ["canary-1", "canary-2"]);
    assert_eq!(world.binding("prod-1")["metadata"]["generation"], 2);

    // Git still says that the bad run is to run.
    let (passed, printed) = sync(&monitored.hub, &manifest, false);
    assert!(passed && printed.contains("[run-held]"), "{printed}");
    assert_eq!(world.alice.get(&run)["spec"]["state"], "Stop");
    sink.receives(&["run.Held", name_of(&run), "check failed: errors: 0 of 2 in bounds"]);
    assert_says(&world.cli(&["history", &world.name]).ok(), &["by fleetgate", "check failed: errors"]);
    sink.receives(&["run.RolledBack", name_of(&rollback), "automatic rollback of run", "at 0.2 (max 0.01)"]);
    assert_eq!((runs(&world), sink.posts().len()), (3, 2), "{:#?}", sink.posts());
}

#[test]
fn a_bad_version_gets_no_further_than_the_canaries_and_is_rolled_back_once() {
    let monitored = Monitored::shared();
    in_both_scopes(|scope| a_bad_version_is_rolled_back(&monitored, scope));
}

#[test]
fn a_run_stays_held_and_says_why_if_others_are_as_bad_or_a_rollback_would_change_more() {
    let monitored = Monitored::shared();
    in_both_scopes(|scope| {
        let world = released_world(&monitored.hub, scope, "kept");
        set_policy(&world, json!({"checks": [check(json!({"onFailure": "RollBack"}))]}));
        spoil(&world, "spoiled", 1);
        let cause = if scope == Scope::Cluster {
            set_error_rate(&world, "prod-1", "0.2");
            "clusters that it has not reached are as bad".to_owned()
        } else {
            let stray =
                json!({"spec": {"resourceOverrideSnapshots": [{"name": "old-0", "namespace": world.name}]}});
            monitored.hub.break_glass().patch(&world.binding("prod-1"), stray).ok();
            format!(
                r#"that would also change 1 cluster ("{}"), which the run did not"#,
                world.named("prod-1")
            )
        };
        let run = world.start("two");
        assert_eq!(wait_for_annotation(&world, &run, NOT_ROLLED_BACK, ""), cause);
        assert_eq!((runs(&world), world.on_snapshot(1).len()), (2, 2));
        assert_says(
            &world.cli(&["status", name_of(&run)]).ok(),
            &["It was not rolled back automatically", "check failed"],
        );
        let series = ["fleetgate_run_needs_attention", name_of(&run), "state=\"Held\""];
        wait_until("the metric", || monitored.gate.metric(&series), |&shown| shown == 1.0);
    });
}

#[test]
fn a_run_whose_clusters_fail_is_rolled_back_and_a_rollback_never_is() {
    let monitored = Monitored::shared();
    in_both_scopes(|scope| {
        let world = released_world(&monitored.hub, scope, "broken");
        set_policy(&world, json!({"health": {"clusterDeadline": "4s"}, "rollback": {"onFailedRun": true}}));
        spoil(&world, "bad", 1);
        let run = world.start("two");
        world.succeeds(&rollback_of(&world, &run));
        assert_eq!(world.on_snapshot(0).len(), 3);

        // This time the old version fails too.
        ["canary-1", "canary-2", "prod-1"].into_iter().for_each(|short| world.tell(short, "fail"));
        world.edit_app("worse");
        let rollback = rollback_of(&world, &world.start("three"));
        assert_eq!(wait_for_annotation(&world, &rollback, NOT_ROLLED_BACK, ""), "it is a rollback itself");
        assert_eq!(runs(&world), 5);
    });
}

fn roll_back_failed_runs(world: &World) {
    set_policy(world, json!({"health": {"clusterDeadline": "10s"}, "rollback": {"onFailedRun": true}}));
}

#[test]
fn a_run_is_rolled_back_to_a_release_that_skipped_a_cluster_for_maintenance() {
    in_both_scopes(|scope| {
        let world = released_world(driven(), scope, "undone-past");
        maintain(&world, "prod-1", "new disks".into());
        let good = world.run("two", "Run");
        soon_warned("cluster-maintenance", "spec.placementName", || world.alice.dry_run().create(&good));
        world.alice.create(&good).ok();
        world.approve(&world.alice, &world.asks(&good, "after", "canary")).ok();
        world.succeeds(&good);
        assert_eq!(world.on_snapshot(0), ["prod-1"]);

        roll_back_failed_runs(&world);
        world.edit_app("3");
        spoil(&world, "bad", 2);
        let bad = world.start("three");
        let rollback = rollback_of(&world, &bad);
        let refusal = || annotation(&world.alice.get(&bad), "not-rolled-back").clone();
        let is_answered = || world.alice.get(&rollback).is_object() || refusal().is_string();
        wait_until("the leader's answer", is_answered, |&is_answered| is_answered);
        assert_eq!(refusal(), Value::Null);
        world.succeeds(&rollback);
        assert_eq!(annotation(&world.alice.get(&rollback), "restores"), name_of(&good));
        assert_eq!(world.on_snapshot(1), ["canary-1", "canary-2"]);
        assert_eq!(world.on_snapshot(0), ["prod-1"]);
    });
}

#[test]
fn a_run_is_not_rolled_back_to_a_snapshot_that_was_pruned_and_says_so() {
    in_both_scopes(|scope| {
        let world = released_world(driven(), scope, "undo-pruned");
        spoil(&world, "bad", 1);
        let bad = world.start("two");
        world.starts_cluster(&bad, "canary-1");
        let pruned = world.object("ResourceSnapshot", &world.snapshot_name(0), json!({}));
        world.hub.hub_agent().delete(&pruned).ok();
        // Only now, so that the run cannot fail while the snapshot is still there.
        roll_back_failed_runs(&world);

        let cause = wait_for_annotation(&world, &bad, NOT_ROLLED_BACK, "");
        assert_says(&cause, &["has no snapshot"]);
        assert!(!cause.contains("no stored run has released"), "{cause}");
        assert_eq!(runs(&world), 2);
    });
}
