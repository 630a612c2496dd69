//! Member clusters and evictions, around an active run.

use serde_json::json;

use super::hub::*;
use super::objects::Progress::*;
use super::objects::*;
use super::table::*;
use crate::api::Scope;

pub fn pairs(t: &mut Table) {
    members(t);
    evictions(t);
}

fn members(t: &mut Table) {
    let dot_at = |at| hub().create(member(&format!("{}.b", "a".repeat(at))));
    t.denies("name-has-dot", "metadata.name", "Use a dash").when(dot_at(26)).but_not(dot_at(27));

    let rule = "cluster-change-aborts-run";
    let active = hub_with_run("Run", InCanary);
    let newcomer = member("prod-2");
    let planned = member("prod-1");
    let tainted = newcomer.set("spec.taints", json!([{"key": "new"}]));
    for harmless in [active.create(tainted), hub_with_run("Stop", InCanary).create(newcomer.clone())] {
        t.warns(rule, "metadata.name", "once the scheduler picks this cluster, that aborts run")
            .when(active.create(newcomer.clone()))
            .but_not(harmless);
    }
    t.warns(rule, "metadata.labels", "change the stages")
        .when(active.update(&planned, planned.label("env", "canary")))
        .but_not(active.update(&planned, planned.label("team", "canary")));
    t.warns(rule, "metadata.name", "removing this cluster aborts")
        .when(active.delete(planned.clone()))
        .but_not(active.delete(newcomer.clone()));

    // Only our loop can carry on past a change.
    let under = |changes| active.with(rollout_policy(json!({"fleetChanges": changes})));
    if t.has_loops {
        t.warns(rule, "metadata.name", r#"of placement "web""#)
            .when(under("Abort").delete(planned.clone()))
            .but_not(under("Tolerate").delete(planned));
    } else {
        t.warns(rule, "metadata.name", r#"of placement "web""#)
            .when(under("Tolerate").delete(planned))
            .but_not(under("Tolerate").delete(newcomer));
    }
}

fn evictions(t: &mut Table) {
    let rule = "eviction-aborts-run";
    let active = hub_with_run("Run", InCanary);
    let unless = if t.has_loops { "unless the scheduler picks" } else { "or leaves the cluster empty" };
    t.warns(rule, "spec.targetCluster", unless)
        .when(active.delete(bound("prod-1", 0)))
        .but_not(active.delete(unscheduled("prod-1")));
    if t.scope == Scope::Cluster {
        let fixed = active.with(placement().set("spec.policy.placementType", "PickFixed"));
        for (invalid, field, says) in [
            (active.create(eviction("prod-2")), "spec.clusterName", "is not on cluster"),
            (fixed.create(eviction("prod-1")), "spec.placementName", "is PickFixed"),
        ] {
            t.warns(rule, "spec.clusterName", r#"off cluster "prod-1" aborts run "first""#)
                .when(active.create(eviction("prod-1")))
                .but(invalid, [denial("eviction-invalid", field, says)]);
        }
    }
}
