//! Whether a run that is created or started can succeed on its fleet.

use serde_json::{Value, json};

use super::hub::*;
use super::objects::Progress::*;
use super::objects::*;
use super::table::*;
use crate::api::keys::{self, CHANGE_DETECTED};
use crate::release::freshness::LONG_AGO;
use crate::rules::Level::{Deny, Warn};

const PLACEMENT: &str = "spec.placementName";
const STRATEGY: &str = "spec.stagedRolloutStrategyName";
const INDEX: &str = "spec.resourceSnapshotIndex";
const STATE: &str = "spec.state";

pub fn pairs(t: &mut Table) {
    not_there_yet(t);
    placement_faults(t);
    stages(t);
    content(t);
    frozen_plans(t);
    // This fleet is slow to build, and the mode plays no part.
    if !t.has_loops {
        size(t);
    }
}

fn release(hub: Hub) -> Write {
    hub.create(run("first", "Run"))
}

/// A release on the usual hub with one object added or replaced.
fn release_with(object: Value) -> Write {
    release(hub().with(object))
}

/// Our loop waits for these, and KubeFleet's controller does not.
fn not_there_yet(t: &mut Table) {
    let level = if t.has_loops { Warn } else { Deny };
    let unreported = policy_snapshot(0).set("status", NULL);
    let refused = condition("Scheduled", "False").set("message", "no room");
    let pick = |count: &str| {
        let snapshot = policy_snapshot(0).set("spec.policy.placementType", "PickN");
        hub().with(snapshot.annotate(keys::NUMBER_OF_CLUSTERS, count))
    };
    let edited = placement().set("metadata.generation", 2);
    let parts = hub().with(snapshot(1).annotate(keys::NUMBER_OF_SNAPSHOTS, "2"));
    let second_part = snapshot(1).set("metadata.name", "web-1-0").annotate(keys::RESOURCE_HASH, NULL);
    let one_cluster = hub().without(bound("prod-1", 0));

    let mut pair = |rule, field, says, bad, good| {
        t.finds(found(level, rule, field, says)).when(release(bad)).but_not(release(good));
    };
    pair("run-placement-missing", PLACEMENT, r#""web" does not exist"#, hub().without(placement()), hub());
    pair("run-placement-missing", PLACEMENT, "being deleted", hub().with(placement().deleting()), hub());
    pair("run-strategy-missing", STRATEGY, r#""staged" does not exist"#, hub().without(strategy()), hub());
    pair("run-snapshot-incomplete", INDEX, "only 1 of the 2 parts", parts.clone(), parts.with(second_part));
    for (says, bad, good) in [
        ("it has no policy snapshot", hub().without(policy_snapshot(0)), hub()),
        ("the scheduler has not reported", hub().with(unreported.clone()), hub()),
        (
            r#"the scheduler says "no room""#,
            hub().with(unreported.set("status.conditions", [refused])),
            hub(),
        ),
        ("it wants 3 clusters and has 2", pick("3"), pick("2")),
        ("its policy selects no cluster", one_cluster.without(bound("canary-1", 0)), one_cluster),
        (
            "has not seen its latest policy",
            hub().with(edited.set("spec.policy.tolerations", json!([{"key": "a"}]))),
            hub().with(edited),
        ),
    ] {
        pair("run-not-scheduled", PLACEMENT, says, bad, good);
    }

    t.warns("run-not-scheduled", PLACEMENT, r#"the scheduler has yet to judge "prod-1""#)
        .when(release_with(bound("prod-1", 0).set("spec.schedulingPolicySnapshotName", "web-9")))
        .but_not(release(hub()));
    // The strategy may come later in the same dry run, or the same restore.
    let alone = hub().without(strategy());
    for excused in [release(alone.clone()).dry_run(), alone.create(run("first", "Stop"))] {
        t.finds(found(level, "run-strategy-missing", STRATEGY, "does not exist"))
            .when(release(alone.clone()))
            .but(excused, [warning("run-strategy-missing", STRATEGY, "does not exist")]);
    }
}

fn placement_faults(t: &mut Table) {
    t.denies("run-placement-type", PLACEMENT, "rolls itself out")
        .when(release_with(rolling_placement()))
        .but_not(release(hub()));
    t.denies("run-placement-type", PLACEMENT, "cannot be staged too")
        .when(release_with(placement().annotate(keys::ROLLING_UPDATE, "{}")))
        .but_not(release(hub()));
    t.denies("run-policy-snapshot", PLACEMENT, r#""web-0", "web-1" are all labelled latest"#)
        .when(release_with(policy_snapshot(1)))
        .but_not(release_with(policy_snapshot(1).label(keys::IS_LATEST_SNAPSHOT, "false")));
    t.denies("run-policy-snapshot", PLACEMENT, "has no policy index")
        .when(release_with(policy_snapshot(0).label(keys::POLICY_INDEX, "")))
        .but_not(release(hub()));
    let pick_n = policy_snapshot(0).set("spec.policy.placementType", "PickN");
    t.denies("run-policy-snapshot", PLACEMENT, "no valid number of clusters")
        .when(release_with(pick_n.annotate(keys::NUMBER_OF_CLUSTERS, "two")))
        .but_not(release_with(pick_n.annotate(keys::NUMBER_OF_CLUSTERS, "2")));
}

fn size(t: &mut Table) {
    // Cluster names have 63 characters here, so that the limit comes as early as it can.
    let name = |n| format!("prod-{n:058}");
    let largest = hub().with_all((0..3041).flat_map(|n| [member(&name(n)), scheduled(&name(n))]));
    t.denies("run-too-large", PLACEMENT, "over 3044 clusters")
        .when(release(largest.with_all([member(&name(3041)), scheduled(&name(3041))])))
        .but_not(release(largest));

    let thousand =
        super::overrides::stocked().with_all((0..1000).flat_map(|n| [member(&name(n)), scheduled(&name(n))]));
    let with_overrides = |count| {
        let tune = |n| {
            let everywhere = "spec.policy.overrideRules.0.clusterSelector.clusterSelectorTerms";
            tuning("", "add", &format!("/spec/field{n}"), 1)
                .set("metadata.name", name(n))
                .set(everywhere, [""; 0])
        };
        release(thousand.with_all((0..count).map(tune)))
    };
    t.denies("run-too-large", PLACEMENT, "over 1002 clusters with up to 30 overrides each")
        .when(with_overrides(30))
        .but_not(with_overrides(5));
}

fn stages(t: &mut Table) {
    let staged = |path, value: Value| release_with(strategy().set(&format!("spec.stages.{path}"), value));
    let wait = |time| staged("0.afterStageTasks.0", json!({"type": "TimedWait", "waitTime": time}));
    t.denies("run-strategy-invalid", STRATEGY, r#"strategy "staged" cannot be run: in stage "canary""#)
        .when(wait("0s"))
        .but_not(wait("1s"));
    let twins = strategy().set("spec.stages.1.name", "canary");
    t.denies("run-strategy-invalid", STRATEGY, "one approval would open both")
        .when(release_with(twins.set("spec.stages.1.afterStageTasks", json!([{"type": "Approval"}]))))
        .but_not(release_with(twins.set("spec.stages.1.beforeStageTasks", json!([{"type": "Approval"}]))));

    let not_canary = json!({"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["canary"]}]});
    t.denies("run-stage-overlap", STRATEGY, r#""canary" and "prod" both match 1 cluster ("canary-1")"#)
        .when(staged("1.labelSelector", json!({})))
        .but_not(staged("1.labelSelector", not_canary));
    t.denies("run-cluster-unstaged", STRATEGY, r#"no stage matches 1 cluster ("dev-1")"#)
        .when(release(hub().with_all([member("dev-1"), scheduled("dev-1")])))
        .but_not(release_with(member("dev-1")));
    t.denies("run-cluster-unstaged", STRATEGY, r#"("prod-2") with no MemberCluster"#)
        .when(release_with(scheduled("prod-2")))
        .but_not(release(hub().with_all([member("prod-2"), scheduled("prod-2")])));

    let sorted = hub().with(strategy().set("spec.stages.1.sortingLabelKey", "order"));
    let ranked = |order: Option<&str>| release(sorted.with(member("prod-1").label("order", order)));
    for (order, says) in [(None, r#""prod-1" has no such label"#), (Some("1.5"), r#""prod-1" has "1.5""#)] {
        t.denies("run-sorting-label", STRATEGY, says).when(ranked(order)).but_not(ranked(Some("15")));
    }

    let no_canary = hub().without(bound("canary-1", 0));
    let effect = if t.has_loops {
        "the run will wait there"
    } else {
        "KubeFleet v0.3.1 waits there all the same, while later versions skip"
    };
    t.warns("run-empty-gate", STRATEGY, &format!(r#"stage "canary" matches no cluster, and {effect}"#))
        .when(release(no_canary.clone()))
        .but_not(release(no_canary.with(ungated_strategy())));
    t.warns("run-empties-clusters", PLACEMENT, r#"no longer selects ("prod-1")"#)
        .when(release_with(unscheduled("prod-1")))
        .but_not(release(hub().without(bound("prod-1", 0))));

    let level = if t.has_loops { Warn } else { Deny };
    t.finds(found(level, "run-leftover-approval", "metadata.name", r#""first-after-canary" exists"#))
        .when(release_with(request()))
        .but_not(hub().with(request()).create(run("second", "Run")));
    let resume = |request| hub_with_run("Stop", AtGate).with(request).start(&first_run("Stop", AtGate));
    t.finds(found(level, "run-leftover-approval", "metadata.name", "did not ask for it"))
        .when(resume(request().set("metadata.creationTimestamp", EARLIER)))
        .but_not(resume(request()));
}

fn content(t: &mut Table) {
    let of = |index, hub: &Hub| hub.create(run("first", "Run").set(INDEX, index));
    t.denies("run-snapshot-missing", INDEX, r#"no resource snapshot "3" (it has indexes 2, 1, 0)"#)
        .when(of("3", &hub()))
        .but_not(of("2", &hub()));
    let ahead = hub().with(bound("canary-1", 2));
    t.warns("run-rollback", INDEX, "rolls 1 cluster back from snapshot 2 to 1")
        .when(of("1", &ahead))
        .but_not(of("2", &ahead));

    let no_snapshots = hub().without(snapshot(0)).without(snapshot(1)).without(snapshot(2));
    let selects_twice = placement().set("spec.resourceSelectors", [widgets(), widgets()]);
    for sound in [of("", &no_snapshots), of("1", &hub().with(selects_twice.clone()))] {
        t.denies("run-selection", PLACEMENT, r#"no snapshot can be made of placement "web""#)
            .when(of("", &no_snapshots.with(selects_twice.clone())))
            .but_not(sound);
    }
    if t.has_loops {
        t.denies("run-snapshot-missing", INDEX, "leave the index out")
            .when(of("3", &hub()))
            .but_not(of("", &hub()));
    } else {
        let latest = snapshot(2).label(crate::api::keys::IS_LATEST_SNAPSHOT, "true");
        t.denies("run-stale-content", INDEX, "until fleetgate's leader has marked the last")
            .when(of("", &hub().with(latest.clone())))
            .but_not(of("2", &hub().with(latest.clone())));
        let marked = |created, detected| {
            hub().with(latest.set("metadata.creationTimestamp", created).annotate(CHANGE_DETECTED, detected))
        };
        t.denies("run-stale-content", INDEX, "for another 2 s, and the last may lack changes")
            .when(of("", &marked("2026-03-04T11:59:31Z", LONG_AGO)))
            .but_not(of("", &marked("2026-03-04T11:59:30Z", LONG_AGO)));
        t.denies("run-stale-content", INDEX, "has marked the last")
            .when(of("", &marked(CREATED, "2026-03-04T11:59:50Z")))
            .but(
                of("", &marked(NOW, LONG_AGO)).dry_run(),
                [warning("run-stale-content", INDEX, "for another 31 s")],
            );
        let rival = |created| {
            let rival = run("rival", "Run").set(INDEX, "").set("metadata.creationTimestamp", created);
            hub().with(rival).create(run("first", "Initialize").set(INDEX, ""))
        };
        let not_started = || warning("run-not-started", STATE, "");
        t.denies("run-stale-content", INDEX, r#"still making the snapshot of run "rival""#)
            .and(not_started())
            .when(rival(NOW))
            .but(rival(CREATED), [not_started()]);
    }
}

fn frozen_plans(t: &mut Table) {
    let stopped = hub_with_run("Stop", AtGate);
    let resume = |hub: Hub| hub.start(&first_run("Stop", AtGate));
    let diff_only = placement().set("spec.strategy.applyStrategy.type", "ReportDiff");
    let joined = stopped.with_all([member("prod-2"), scheduled("prod-2")]);
    for (says, changed) in [
        (r#"the apply strategy of placement "web" changed"#, stopped.with(diff_only)),
        ("the scheduling policy of", stopped.without(policy_snapshot(0)).with(policy_snapshot(1))),
        (r#"now also selects "prod-2""#, joined.clone()),
        (r#"no longer selects "prod-1""#, stopped.with(unscheduled("prod-1"))),
        (r#"the order of stage "canary""#, stopped.with(member("prod-1").label("env", "canary"))),
    ] {
        t.denies("run-plan-outdated", STATE, says).when(resume(changed)).but_not(resume(stopped.clone()));
    }
    let tolerant = joined.with(rollout_policy(json!({"fleetChanges": "Tolerate"})));
    let (aborting, harmless) = if t.has_loops { (joined, tolerant) } else { (tolerant, stopped.clone()) };
    t.denies("run-plan-outdated", STATE, "would abort").when(resume(aborting)).but_not(resume(harmless));

    t.denies("run-resume-moved", STATE, r#"moved to other content ("canary-1")"#)
        .when(resume(stopped.with(bound("canary-1", 0))))
        .but_not(resume(stopped.with(scheduled("prod-1"))));
    t.denies("run-snapshot-missing", INDEX, r#"no resource snapshot "1""#)
        .when(resume(stopped.without(snapshot(1))))
        .but_not(hub_with_run("Stop", InProd).without(snapshot(1)).start(&first_run("Stop", InProd)));
}
