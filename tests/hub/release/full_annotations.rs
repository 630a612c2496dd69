//! Commands that stop a run whose annotations leave no room for a hold.

use serde_json::Value;

use super::annotation;
use crate::admission::assert_says;
use crate::policy::{freeze, policy, wait_for_state};
use crate::support::{SCOPES, World, guarded, name_of, text};

#[test]
fn stop_and_rollback_stop_it_and_say_that_it_has_no_hold() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "no-room", &[("a", 1)]);
        world.add_snapshot(0);
        let rollback = ["rollback", &world.name, "--snapshot=0", "--strategy", &world.name];
        for (suffix, arguments) in [("one", &["stop", &world.name][..]), ("two", &rollback)] {
            let run = world.start_first(suffix);
            world.fill_annotations(&run);
            let printed = world.cli(arguments);
            assert_says(&printed.err, &[&format!("no hold could be recorded on run {:?}", name_of(&run))]);
            assert_says(&printed.ok(), &[&format!("{} stopped but not held", name_of(&run))]);
            let stored = world.alice.get(&run);
            assert_eq!((text(&stored["spec"]["state"]), annotation(&stored, "hold")), ("Stop", &Value::Null));
        }
        assert_eq!(world.alice.get(&world.run_of_first("rollback-1", "Run"))["spec"]["state"], "Run");
    }
}

#[test]
fn stop_replaces_the_hold_of_a_policy_although_the_reason_does_not_fit() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "little-room", &[("a", 1)]);
        let run = world.start_first("one");
        world.alice.create(&policy(&world, freeze(-5, 3600))).ok();
        wait_for_state(&world, &run, "Stop");
        world.fill_annotations(&run);
        let done = world.cli(&["stop", &world.name, "--reason", &"why ".repeat(100), "-o", "json"]).json();
        assert_says(text(&done["items"][0]["warning"]), &["the reason could not be recorded"]);
        assert_eq!(annotation(&world.alice.get(&run), "hold"), "stopped");
    }
}
