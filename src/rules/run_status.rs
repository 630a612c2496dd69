//! Untrusted writes to a run's `/status`, which run controllers believe.

use super::finding::Findings;
use super::{Change, Context, Rule, decode, policy};
use crate::api::{
    INITIALIZED, RESTORES_RELEASE, ROLLS_BACK, Run, RunStatus, SUCCEEDED, Side, StageStatus, TaskStatus,
    TaskType, parse_index,
};
use crate::model::PlacementModel;
use crate::model::plan::Plan;
use crate::model::plan::schedule::Schedule;
use crate::rollout::gates::Gates;
use crate::text::{listed, quoted};

pub fn check(change: &Change<Run>, context: Context, out: &mut Findings) {
    let Change::Update { old, new } = change else { return };
    if let Some(fault) = new.fault().or(old.fault()) {
        return out.push(decode::undecodable(fault));
    }
    // Reviving a run that has ended would get past the claim.
    for name in [INITIALIZED, SUCCEEDED] {
        let verdict = old.status.conditions.verdict(name);
        if verdict.is_some() && verdict != new.status.conditions.verdict(name) {
            let message =
                format!("condition {name} is final once it is True or False. To try again, create a new run");
            out.add(Rule::RunStatusFrozen, "status.conditions", message);
        }
    }
    for name in [ROLLS_BACK, RESTORES_RELEASE] {
        if new.status.conditions.is_true(name) && !old.status.conditions.is_true(name) {
            let message = format!("{name} lets a run pass gates, and only fleetgate's loop sets it");
            out.add(Rule::RunGateForged, "status.conditions", message);
        }
    }
    if old.is_initialized() {
        for field in changed_plan_fields(&old.status, &new.status, has_same_plan) {
            let message =
                "the plan was frozen when the run was initialized. For another plan, create a new run";
            out.add(Rule::RunStatusFrozen, field, message);
        }
    } else if new.is_initialized() {
        check_first_status(new, context.model, out);
        policy::check_initial_status(new, context.model, out);
    }
    check_gates(old, new, context, out);
}

fn check_first_status(run: &Run, model: &PlacementModel, out: &mut Findings) {
    let strategy = quoted(&run.spec.strategy_name);
    let expected = match expected_first_status(run, model) {
        Ok(expected) => expected,
        Err(cause) => {
            let message =
                format!("the run has no plan to freeze: {cause}. Leave the status to the run controller");
            return out.add(Rule::RunPlanForged, "status.conditions", message);
        }
    };
    // KubeFleet lists a cluster to empty once for each of its bindings.
    let mut written = run.status.clone();
    if let Some(stage) = &mut written.delete_stage {
        stage.clusters.dedup();
    }
    for field in changed_plan_fields(&expected, &written, StageStatus::eq) {
        let message = format!(
            "a run begins with the plan that strategy {strategy} gives on this fleet, and with no progress. \
             Leave the status to the run controller"
        );
        out.add(Rule::RunPlanForged, field, message);
    }
}

/// This asks less than `Plan::predicted`, so that whatever KubeFleet's controller initializes passes.
fn expected_first_status(run: &Run, model: &PlacementModel) -> Result<RunStatus, String> {
    let placement = model.placement().ok_or("its placement does not exist")?;
    let strategy = model.strategies.get(&run.spec.strategy_name).ok_or("its strategy does not exist")?;
    let schedule = Schedule::read(model).map_err(|obstacle| obstacle.message)?;
    let plan = Plan::new(placement, &schedule, &strategy.spec, model)
        .map_err(|obstacles| listed(obstacles.iter().map(|obstacle| &obstacle.message)))?;
    let mut expected = plan.first_status(&run.metadata.name);
    let written = &run.status;
    expected.policy_observed_cluster_count = written.policy_observed_cluster_count;
    // Admission reads neither the selected objects nor overrides, so the writer's word is taken for these.
    expected.resource_snapshot_index_used = match run.spec.resource_snapshot_index.as_str() {
        "" if parse_index(&written.resource_snapshot_index_used).is_none() => {
            return Err("status.resourceSnapshotIndexUsed is no snapshot index".into());
        }
        "" => written.resource_snapshot_index_used.clone(),
        pinned => pinned.into(),
    };
    for (stage, written) in expected.stages.iter_mut().zip(&written.stages) {
        for (cluster, written) in stage.clusters.iter_mut().zip(&written.clusters) {
            cluster.overrides = written.overrides.clone();
        }
    }
    Ok(expected)
}

