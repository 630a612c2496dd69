//! `fleetgate.dev/follows`.

use serde_json::{Value, json};

use super::{FOLLOWS, annotated, annotation, linked, soaking_world, wait_until_held};
use crate::admission::{assert_says, soon_denied};
use crate::staged::{message, wait_for_bound};
use crate::support::{SCOPES, World, driven, guarded, merged, name_of, reason, wait_until};

/// Changes the content, and waits until the follower has taken its snapshot.
fn follow(world: &World, suffix: &str, ahead: &Value) -> Value {
    world.edit_app(suffix);
    let run = world.alice.create(&linked(&world.run(suffix, "Run"), "follows", ahead)).ok();
    world.reaches(&run, "Initialized", "UpdateRunInitializedSuccessfully");
    run
}

#[track_caller]
fn waits_behind(world: &World, run: &Value, ahead: &Value, why: &str) -> Value {
    let says = format!("waiting behind run {:?}{why}", name_of(ahead));
    wait_until(
        &says,
        || world.alice.get(run)["status"].take(),
        |status| message(status, "Progressing").starts_with(&says),
    )
}

#[test]
fn a_follower_moves_up_as_each_stage_is_passed_and_never_overtakes() {
    for scope in SCOPES {
        let world = soaking_world(driven(), scope, "follow");
        let first = world.start("one");
        let soak = world.asks(&first, "after", "b");
        let second = follow(&world, "two", &first);
        assert_eq!(annotation(&second, "follows-uids"), &first["metadata"]["uid"]);
        wait_for_bound(&world, 1, &["a-1"]);
        let third = follow(&world, "three", &second);
        wait_for_bound(&world, 2, &["a-1"]);
        waits_behind(&world, &second, &first, " (stage b");
        assert_eq!(world.on_snapshot(0), ["b-1"]);

        let stray = linked(&world.run("four", "Run"), "follows", &second);
        assert_says(&world.alice.create(&stray).denied("run-conflict", "spec.state"), &[name_of(&third)]);

        world.approve(&world.alice, &soak).clean();
        world.succeeds(&first);
        let soak = world.asks(&second, "after", "b");
        waits_behind(&world, &third, &second, " (stage b");
        assert_eq!([0, 1, 2].map(|index| world.on_snapshot(index)), [["c-1"], ["b-1"], ["a-1"]]);
        world.approve(&world.alice, &soak).clean();
        world.approve(&world.alice, &world.asks(&third, "after", "b")).clean();
        [second, third].iter().for_each(|run| drop(world.succeeds(run)));
        assert_eq!(world.on_snapshot(2), ["a-1", "b-1", "c-1"]);
    }
}

#[test]
fn a_follower_waits_behind_a_stopped_run_until_that_is_resumed_deleted_or_superseded() {
    for scope in SCOPES {
        let world = soaking_world(driven(), scope, "halted");
        let first = world.start("one");
        world.asks(&first, "after", "b");
        let second = follow(&world, "two", &first);
        let third = follow(&world, "three", &second);
        wait_for_bound(&world, 2, &["a-1"]);
        world.set_state(&first, "Stop").ok();
        assert_eq!(
            reason(&waits_behind(&world, &second, &first, ", which is stopped"), "fleetgate.dev/Blocked"),
            "RunAheadHalted"
        );
        // Its followers have moved a-1 since, which is no reason to refuse it.
        world.set_state(&first, "Run").clean();
        waits_behind(&world, &second, &first, " (stage b");

        world.alice.delete(&second).ok();
        waits_behind(&world, &third, &first, " (stage b");
        let fourth = linked(&linked(&world.run("four", "Run"), "follows", &third), "supersedes", &first);
        world.alice.create(&fourth).ok();
        wait_until_held(&world, &first);
        world.approve(&world.alice, &world.asks(&third, "after", "b")).clean();
        world.succeeds(&third);
    }
}

#[test]
fn a_run_that_could_not_stay_in_line_is_refused() {
    for scope in SCOPES {
        let world = soaking_world(driven(), scope, "no-line");
        world.add_snapshot(0);
        let first = world.start("one");
        world.asks(&first, "after", "b");
        let behind = |run: Value| world.alice.dry_run().create(&linked(&run, "follows", &first));
        assert_says(
            &behind(world.run_of("two", "Run", "0")).denied("run-cannot-follow", FOLLOWS),
            &["releases snapshot 1, and this one the older 0"],
        );

        let at_once = world.object(
            "StagedUpdateStrategy",
            &world.named("all"),
            json!({"stages": [{"name": "all", "labelSelector": {}}]}),
        );
        world.alice.create(&at_once).ok();
        let hasty = merged(
            &world.run("two", "Run"),
            json!({"spec": {"stagedRolloutStrategyName": name_of(&at_once)}}),
        );
        assert_says(
            &soon_denied("run-cannot-follow", FOLLOWS, || behind(hasty.clone())),
            &["the stages \"a, b, c\", and this one \"all\""],
        );

        let forged = annotated(&world.run("two", "Run"), "follows-uids", first["metadata"]["uid"].clone());
        world.alice.create(&forged).denied("run-conflict", "spec.state");
        world
            .alice
            .patch(&first, annotated(&json!({}), "follows", "other"))
            .denied("run-link-change", FOLLOWS);

        world.set_state(&first, "Stop").ok();
        world.alice.patch(&world.placement(), json!({"spec": {"policy": world.policy("other")}})).ok();
        world.reaches(&first, "Succeeded", "UpdateRunFailed");
        assert_says(
            &soon_denied("run-cannot-follow", FOLLOWS, || behind(world.run("two", "Run"))),
            &["another scheduling result"],
        );
    }
}

#[test]
fn of_many_runs_that_follow_one_at_once_a_single_one_gets_in() {
    let world = soaking_world(driven(), SCOPES[0], "crowd");
    let first = world.start("one");
    let create =
        |n: usize| world.alice.create(&linked(&world.run(&format!("next{n}"), "Run"), "follows", &first));
    let replies = std::thread::scope(|threads| {
        [0, 1, 2, 3, 4, 5].map(|n| threads.spawn(move || create(n))).map(|thread| thread.join().unwrap())
    });
    let (admitted, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.is_ok());
    assert_eq!(admitted.len(), 1, "{replies:#?}");
    refused.iter().for_each(|reply| drop(reply.denied("run-conflict", "spec.state")));
}

#[test]
fn guard_mode_refuses_a_follower_with_the_reason() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "no-follow", &[("a", 1)]);
        let refusal = world.alice.create(&linked(&world.run("two", "Run"), "follows", &world.start("one")));
        assert_says(
            &refusal.denied("run-follows-needs-loop", FOLLOWS),
            &["would let this one overtake", "--loops staged"],
        );
    }
}

#[test]
fn a_superseded_run_that_is_resumed_has_lost_its_followers_and_can_get_new_ones() {
    let world = soaking_world(driven(), SCOPES[0], "again");
    let first = world.start("one");
    world.asks(&first, "after", "b");
    let old_follower = world.alice.create(&linked(&world.run("two", "Initialize"), "follows", &first)).ok();
    world.alice.create(&linked(&world.run("three", "Stop"), "supersedes", &first)).ok();
    wait_until_held(&world, &first);
    world.cli(&["start", name_of(&first)]).ok();
    world.set_state(&old_follower, "Run").denied("run-conflict", "spec.state");
    waits_behind(&world, &follow(&world, "four", &first), &first, " (stage b");
}
