//! What goes wrong on KubeFleet alone, and does not with fleetgate.

use serde_json::{Value, json};

use super::releases::{on_real_member, settings};
use super::{Version, evict, guard_mode, in_both_scopes, real_world, stock, version};
use crate::admission::assert_says;
use crate::content::{rule, tuning};
use crate::staged::{approval, message, wait_for_bound};
use crate::support::{Hub, Scope, World, eventually, find_condition, items, merged, wait_until};

/// A run whose first cluster is in flight, and stays so.
fn in_flight<'h>(hub: &'h Hub, scope: Scope, test: &str) -> (World<'h>, Value) {
    let world = real_world(hub, scope, test, &[("a", 1)]);
    world.tell("a-1", "hang");
    let run = world.start("one");
    world.starts_cluster(&run, "a-1");
    (world, run)
}

/// A run that has finished a-1 and waits before b-1.
fn at_gate<'h>(hub: &'h Hub, scope: Scope, test: &str) -> (World<'h>, Value, Value) {
    let world = real_world(hub, scope, test, &[("a", 1), ("b", 1)]);
    world.set_stages(&[
        world.stage("a", json!({})),
        world.stage("b", json!({"beforeStageTasks": approval()})),
    ]);
    let run = world.start("one");
    let request = world.asks(&run, "before", "b");
    (world, run, request)
}

fn report_diffs() -> Value {
    json!({"spec": {"strategy": {"applyStrategy": {"type": "ReportDiff"}}}})
}

