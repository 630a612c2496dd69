//! Each kind of hold: those that the leader lifts, and those that only a person may.

use serde_json::{Value, json};

use super::Mode;
use crate::admission::assert_says;
use crate::policy::{policy, wait_for_state};
use crate::release::{annotation, wait_for_the_leader_to_look};
use crate::staged::wait_for_event;
use crate::support::{SCOPES, World, name_of, text};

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
        for scope in SCOPES {
            let world = Mode::Guard.upgraded().world(scope, name);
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
            for scope in SCOPES {
                let world = mode.upgraded().world(scope, name);
                let run = is_still_held(mode, &world, says);
                assert_says(&world.cli(&["status", name_of(&run)]).ok(), &[says]);
                let shown = world.cli(&["status", name_of(&run), "-o", "json"]).json();
                assert_eq!(shown["phase"] == "Superseded", name == "superseded", "{shown:#}");

                world.cli(&["start", name_of(&run)]).ok();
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
