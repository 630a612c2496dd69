//! What was rolled back, rejected or rotated out stays out, and a rollback finishes.

use serde_json::{Value, json};

use super::hub::Hub;
use super::objects::*;
use super::release_days::{back, released};
use super::table::{Table, warning};
use crate::api::keys::*;
use crate::rules::fields::annotation;

const PLACEMENT: &str = "spec.placementName";
const INDEX: &str = "spec.resourceSnapshotIndex";
const CONDITIONS: &str = "status.conditions";

pub fn pairs(t: &mut Table) {
    rolled_back(t);
    confirmations(t);
    rejected(t);
    secrets(t);
    finishing(t);
}

fn succeeded(name: &str, index: &str, minute: u8) -> Value {
    let time = format!("2026-03-04T11:{minute}:00Z");
    let run = run(name, "Run").set(INDEX, index).set("metadata.creationTimestamp", &time);
    let ended =
        ["Initialized", "Succeeded"].map(|name| condition(name, "True").set("lastTransitionTime", &time));
    planned(&run, &strategy()).set(CONDITIONS, ended)
}

fn bad() -> Value {
    succeeded("bad", "2", 10)
}

fn rollback() -> Value {
    let record = json!([{"run": "bad", "snapshot": 2, "overrideSnapshots": []}]);
    succeeded("back", "1", 20).annotate(RESTORES, "first").annotate(WITHDRAWS, record.to_string())
}

/// Size 2 was rolled back. Snapshot 3 has it beside another change, and snapshot 4 has a fix.
fn undone() -> Hub {
    let painted = |size| [widget("a").set("spec.size", size).set("spec.colour", "red")];
    released().with_all([bad(), rollback(), snapshot_of(3, &painted(2)), snapshot_of(4, &painted(4))])
}

fn again(index: &str) -> Value {
    run("again", "Run").set(INDEX, index)
}

fn rolled_back(t: &mut Table) {
    let says = r#"what run "bad" released and run "back" rolled back, in Widget"#;
    let unrecorded = undone().with(rollback().annotate(WITHDRAWS, None::<&str>));
    for hub in [undone(), undone().without(bad()), unrecorded] {
        for index in ["2", "3"] {
            t.denies("run-rolled-back", PLACEMENT, says)
                .when(hub.create(again(index)))
                .but_not(hub.create(again("4")));
        }
    }
    // A later release ends the record. One that only repeats the rollback's does not.
    let after = |index| undone().with(succeeded("later", index, 30)).create(again("3"));
    t.denies("run-rolled-back", PLACEMENT, "a spec.size.").when(after("1")).but_not(after("4"));
}

fn confirmations(t: &mut Table) {
    let meant = again("3").annotate(CONFIRM_ROLLED_BACK, "it was the database");
    t.denies("run-rolled-back", PLACEMENT, CONFIRM_ROLLED_BACK)
        .when(undone().create(again("3").annotate(CONFIRM_ROLLED_BACK, " ")))
        .but_not(undone().create(meant.clone()));
    t.denies("run-rolled-back", PLACEMENT, "It takes a new reason")
        .when(undone().with(bad().annotate(CONFIRM_ROLLED_BACK, "it was the database")).create(meant.clone()))
        .but_not(undone().create(meant.clone()));

    let stopped = meant.set("metadata.creationTimestamp", NOW).set("spec.state", "Stop");
    let next = run("next", "Run").set(INDEX, "3");
    let replacing = next.annotate(SUPERSEDES, "again").annotate(SUPERSEDES_UID, "uid-again");
    let hub = undone().with(stopped);
    t.denies("run-rolled-back", PLACEMENT, "spec.size").when(hub.create(next)).but_not(hub.create(replacing));
}

fn rejected(t: &mut Table) {
    let record = json!({"user": "bob", "stage": "canary", "reason": "slow", "time": NOW}).to_string();
    let stopped = bad().set(CONDITIONS, all_true(&["Initialized"])).set("spec.state", "Stop");
    let refused = stopped.annotate(REJECTED, record);
    let hub = undone().without(rollback());
    t.denies("run-rolled-back", PLACEMENT, r#"run "bad" was releasing when it was rejected"#)
        .when(hub.with(refused.clone()).create(again("3")))
        .but_not(hub.with(stopped).create(again("3")));

    // With no release before it, nobody can tell which field was at fault.
    let first = hub.with(refused).without(run("first", "Run"));
    t.denies("run-rolled-back", PLACEMENT, "all that run")
        .when(first.create(again("2")))
        .but_not(first.create(again("3")));
}

fn secrets(t: &mut Table) {
    let with = |index, password: &str| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": {"password": password}});
        snapshot_of(index, &[secret])
    };
    let rotated = released().with_all([with(1, "b2xk"), with(2, "bmV3"), bad(), bound("canary-1", 2)]);
    let everywhere = rotated.with(bound("prod-1", 2));
    let goes_back = || warning("run-rollback", INDEX, "back from snapshot 2 to 1");
    let denial = |t: &mut Table, write, near_miss| {
        t.denies("run-restores-secret", &annotation(RESTORE_SECRETS), "db password")
            .and(goes_back())
            .when(write)
            .but(near_miss, [goes_back()]);
    };
    denial(t, everywhere.create(back()), everywhere.create(back().annotate(RESTORE_SECRETS, "true")));
    denial(t, everywhere.create(back().annotate(RESTORE_SECRETS, "false")), rotated.create(back()));
    denial(t, everywhere.create(again("1")), everywhere.with(with(2, "b2xk")).create(back()));
}

fn finishing(t: &mut Table) {
    let hub = released().with(back());
    let next =
        |name: &str, uid: Option<&str>| again("2").annotate(SUPERSEDES, name).annotate(SUPERSEDES_UID, uid);
    t.denies("run-conflict", "spec.state", "gives way only to a run that names it")
        .when(hub.create(next("*", None)))
        .but(
            hub.create(next("back", Some("uid-back"))),
            [warning("run-supersedes", &annotation(SUPERSEDES), "stops")],
        );
}
