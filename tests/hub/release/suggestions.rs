//! In every state of a run, each command that `status` suggests works when it is pasted.

use serde_json::json;

use super::{annotated, soaking_world, wait_until_held};
use crate::policy::{freeze, policy};
use crate::support::{Printed, World, driven, in_both_scopes, items, name_of, text, wait_until};

/// Waits for the phase, and has the hub dry-run each suggestion. Returns their aims, and the obstacles.
#[track_caller]
fn suggested(world: &World, name: &str, phase: &str) -> (Vec<String>, String) {
    let view = wait_until(
        phase,
        || world.cli(&["status", name, "-o", "json"]).json(),
        |view| view["phase"] == phase,
    );
    let mut aims = Vec::new();
    for next in items(&view["next"]) {
        let words: Vec<_> = text(&next["command"]).split(' ').skip(1).collect();
        let reads = ["status", "diff"].contains(&words[0]);
        let pasted = Printed::of(world.hub.command(&words).args((!reads).then_some("--dry-run")));
        assert_eq!(pasted.code, Some(i32::from(words[0] == "diff")), "{words:?}: {pasted:#?}");
        aims.extend((words[0] != "diff").then(|| text(&next["aim"]).to_owned()));
    }
    aims.dedup();
    (aims, view["obstacles"].to_string())
}

#[test]
fn each_suggestion_is_admitted_and_one_that_would_not_be_is_explained() {
    in_both_scopes(|scope| {
        let world = soaking_world(driven(), scope, "pasted");
        let aims = |name: &str, phase| suggested(&world, name, phase).0;
        let name = world.name.as_str();
        let quick = json!({"stages": [{"name": "all", "labelSelector": {"matchLabels": {"world": name}}}]});
        let quick =
            world.alice.create(&world.object("StagedUpdateStrategy", &world.named("quick"), quick)).ok();
        assert_eq!(aims(name, "NotStarted"), ["to release it"]);

        let first = world.alice.create(&world.run("one", "Initialize")).ok();
        assert_eq!(aims(name_of(&first), "NotStarted"), ["to start it"]);
        world.tell("a-1", "fail");
        world.set_state(&first, "Run").ok();
        assert_eq!(aims(name, "Stuck"), ["to stop"], "there is nothing to go back to");
        world.set_state(&first, "Stop").ok();
        assert_eq!(aims(name, "Stopping"), ["to resume"]);
        world.tell("a-1", "succeed");
        world.set_state(&first, "Run").ok();
        let request = world.asks(&first, "after", "b");
        assert_eq!(aims(name, "Waiting"), ["to go on", "to stop"]);
        world.approve(&world.alice, &request).ok();
        assert_eq!(aims(name, "Succeeded"), [""; 0]);

        world.edit_app("2");
        let second = world.start("two");
        world.asks(&second, "after", "b");
        world.cli(&["stop", name]).ok();
        assert_eq!(aims(name, "Stopped"), ["to resume", "to go back"]);
        let frozen = world.alice.create(&policy(&world, freeze(-60, 3600))).ok();
        let (left, obstacles) = suggested(&world, name, "Stopped");
        assert!(left.is_empty() && obstacles.contains("--exempt REASON"), "{left:?} {obstacles}");
        world.alice.delete(&frozen).ok();

        // Another strategy's run moves the clusters that the stopped one had started.
        world.edit_app("3");
        world.tell("b-1", "hang");
        world.cli(&["start", name, "--strategy", name_of(&quick), "--name", &world.named("three")]).ok();
        world.starts_cluster(&world.run("three", "Run"), "b-1");
        assert_eq!(aims(name_of(&second), "Stopped"), ["for the current run"]);
        world.tell("b-1", "succeed");
        world.succeeds(&world.run("three", "Run"));
        let (left, obstacles) = suggested(&world, name_of(&second), "Stopped");
        assert!(
            left[0] == "for a new run" && obstacles.contains("[run-resume-moved]"),
            "{left:?} {obstacles}"
        );

        world.edit_app("4");
        let fourth = world.start("four");
        world.asks(&fourth, "after", "b");
        let fifth = world.alice.create(&annotated(&world.run("five", "Run"), "supersedes", "*")).ok();
        wait_until_held(&world, &fourth);
        assert_eq!(aims(name_of(&fourth), "Superseded"), ["for the current run"]);
        world.asks(&fifth, "after", "b");
        world.cli(&["reject", name, "-m", "no"]).ok();
        wait_until_held(&world, &fifth);
        let (left, obstacles) = suggested(&world, name_of(&fifth), "Rejected");
        assert!(left == ["to go back"] && obstacles.contains("[run-rolled-back]"), "{left:?} {obstacles}");
        world.edit_app("5");
        assert_eq!(
            aims(name_of(&fifth), "Rejected"),
            ["for a new run, once the hub has a fix", "to go back"]
        );

        let last = world.start("six");
        world.asks(&last, "after", "b");
        world
            .hub
            .break_glass()
            .patch(&world.placement(), json!({"spec": {"policy": world.policy("c")}}))
            .ok();
        world.wait_until_scheduled(2);
        assert_eq!(aims(name_of(&last), "Failed"), ["for a new run", "to go back"]);
    });
}
