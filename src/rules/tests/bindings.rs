//! Untrusted writes to bindings.

use serde_json::{Value, json};

use super::hub::*;
use super::objects::Progress::*;
use super::objects::*;
use super::table::*;
use crate::api::keys::{PARENT_PLACEMENT, PREVIOUS_BINDING_STATE, VELERO_RESTORE};

const STATE: &str = "spec.state";
const SNAPSHOT: &str = "spec.resourceSnapshotName";
const POLICY: &str = "spec.schedulingPolicySnapshotName";
const APPLY: &str = "spec.applyStrategy";

pub fn pairs(t: &mut Table) {
    new_bindings(t);
    changes(t);
    stages(t);
}

fn new_bindings(t: &mut Table) {
    let new = scheduled("prod-2");
    let set = |path, value: &str| new.set(path, value);
    let overridden = new.set("spec.clusterResourceOverrideSnapshots", ["mine-0"]);
    let unselected = new.set("spec.clusterDecision.selected", false);
    for (rule, field, says, bad) in [
        ("binding-identity", "metadata.labels", "must name the placement", new.label(PARENT_PLACEMENT, NULL)),
        ("binding-identity", POLICY, r#""db-0" is no policy snapshot"#, set(POLICY, "db-0")),
        ("binding-identity", "spec.targetCluster", "must name its cluster", set("spec.targetCluster", "")),
        ("binding-identity", "spec.clusterDecision", r#"selected cluster "prod-2""#, unselected),
        ("binding-state", STATE, r#""scheduled" is no state"#, set(STATE, "scheduled")),
        ("binding-state", STATE, "starts as Scheduled", bound("prod-2", 0)),
        ("binding-snapshot", SNAPSHOT, "Scheduled binding has no snapshot", set(SNAPSHOT, "web-0-snapshot")),
        ("binding-snapshot", "spec", "no override snapshots", overridden),
    ] {
        t.denies(rule, field, says).when(hub().create(bad)).but_not(hub().create(new.clone()));
    }

    let twin = || scheduled("prod-1").set("metadata.name", "web-prod-1-again");
    t.denies("binding-duplicate", "spec.targetCluster", r#"binding "web-prod-1" already puts"#)
        .when(hub().create(twin()))
        .but_not(hub().with(bound("prod-1", 0).deleting()).create(twin()));
    t.denies("binding-state", STATE, "start fleetgate with --restoring")
        .when(hub().create(bound("prod-2", 0).label(VELERO_RESTORE, "nightly")))
        .but_not(hub().create(new.label(VELERO_RESTORE, "nightly")));
    t.warns("binding-restored", STATE, "outside any run")
        .when(hub().create(bound("prod-2", 0)).while_restoring())
        .but_not(hub().create(new.clone()).while_restoring());
}

fn changes(t: &mut Table) {
    let rolling = hub().with(rolling_placement());
    let old = bound("prod-1", 0);
    let moved = bound("prod-1", 1);
    let dropped = unscheduled("prod-1");
    let to = |new: &Value| rolling.update(&old, new.clone());
    t.denies("binding-identity", "spec.targetCluster", r#"stays with its cluster, "prod-1""#)
        .when(to(&old.set("spec", &bound("prod-2", 0)["spec"])))
        .but_not(to(&old.set("spec.clusterDecision.reason", "picked again")));
    t.denies("binding-snapshot", SNAPSHOT, r#""db-1-snapshot" is no resource snapshot"#)
        .when(to(&old.set(SNAPSHOT, "db-1-snapshot")))
        .but_not(to(&moved));
    t.denies("binding-snapshot", SNAPSHOT, "must name a snapshot")
        .when(rolling.edit(&scheduled("prod-1"), STATE, "Bound"))
        .but_not(rolling.update(&scheduled("prod-1"), moved.clone()));
    t.denies("binding-snapshot", SNAPSHOT, "only on a selected binding")
        .when(rolling.edit(&dropped, SNAPSHOT, "web-1-snapshot"))
        .but_not(to(&moved));
    for alone in [moved.clone(), old.set(POLICY, "web-1")] {
        t.denies("binding-mixed-write", "spec", "both the scheduling decision and what is rolled out")
            .when(to(&moved.set(POLICY, "web-1")))
            .but_not(to(&alone));
    }

    t.denies("binding-state", STATE, "does not go back to Scheduled")
        .and(denial("binding-snapshot", SNAPSHOT, "Scheduled binding has no snapshot"))
        .when(to(&old.set(STATE, "Scheduled")))
        .but_not(to(&dropped));
    t.denies("binding-state", STATE, "the scheduler fails when it picks this cluster again")
        .when(to(&old.set(STATE, "Unscheduled")))
        .but_not(to(&dropped));
    t.denies("binding-state", STATE, "changes nothing else")
        .when(to(&dropped.set(POLICY, "web-1")))
        .but_not(to(&dropped));
    t.denies("binding-state", STATE, "returns only to the state in its annotation")
        .when(rolling.update(&dropped.annotate(PREVIOUS_BINDING_STATE, "Scheduled"), old.clone()))
        .but_not(rolling.update(&dropped, old.clone()));

    let diff_only = json!({"type": "ReportDiff"});
    let asks_for_it = hub().with(rolling_placement().set("spec.strategy.applyStrategy", &diff_only));
    t.denies("binding-apply-strategy", APPLY, "has its placement's apply strategy")
        .when(rolling.edit(&old, APPLY, &diff_only))
        .but_not(asks_for_it.edit(&old, APPLY, &diff_only));
    t.denies("binding-apply-strategy", APPLY, "cannot be removed")
        .when(rolling.edit(&old, APPLY, NULL))
        .but_not(rolling.edit(&old, APPLY, json!({"type": "ClientSideApply"})));
}

fn stages(t: &mut Table) {
    let bind = |hub: Hub, cluster, snapshot| hub.update(&bound(cluster, 0), bound(cluster, snapshot));
    t.denies("binding-stage-jump", SNAPSHOT, "none is active")
        .when(bind(hub_with_run("Stop", Planned), "canary-1", 1))
        .but_not(bind(hub_with_run("Run", Planned), "canary-1", 1));
    t.denies("binding-stage-jump", SNAPSHOT, r#"run "first" has not reached cluster "prod-1""#)
        .when(bind(hub_with_run("Run", AtGate), "prod-1", 1))
        .but_not(bind(hub_with_run("Run", InProd), "prod-1", 1));
    t.denies("binding-stage-jump", SNAPSHOT, r#"releases "web-1-snapshot""#)
        .when(bind(hub_with_run("Run", Planned), "canary-1", 2))
        .but_not(bind(hub_with_run("Run", Planned), "canary-1", 1));

    let restyle = |cluster| {
        let old = bound(cluster, 0).set(APPLY, json!({"type": "ReportDiff"}));
        hub_with_run("Run", Planned).update(&old, bound(cluster, 0))
    };
    t.denies("binding-apply-strategy", APPLY, "only with a run, in that cluster's stage")
        .when(restyle("prod-1"))
        .but_not(restyle("canary-1"));
}
