//! Which changes start a run, and when.

use serde_json::{Value, json};

use super::{
    FLAGS, at_gate, finish, gated, not_starting, released, releasing, run, runs, turn_on, version_on,
};
use crate::admission::assert_says;
use crate::policy::{freeze, policy};
use crate::release::annotation;
use crate::staged::{approval, wait_for_event};
use crate::support::{
    Answer, Endpoint, Gate, Hub, Scope, World, driven, in_both_scopes, merged, name_of, reason, wait_until,
};

fn set(world: &World, field: &str, value: &str) {
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", "namespace": world.name}});
    world.alice.patch(&settings, json!({"data": {field: value}})).ok();
}

#[test]
fn a_burst_is_one_run_which_gives_way_after_its_window_unless_it_is_approved() {
    in_both_scopes(|scope| {
        let world = released(scope, "burst", "1h");
        for version in ["2", "3", "4"] {
            world.edit_app(version);
        }
        at_gate(&world, 2);
        assert_eq!([version_on(&world, "a-1"), version_on(&world, "prod-1")], ["4", "1"]);

        world.edit_app("5");
        assert_says(&not_starting(&world, "RunAhead"), &["may be approved until"]);
        turn_on(&world, "1s");
        let request = at_gate(&world, 3);
        assert_eq!(
            annotation(&world.alice.get(&run(&world, 2)), "hold"),
            &format!("superseded by {}", world.named("run-3"))
        );

        world.tell("prod-1", "hang");
        world.approve(&world.alice, &request).ok();
        world.starts_cluster(&run(&world, 3), "prod-1");
        world.edit_app("6");
        assert_says(&not_starting(&world, "RunAhead"), &["has been approved"]);
        world.tell("prod-1", "succeed");
        at_gate(&world, 4);
        assert_eq!([version_on(&world, "a-1"), version_on(&world, "prod-1")], ["6", "5"]);
        assert_eq!(runs(&world), ["run-1", "run-2", "run-3", "run-4"]);
    });
}

#[test]
fn a_stop_stays_even_if_its_run_is_deleted_and_the_placement_is_replaced() {
    in_both_scopes(|scope| {
        let world = released(scope, "stays", "1s");
        world.edit_app("2");
        at_gate(&world, 2);
        world.cli(&["stop", &world.name]).ok();
        world.edit_app("3");
        assert_says(&not_starting(&world, "Paused"), &["was stopped", "To resume it"]);
        world.alice.delete(&run(&world, 2)).ok();
        let drop_record =
            |it: &mut Value| it["metadata"]["annotations"]["fleetgate.dev/auto-release-state"] = Value::Null;
        world.alice.update(&world.placement(), "", drop_record).ok();
        wait_until(
            "the deletion to show",
            || not_starting(&world, "Paused"),
            |message| !message.contains("To resume it"),
        );
        assert_eq!(runs(&world), ["run-1"]);
        assert_says(&world.cli(&["doctor"]).out, &["a change is not starting", "was stopped"]);

        world.cli(&["start", &world.name]).ok();
        finish(&world, 3);
        world.edit_app("4");
        at_gate(&world, 4);
    });
}

#[test]
fn a_rolled_back_or_rejected_value_rides_along_with_no_change_and_its_revert_flows() {
    in_both_scopes(|scope| {
        let world = released(scope, "rides", "1s");
        world.edit_app("bad");
        finish(&world, 2);
        world.cli(&["rollback", &world.name]).ok();
        world.approve(&world.alice, &world.asks(&world.run("rollback-1", "Run"), "before", "prod")).ok();
        world.succeeds(&world.run("rollback-1", "Run"));
        set(&world, "colour", "blue");
        assert_says(&not_starting(&world, "Refused"), &["rolled back", "data.version", "[run-rolled-back]"]);
        assert_says(&wait_for_event(&world, &world.placement(), "NotReleased"), &["data.version"]);
        assert_eq!(runs(&world), ["rollback-1", "run-1", "run-2"]);
        let refused =
            || releasing().metric(&["fleetgate_change_refused", &format!("name=\"{}\"", world.name)]);
        wait_until("the metric", refused, |&shown| shown == 1.0);

        world.edit_app("1");
        at_gate(&world, 3);
        wait_until("the metric to go", refused, |&shown| shown == 0.0);
        world.cli(&["reject", &world.name, "-m", "too blue"]).ok();
        set(&world, "size", "large");
        wait_until(
            "the new cause",
            || not_starting(&world, "Refused"),
            |it| it.contains("rejected") && it.contains("data.colour"),
        );
        set(&world, "colour", "red");
        finish(&world, 4);
        assert_eq!(version_on(&world, "prod-1"), "1");
    });
}

