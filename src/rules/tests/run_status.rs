//! Untrusted writes to a run's status.

use serde_json::{Value, json};

use super::hub::*;
use super::objects::Progress::*;
use super::objects::*;
use super::table::*;

pub fn pairs(t: &mut Table) {
    first_status(t);
    frozen(t);
    gates(t);
}

fn first_status(t: &mut Table) {
    let new = run("first", "Stop");
    let planned = first_run("Stop", Planned);
    let canary = "stagesStatus.0";
    for (field, path, value) in [
        ("stagesStatus", ".0.afterStageTaskStatus", NULL),
        ("stagesStatus", ".0.afterStageTaskStatus.0.approvalRequestName", json!("other-after-canary")),
        ("stagesStatus", ".0.clusters", json!([])),
        ("stagesStatus", ".0.clusters.0.conditions", all_true(&["Succeeded"])),
        ("stagesStatus", ".1.startTime", json!(NOW)),
        ("stagedUpdateStrategySnapshot", ".stages.0.afterStageTasks", NULL),
        ("deletionStageStatus", ".clusters", json!([{"clusterName": "prod-1"}])),
        ("appliedStrategy", ".type", json!("ReportDiff")),
        ("policySnapshotIndexUsed", "", json!("1")),
        ("resourceSnapshotIndexUsed", "", json!("2")),
    ] {
        t.denies("run-plan-forged", &format!("status.{field}"), r#"the plan that strategy "staged" gives"#)
            .when(hub().update_status(&new, planned.set(&format!("status.{field}{path}"), value)))
            .but_not(hub().update_status(&new, planned.clone()));
    }
    let past_the_gate = planned.set(&format!("status.{canary}.conditions"), all_true(&["Succeeded"]));
    t.denies("run-plan-forged", "status.stagesStatus", "with no progress")
        .and(denial("run-gate-forged", "status.stagesStatus", "is not approved"))
        .when(hub().update_status(&past_the_gate.set("status.conditions", NULL), past_the_gate.clone()))
        .but_not(hub().update_status(&new, planned.clone()));
    let unpinned = |run: &Value| run.set("spec.resourceSnapshotIndex", NULL);
    let using = |index: &str| unpinned(&planned).set("status.resourceSnapshotIndexUsed", index);
    for index in ["", "other-placement-0"] {
        t.denies("run-plan-forged", "status.conditions", "is no snapshot index")
            .when(hub().update_status(&unpinned(&new), using(index)))
            .but_not(hub().update_status(&unpinned(&new), using("2")));
    }
    let overridden =
        planned.set(&format!("status.{canary}.clusters.0.clusterResourceOverrideSnapshots"), ["o-0"]);
    t.denies("run-plan-forged", "status.conditions", "its strategy does not exist")
        .when(hub().without(strategy()).update_status(&new, planned.clone()))
        .but_not(hub().update_status(&new, overridden));
}

fn frozen(t: &mut Table) {
    let planned = first_run("Run", Planned);
    t.denies("run-status-frozen", "status.conditions", "condition Succeeded is final")
        .when(hub().update_status(&failed(&planned), planned.clone()))
        .but_not(hub().update_status(&planned, failed(&planned)));
    t.denies("run-status-frozen", "status.conditions", "condition Initialized is final")
        .when(hub().update_status(&planned, planned.set("status.conditions.0.status", "Unknown")))
        .but_not(hub().update_status(&planned, planned.set("status.conditions.0.message", "again")));

    for (field, path, value) in [
        ("policySnapshotIndexUsed", "", json!("1")),
        ("policyObservedClusterCount", "", json!(3)),
        ("resourceSnapshotIndexUsed", "", json!("2")),
        ("appliedStrategy", ".type", json!("ReportDiff")),
        ("stagedUpdateStrategySnapshot", ".stages.0.maxConcurrency", json!(2)),
        ("stagesStatus", ".1.clusters.0.clusterName", json!("prod-2")),
        ("stagesStatus", ".1.clusters.0.clusterResourceOverrideSnapshots", json!(["mine-0"])),
        ("deletionStageStatus", ".clusters", json!([{"clusterName": "dev-1"}])),
    ] {
        t.denies("run-status-frozen", &format!("status.{field}"), "the plan was frozen")
            .when(hub().update_status(&planned, planned.set(&format!("status.{field}{path}"), value)))
            .but_not(hub().update_status(&planned, first_run("Run", InCanary)));
    }
}

fn gates(t: &mut Table) {
    let field = "status.stagesStatus";
    let waiting = first_run("Run", AtGate);
    let says = r#"pass the gate after stage "canary", but "first-after-canary" is not approved"#;
    let write =
        |request, new: &Value| hub_with_run("Run", AtGate).with(request).update_status(&waiting, new.clone());
    for (part, conditions) in [
        ("0.afterStageTaskStatus.0", all_true(&["ApprovalRequestCreated", "ApprovalRequestApproved"])),
        ("0", all_true(&["Succeeded"])),
        ("1.clusters.0", all_true(&["Started"])),
    ] {
        let past_the_gate = waiting.set(&format!("{field}.{part}.conditions"), conditions);
        t.denies("run-gate-forged", field, says)
            .when(write(request(), &past_the_gate))
            .but_not(write(approved_by("bob"), &past_the_gate));
    }
    t.denies("run-gate-forged", field, says)
        .when(write(approved_by("bob").set("metadata.creationTimestamp", EARLIER), &first_run("Run", InProd)))
        .but_not(write(approved_by("bob"), &first_run("Run", InProd)));

    let empty_stage = waiting.set("status.stagesStatus.0.clusters", json!([]));
    let skipped = empty_stage.set("status.stagesStatus.0.conditions", all_true(&["Succeeded"]));
    let skip = |request| hub().with(request).update_status(&empty_stage, skipped.clone());
    if t.has_loops {
        t.denies("run-gate-forged", field, says).when(skip(request())).but_not(skip(approved_by("bob")));
    } else {
        let finished = waiting.set("status.stagesStatus.0.conditions", all_true(&["Succeeded"]));
        t.denies("run-gate-forged", field, says).when(write(request(), &finished)).but_not(skip(request()));
    }

    let emptying = waiting.set("status.deletionStageStatus.clusters", json!([{"clusterName": "old-1"}]));
    let emptied = emptying.set("status.deletionStageStatus.clusters.0.conditions", all_true(&["Started"]));
    t.denies("run-gate-forged", field, says)
        .when(hub().with(request()).update_status(&emptying, emptied.clone()))
        .but_not(hub().with(approved_by("bob")).update_status(&emptying, emptied));

    let gated = ungated_strategy().set("spec.stages.0.beforeStageTasks", json!([{"type": "Approval"}]));
    let start_canary = |strategy: Value| {
        let old = planned(&run("first", "Run"), &strategy);
        let new = old.set("status.stagesStatus.0.clusters.0.conditions", all_true(&["Started"]));
        hub().with(strategy).update_status(&old, new)
    };
    t.denies("run-gate-forged", field, r#"the gate before stage "canary""#)
        .when(start_canary(gated))
        .but_not(start_canary(strategy()));
}
