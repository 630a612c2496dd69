//! Stop and resume, and the delete stage.

use serde_json::{Value, json};

use super::{approval, message, require_of_bindings, wait_for_bound, wait_for_event};
use crate::support::{SCOPES, World, driven, find_condition, merged, now, reason, text, wait_until};

/// The `Progressing` reason of each stage, the delete stage last.
fn stage_reasons(status: &Value) -> [&str; 3] {
    [&status["stagesStatus"][0], &status["stagesStatus"][1], &status["deletionStageStatus"]]
        .map(|stage| reason(stage, "Progressing"))
}

#[test]
fn stop_lets_clusters_in_flight_finish_and_resume_goes_on_from_there() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "stop", &[("a", 3), ("b", 1)]);
        ["a-2", "a-3"].into_iter().for_each(|short| world.tell(short, "hang"));
        let run = world.start("one");
        wait_for_bound(&world, 0, &["a-1", "a-2"]);
        world.starts_cluster(&run, "a-2");
        world.set_state(&run, "Stop").clean();
        let status = world.reaches(&run, "Progressing", "UpdateRunStopping");
        assert_eq!(
            (&find_condition(&status, "Progressing")["status"], stage_reasons(&status)),
            (&json!("Unknown"), ["StageUpdatingStopping", "", ""])
        );

        world.tell("a-2", "succeed");
        let status = world.reaches(&run, "Progressing", "UpdateRunStopped");
        assert_eq!(
            (&find_condition(&status, "Progressing")["status"], stage_reasons(&status)),
            (&json!("False"), ["StageUpdatingStopped", "", ""])
        );
        assert_eq!(
            reason(&status["stagesStatus"][0]["clusters"][1], "Succeeded"),
            "ClusterUpdatingSucceeded"
        );
        assert_eq!(world.on_snapshot(0), ["a-1", "a-2"]);
        wait_for_event(&world, &run, "UpdateRunStopped");

        let resumed = world.set_state(&run, "Run").clean();
        let status = world.passes_through(&resumed, "Progressing", "UpdateRunProgressing");
        assert_eq!(stage_reasons(&status), ["StageUpdatingStarted", "", ""]);
        assert_eq!(
            find_condition(&status["stagesStatus"][0]["clusters"][0], "Succeeded")["observedGeneration"],
            resumed["metadata"]["generation"]
        );
        world.tell("a-3", "succeed");
        world.succeeds(&run);
    }
}

#[test]
fn a_stop_at_a_gate_keeps_the_time_waited_and_an_approval_given_meanwhile() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "stop-gate", &[("a", 1), ("b", 1), ("c", 1)]);
        let wait = json!([{"type": "TimedWait", "waitTime": "1h"}]);
        world.set_stages(&[
            world.stage("a", json!({"afterStageTasks": approval()})),
            world.stage("b", json!({"afterStageTasks": wait})),
            world.stage("c", json!({})),
        ]);
        let run = world.start("one");
        let request = world.asks(&run, "after", "a");
        let pause = || {
            world.set_state(&run, "Stop").clean();
            world.reaches(&run, "Progressing", "UpdateRunStopped")
        };
        pause();
        world.approve(&world.alice, &request).clean();
        assert_eq!(world.on_snapshot(0), ["a-1"]);
        world.set_state(&run, "Run").clean();

        let waiting = || {
            let is_timed = |status: &Value| message(status, "Progressing").contains("1h to pass, until ");
            message(
                &wait_until("the wait", || world.alice.get(&run)["status"].take(), is_timed),
                "Progressing",
            )
            .to_owned()
        };
        let first = waiting();
        let stopped_at = text(&find_condition(&pause(), "Progressing")["lastTransitionTime"]).to_owned();
        wait_until("a later second", now, |now| *now > stopped_at);
        world.set_state(&run, "Run").clean();
        assert_eq!(waiting(), first);
    }
}

