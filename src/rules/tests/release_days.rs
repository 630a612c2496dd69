//! Restoring a release, rejecting a run, superseding all, and clusters that are out of service.

use serde_json::{Value, json};

use super::hub::*;
use super::objects::Progress::*;
use super::objects::*;
use super::table::*;
use crate::api::Scope;
use crate::api::keys::*;

const PLACEMENT: &str = "spec.placementName";
const STATE: &str = "spec.state";
const CONDITIONS: &str = "status.conditions";

pub fn pairs(t: &mut Table) {
    restoring(t);
    dropped_overrides(t);

    rejections(t);
    creators(t);
    superseding_all(t);
    members(t);
}

/// Run `first` has brought snapshot 1 to both clusters.
pub fn released() -> Hub {
    hub_with_run("Run", Succeeded)
        .with_all([0, 1, 2].map(|index| snapshot_of(index, &[widget("a").set("spec.size", index)])))
}

pub fn back() -> Value {
    run("back", "Run").annotate(RESTORES, "first")
}

fn restoring(t: &mut Table) {
    let field = &annotation(RESTORES);
    let with_lost_override = first_run("Run", Succeeded)
        .set("status.stagesStatus.1.clusters.0.clusterResourceOverrideSnapshots", ["old-0"]);
    for (says, hub, run) in [
        (r#"no run "frist" (did you mean "first"?)"#, released(), back().annotate(RESTORES, "frist")),
        ("has not succeeded", released().with(first_run("Stop", InProd)), back()),
        ("released snapshot 1", released(), back().set("spec.resourceSnapshotIndex", "2")),
        ("was made after run", released().with(snapshot(1).set("metadata.creationTimestamp", NOW)), back()),
        (r#""old-0", which the hub no longer has"#, released().with(with_lost_override), back()),
    ] {
        t.denies("run-restore", field, says).when(hub.create(run)).but_not(released().create(back()));
    }
    t.denies("run-link-change", field, "created without it")
        .when(released().update(&run("back", "Run"), back()))
        .but_not(released().update(&back(), back().label("a", "b")));
    let under = |size| released().with(tuning("canary", "replace", "/spec/size", size)).create(back());
    if !t.has_loops {
        t.denies("run-restore", field, r#"so 1 cluster ("canary-1") would not get the release of run "first" back. First delete override"#)
            .when(under(7))
            .but_not(under(1));
        return;
    }

    let window = json!({"name": "audit", "from": "Wed 08:00", "until": "Wed 13:00"});
    let frozen = |skips: bool| {
        let spec =
            json!({"freeze": {"timeZone": "UTC", "windows": [window]}, "rollback": {"skipGates": skips}});
        released().with(rollout_policy(spec))
    };
    let stricter = rollout_policy(json!({"freeze": {"timeZone": "UTC", "windows": [window]}}))
        .set("metadata.name", "other");
    let widened = frozen(true).with_all([member("prod-2"), scheduled("prod-2")]);
    let other_way = placement().set("spec.strategy.applyStrategy.type", "ReportDiff");
    let protecting = json!({
        "approvals": [{"requiredBefore": env("prod")}],
        "freeze": {"timeZone": "UTC", "windows": [window]},
        "rollback": {"skipGates": true},
    });
    let protected = released().with(rollout_policy(protecting));
    let skipped = [condition("Succeeded", "False")];
    let never_in_prod =
        first_run("Run", Succeeded).set("status.stagesStatus.1.clusters.0.conditions", skipped);
    t.denies("freeze", STATE, "audit")
        .when(protected.with(never_in_prod).create(back()))
        .but_not(protected.create(back()));
    for refused in [
        frozen(false).create(back()),
        frozen(true).create(run("back", "Run").annotate(ROLLBACK, "true")),
        frozen(true).with(stricter).create(back()),
        frozen(true).with(other_way).create(back()),
        widened.create(back()),
    ] {
        t.denies("freeze", STATE, "audit").when(refused).but_not(frozen(true).create(back()));
    }
    let plain = first_run("Run", Planned);
    let claim = all_true(&["Initialized", "fleetgate.dev/RestoresRelease"]);
    t.denies("run-gate-forged", CONDITIONS, "only fleetgate's loop sets it")
        .when(hub().update_status(&plain, plain.set(CONDITIONS, claim)))
        .but_not(hub().update_status(&plain, plain.clone()));
}

fn dropped_overrides(t: &mut Table) {
    if t.has_loops || t.scope == Scope::Cluster {
        return;
    }
    let unnamed = tuning("canary", "replace", "/spec/size", 7);
    let named = unnamed.set("spec.placement", json!({"name": "web", "scope": "Namespaced"}));
    let rule = "run-override-dropped";
    let says = r#"leave override "tune" out on 1 cluster ("canary-1")"#;
    t.denies(rule, PLACEMENT, says)
        .when(released().with(named.clone()).create(run("new", "Run")))
        .but_not(released().with(unnamed.clone()).create(run("new", "Run")));
    t.warns(rule, PLACEMENT, says)
        .when(released().with(named.clone()).create(back()))
        .but_not(released().create(back()));
    t.warns("override-misaimed", "spec.placement.scope", "anew without spec.placement")
        .when(released().create(named))
        .but_not(released().create(unnamed));
}

fn rejected_by(user: &str) -> Value {
    let record = condition("fleetgate.dev/RejectedBy", "True").set("message", user);
    request().set(CONDITIONS, [condition("Approved", "False"), record])
}

fn rejections(t: &mut Table) {
    let at_gate = hub_with_run("Run", AtGate);
    let rejected = rejected_by("alice");
    let reject = |hub: &Hub| hub.update_status(&request(), rejected_by("alice"));
    t.denies("approval-early", CONDITIONS, "has not reached")
        .when(reject(&hub_with_run("Run", InCanary)))
        .but_not(reject(&at_gate));
    t.denies("actor-forged", CONDITIONS, r#"this request is from "bob""#)
        .when(reject(&at_gate).by("bob"))
        .but_not(reject(&at_gate));
    let only = |user| at_gate.with(rollout_policy(json!({"approvals": [{"stage": "*", "users": [user]}]})));
    t.denies("approver", CONDITIONS, r#"lets only "bob" reject"#)
        .when(reject(&only("bob")))
        .but_not(reject(&only("alice")));

    let record = json!({"user": "alice", "stage": "canary", "reason": "slow", "time": NOW}).to_string();
    let stopped = first_run("Stop", AtGate);
    let ended = first_run("Stop", AtGate).annotate(REJECTED, record);
    let approve = |hub: &Hub, old: &Value| hub.update_status(old, approved_by("alice"));
    for refused in [approve(&at_gate, &rejected), approve(&at_gate.with(ended.clone()), &request())] {
        t.denies("run-rejected", CONDITIONS, "which is final")
            .when(refused)
            .but_not(approve(&at_gate, &request()));
    }
    for refused in [at_gate.start(&ended), at_gate.with(rejected).start(&stopped)] {
        t.denies("run-rejected", STATE, r#"rejected by "alice" at stage "canary""#)
            .when(refused)
            .but_not(at_gate.start(&stopped));
    }
    for forged in [at_gate.update(&stopped, ended.clone()), at_gate.update(&ended, stopped.clone())] {
        t.denies("actor-forged", &annotation(REJECTED), "fleetgate's record")
            .when(forged)
            .but_not(at_gate.update(&stopped, ended.clone()).by(FLEETGATE));
    }
}

fn creators(t: &mut Table) {
    let by = |creator| first_run("Run", AtGate).annotate(STARTED_BY, "bob").annotate(CREATED_BY, creator);
    let second_person = rollout_policy(json!({"approvals": [{"stage": "*"}]}));
    let approve = |run| {
        hub_with_run("Run", AtGate)
            .with_all([second_person.clone(), run])
            .update_status(&request(), approved_by("alice"))
    };
    t.denies("approver", CONDITIONS, r#""alice" created this run"#)
        .when(approve(by("alice")))
        .but_not(approve(by("carol")));
    for other in [Some("carol"), None] {
        t.denies("actor-forged", &annotation(CREATED_BY), r#"Leave it at "alice""#)
            .when(hub().update(&by("alice"), by("alice").annotate(CREATED_BY, other)))
            .but_not(hub().update(&by("alice"), by("alice").label("a", "b")));
    }
}

fn superseding_all(t: &mut Table) {
    let field = &annotation(SUPERSEDES);
    let two = hub_with_run("Run", InCanary).with(run("other", "Run"));
    let recording =
        |uids: Option<&str>| run("new", "Run").annotate(SUPERSEDES, "*").annotate(SUPERSEDES_UID, uids);
    let stops = |name: &str| warning("run-supersedes", field, &format!("stops and holds run \"{name}\""));
    t.denies("run-conflict", STATE, "it was not active when this run was made")
        .and(stops("first"))
        .when(two.create(recording(Some("uid-first"))))
        .but(two.create(recording(Some("uid-first,uid-other"))), [stops("first"), stops("other")]);
    t.denies("run-link-record", &annotation(SUPERSEDES_UID), "does not match what is stored")
        .when(hub().create(recording(Some("uid-elsewhere"))))
        .but_not(hub().create(recording(None)));
}

fn members(t: &mut Table) {
    let with = |member| hub().with(member).create(run("first", "Run"));
    let resting = member("prod-1").annotate(MAINTENANCE, "new disks");
    let says = if t.has_loops { r#"passes over 1 cluster ("prod-1")"# } else { "and wait there" };
    t.warns("cluster-maintenance", PLACEMENT, says)
        .when(with(resting.clone()))
        .but_not(with(member("prod-1")));
    if !t.has_loops {
        t.warns("cluster-maintenance", &annotation(MAINTENANCE), r#"first" will wait for this one"#)
            .when(hub_with_run("Run", InCanary).update(&member("prod-1"), resting.clone()))
            .but_not(hub().update(&member("prod-1"), resting));
    }
    let heard = |time: &str, period: Option<u16>| {
        let agents = [json!({"type": "MemberAgent", "lastReceivedHeartbeat": format!("2026-03-04T{time}Z")})];
        with(member("prod-1").set("status.agentStatus", agents).set("spec.heartbeatPeriodSeconds", period))
    };
    for (period, too_early, in_time) in [(None, "11:56:59", "11:57:00"), (Some(5), "11:58:59", "11:59:00")] {
        t.warns("cluster-silent", PLACEMENT, r#"stopped coming from 1 cluster ("prod-1")"#)
            .when(heard(too_early, period))
            .but_not(heard(in_time, period));
    }
}
