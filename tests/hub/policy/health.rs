//! Deadlines, budgets, the soak that watches, and fleets that change.

use serde_json::{Value, json};

use super::{is_blocked, policy};
use crate::admission::assert_says;
use crate::staged::{approval, message, wait_for_event};
use crate::support::{SCOPES, Scope, World, driven, in_both_scopes, merged, reason, wait_until};

#[test]
fn a_run_goes_on_within_a_stages_budget_and_fails_past_it() {
    in_both_scopes(|scope| {
        let world = World::staged(driven(), scope, "budget", &[("a", 2), ("b", 3), ("c", 1)]);
        world
            .alice
            .create(&policy(&world, json!({"health": {"clusterDeadline": "1h", "failureBudget": "50%"}})))
            .clean();
        let stricter = policy(&world, json!({"health": {"clusterDeadline": "10s", "failureBudget": 2}}));
        world.alice.create(&merged(&stricter, json!({"metadata": {"name": world.named("quick")}}))).clean();
        [("a-1", "fail"), ("b-1", "hang"), ("b-2", "fail")]
            .into_iter()
            .for_each(|(short, behaviour)| world.tell(short, behaviour));
        let run = world.start("one");
        let status = world.reaches(&run, "Succeeded", "UpdateRunFailed");
        assert_says(
            message(&status, "Succeeded"),
            &["2 clusters of stage b failed, over its budget of 1", "has not reported", "told to fail"],
        );
        assert_eq!(reason(&status["stagesStatus"][0], "Succeeded"), "StageUpdatingSucceeded");
        assert_eq!(world.on_snapshot(0), ["a-1", "a-2", "b-1", "b-2"]);

        ["b-1", "b-2"].into_iter().for_each(|short| world.tell(short, "succeed"));
        let run = world.start("two");
        assert_says(
            message(&world.succeeds(&run), "Succeeded"),
            &["is on 5 clusters", &format!("failed: {}", world.named("a-1"))],
        );
        wait_for_event(&world, &run, "ClusterDeadlineExceeded");
        assert_says(&world.cli(&["status", &world.name]).ok(), &["Succeeded", "1 failing", "told to fail"]);
    });
}

#[test]
fn a_dead_cluster_fails_a_release_and_not_its_rollback() {
    let world = World::staged(driven(), SCOPES[0], "dead", &[("a", 1), ("b", 1)]);
    world.succeeds(&world.start("good"));
    world.edit_app("bad");
    world.succeeds(&world.start("bad"));
    world
        .alice
        .create(&policy(&world, json!({"health": {"clusterDeadline": "10s", "watchFinishedClusters": true}})))
        .clean();
    let lax = policy(&world, json!({"health": {"clusterDeadline": "1h", "failureBudget": "100%"}}));
    world.alice.create(&merged(&lax, json!({"metadata": {"name": world.named("lax")}}))).clean();
    world.tell("a-1", "hang");
    world.cli(&["rollback", &world.name]).ok();
    assert_says(
        message(&world.succeeds(&world.run("rollback-1", "Run")), "Succeeded"),
        &["failed: dead-c-a-1"],
    );
    assert_eq!(world.on_snapshot(0), ["a-1", "b-1"]);
    world.edit_app("fixed");
    assert_says(
        message(&world.reaches(&world.start("next"), "Succeeded", "UpdateRunFailed"), "Succeeded"),
        &["budget of 0"],
    );
}

#[test]
fn no_budget_makes_a_success_of_nothing_and_the_deadline_holds_after_an_eviction_too() {
    let world = World::staged(driven(), SCOPES[0], "in-vain", &[("a", 1)]);
    let rules = world
        .alice
        .create(&policy(&world, json!({"health": {"clusterDeadline": "10s", "failureBudget": 1}})))
        .clean();
    world.tell("a-1", "fail");
    assert_says(
        message(&world.reaches(&world.start("one"), "Succeeded", "UpdateRunFailed"), "Succeeded"),
        &["no cluster has succeeded"],
    );

    world.alice.patch(&rules, json!({"spec": {"health": {"failureBudget": 0}}})).ok();
    world.set_stages(&[world.stage("a", json!({"afterStageTasks": approval()}))]);
    world.tell("a-1", "succeed");
    let run = world.start("two");
    world.asks(&run, "after", "a");
    world.tell("a-1", "hang");
    world.hub.hub_agent().delete(&world.binding("a-1")).ok();
    assert_says(
        message(&world.reaches(&run, "Succeeded", "UpdateRunFailed"), "Succeeded"),
        &["still being deleted"],
    );
}

