//! A cluster label that an override reads is part of what the cluster gets.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{at_gate, finish, gated, not_starting, releasing, run, runs, turn_on, version_on};
use crate::admission::assert_says;
use crate::content::{store_with_snapshot, tuning};
use crate::release::annotation;
use crate::support::{Scope, World, in_both_scopes, text, wait_until};

/// Version 1 is starting, under an override that reads the label `zone` and has another rule for `edge`.
fn starting(scope: Scope, test: &str) -> World<'static> {
    let world = gated(releasing(), scope, test);
    let rule = |key: &str, value: &str| {
        let terms = json!([{"labelSelector": {"matchExpressions": [{"key": key, "operator": "Exists"}]}}]);
        let patch = json!({"op": "add", "path": "/data/zone", "value": value});
        json!({"clusterSelector": {"clusterSelectorTerms": terms}, "jsonPatchOverrides": [patch]})
    };
    let rules = [rule("zone", "${MEMBER-CLUSTER-LABEL-KEY-zone}"), rule("edge", "none")];
    store_with_snapshot(&world, &tuning(&world, &rules));
    label(&world, "a-1", "zone", "east");
    label(&world, "prod-1", "zone", "east");
    turn_on(&world, "1h");
    world
}

/// The same with version 1 released.
fn zoned(scope: Scope, test: &str) -> World<'static> {
    let world = starting(scope, test);
    finish(&world, 1);
    world
}

fn label(world: &World, cluster: &str, key: &str, value: &str) {
    world.alice.patch(&world.cluster(cluster), json!({"metadata": {"labels": {key: value}}})).ok();
}

fn snapshot_on(world: &World, cluster: &str) -> Value {
    world.binding(cluster)["spec"]["resourceSnapshotName"].take()
}

fn note_of(world: &World, number: u32) -> Value {
    annotation(&world.alice.get(&run(world, number)), "note").clone()
}

#[test]
fn a_label_is_a_change_if_an_override_has_read_it_and_its_run_is_no_further_release() {
    in_both_scopes(|scope| {
        let world = zoned(scope, "relabelled");
        world.alice.patch(&world.placement(), json!({"spec": {"revisionHistoryLimit": 2}})).ok();
        world.edit_app("bad");
        finish(&world, 2);

        // A variable, and then another rule of the same override.
        for (number, key) in [(3, "zone"), (4, "edge")] {
            label(&world, "a-1", key, "west");
            finish(&world, number);
            assert_eq!(snapshot_on(&world, "a-1"), world.snapshot_name(number - 1));
            let note = note_of(&world, number).to_string();
            assert_says(&note, &["new labels", &world.named("a-1")]);
            assert!(!note.contains("prod-1"), "{note}");
        }

        // The joining cluster shows that the leader has looked.
        label(&world, "a-1", "owner", "sales");
        world.hub.hub_agent().create(&world.cluster("prod-2")).ok();
        wait_until("it to catch up", || snapshot_on(&world, "prod-2"), |it| *it == world.snapshot_name(3));
        assert_eq!(runs(&world).len(), 4);

        world.cli(&["rollback", &world.name, "--stage", "prod"]).ok();
        wait_until("the release before", || version_on(&world, "a-1"), |version| version == "1");
    });
}

#[test]
fn a_label_that_changes_just_after_a_run_has_started_is_not_lost() {
    let world = starting(Scope::Cluster, "hasty-label");
    // Without a pause, so that the label comes before the leader's next look.
    let began = Instant::now();
    while snapshot_on(&world, "a-1") != world.snapshot_name(0) {
        assert!(began.elapsed() < Duration::from_mins(2), "the first run did not start");
    }
    label(&world, "a-1", "zone", "west");
    finish(&world, 1);
    finish(&world, 2);
    assert_eq!(snapshot_on(&world, "a-1"), world.snapshot_name(1));
}

#[test]
fn a_rollback_that_passes_a_cluster_by_leaves_its_label_to_be_released() {
    let world = zoned(Scope::Cluster, "passed-by");
    // Later builds have to arrive at the same digests.
    let record = || annotation(&world.alice.get(&world.placement()), "auto-release-state").clone();
    wait_until("the digest of prod-1", record, |record| text(record).contains(r#""de455d3c6c":"5974f1""#));
    world.edit_app("bad");
    at_gate(&world, 2);
    label(&world, "prod-1", "zone", "west");
    world.cli(&["rollback", &world.name, "--from", &world.named("run-2")]).ok();
    world.succeeds(&world.run("rollback-1", "Run"));
    assert_eq!(snapshot_on(&world, "prod-1"), world.snapshot_name(0));

    world.edit_app("1");
    finish(&world, 3);
    assert_says(&note_of(&world, 3).to_string(), &["new labels", &world.named("prod-1")]);
    assert_ne!(snapshot_on(&world, "prod-1"), world.snapshot_name(0));
}

#[test]
fn a_rejected_label_rides_along_with_no_change_and_latest_leaves_labels_alone() {
    let world = zoned(Scope::Namespaced, "wrong-zone");
    label(&world, "prod-1", "zone", "west");
    at_gate(&world, 2);
    world.cli(&["reject", &world.name, "-m", "wrong zone"]).ok();
    world.edit_app("2");
    assert_says(&not_starting(&world, "Refused"), &["rejected", "labels", &world.named("prod-1")]);

    label(&world, "prod-1", "zone", "east");
    finish(&world, 3);
    assert_eq!((version_on(&world, "prod-1"), note_of(&world, 3)), ("2".into(), Value::Null));

    let turn_off = json!({"metadata": {"annotations": {"fleetgate.dev/auto-release": null}}});
    world.alice.patch(&world.placement(), turn_off).ok();
    label(&world, "prod-1", "zone", "north");
    world.cli(&["start", &world.name, "--latest"]).ok();
    assert_eq!(runs(&world), ["run-1", "run-2", "run-3"]);
}