#[test]
fn the_delete_stage_empties_dropped_clusters_last_and_stops_only_when_all_its_deletes_are_done() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "empties", &[("a", 1), ("b", 1), ("old", 3)]);
        world.succeeds(&world.start("one"));
        world.alice.patch(&world.placement(), json!({"spec": {"policy": world.policy("old")}})).ok();
        world.wait_until_scheduled(2);
        world.set_stages(&[
            world.stage("a", json!({})),
            world.stage("b", json!({"afterStageTasks": approval()})),
        ]);
        ["old-2", "old-3"].into_iter().for_each(|short| world.tell(short, "hang"));
        // Only a delete that is conditional on what the loop saw spares a binding that was just selected again.
        require_of_bindings(
            &world,
            "DELETE",
            "has(request.options.preconditions) && has(request.options.preconditions.resourceVersion)",
        );
        wait_until(
            "the policy",
            || world.hub.hub_agent().dry_run().delete(&world.binding("old-1")).code,
            |&code| code == 422,
        );
        let run = world.start("two");
        let request = world.asks(&run, "after", "b");
        assert!(world.bindings().iter().all(|binding| binding["metadata"]["deletionTimestamp"].is_null()));

        world.approve(&world.alice, &request).clean();
        wait_until(
            "the deletes",
            || (world.bindings().len(), world.binding("old-2"), world.binding("old-3")),
            |left| *left == (4, Value::Null, Value::Null),
        );
        world.set_state(&run, "Stop").clean();
        world.tell("old-2", "succeed");
        let only_the_last =
            |status: &Value| message(status, "Progressing").ends_with(&format!(": {}", world.named("old-3")));
        let status =
            wait_until("one delete to be left", || world.alice.get(&run)["status"].take(), only_the_last);
        assert_eq!(
            stage_reasons(&status),
            ["StageUpdatingSucceeded", "StageUpdatingSucceeded", "StageUpdatingStopping"]
        );
        world.tell("old-3", "succeed");
        assert_eq!(
            stage_reasons(&world.reaches(&run, "Progressing", "UpdateRunStopped"))[2],
            "StageUpdatingStopped"
        );
        world.set_state(&run, "Run").clean();
        world.succeeds(&run);
        assert_eq!(world.on_snapshot(0), ["a-1", "b-1"]);
    }
}

#[test]
fn a_binding_that_is_selected_again_is_not_deleted() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "reselected", &[("a", 1)]);
        world.set_stages(&[world.stage("a", json!({"afterStageTasks": approval()}))]);
        let dropped = world
            .hub
            .hub_agent()
            .create(&merged(&world.new_binding("old-1"), json!({"spec": {"state": "Unscheduled"}})))
            .ok();
        let run = world.start("one");
        let request = world.asks(&run, "after", "a");
        world.stop_simulating();
        world.hub.hub_agent().patch(&dropped, json!({"spec": {"state": "Scheduled"}})).ok();
        world.approve(&world.hub.break_glass(), &request).ok();
        world.reaches(&run, "Succeeded", "UpdateRunFailed");
        assert!(world.binding("old-1").is_object());
    }
}

#[test]
fn stop_does_not_adopt_clusters_that_an_earlier_run_left_on_the_same_snapshot() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "no-adopt", &[("a", 3)]);
        world.succeeds(&world.start("one"));
        ["a-1", "a-2", "a-3"].into_iter().for_each(|short| world.tell(short, "hang"));
        // A new policy raises every binding's generation, which leaves its conditions stale.
        world.alice.patch(&world.placement(), json!({"spec": {"policy": world.policy("other")}})).ok();
        let run = world.start("two");
        world.passes_through(&run, "Progressing", "UpdateRunProgressing");
        world.starts_cluster(&run, "a-1");
        world.set_state(&run, "Stop").clean();
        world.tell("a-1", "succeed");
        assert_eq!(
            world.reaches(&run, "Progressing", "UpdateRunStopped")["stagesStatus"][0]["clusters"][1]
                .get("conditions"),
            None
        );
    }
}