#[test]
fn a_rejected_apply_strategy_rides_along_with_no_change() {
    in_both_scopes(|scope| {
        let world = released(scope, "co-owned", "1s");
        let allow_co_ownership = |is_allowed: bool| {
            let edit = json!({"spec": {"strategy": {"applyStrategy": {"allowCoOwnership": is_allowed}}}});
            world.alice.patch(&world.placement(), edit).ok();
        };
        allow_co_ownership(true);
        at_gate(&world, 2);
        world.cli(&["reject", &world.name, "-m", "one owner"]).ok();
        world.edit_app("2");
        let other_field = json!({"applyStrategy": {"comparisonOption": "FullComparison"}});
        world.alice.patch(&world.placement(), json!({"spec": {"strategy": other_field}})).ok();
        assert_says(&not_starting(&world, "Refused"), &["rejected", "applyStrategy.allowCoOwnership"]);
        assert_eq!(runs(&world), ["run-1", "run-2"]);

        allow_co_ownership(false);
        finish(&world, 3);
        assert_eq!(version_on(&world, "prod-1"), "2");
        assert_ne!(world.binding("prod-1")["spec"]["applyStrategy"]["allowCoOwnership"], true);
    });
}

#[test]
fn failed_content_is_not_tried_again_and_a_fix_is() {
    in_both_scopes(|scope| {
        let world = released(scope, "failed", "1s");
        world.alice.create(&policy(&world, json!({"health": {"clusterDeadline": "2s"}}))).ok();
        world.tell("a-1", "fail");
        world.edit_app("2");
        world.reaches(&run(&world, 2), "Succeeded", "UpdateRunFailed");
        world.tell("a-1", "succeed");
        // A joining cluster would otherwise be a reason for a run. It shows that the leader has looked.
        world.hub.hub_agent().create(&world.cluster("prod-2")).ok();
        wait_until("it to catch up", || version_on(&world, "prod-2"), |version| version == "1");
        world
            .alice
            .patch(&policy(&world, json!({})), json!({"spec": {"health": {"clusterDeadline": "1h"}}}))
            .ok();
        world.edit_app("3");
        assert_eq!(world.alice.get(&run(&world, 3)), Value::Null);
        at_gate(&world, 3);
        assert_eq!(version_on(&world, "a-1"), "3");
    });
}

#[test]
fn an_override_and_an_edit_of_the_placement_are_changes_too() {
    in_both_scopes(|scope| {
        let world = released(scope, "tuned", "1h");
        let patch = json!({"op": "add", "path": "/data/mood", "value": "calm"});
        let spec = json!({
            "resourceSelectors": [{"group": "", "version": "v1", "kind": "ConfigMap", "name": "settings"}],
            "policy": {"overrideRules": [{"clusterSelector": {"clusterSelectorTerms": []}, "jsonPatchOverrides": [patch]}]},
        });
        world.add_override(Scope::Namespaced, "tune", spec);
        at_gate(&world, 2);
        assert_eq!(world.binding("a-1")["spec"]["resourceOverrideSnapshots"][0]["name"], "tune-0");

        let edit = json!({"spec": {"strategy": {"applyStrategy": {"allowCoOwnership": true}}}});
        world.alice.patch(&world.placement(), edit).ok();
        finish(&world, 3);
        assert_eq!(world.binding("prod-1")["spec"]["applyStrategy"]["allowCoOwnership"], true);
    });
}

#[test]
fn a_change_in_a_freeze_is_announced_once_costs_no_writes_and_starts_when_it_ends() {
    let hub = Hub::start();
    let sink = Endpoint::start(Answer::status(200));
    let endpoints = hub.dir.join("endpoints.json");
    std::fs::write(
        &endpoints,
        json!({"sinks": {"audit": {"format": "cloudevents", "url": sink.url}}}).to_string(),
    )
    .unwrap();
    let flag = format!("--endpoints={}", endpoints.display());
    let flags = [&FLAGS[..], &[&flag, "--lease-duration=4s"]].concat();
    let gate = Gate::start(&hub, &flags);
    let world = gated(&hub, Scope::Cluster, "delayed");
    let rules = world
        .alice
        .create(&policy(
            &world,
            merged(&freeze(-5, 3600), json!({"notify": [{"to": "audit", "events": ["Held"]}]})),
        ))
        .ok();
    turn_on(&world, "1h");
    assert_says(&not_starting(&world, "Frozen"), &["\"sale\"", "until"]);
    sink.receives(&["freezes rollouts", "ClusterResourcePlacement"]);
    wait_until(
        "the record",
        || world.alice.get(&world.placement()),
        |it| annotation(it, "notified").is_string(),
    );

    drop(gate);
    let gate = Gate::start(&hub, &flags);
    world.edit_app("2");
    let steps = || gate.metric(&["fleetgate_loop_steps_total"]);
    wait_until("the new leader to look", steps, |&steps| steps >= 2.0);
    assert_eq!(gate.metric(&["fleetgate_loop_writes_total"]), 0.0);
    world.alice.patch(&rules, json!({"spec": freeze(-5, 3)})).ok();
    at_gate(&world, 1);
    assert_eq!(version_on(&world, "a-1"), "2");
    assert_eq!((sink.posts().len(), world.alice.events(&world.placement(), "NotReleased").len()), (1, 1));
}

