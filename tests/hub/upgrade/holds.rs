//! Each kind of hold: those that the leader lifts, and those that only a person may.

use serde_json::{Value, json};

use super::{Build, Mode};
use crate::admission::assert_says;
use crate::policy::{policy, wait_for_state};
use crate::release::{annotation, wait_for_the_leader_to_look};
use crate::staged::wait_for_event;
use crate::support::{World, name_of, text, wait_until};

/// Returns the run, after checking that neither the leader nor a sync from Git has lifted its hold.
#[track_caller]
fn is_still_held(mode: Mode, world: &World, says: &str) -> Value {
    let before = mode.upgraded().before_named(&world.run("one", "Run"));
    assert_says(text(annotation(before, "hold")), &[says]);
    wait_for_the_leader_to_look(world);
    let run = world.alice.get(before);
    assert_eq!(run["spec"]["state"], "Stop");
    assert_says(text(annotation(&run, "hold")), &[says]);
    let sync = world.alice.dry_run().patch(&run, json!({"spec": {"state": "Run"}}));
    sync.warned("run-held", "spec.state");
    assert_eq!(sync.body["spec"]["state"], "Stop");
    assert_eq!(world.binding("prod-1")["spec"]["state"], "Scheduled");
    run
}

#[test]
fn the_leaders_hold_stays_while_its_policy_does_and_is_lifted_once_that_is_gone() {
    for (name, says) in [("frozen", "freezes rollouts"), ("ungated", "requires an approval")] {
        for world in Mode::Guard.worlds(name) {
            let run = is_still_held(Mode::Guard, &world, says);
            world.alice.delete(&policy(&world, json!({}))).ok();
            let resumed = wait_for_state(&world, &run, "Run");
            assert_eq!(annotation(&resumed, "hold"), &Value::Null);
            assert_eq!(annotation(&resumed, "started-by"), "alice");
            wait_for_event(&world, &run, "ReleasedByPolicy");
        }
    }
}

#[test]
fn every_other_hold_is_kept_until_a_person_starts_the_run() {
    for (modes, name, says) in [
        (&Mode::BOTH[..], "stopped", "error rate"),
        (&Mode::BOTH, "superseded", "superseded by"),
        (&Mode::BOTH, "restored", "restored"),
        (&[Mode::Guard], "not-resumed", "not resumed"),
    ] {
        for &mode in modes {
            for world in mode.worlds(name) {
                let run = is_still_held(mode, &world, says);
                assert_says(&world.cli(&["status", name_of(&run)]).ok(), &[says]);
                let shown = world.cli(&["status", name_of(&run), "-o", "json"]).json();
                assert_eq!(shown["phase"] == "Superseded", name == "superseded", "{shown:#}");

                if mode == Mode::Guard && name == "not-resumed" {
                    // It has no content yet, and this hub has no run controller to give it any.
                    let mut start = world.command(&["start", name_of(&run)]).spawn().unwrap();
                    let is_starting = |run: &Value| text(annotation(run, "hold")).starts_with("starting: ");
                    crate::support::wait_until("the start", || world.alice.get(&run), is_starting);
                    start.kill().unwrap();
                    start.wait().unwrap();
                    continue;
                }
                let start = || world.cli(&["start", name_of(&run)]);
                if mode == Mode::Guard { world.initializing(&run, start) } else { start() }.ok();
                wait_for_the_leader_to_look(&world);
                let resumed = world.alice.get(&run);
                assert_eq!(resumed["spec"]["state"], "Run");
                assert_eq!(annotation(&resumed, "hold"), &Value::Null);
                if mode == Mode::Drive {
                    // A restored run has no gate.
                    if name != "restored" {
                        world.approve(&world.alice, &world.request(&run, "before", "prod")).clean();
                    }
                    world.succeeds(&run);
                }
            }
        }
    }
}

#[test]
fn a_rejection_stays_final_and_keeps_who_gave_it_and_why() {
    for mode in Mode::BOTH {
        for world in mode.worlds_of(Build::AtFb976e1, "rejected") {
            let run = world.run("one", "Run");
            let request = world.request(&run, "before", "prod");
            world.approve(&world.alice, &request).denied("run-rejected", "status.conditions");
            // The request records the rejection too, and the run's own record must be enough.
            world.alice.delete(&request).ok();
            wait_for_the_leader_to_look(&world);
            let shown = world.cli(&["status", name_of(&run), "-o", "json"]).json();
            assert_eq!(shown["phase"], "Rejected");
            let rejection = &shown["run"]["rejection"];
            assert_eq!(
                [&rejection["user"], &rejection["stage"], &rejection["reason"]],
                ["carol", "prod", "too slow"]
            );
            world.cli(&["start", name_of(&run)]).fails_with(&["[run-rejected]", "too slow"]);
            assert_eq!(world.binding("prod-1")["spec"]["state"], "Scheduled");
        }
    }
}

#[test]
fn a_hold_for_a_failed_check_needs_attention_and_the_check_still_guards_the_gate() {
    let gate = &Mode::Drive.upgraded().gate;
    for world in Mode::Drive.worlds_of(Build::AtFb976e1, "check-failed") {
        let run = is_still_held(Mode::Drive, &world, "check failed: errors: 0 of 1 in bounds");
        let series = ["fleetgate_run_needs_attention", name_of(&run), "state=\"Held\""];
        wait_until("the metric", || gate.metric(&series), |&shown| shown == 1.0);
        assert_says(&world.cli(&["history", &world.name]).ok(), &["by fleetgate", "check failed: errors"]);
        world
            .approve(&world.alice, &world.request(&run, "before", "prod"))
            .denied("check", "status.conditions");
    }
}

#[test]
fn a_hold_for_harmful_content_is_kept_until_a_person_confirms_the_removal() {
    for world in Mode::Guard.worlds_of(Build::AtFb976e1, "emptying") {
        let run = world.run("one", "Run");
        wait_for_the_leader_to_look(&world);
        let shown = world.cli(&["status", name_of(&run), "-o", "json"]).json();
        assert_says(text(&shown["run"]["hold"]), &["remove every object from 1 cluster"]);
        assert_eq!(world.alice.get(&run)["spec"]["state"], "Stop");
        world.cli(&["start", name_of(&run)]).fails_with(&["[run-removes-everything]"]);

        world.cli(&["start", name_of(&run), "--confirm-removal=retired"]).ok();
        let resumed = world.alice.get(&run);
        assert_eq!(resumed["spec"]["state"], "Run");
        assert_eq!(annotation(&resumed, "hold"), &Value::Null);
    }
}