#[track_caller]
fn is_aborted(world: &World, run: &Value, cause: &str) {
    assert_says(message(&world.reaches(run, "Succeeded", "UpdateRunFailed"), "Succeeded"), &[cause]);
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn alone_a_second_run_kills_the_first() {
    in_both_scopes(|scope| {
        let (world, first) = in_flight(stock(), scope, "killed");
        world.add_snapshot(1);
        world.alice.create(&world.run_of("two", "Run", "1")).ok();
        is_aborted(&world, &first, "concurrent updateRun");
    });
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn alone_an_edit_of_the_apply_strategy_aborts_a_run() {
    in_both_scopes(|scope| {
        let (world, run) = in_flight(stock(), scope, "edited");
        world.alice.patch(&world.placement(), report_diffs()).ok();
        is_aborted(&world, &run, "applyStrategy in the updateRun is outdated");
    });
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn with_fleetgate_both_are_refused_and_the_first_run_finishes() {
    in_both_scopes(|scope| {
        let world = real_world(guard_mode(), scope, "spared", &[("a", 1)]);
        world.tell("a-1", "hang");
        let first = world.start("one");
        // If KubeFleet's first write of the run's status conflicts, it records no start while the cluster hangs.
        wait_for_bound(&world, 0, &["a-1"]);
        world.alice.create(&world.run("two", "Run")).denied("run-conflict", "spec.state");
        world
            .alice
            .patch(&world.placement(), report_diffs())
            .denied("placement-edit-during-run", "spec.strategy.applyStrategy");
        world.tell("a-1", "succeed");
        world.succeeds(&first);
    });
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn alone_a_run_without_an_index_releases_old_content() {
    in_both_scopes(|scope| {
        let world = real_world(stock(), scope, "stale", &[("a", 1)]);
        world.succeeds(&world.start("one"));
        world.edit_app("2");
        // The hub agent takes a rolling placement's first snapshot at once, from the informer that runs use too.
        let selectors = world.placement()["spec"]["resourceSelectors"].take();
        let spec = json!({"resourceSelectors": selectors, "policy": {"placementType": "PickN", "numberOfClusters": 0}});
        eventually("the hub agent to know of the edit", || {
            let name = world.named(&format!("probe{:08x}", fastrand::u32(..)));
            world.alice.create(&world.object("ResourcePlacement", &name, spec.clone())).ok();
            let snapshot = world.object("ResourceSnapshot", &format!("{name}-0-snapshot"), json!({}));
            let snapshot = wait_until("its snapshot", || world.alice.get(&snapshot), Value::is_object);
            let mut objects = items(&snapshot["spec"]["selectedResources"]).iter();
            if objects.any(|object| object["data"]["version"] == "2") { Ok(()) } else { Err(snapshot) }
        });
        assert_eq!(world.succeeds(&world.start("two"))["resourceSnapshotIndexUsed"], "0");
    });
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn alone_an_eviction_aborts_a_run_or_leaves_a_cluster_empty_while_it_succeeds() {
    let (world, run) = in_flight(stock(), Scope::Cluster, "evict-early");
    evict(&world, "a-1").ok();
    world.reaches(&run, "Succeeded", "UpdateRunFailed");

    let (world, run, request) = at_gate(stock(), Scope::Cluster, "evict-late");
    evict(&world, "a-1").ok();
    wait_until(
        "an empty replacement",
        || (world.bindings().len(), world.binding("a-1")["spec"]["state"].take()),
        |state| *state == (2, "Scheduled".into()),
    );
    world.approve(&world.alice, &request).ok();
    world.succeeds(&run);
    assert_eq!(world.on_snapshot(0), ["b-1"]);
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn alone_a_join_or_a_relabel_aborts_a_run() {
    in_both_scopes(|scope| {
        let (world, run, request) = at_gate(stock(), scope, "joined");
        match scope {
            Scope::Cluster => world.alice.create(&world.cluster("b-2")).ok(),
            Scope::Namespaced => {
                world.alice.patch(&world.cluster("a-1"), json!({"metadata": {"labels": {"stage": "b"}}})).ok()
            }
        };
        world.wait_until_scheduled(if scope == Scope::Cluster { 3 } else { 2 });
        world.approve(&world.alice, &request).ok();
        is_aborted(&world, &run, "number of clusters");
    });
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn alone_an_approval_given_in_advance_counts_and_only_the_release_keeps_the_gate_of_an_empty_stage() {
    in_both_scopes(|scope| {
        let world = real_world(stock(), scope, "ungated", &[("a", 1)]);
        world.set_stages(&[
            world.stage("none", json!({"afterStageTasks": approval()})),
            world.stage("a", json!({"beforeStageTasks": approval()})),
        ]);
        let planted = world.alice.create(&world.request(&world.run("one", "Run"), "before", "a")).ok();
        world.approve(&world.alice, &planted).ok();
        let run = world.start("one");
        if version() == Version::Released {
            world.approve(&world.alice, &world.asks(&run, "after", "none")).ok();
        }
        wait_for_bound(&world, 0, &["a-1"]);
        assert_eq!(
            find_condition(&world.alice.get(&planted)["status"], "ApprovalAccepted")["status"],
            "True"
        );
    });
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn alone_a_namespaced_run_succeeds_without_the_override_that_names_its_placement() {
    let with_override = |hub| {
        let world = real_world(hub, Scope::Namespaced, "dropped", &[("a", 1)]);
        let it = world.alice.create(&tuning(&world, &[rule("a", "add", "/data/mood", json!("calm"))])).ok();
        let snapshot =
            merged(&it, json!({"kind": "ResourceOverrideSnapshot", "metadata": {"name": "tune-0"}}));
        wait_until("its snapshot", || world.alice.get(&snapshot), Value::is_object);
        world
    };
    let world = with_override(stock());
    world.succeeds(&world.start("one"));
    assert_eq!(world.binding("a-1")["spec"]["resourceOverrideSnapshots"], Value::Null);
    let world = with_override(guard_mode());
    world.alice.create(&world.run("one", "Run")).denied("run-override-dropped", "spec.placementName");
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent"]
fn past_fleetgate_deleting_a_placement_empties_the_member_in_spite_of_abandon() {
    let (world, member) = on_real_member(guard_mode(), Scope::Namespaced, "abandoned", json!([]));
    let abandon = json!({"spec": {"strategy": {"deleteStrategy": {"propagationPolicy": "Abandon"}}}});
    world.alice.patch(&world.placement(), abandon).ok();
    world.succeeds(&world.start("one"));
    world.alice.delete(&world.placement()).denied("placement-delete-unconfirmed", "metadata.name");

    world.hub.break_glass().delete(&world.placement()).ok();
    // The member has no garbage collector here, so the sign is its agent deleting the objects' owner in the foreground.
    let owner = member.get(&settings(&world))["metadata"]["ownerReferences"][0].take();
    let owner = json!({"apiVersion": owner["apiVersion"], "kind": "AppliedWork", "metadata": {"name": owner["name"]}});
    let finalizers = || member.get(&owner)["metadata"]["finalizers"].take();
    wait_until("the member to delete the objects", finalizers, |it| {
        items(it).contains(&json!("foregroundDeletion"))
    });
}
