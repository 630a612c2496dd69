//! A rollback knows what it undoes, finishes, and keeps the fault out.

use serde_json::{Value, json};

use super::{at_gate, delete, finish, gated, release, start};
use crate::admission::{assert_says, soon_denied};
use crate::content::in_namespace;
use crate::release::{annotated, annotation, wait_until_held};
use crate::support::*;

const PLACEMENT: &str = "spec.placementName";

fn set(world: &World, key: &str, value: &str) {
    let patch = json!({"data": {key: value}});
    world.alice.patch(&in_namespace(world, "v1", "ConfigMap", "settings", json!({})), patch).ok();
}

fn wait_until_noted(world: &World, index: u32) {
    let snapshot = world.object("ResourceSnapshot", &world.snapshot_name(index), json!({}));
    wait_until("the note", || world.alice.get(&snapshot), |it| annotation(it, "withdrawn").is_string());
}

#[test]
fn production_is_rolled_back_past_a_healthy_run_and_the_fault_stays_out_until_it_is_fixed() {
    in_both_scopes(|scope| {
        let world = gated(driven(), scope, "busy");
        release(&world, "good");
        let bad = release(&world, "bad");
        set(&world, "colour", "red");
        let healthy = at_gate(&world, "healthy");
        let from = |run: &Value| format!("--from {}", name_of(run));
        world.cli(&["rollback", &world.name]).fails_with(&[&from(&healthy), &from(&bad)]);
        world
            .cli(&["rollback", &world.name, "--stage", "prd"])
            .fails_with(&["no run has had a stage", "prod"]);

        assert_says(&world.cli(&["rollback", &world.name, "--stage", "prod"]).ok(), &["Undo", name_of(&bad)]);
        let back = world.run("rollback-1", "Run");
        world.asks(&back, "before", "prod");
        start(&world, "next", &[]).fails_with(&[&format!("--supersede={}", name_of(&back))]);
        let from_git = annotated(&world.run("next", "Run"), "supersedes", "*");
        assert_says(
            &world.alice.create(&from_git).denied("run-conflict", "spec.state"),
            &["it is a rollback"],
        );
        finish(&world, &back);
        assert_eq!(world.on_snapshot(0), ["a-1", "prod-1"]);

        set(&world, "colour", "blue");
        start(&world, "next", &[]).fails_with(&["[run-rolled-back]", "data.version"]);
        wait_until_noted(&world, 1);
        for run in [&bad, &back] {
            delete(&world, run);
            let said = world.alice.create(&world.run("bad", "Run")).denied("run-rolled-back", PLACEMENT);
            assert!(said.contains("data.version") && !said.contains("colour"), "{said}");
        }
        release(&world, "fixed");
        world.edit_app("bad");
        world.alice.dry_run().create(&world.run("later", "Run")).passes("run-rolled-back");
    });
}

#[test]
fn a_rollback_from_git_withdraws_what_the_clusters_have_and_a_reason_covers_the_runs_that_replace_its_own() {
    in_both_scopes(|scope| {
        let world = gated(driven(), scope, "confirmed");
        let good = release(&world, "good");
        world.edit_app("bad");
        delete(&world, &at_gate(&world, "bad"));
        world.succeeds(
            &world
                .alice
                .create(&annotated(&world.run_of("undo", "Run", "0"), "restores", name_of(&good)))
                .ok(),
        );
        let again = || world.alice.dry_run().create(&world.run("again", "Run"));
        assert_says(&soon_denied("run-rolled-back", PLACEMENT, again), &["snapshot 1 released"]);

        start(&world, "meant", &["--confirm-rolled-back", "it was the database"]).ok();
        set(&world, "colour", "red");
        finish(&world, &at_gate(&world, "next"));
        assert_says(&world.cli(&["history", &world.name]).ok(), &["Confirmed", "it was the database"]);
    });
}

#[test]
fn a_rejected_change_is_stopped_in_the_run_that_has_replaced_its_own_and_outlives_both() {
    in_both_scopes(|scope| {
        let world = gated(driven(), scope, "refused");
        release(&world, "good");
        world.edit_app("bad");
        let bad = at_gate(&world, "bad");
        set(&world, "colour", "red");
        let next = at_gate(&world, "next");
        world.cli(&["reject", name_of(&bad), "-m", "too slow"]).ok();
        let held = wait_until_held(&world, &next);
        assert_says(
            text(annotation(&held, "hold")),
            &["content refused", "data.version", "[run-rolled-back]"],
        );

        wait_until_noted(&world, 1);
        delete(&world, &bad);
        world.alice.create(&world.run("bad", "Run")).denied("run-rolled-back", PLACEMENT);
        release(&world, "fixed");
    });
}

#[test]
fn a_password_that_was_rotated_out_comes_back_only_when_asked_for() {
    in_both_scopes(|scope| {
        let world = gated(driven(), scope, "rotated");
        if scope == Scope::Namespaced {
            let selectors =
                ["ConfigMap", "Secret"].map(|kind| json!({"group": "", "version": "v1", "kind": kind}));
            world.alice.patch(&world.placement(), json!({"spec": {"resourceSelectors": selectors}})).ok();
        }
        let secret = |password: &str| {
            in_namespace(&world, "v1", "Secret", "db", json!({"stringData": {"password": password}}))
        };
        world.alice.create(&secret("hunter2")).ok();
        release(&world, "good");
        world.alice.patch(&secret(""), secret("hunter3")).ok();
        world.edit_app("bad");
        let bad = at_gate(&world, "bad");
        world.cli(&["rollback", &world.name, "--from", name_of(&bad), "--dry-run"]).ok();
        finish(&world, &bad);

        let refused = world.cli(&["rollback", &world.name]);
        assert!(!format!("{refused:?}").contains("aHVudGVy"), "{refused:?}");
        refused.fails_with(&["/db password", "--restore-secrets", "[run-restores-secret]"]);
        world.cli(&["rollback", &world.name, "--restore-secrets"]).ok();
        finish(&world, &world.run("rollback-1", "Run"));
        assert_eq!(world.on_snapshot(0), ["a-1", "prod-1"]);
    });
}

#[test]
fn a_release_whose_rollback_was_given_up_for_a_fix_is_no_way_back() {
    let world = gated(driven(), Scope::Cluster, "fixed-forward");
    let name = world.name.as_str();
    release(&world, "good");
    release(&world, "bad");
    world.cli(&["rollback", name]).ok();
    let paused = world.run("rollback-1", "Run");
    world.asks(&paused, "before", "prod");
    world.cli(&["stop", name]).ok();
    world.edit_app("fixed");
    start(&world, "fixed", &[]).fails_with(&["gives way only to a run that names it"]);
    let naming = format!("--supersede={}", name_of(&paused));
    world.cli(&["start", name, &naming, "--name", &world.named("fixed")]).ok();
    finish(&world, &world.run("fixed", "Run"));

    world.cli(&["rollback", name, "--stage", "prod"]).ok();
    finish(&world, &world.run("rollback-2", "Run"));
    assert_eq!(world.on_snapshot(0), ["a-1", "prod-1"]);
    world.cli(&["rollback", name]).fails_with(&["is that of rollback", "no earlier release"]);
}
