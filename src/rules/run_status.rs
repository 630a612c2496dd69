//! Untrusted writes to a run's `/status`. Reviving a dead run there would get past the claim.

use super::finding::Findings;
use super::{Change, Rule, policy};
use crate::api::run::{INITIALIZED, REQUEST_APPROVED, Run, SUCCEEDED, StageStatus, TaskStatus};
use crate::api::strategy::Side;
use crate::fleet::Fleet;
use crate::rollout::gates::is_approved_for;
use crate::text::quoted;

pub fn check(change: &Change<Run>, fleet: &Fleet, out: &mut Findings) {
    let Change::Update { old, new } = change else { return };
    let (was, is) = (&old.status, &new.status);
    for name in [INITIALIZED, SUCCEEDED] {
        if was.conditions.verdict(name).is_some_and(|verdict| is.conditions.verdict(name) != Some(verdict)) {
            let message =
                format!("condition {name} is final once it is True or False. To try again, create a new run");
            out.add(Rule::RunStatusFrozen, "status.conditions", message);
        }
    }
    policy::check_initial_status(old, new, fleet, out);
    check_gates(old, new, fleet, out);
    if !old.is_initialized() {
        return;
    }
    let unchanged = [
        ("policySnapshotIndexUsed", was.policy_snapshot_index_used == is.policy_snapshot_index_used),
        ("policyObservedClusterCount", was.policy_observed_cluster_count == is.policy_observed_cluster_count),
        ("resourceSnapshotIndexUsed", was.resource_snapshot_index_used == is.resource_snapshot_index_used),
        (
            "appliedStrategy",
            was.applied_strategy.map(|s| s.defaulted()) == is.applied_strategy.map(|s| s.defaulted()),
        ),
        ("stagedUpdateStrategySnapshot", was.frozen_strategy == is.frozen_strategy),
        ("stagesStatus", same_plan(&was.stages, &is.stages)),
        ("deletionStageStatus", same_plan(was.delete_stage.as_slice(), is.delete_stage.as_slice())),
    ];
    for (field, _) in unchanged.iter().filter(|(_, same)| !same) {
        let message = "the plan was frozen when the run was initialized. For another plan, create a new run";
        out.add(Rule::RunStatusFrozen, format!("status.{field}"), message);
    }
}

/// Run controllers believe the status, so marking a gate as passed there, or anything behind it as begun, would open it.
fn check_gates(old: &Run, new: &Run, fleet: &Fleet, out: &mut Findings) {
    let has_passed = |task: &TaskStatus| task.conditions.is_true(REQUEST_APPROVED);
    let started = |stage: &StageStatus| stage.clusters.iter().filter(|cluster| cluster.has_started()).count();
    let was_at = |at: usize| old.status.stages.get(at);
    let stages = || new.status.stages.iter().enumerate();
    let furthest = stages().rfind(|(at, is)| started(is) > was_at(*at).map_or(0, started)).map(|(at, _)| at);
    for (at, is) in stages() {
        let ends = is.has_succeeded() && !was_at(at).is_some_and(StageStatus::has_succeeded);
        for (side, task) in Side::BOTH.into_iter().filter_map(|side| Some((side, is.approval(side)?))) {
            let was_open = was_at(at).and_then(|was| was.approval(side)).is_some_and(has_passed);
            let is_behind =
                furthest.is_some_and(|furthest| furthest > at || (furthest, side) == (at, Side::Before));
            // KubeFleet's controller skips an empty stage with its gates.
            let is_passed = has_passed(task) || ((ends || is_behind) && !is.clusters.is_empty());
            if is_passed && !was_open && !is_approved_for(old, fleet, task) {
                let message = format!(
                    "this would pass the gate {} stage {}, but {} is not approved. Approve the request",
                    side.word(),
                    quoted(&is.stage_name),
                    quoted(&task.approval_request_name)
                );
                out.add(Rule::RunGateForged, "status.stagesStatus", message);
            }
        }
    }
}

/// Equal but for progress.
fn same_plan(old: &[StageStatus], new: &[StageStatus]) -> bool {
    let same_task = |a: &TaskStatus, b: &TaskStatus| {
        a.task_type == b.task_type && a.approval_request_name == b.approval_request_name
    };
    pairwise(old, new, |a, b| {
        a.stage_name == b.stage_name
            && pairwise(&a.clusters, &b.clusters, |a, b| {
                a.cluster_name == b.cluster_name && a.overrides == b.overrides
            })
            && Side::BOTH.into_iter().all(|side| pairwise(a.tasks(side), b.tasks(side), same_task))
    })
}

fn pairwise<T>(a: &[T], b: &[T], same: impl Fn(&T, &T) -> bool) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
}