fn changed_plan_fields(
    was: &RunStatus,
    is: &RunStatus,
    is_same: fn(&StageStatus, &StageStatus) -> bool,
) -> impl Iterator<Item = String> {
    let applied = |status: &RunStatus| status.applied_strategy.map(|strategy| strategy.defaulted());
    let unchanged = [
        ("policySnapshotIndexUsed", was.policy_snapshot_index_used == is.policy_snapshot_index_used),
        ("policyObservedClusterCount", was.policy_observed_cluster_count == is.policy_observed_cluster_count),
        ("resourceSnapshotIndexUsed", was.resource_snapshot_index_used == is.resource_snapshot_index_used),
        ("appliedStrategy", applied(was) == applied(is)),
        ("stagedUpdateStrategySnapshot", was.frozen_strategy == is.frozen_strategy),
        ("stagesStatus", pairwise(&was.stages, &is.stages, is_same)),
        ("deletionStageStatus", pairwise(was.delete_stage.as_slice(), is.delete_stage.as_slice(), is_same)),
    ];
    unchanged
        .into_iter()
        .filter(|(_, is_unchanged)| !is_unchanged)
        .map(|(field, _)| format!("status.{field}"))
}

/// Marking a gate as passed, or anything behind it as begun, would open it.
fn check_gates(old: &Run, new: &Run, context: Context, out: &mut Findings) {
    // A status that cannot be joined is not the plan, and is refused for that.
    let Ok(gates) = Gates::of(new, context.model, context.now) else { return };
    let blank = StageStatus::default();
    // What was stored before the run was initialized has not been checked.
    let stored = |id| match old.status.records().find(|(stored, _)| *stored == id) {
        Some((_, record)) if old.is_initialized() => record,
        _ => &blank,
    };
    let started = |stage: &StageStatus| stage.clusters.iter().filter(|cluster| cluster.has_started()).count();
    let advanced = gates.stages.all().filter(|stage| started(stage.record) > started(stored(stage.id)));
    let furthest = advanced.last().map(|stage| stage.id);
    for gate in gates.approvals() {
        let id = gate.stage.id;
        let is = gate.stage.record;
        let was = stored(gate.stage.id);
        if gates.has_approval(gate)
            || was.task(gate.side, TaskType::Approval).is_some_and(TaskStatus::has_passed)
        {
            continue;
        }
        let ends = is.has_succeeded() && !was.has_succeeded();
        let is_left_behind = furthest > Some(id) || (furthest == Some(id) && gate.side == Side::Before);
        // After v0.3.1, KubeFleet's controller skips an empty stage with its gates. Ours waits there.
        let is_skipped = is.clusters.is_empty() && !context.settings.mode.drives_runs();
        if gate.record.has_passed() || ((ends || is_left_behind) && !is_skipped) {
            let message = format!(
                "this would pass the gate {} stage {}, but {} is not approved. Approve the request",
                gate.side.word(),
                quoted(&is.stage_name),
                quoted(&gate.record.approval_request_name)
            );
            out.add(Rule::RunGateForged, "status.stagesStatus", message);
        }
    }
}

/// Equal but for progress.
fn has_same_plan(a: &StageStatus, b: &StageStatus) -> bool {
    let same_task = |a: &TaskStatus, b: &TaskStatus| {
        a.task_type == b.task_type && a.approval_request_name == b.approval_request_name
    };
    a.stage_name == b.stage_name
        && pairwise(&a.clusters, &b.clusters, |a, b| {
            a.cluster_name == b.cluster_name && a.overrides == b.overrides
        })
        && Side::BOTH.into_iter().all(|side| pairwise(a.tasks(side), b.tasks(side), same_task))
}

fn pairwise<T>(a: &[T], b: &[T], same: impl Fn(&T, &T) -> bool) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
}