#[test]
fn the_next_stage_waits_while_a_finished_cluster_is_unhealthy() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "soak", &[("a", 2), ("b", 1)]);
        world.set_stages(&[
            world.stage("a", json!({"afterStageTasks": approval()})),
            world.stage("b", json!({})),
        ]);
        world.alice.create(&policy(&world, json!({"health": {"watchFinishedClusters": true}}))).clean();
        let run = world.start("one");
        let request = world.asks(&run, "after", "a");
        world.tell("a-1", "fail");
        wait_until(
            "a-1 to fail",
            || world.binding("a-1"),
            |binding| !crate::rolling::holds(binding, "Available"),
        );
        world.approve(&world.alice, &request).clean();
        assert_says(
            &is_blocked(&world, &run, "FinishedClustersUnhealthy"),
            &["stage a has 1 unhealthy cluster", "told to fail"],
        );
        assert_eq!(world.on_snapshot(0), ["a-1", "a-2"]);
        world.tell("a-1", "succeed");
        world.succeeds(&run);
    }
}

/// While the run waits after stage a: b-1 leaves, b-3 joins, and b-2 is relabelled.
pub fn outlives_churn(world: &World) {
    world
        .set_stages(&[world.stage("a", json!({"afterStageTasks": approval()})), world.stage("b", json!({}))]);
    world.alice.create(&policy(world, json!({"fleetChanges": "Tolerate"}))).clean();
    let run = world.start("one");
    let request = world.asks(&run, "after", "a");
    world.alice.delete(&world.cluster("b-1")).passes("cluster-change-aborts-run");
    world.alice.create(&world.cluster("b-3")).passes("cluster-change-aborts-run");
    world
        .alice
        .patch(&world.cluster("b-2"), json!({"metadata": {"labels": {"stage": "a"}}}))
        .passes("cluster-change-aborts-run");
    wait_until("the scheduler", || world.binding("b-3"), Value::is_object);
    world.approve(&world.alice, &request).clean();
    let status = world.succeeds(&run);
    let [left, joined, moved] = ["b-1", "b-3", "b-2"].map(|short| world.named(short));
    let report = format!(
        "left, and skipped: {left}; joined, and left for the next run: {joined}; relabelled, and kept in their stage: {moved}"
    );
    assert_eq!(message(&status, "fleetgate.dev/FleetChanged"), report);
    assert_eq!(world.on_snapshot(0), ["a-1", "b-2"]);
    assert_says(&world.cli(&["status", &world.name]).ok(), &["1 skipped", &joined]);
}

#[test]
fn by_policy_a_run_skips_a_cluster_that_leaves_and_outlives_a_join_and_a_relabel() {
    for scope in SCOPES {
        outlives_churn(&World::staged(driven(), scope, "tolerant", &[("a", 1), ("b", 2)]));
    }
}

/// Run `good` has released snapshot 0 and run `bad` snapshot 1. Since then `a-1` has died.
fn world_to_roll_back(scope: Scope, test: &str) -> World<'static> {
    let world = World::staged(driven(), scope, test, &[("a", 1), ("b", 2)]);
    for version in ["good", "bad"] {
        world.edit_app(version);
        world.succeeds(&world.start(version));
    }
    world.tell("a-1", "hang");
    world
}

#[track_caller]
fn goes_past_the_dead_cluster_without(world: &World, rollback: &Value, deleted: &str) {
    world.starts_cluster(rollback, "a-1");
    let deleted = world.run(deleted, "Run");
    world.alice.delete(&deleted).ok();
    wait_until("the run to go", || world.alice.get(&deleted), Value::is_null);
    // Only now, so that the deadline cannot pass while that run is still there.
    world.alice.create(&policy(world, json!({"health": {"clusterDeadline": "10s"}}))).ok();

    let status = world.succeeds(rollback);
    assert_says(message(&status, "Succeeded"), &[&format!("failed: {}", world.named("a-1"))]);
    assert_eq!(world.on_snapshot(0), ["a-1", "b-1", "b-2"]);
}

#[test]
fn a_rollback_keeps_its_failure_budget_when_the_run_that_it_restores_is_deleted() {
    in_both_scopes(|scope| {
        let world = world_to_roll_back(scope, "origin-gone");
        world.cli(&["rollback", &world.name]).ok();
        goes_past_the_dead_cluster_without(&world, &world.run("rollback-1", "Run"), "good");
    });
}

#[test]
fn a_rollback_that_only_names_an_older_index_keeps_its_failure_budget_when_the_bad_run_is_deleted() {
    in_both_scopes(|scope| {
        let world = world_to_roll_back(scope, "bad-gone");
        let rollback = world.alice.create(&world.run_of("back", "Run", "0")).ok();
        goes_past_the_dead_cluster_without(&world, &rollback, "bad");
    });
}
