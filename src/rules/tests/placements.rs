//! A placement's name and rollout, and what a change to it does to its runs.

use serde_json::{Value, json};

use super::hub::*;
use super::objects::Progress::*;
use super::objects::*;
use super::table::*;
use crate::api::Scope;
use crate::api::keys::ROLLING_UPDATE;

const TYPE: &str = "spec.strategy.type";
const LIMITS: &str = "spec.strategy.rollingUpdate";
const APPLY: &str = "spec.strategy.applyStrategy";

pub fn pairs(t: &mut Table) {
    fields(t);
    rolling_limits(t);
    rolling_annotation(t);
    changes(t);
    during_a_run(t);
}

fn with(path: &str, value: Value) -> Write {
    hub().create(placement().set(path, value))
}

fn fields(t: &mut Table) {
    let named = |name: String| empty_hub().create(placement().set("metadata.name", name));
    t.denies("name-too-long", "metadata.name", "has 64 characters")
        .when(named("a".repeat(64)))
        .but_not(named("a".repeat(63)));
    let dot_at = |at| named(format!("{}.b", "a".repeat(at)));
    t.denies("name-has-dot", "metadata.name", "Use a dash").when(dot_at(25)).but_not(dot_at(26));

    let history = "spec.revisionHistoryLimit";
    for (outside, inside) in [(1001, 1000), (0, 1)] {
        t.denies("revision-history", history, "Keep 1 to 1000")
            .when(with(history, outside.into()))
            .but_not(with(history, inside.into()));
    }
    let report = |strategy| with("spec.strategy.reportBackStrategy", strategy);
    for sound in [json!({"type": "Disabled"}), json!({"type": "Mirror", "destination": "WorkAPI"})] {
        t.denies("report-back", "spec.strategy.reportBackStrategy.destination", "needs a destination")
            .when(report(json!({"type": "Mirror"})))
            .but_not(report(sound));
    }
    let configured = |apply| with(APPLY, json!({"type": apply, "serverSideApplyConfig": {}}));
    t.denies("server-side-config", &format!("{APPLY}.serverSideApplyConfig"), "ClientSideApply does not use")
        .when(configured("ClientSideApply"))
        .but_not(configured("ServerSideApply"));
}

fn rolling_limits(t: &mut Table) {
    let rolling = |limits| hub().create(rolling_placement().set(LIMITS, limits));
    for (name, says, bad, good) in [
        ("maxSurge", "is text, which KubeFleet reads as 0", json!("2"), json!(2)),
        ("maxSurge", "more than the hub agent can read", json!(1_i64 << 31), json!(i32::MAX)),
        ("maxSurge", "is negative", json!(-1), json!(0)),
        ("maxUnavailable", "neither a number nor a percentage", json!("101%"), json!("100%")),
        ("unavailablePeriodSeconds", "is negative", json!(-1), json!(0)),
    ] {
        t.denies("rolling-update-limit", &format!("{LIMITS}.{name}"), says)
            .when(rolling(json!({name: bad})))
            .but_not(rolling(json!({name: good})));
    }
    for (zero, one) in [(json!("0%"), json!("1%")), (json!(0), json!(1))] {
        t.warns("rolling-update-stalls", &format!("{LIMITS}.maxUnavailable"), "never gets a new version")
            .when(rolling(json!({"maxUnavailable": zero, "maxSurge": 0})))
            .but_not(rolling(json!({"maxUnavailable": one, "maxSurge": 0})));
    }
    t.denies("rolling-update-unused", LIMITS, "ignore these limits")
        .when(with(LIMITS, json!({})))
        .but_not(rolling(json!({})));

    let pick = |count, unavailable| {
        let policy = json!({"placementType": "PickN", "numberOfClusters": count});
        let limits = json!({"maxUnavailable": unavailable});
        hub().create(rolling_placement().set("spec.policy", policy).set(LIMITS, limits))
    };
    for enough in [pick(2, 1), pick(3, 2)] {
        t.warns("rolling-too-few-clusters", "spec.policy", "wants 3 clusters and at most 2 can be picked")
            .when(pick(3, 1))
            .but_not(enough);
    }
}

