//! A placement's past releases, its rollbacks, and the clusters that a run passed over.

use serde_json::{Value, json};

use super::{Build, Mode};
use crate::admission::assert_says;
use crate::policy::policy;
use crate::release::out_of_service::maintain;
use crate::release::{annotation, wait_for_the_leader_to_look};
use crate::staged::message;
use crate::support::{World, items, name_of, text};

/// Sorted, because what was done within one second has no order.
fn deeds(release: &Value) -> Vec<String> {
    let words = |deed: &Value| ["action", "user", "note"].map(|field| text(&deed[field])).join(" ");
    let mut deeds: Vec<String> = items(&release["deeds"]).iter().map(words).collect();
    deeds.sort();
    deeds
}

fn status(world: &World, run: &Value) -> Value {
    world.cli(&["status", name_of(run), "-o", "json"]).json()
}

#[test]
fn a_history_with_a_rollback_tells_who_did_what_and_the_next_release_follows_on() {
    for world in Mode::Drive.worlds_of(Build::AtFb976e1, "history") {
        let history = world.cli(&["history", &world.name, "-o", "json"]).json();
        let [rollback, bad, good] = items(&history["items"]) else { panic!("{history:#}") };
        for (release, name, snapshot) in [(good, "run-1", 0), (bad, "run-2", 1), (rollback, "rollback-1", 0)]
        {
            assert_eq!(release["run"], world.named(name));
            assert_eq!(release["snapshot"], snapshot);
            assert_eq!(release["phase"], "Succeeded");
        }
        let expected = [
            "Approved carol looks fine",
            "Approved carol looks fine",
            "Created alice new checkout",
            "Started bob ",
            "Stopped bob lunch",
        ];
        assert_eq!(deeds(good), expected);
        assert_eq!(deeds(rollback), ["Started dave checkout is down"]);
        assert_eq!(rollback["restores"], good["run"]);
        assert_eq!(rollback["clusters"], json!([world.named("a-1"), world.named("prod-1")]));
        let shown = status(&world, &world.run("rollback-1", "Run"));
        let prod = &shown["run"]["stages"][1];
        assert_eq!(prod["before"][0]["waiver"], "PolicySkipsGates");
        assert_eq!(prod["after"][0]["waiver"], "NoClusterChanges");

        // The hub still has what was rolled back.
        let again = world.alice.dry_run().create(&world.run("again", "Run"));
        assert_says(&again.denied("run-rolled-back", "spec.placementName"), &["run-2", "rollback-1"]);
        world.edit_app("fixed");
        // Only the note on the snapshot tells of run-3, which was deleted.
        assert_says(&world.cli(&["start", &world.name]).ok(), &["run-4 started"]);
        world.asks(&world.run("run-4", "Run"), "before", "prod");
        assert_eq!(world.on_snapshot(2), ["a-1"]);
    }
}

#[test]
fn a_rollback_that_was_under_way_goes_past_a_dead_cluster_and_skips_its_gates() {
    for world in Mode::Drive.worlds_of(Build::AtFb976e1, "rolling-back") {
        let rollback = world.run("rollback-1", "Run");
        let shown = status(&world, &rollback);
        assert_eq!(shown["run"]["restores"], world.named("good"));
        assert_eq!(shown["inFlight"], json!([world.named("a-1")]));
        assert_eq!(world.on_snapshot(1), ["prod-1"]);

        // Any run but a rollback has a failure budget of 0 under this.
        let deadline = json!({"spec": {"health": {"clusterDeadline": "1m"}}});
        world.alice.patch(&policy(&world, json!({})), deadline).ok();
        assert_says(
            message(&world.succeeds(&rollback), "Succeeded"),
            &[&format!("failed: {}", world.named("a-1"))],
        );
        assert_eq!(world.on_snapshot(0), ["a-1", "prod-1"]);
        assert_eq!(status(&world, &rollback)["run"]["stages"][1]["before"][0]["waiver"], "PolicySkipsGates");
    }
}

#[test]
fn a_failure_that_was_not_rolled_back_is_left_to_a_person() {
    for world in Mode::Drive.worlds_of(Build::AtFb976e1, "not-rolled-back") {
        let run = world.run("bad", "Run");
        let cause = format!("run {:?} is on the same placement", world.named("other"));
        // That run is gone, so nothing but the record keeps the leader from rolling back now.
        let obstacle = format!("It was not rolled back automatically: {cause}");
        assert_eq!(status(&world, &run)["obstacles"], json!([obstacle]));
        assert_eq!(annotation(&world.alice.get(&run), "not-rolled-back"), &cause);
        assert_eq!(world.on_snapshot(1), ["a-1"]);

        world.cli(&["rollback", &world.name]).ok();
        world.succeeds(&world.run("rollback-1", "Run"));
        assert_eq!(world.on_snapshot(0), ["a-1", "prod-1"]);
    }
}

#[test]
fn a_cluster_that_was_skipped_for_maintenance_is_caught_up_by_the_next_run() {
    for world in Mode::Drive.worlds_of(Build::AtFb976e1, "maintenance") {
        let run = world.run("two", "Run");
        wait_for_the_leader_to_look(&world);
        let shown = status(&world, &run);
        assert_eq!(shown["phase"], "Succeeded");
        assert_eq!(shown["clusters"]["skipped"], 1);
        assert_eq!(shown["maintenance"], json!([{"cluster": world.named("prod-1"), "cause": "new disks"}]));
        assert_eq!(world.on_snapshot(0), ["prod-1"]);

        maintain(&world, "prod-1", Value::Null);
        assert_eq!(status(&world, &run)["next"][0]["aim"], "for the clusters that lack its release");
        world.cli(&["start", &world.name]).ok();
        world.succeeds(&world.run("run-1", "Run"));
        assert_eq!(world.on_snapshot(1), ["a-1", "prod-1"]);
    }
}
