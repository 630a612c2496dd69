//! The leader stops a run that has no room for a hold.

use serde_json::{Value, json};

use super::{freeze, policy, wait_for_state};
use crate::admission::assert_says;
use crate::release::{annotated, annotation};
use crate::staged::wait_for_event;
use crate::support::{World, driven, guarded, in_both_scopes, name_of, reason, wait_until};

#[track_caller]
fn is_stopped_whole(world: &World, run: &Value) {
    let stopped = wait_for_state(world, run, "Stop");
    assert!(stopped["metadata"]["annotations"] == run["metadata"]["annotations"]);
    assert_says(&wait_for_event(world, run, "StoppedWithoutHold"), &["only a person resumes it", "262144"]);
}

#[test]
fn a_freeze_stops_it_and_it_cannot_be_started_inside_the_window() {
    in_both_scopes(|scope| {
        let world = World::staged(guarded(), scope, "full-frozen", &[("a", 1)]);
        let run = world.fill_annotations(&world.start_first("full"));
        world.alice.create(&policy(&world, freeze(-5, 3600))).ok();
        is_stopped_whole(&world, &run);
        world.set_state(&run, "Run").denied("freeze", "spec.state");
    });
}

#[test]
fn a_successor_stops_it_and_the_record_follows_once_there_is_room() {
    for (hub, drives) in [(guarded(), false), (driven(), true)] {
        in_both_scopes(|scope| {
            let world = World::staged(hub, scope, "full-old", &[("a", 1)]);
            world.tell("a-1", "hang");
            let run = world.fill_annotations(&world.start_first("full"));
            let new = world
                .alice
                .create(&annotated(&world.run_of_first("new", "Run"), "supersedes", name_of(&run)))
                .ok();
            is_stopped_whole(&world, &run);
            if drives {
                let is_stopping =
                    |run: &Value| reason(&run["status"], "Progressing").starts_with("UpdateRunStop");
                wait_until("the loop to stop it", || world.alice.get(&run), is_stopping);
            }
            world.set_state(&run, "Run").denied("run-conflict", "spec.state");

            world.alice.patch(&run, json!({"metadata": {"annotations": {"notes": null}}})).ok();
            let is_marked = |run: &Value| *annotation(run, "superseded-by") == new["metadata"]["uid"];
            wait_until("the record", || world.alice.get(&run), is_marked);
        });
    }
}