fn rolling_annotation(t: &mut Table) {
    let field = &annotation(ROLLING_UPDATE);
    let rolled = |limits: &str| placement().annotate(ROLLING_UPDATE, limits);
    let change_to = |limits| hub().update(&rolled("{}"), rolled(limits));
    for (says, bad, good) in [
        ("is no JSON object", "true", "{ }"),
        (r#"no field "maxSurg" (did you mean "maxSurge"?)"#, r#"{"maxSurg": 1}"#, r#"{"maxSurge": 1}"#),
        ("has a bad maxSurge", r#"{"maxSurge": 1.5}"#, r#"{"maxSurge": 1}"#),
    ] {
        t.denies("rolling-annotation", field, says).when(change_to(bad)).but_not(change_to(good));
    }
    t.denies("rolling-annotation", field, "ignores the annotation")
        .when(hub().create(rolled("{}").set(TYPE, "RollingUpdate")))
        .but_not(hub().create(rolling_placement()));
    t.denies("rolling-update-limit", &format!("{field}.maxSurge"), "is negative")
        .when(change_to(r#"{"maxSurge": -1}"#))
        .but_not(change_to(r#"{"maxSurge": 0}"#));

    let (rule, says) = if t.has_loops {
        ("rolling-replaces-runs", "without stages or approvals")
    } else {
        ("rolling-loop-off", "--loops rolling")
    };
    let notice = || warning(rule, field, says);
    let annotate = |hub: Hub| hub.update(&placement(), rolled("{}"));
    t.finds(notice()).when(annotate(hub())).but_not(change_to("{ }"));
    t.denies("rolling-during-run", field, r#"run "first" is releasing this placement"#)
        .and(notice())
        .when(annotate(hub_with_run("Run", InCanary)))
        .but(annotate(hub_with_run("Stop", InCanary)), [notice()]);
    if t.has_loops {
        t.finds(notice()).when(annotate(hub())).but_not(hub().create(rolled("{}")));
    }
}

fn changes(t: &mut Table) {
    t.denies("rollout-type-change", TYPE, "cannot go back to RollingUpdate")
        .when(hub().edit(&placement(), "spec.strategy", NULL))
        .but_not(hub().edit(&placement(), APPLY, NULL));
    t.warns("placement-external-one-way", TYPE, "only through a staged update run")
        .when(hub().update(&rolling_placement(), placement()))
        .but_not(hub().create(placement()));
    t.warns("apply-strategy-reach", APPLY, "reaches 2 clusters at once")
        .when(hub().edit(&rolling_placement(), APPLY, json!({"type": "ReportDiff"})))
        .but_not(hub().edit(&placement(), APPLY, json!({"type": "ReportDiff"})));
    t.warns("apply-strategy-reach", APPLY, "reaches 1 cluster at once")
        .when(empty_hub().with(bound("prod-1", 0)).edit(
            &rolling_placement(),
            APPLY,
            json!({"type": "ReportDiff"}),
        ))
        .but_not(empty_hub().edit(&rolling_placement(), APPLY, json!({"type": "ReportDiff"})));
    if t.scope == Scope::Cluster {
        let namespace = json!([{"group": "", "version": "v1", "kind": "Namespace", "name": "web"}]);
        let old = placement().set("spec.resourceSelectors", namespace);
        let reporting = "spec.statusReportingScope";
        t.denies("reporting-scope", reporting, "it stays ClusterScopeOnly")
            .when(hub().edit(&old, reporting, "NamespaceAccessible"))
            .but_not(hub().edit(&old, reporting, "ClusterScopeOnly"));
    }
}

fn during_a_run(t: &mut Table) {
    let active = hub_with_run("Run", InCanary);
    let stopped = hub_with_run("Stop", InCanary);
    let diff_only = placement().set(APPLY, json!({"type": "ReportDiff"}));
    let apply = |hub: &Hub| hub.update(&placement(), diff_only.clone());
    t.denies("placement-edit-during-run", APPLY, r#"would abort run "first" (stage canary, 0 of 1 cluster)"#)
        .when(apply(&active))
        .but_not(apply(&hub().with(run("first", "Run"))));
    // Going back to what the run froze is a repair.
    t.denies("placement-edit-during-run", APPLY, "fleetgate stop first")
        .when(active.edit(&diff_only, APPLY, json!({"type": "ServerSideApply"})))
        .but_not(active.edit(&diff_only, APPLY, json!({"type": "ClientSideApply"})));
    t.denies("placement-edit-during-run", "spec.policy", "changing the scheduling policy")
        .when(active.edit(&placement(), "spec.policy.tolerations", json!([{"key": "a"}])))
        .but_not(active.edit(&placement(), "spec.policy.tolerations", json!([])));
    t.denies("placement-edit-during-run", "spec.policy", "adding a policy (even the default one)")
        .when(active.update(&placement().set("spec.policy", NULL), placement()))
        .but_not(active.update(&placement(), placement()));
    t.warns("placement-edit-aborts-run", APPLY, "which is in state Stop")
        .when(apply(&stopped))
        .but_not(apply(&hub_with_run("Stop", Succeeded)));

    let retired = placement().annotate(crate::api::keys::CONFIRM_DELETION, "retired");
    for harmless in [stopped.delete(retired.clone()), active.delete(placement().deleting())] {
        t.warns("placement-delete-during-run", "metadata.name", "fails the run and empties 2 clusters")
            .when(active.delete(retired.clone()))
            .but_not(harmless);
    }
}
