//! `fleetgate.dev/supersedes`, and the hold.

use serde_json::{Value, json};

use super::{
    SUPERSEDES, annotated, annotation, linked, soaking_world, sync, wait_for_the_leader_to_look,
    wait_until_held,
};
use crate::admission::assert_says;
use crate::staged::{wait_for_bound, wait_for_event};
use crate::support::{
    GROUP, SCOPES, World, condition, driven, guarded, in_both_scopes, items, merged, name_of, wait_until,
};

#[test]
fn a_superseding_run_does_not_wait_for_one_whose_cluster_hangs() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "replace", &[("a", 2)]);
        world.edit_app("good");
        world.succeeds(&world.start("one"));
        world.edit_app("bad");
        world.tell("a-2", "hang");
        let broken = world.start("two");
        wait_for_bound(&world, 1, &["a-1", "a-2"]);
        let back = linked(&world.run_of("back", "Run", "0"), "supersedes", &broken);
        world.alice.create(&back).warned("run-supersedes", SUPERSEDES);
        wait_for_bound(&world, 0, &["a-1", "a-2"]);
        world.tell("a-2", "succeed");
        world.succeeds(&back);
        world.reaches(&broken, "Progressing", "UpdateRunStopped");
        wait_for_event(&world, &broken, "Superseded");
    }
}

#[test]
fn in_guard_mode_the_leader_stops_and_holds_the_named_run_once() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "once", &[("a", 1)]);
        let old = world.start_first("one");
        let new = world.alice.create(&linked(&world.run_of_first("two", "Run"), "supersedes", &old)).ok();
        let held = wait_until_held(&world, &old);
        assert_eq!(annotation(&held, "superseded-by"), &new["metadata"]["uid"]);
        let owns_hold = |writer: &&Value| writer["fieldsV1"].to_string().contains("fleetgate.dev/hold");
        assert_eq!(
            items(&held["metadata"]["managedFields"]).iter().find(owns_hold).unwrap()["manager"],
            "fleetgate"
        );

        world.cli(&["start", name_of(&old)]).fails_with(&["[run-conflict]", name_of(&new)]);
        world.set_state(&new, "Stop").ok();
        world.initializing(&old, || world.cli(&["start", name_of(&old)])).ok();
        // The excuse is spent.
        world.set_state(&new, "Run").denied("run-conflict", "spec.state");
        assert_eq!(world.alice.get(&old)["spec"]["state"], "Run");

        let other = linked(&world.run_of_first("three", "Run"), "supersedes", &new);
        assert_says(&world.alice.create(&other).denied("run-conflict", "spec.state"), &[name_of(&old)]);
        let mark = "metadata.annotations[fleetgate.dev/superseded-by]";
        world
            .alice
            .patch(&new, annotated(&json!({}), "superseded-by", "nobody"))
            .denied("run-link-record", mark);
    }
}

#[track_caller]
fn assert_goes_on(world: &World, run: &Value) {
    wait_for_the_leader_to_look(world);
    let stored = world.alice.get(run);
    assert_eq!(annotation(&stored, "hold"), &Value::Null);
    assert_eq!(annotation(&stored, "superseded-by"), &Value::Null);
    assert_eq!(stored["spec"]["state"], "Run");
}

#[test]
fn a_run_supersedes_nothing_until_it_is_started() {
    for hub in [guarded(), driven()] {
        in_both_scopes(|scope| {
            let world = World::staged(hub, scope, "prepared", &[("a", 1)]);
            world.tell("a-1", "hang");
            let old = world.start_first("one");
            let new = world
                .alice
                .create(&linked(&world.run_of_first("two", "Initialize"), "supersedes", &old))
                .ok();
            assert_goes_on(&world, &old);

            world.set_state(&new, "Run").ok();
            let held = wait_until_held(&world, &old);
            assert_eq!(annotation(&held, "hold"), &format!("superseded by {}", name_of(&new)));
            assert_eq!(annotation(&held, "superseded-by"), &new["metadata"]["uid"]);
        });
    }
}

#[test]
fn in_guard_mode_a_start_whose_trial_run_fails_leaves_the_old_run_going() {
    in_both_scopes(|scope| {
        let world = World::staged(guarded(), scope, "trial-fails", &[("a", 1)]);
        world.add_snapshot(0);
        let old = world.initialized_run("one", "Run", "0");
        // The hub has more than the last snapshot, so the command first lets KubeFleet initialize the run.
        world.edit_app("2");
        let printed = std::thread::scope(|threads| {
            let command = threads.spawn(|| world.cli(&["start", &world.name, "--supersede"]));
            let read = || world.alice.get(&world.run("run-1", "Initialize"));
            let trial = wait_until("the trial run", read, Value::is_object);
            assert_eq!(trial["spec"]["state"], "Initialize");
            // The leader must have had its chance to act on the trial run before that fails.
            wait_for_the_leader_to_look(&world);
            let failure = merged(&condition("Initialized", "False", 1), json!({"message": "no room"}));
            world.hub.hub_agent().patch_status(&trial, json!({"conditions": [failure]})).ok();
            command.join().unwrap()
        });
        printed.fails_with(&["could not be initialized", "no room"]);
        assert_goes_on(&world, &old);
    });
}

#[test]
fn only_someone_who_may_update_a_run_may_supersede_it() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "may-not", &[("a", 1)]);
        let old = world.start_first("one");
        let user = world.named("bob");
        let rule = |verb| json!({"apiGroups": [GROUP], "resources": ["clusterstagedupdateruns", "stagedupdateruns"], "verbs": [verb]});
        world.hub.grant(&user, json!([rule("create")]));
        let bob = world.hub.admin.limited_to(&user);
        let new = linked(&world.run_of_first("two", "Run"), "supersedes", &old);
        assert_says(&bob.create(&new).denied("run-supersede-forbidden", SUPERSEDES), &[&user, name_of(&old)]);
        assert_eq!(world.alice.get(&old)["spec"]["state"], "Run");
        world.hub.grant(&user, json!([rule("update")]));
        bob.create(&new).ok();
        wait_until_held(&world, &old);
    }
}

#[test]
fn a_stopped_run_stays_stopped_under_forced_applies_that_succeed() {
    for scope in SCOPES {
        let world = soaking_world(driven(), scope, "held");
        let run = world.run("one", "Run");
        assert!(sync(world.hub, &run, false).0);
        let request = world.asks(&run, "after", "b");
        world.cli(&["stop", name_of(&run), "--reason", "error rate"]).ok();
        world.approve(&world.alice, &request).ok();
        let stopped = wait_until_held(&world, &run);
        for is_dry in [true, false, false, false] {
            let (passed, printed) = sync(world.hub, &run, is_dry);
            assert!(passed, "{printed}");
            assert_says(&printed, &["error rate", "so it stays in Stop", "fleetgate start", "[run-held]"]);
        }
        assert_eq!(
            wait_until_held(&world, &run)["metadata"]["generation"],
            stopped["metadata"]["generation"]
        );
        assert_eq!(world.on_snapshot(0), ["a-1", "b-1"]);

        world.cli(&["start", name_of(&run)]).ok();
        world.succeeds(&run);
        assert!(annotation(&world.alice.get(&run), "hold").is_null());
    }
}
