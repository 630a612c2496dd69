//! A run's own fields, one active run for each placement, who started it, and holds.

use jiff::{SignedDuration, Timestamp};

use super::hub::*;
use super::objects::Progress::*;
use super::objects::*;
use super::table::*;
use crate::api::keys::{HOLD, RUN_FINALIZER, STARTED_BY, VELERO_RESTORE};
use crate::rules::claim::{Action, Attempt, Pass, StoredLease, Version};
use crate::rules::{Finding, pending_rival};

const PLACEMENT: &str = "spec.placementName";
const STRATEGY: &str = "spec.stagedRolloutStrategyName";
const INDEX: &str = "spec.resourceSnapshotIndex";
const STATE: &str = "spec.state";

pub fn pairs(t: &mut Table) {
    fields(t);
    changes(t);
    conflicts(t);
    starter(t);
    holds(t);
}

fn fields(t: &mut Table) {
    let with = |path, value: &str| hub().create(run("new", "Run").set(path, value));
    t.denies("name-too-long", "metadata.name", "has 64 characters")
        .when(with("metadata.name", &"a".repeat(64)))
        .but_not(with("metadata.name", &"a".repeat(63)));
    t.denies("run-reference", PLACEMENT, "the name is empty")
        .when(with(PLACEMENT, ""))
        .but_not(with(PLACEMENT, "web"));
    t.denies("run-reference", STRATEGY, r#"no strategy can be named "../a""#)
        .when(with(STRATEGY, "../a"))
        .but_not(with(STRATEGY, "staged"));
    for bad in ["01", "+1", "-1"] {
        t.denies("run-index", INDEX, "is no snapshot index").when(with(INDEX, bad)).but_not(with(INDEX, "1"));
    }
    let no_snapshots = hub().without(snapshot(0)).without(snapshot(1)).without(snapshot(2));
    t.denies("run-index", INDEX, r#""latest" is no snapshot index"#)
        .when(no_snapshots.create(run("new", "Run").set(INDEX, "latest")))
        .but_not(no_snapshots.create(run("new", "Run").set(INDEX, "")));

    for meant in [run("new", "Stop"), run("new", "Initialize").annotate(HOLD, "later")] {
        t.warns("run-not-started", STATE, "fleetgate start new")
            .when(hub().create(run("new", "Initialize").set(STATE, NULL)))
            .but_not(hub().create(meant));
    }
}

fn changes(t: &mut Table) {
    let bare = &run("new", "Initialize").set(INDEX, NULL);
    let stopped = &run("new", "Stop");
    t.denies("run-spec-change", INDEX, r#"created with (""). Create a new run for "1""#)
        .when(hub().edit(bare, INDEX, "1"))
        .but_not(hub().edit(bare, INDEX, ""));
    t.denies("run-spec-change", INDEX, r#"created with ("1")"#)
        .when(hub().edit(stopped, INDEX, NULL))
        .but_not(hub().edit(stopped, INDEX, "1"));
    for (field, stored) in [(PLACEMENT, "web"), (STRATEGY, "staged")] {
        t.denies("run-spec-change", field, r#"Create a new run for "other""#)
            .when(hub().edit(bare, field, "other"))
            .but_not(hub().edit(bare, field, stored));
    }

    t.denies("run-state-change", STATE, "nothing to stop")
        .when(hub().edit(&run("new", "Initialize"), STATE, "Stop"))
        .but_not(hub().start(&run("new", "Initialize")));
    t.denies("run-state-change", STATE, "from Stop back to Initialize")
        .when(hub().edit(stopped, STATE, NULL))
        .but_not(hub().start(stopped));
    t.denies("run-state-change", STATE, "from Run back to Initialize")
        .when(hub().edit(&run("new", "Run"), STATE, "Initialize"))
        .but_not(hub().edit(&run("new", "Run"), STATE, "Stop"));

    let halted = first_run("Stop", InProd);
    for ended in [first_run("Stop", Succeeded), failed(&halted)] {
        t.warns("run-finished", STATE, "restarts nothing")
            .when(hub_with_run("Stop", InProd).edit(&ended, STATE, "Run"))
            .but_not(hub_with_run("Stop", InProd).start(&halted));
    }
}

fn conflicts(t: &mut Table) {
    let active = first_run("Run", Planned);
    let beside = |other| hub().with(other).create(run("new", "Run"));
    let elsewhere = active.set(PLACEMENT, "db");
    let says = r#"run "first" is still rolling out placement "web" (stage canary, 0 of 1 cluster)"#;
    for other in [first_run("Stop", Planned), failed(&active), active.deleting(), elsewhere] {
        t.denies("run-conflict", STATE, says).when(beside(active.clone())).but_not(beside(other));
    }
    let offer = if t.has_loops { "fleetgate.dev/follows: first" } else { "fleetgate.dev/supersedes: first" };
    t.denies("run-conflict", STATE, offer)
        .when(beside(active.clone()))
        .but_not(hub().with(active.clone()).create(run("new", "Stop")));
    t.denies("run-conflict", STATE, "(not initialized yet)")
        .when(hub().with(run("first", "Run")).start(&run("new", "Stop")))
        .but_not(hub().with(run("first", "Initialize")).start(&run("new", "Stop")));
    t.denies("run-conflict", STATE, r#"run "first" was admitted on placement "web" a moment ago"#)
        .when(claim_after(59))
        .but_not(claim_after(60));
}

/// What the claim says to run `new`, this long after run `first` was admitted and never stored.
fn claim_after(seconds: i64) -> Option<Finding> {
    let admitted: Timestamp = NOW.parse().unwrap();
    let now = admitted + SignedDuration::from_secs(seconds);
    let attempt = |run: &str, time| Attempt { run: run.into(), uid: run.into(), base_version: None, time };
    let version = Version { uid: "lease".into(), resource_version: "1".into() };
    let mut pass = Pass::new(Some(attempt("new", now)));
    pass.lease_read(Some(StoredLease { version, attempts: vec![attempt("first", admitted)] }), now, |_| {
        false
    });
    pass.run_read("first".into(), None);
    match pass.next() {
        Action::RefusePending(rival, until) => Some(pending_rival(&rival, "web", until.duration_since(now))),
        Action::Write { .. } => None,
        other => panic!("the claim is not decided: {other:?}"),
    }
}

fn starter(t: &mut Table) {
    let field = &annotation(STARTED_BY);
    let active = run("new", "Run");
    t.denies("actor-forged", field, r#"says "alice", but this request is from "bob""#)
        .when(hub().create(active.clone()).by("bob"))
        .but_not(hub().create(active.annotate(STARTED_BY, "bob")).by("bob"));
    for record in [Some("bob"), None] {
        t.denies("actor-forged", field, r#"Leave it at "alice""#)
            .when(hub().update(&active, active.annotate(STARTED_BY, record)).by("bob"))
            .but_not(hub().update(&active, active.annotate("note", record)).by("bob"));
    }
    t.denies("actor-forged", field, "nothing to record")
        .when(hub().create(active.set(STATE, "Stop")))
        .but_not(hub().create(run("new", "Stop")));
    t.warns("actor-unrecorded", field, r#"does not record "alice""#)
        .when(hub().create(active.annotate(STARTED_BY, NULL)))
        .but_not(hub().create(active.clone()));

    // When the leader lifts its own hold, the run stays alice's.
    let hold = r#"policy: policy "rules" freezes rollouts ("audit") with no end in sight"#;
    let lift = || hub().update(&active.set(STATE, "Stop").annotate(HOLD, hold), active.clone());
    t.denies("actor-forged", field, r#"from "bob""#).when(lift().by("bob")).but_not(lift().by(FLEETGATE));
}

fn holds(t: &mut Table) {
    let active = run("new", "Run");
    let held = run("new", "Stop").annotate(HOLD, "bad build");
    t.denies("run-held", STATE, r#"the run is held ("bad build"). To lift the hold: fleetgate start new"#)
        .when(hub().start(&held))
        .but_not(hub().update(&held, active.clone()));
    t.warns("run-held", &annotation(HOLD), "a hold does not stop a run that is active")
        .when(hub().update(&active, active.annotate(HOLD, "bad build")))
        .but_not(hub().update(&active, active.annotate(HOLD, "bad build").set(STATE, "Stop")));

    let own = r#"policy: policy "rules" freezes rollouts ("audit") with no end in sight"#;
    let held_as = |hold: &str| active.set(STATE, "Stop").annotate(HOLD, hold);
    let forged = |t: &mut Table, forgery: Write, near_miss: Write| {
        t.denies("run-hold-forged", &annotation(HOLD), "is fleetgate's own").when(forgery).but_not(near_miss);
    };
    forged(t, hub().update(&active, held_as(own)), hub().update(&active, held_as(own)).by(FLEETGATE));
    forged(t, hub().create(held.annotate(HOLD, own)), hub().create(held.annotate(HOLD, "policy: not yet")));
    forged(t, hub().update(&held_as("mine"), held_as(own)), hub().update(&held_as(own), held_as("mine")));
    forged(t, hub().update(&active, held_as(own)), hub().update(&held_as(own), held_as(own).label("a", "b")));

    let restores: [fn(&str) -> Write; 3] = [
        |state| hub().create(run("new", state).label(VELERO_RESTORE, "nightly")),
        |state| hub().create(run("new", state).set("metadata.finalizers", [RUN_FINALIZER])),
        |state| hub().create(run("new", state)).while_restoring(),
    ];
    for restore in restores {
        t.denies("run-restored", STATE, "would release an old version again")
            .when(restore("Run"))
            .but_not(restore("Stop"));
    }
}
