//! Approval requests, and the status write that approves one.

use serde_json::Value;

use super::hub::*;
use super::objects::Progress::*;
use super::objects::*;
use super::table::*;
use crate::api::keys::{TARGET_RUN, TARGET_STAGE, TASK_TYPE};

const CONDITIONS: &str = "status.conditions";

pub fn pairs(t: &mut Table) {
    requests(t);
    timing(t);
    conditions(t);
}

fn requests(t: &mut Table) {
    let due = hub_with_run("Run", InCanary);
    t.denies("approval-identity", "metadata.name", r#""first-before-canary" or "first-after-canary""#)
        .when(due.create(request().set("metadata.name", "first-canary")))
        .but_not(due.create(request()));
    for key in [TARGET_RUN, TARGET_STAGE, TASK_TYPE] {
        t.denies("approval-identity", "metadata.labels", &format!("label {key} must be"))
            .when(due.create(request().label(key, "other")))
            .but_not(due.create(request().label("team", "other")));
    }
    let misfiled = request().set("spec.targetStage", "prod");
    t.denies("approval-identity", "spec", "stays with the run and stage")
        .when(due.update(&misfiled, request()))
        .but_not(due.update(&request(), request().label("team", "other")));

    for (says, early) in [
        (r#"run "first" does not exist"#, hub()),
        ("has not reached this gate", hub_with_run("Run", Planned)),
        ("is in state Stop, and has not asked", hub_with_run("Stop", InCanary)),
        ("has no such gate", hub().with(planned(&run("first", "Run"), &ungated_strategy()))),
    ] {
        t.denies("approval-early", "spec.targetStage", says)
            .when(early.create(request()))
            .but_not(due.create(request()));
    }
    // The hub agent repeats its create, and must get the API server's AlreadyExists.
    t.denies("approval-early", "spec.targetStage", "does not exist")
        .when(hub().create(request()))
        .but_not(hub().with(request()).create(request()));
}

fn timing(t: &mut Table) {
    let approve = |hub: Hub| hub.update_status(&request(), approved_by("alice"));
    let available = bound("canary-1", 1).set(CONDITIONS, all_true(&["Available"]));
    for reached in [hub_with_run("Run", AtGate), hub_with_run("Run", InCanary).with(available)] {
        t.denies("approval-early", CONDITIONS, "(it is at: stage canary, 0 of 1 cluster)")
            .when(approve(hub_with_run("Run", InCanary)))
            .but_not(approve(reached));
    }
    let made_at = |time| {
        let dated = |request: Value| request.set("metadata.creationTimestamp", time);
        hub_with_run("Run", AtGate).update_status(&dated(request()), dated(approved_by("alice")))
    };
    t.denies("approval-early", CONDITIONS, "left by an earlier run of the same name")
        .when(made_at(EARLIER))
        .but_not(made_at(CREATED));
}

fn conditions(t: &mut Table) {
    let write = |old: &Value, new| hub_with_run("Run", AtGate).update_status(old, new);
    let open = request();
    let approved = approved_by("alice");
    for (generation, says) in [(None, "with no observedGeneration"), (Some(2), "with observedGeneration 2")] {
        let ignored = condition("Approved", "True").set("observedGeneration", generation);
        t.denies("approval-generation", CONDITIONS, says)
            .when(write(&open, open.set(CONDITIONS, [ignored])))
            .but_not(write(&open, approved.clone()));
    }
    let withdraw = |old: &Value| write(old, old.set("status.conditions.0.status", "Unknown"));
    t.denies("approval-withdrawn", CONDITIONS, "fleetgate stop first")
        .when(withdraw(&accepted()))
        .but_not(withdraw(&approved));
    t.denies("approval-acceptance", CONDITIONS, "Set Approved only")
        .when(write(&open, open.set(CONDITIONS, all_true(&["ApprovalAccepted"]))))
        .but_not(write(&approved, accepted()));
    t.denies("approval-acceptance", CONDITIONS, "on the current generation")
        .when(write(&approved, accepted().set("status.conditions.2.observedGeneration", 2)))
        .but_not(write(&approved, accepted()));

    t.denies("actor-forged", CONDITIONS, r#"says "bob", but this request is from "alice""#)
        .when(write(&open, approved_by("bob")))
        .but_not(write(&open, approved_by("bob")).by("bob"));
    t.denies("actor-forged", CONDITIONS, r#"Leave it at "alice""#)
        .when(write(&approved, approved_by("bob")).by("bob"))
        .but_not(write(&approved, approved.clone()).by("bob"));
    t.warns("actor-unrecorded", CONDITIONS, r#"does not record "alice""#)
        .when(write(&open, open.set(CONDITIONS, all_true(&["Approved"]))))
        .but_not(write(&open, approved.clone()));
}