#[test]
fn a_restored_placement_waits_for_a_persons_first_run() {
    let hub = Hub::start();
    let restoring = Gate::start(&hub, &[&FLAGS[..], &["--restoring", "--lease-duration=4s"]].concat());
    let world = World::with_clusters(&hub, Scope::Cluster, "from-backup", &[("prod", 1)]);
    world.edit_app("1");
    world.alice.create(&crate::release::annotated(&world.placement(), "auto-release", &*world.name)).ok();
    let stages = [world.stage("prod", json!({"beforeStageTasks": approval()}))];
    world.alice.create(&merged(&world.strategy(), json!({"spec": {"stages": stages}}))).ok();
    drop(restoring);
    let _gate = Gate::start(&hub, &FLAGS);
    assert_says(&not_starting(&world, "Paused"), &["restored from a backup"]);
    world.cli(&["start", &world.name]).ok();
    finish(&world, 1);
    world.edit_app("2");
    at_gate(&world, 2);
    assert_eq!(runs(&world), ["run-1", "run-2"]);
}

#[test]
fn start_latest_applies_the_same_table_once() {
    in_both_scopes(|scope| {
        let world = gated(driven(), scope, "latest");
        let start = || world.cli(&["start", &world.name, "--strategy", &world.name, "--latest"]);
        start().ok();
        at_gate(&world, 1);
        assert_says(&start().ok(), &["No run was created", "has all that the hub has"]);
        world.edit_app("2");
        let waits = start();
        assert!(waits.code == Some(6) && waits.err.contains("may be approved until"), "{waits:?}");
        world
            .alice
            .patch(&world.placement(), crate::release::annotated(&json!({}), "approval-window", "0s"))
            .ok();
        assert_says(&start().ok(), &[&format!("{} stopped", name_of(&run(&world, 1))), "run-2 started"]);
        finish(&world, 2);
        assert_eq!(reason(&world.alice.get(&run(&world, 1))["status"], "Succeeded"), "");

        world.hub.hub_agent().create(&world.cluster("prod-2")).ok();
        world.wait_until_scheduled(3);
        assert_says(
            &world.cli(&["status", &world.name]).ok(),
            &["Behind", &world.named("prod-2"), "fleetgate start"],
        );
        assert_says(&start().ok(), &["run-3 started"]);
    });
}

#[test]
fn an_apply_strategy_that_is_changed_and_changed_back_is_released_each_time() {
    let world = released(Scope::Cluster, "to-and-fro", "1h");
    for (number, option) in [(2, "FullComparison"), (3, "PartialComparison")] {
        let patch = json!({"spec": {"strategy": {"applyStrategy": {"comparisonOption": option}}}});
        world.alice.patch(&world.placement(), patch).ok();
        finish(&world, number);
        assert_eq!(world.binding("prod-1")["spec"]["applyStrategy"]["comparisonOption"], option);
    }
}

#[test]
fn a_first_run_that_is_deleted_half_way_does_not_come_back() {
    let world = gated(releasing(), Scope::Namespaced, "deleted-first");
    turn_on(&world, "1h");
    at_gate(&world, 1);
    world.alice.delete(&run(&world, 1)).ok();
    assert_says(&not_starting(&world, "Paused"), &["was deleted"]);
    assert!(runs(&world).iter().all(|name| name == "run-1"));
}

#[test]
fn a_rollback_keeps_out_the_run_that_it_replaces_before_its_first_cluster() {
    let world = released(Scope::Cluster, "nipped", "1h");
    let gate = json!({"beforeStageTasks": approval()});
    world.set_stages(&[world.stage("a", gate), world.stage("prod", json!({}))]);
    world.edit_app("2");
    world.asks(&run(&world, 2), "before", "a");
    world.cli(&["rollback", &world.name, "--snapshot", "0"]).ok();
    world.succeeds(&world.run("rollback-1", "Run"));
    assert_says(&not_starting(&world, "Refused"), &["data.version", "rolled back"]);
}
