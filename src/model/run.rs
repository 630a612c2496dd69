//! Whether a placement's runs need a person, for alerts.

use super::PlacementModel;
use super::plan::progress::RunStages;
use crate::api::{BLOCKED, ConditionKind, Hold, Run, Side, TaskType};

/// The names are values of a metric's label.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attention {
    Stuck,
    Failed,
    /// By a check or a policy, and not by a person. A freeze counts.
    Held,
    AwaitingApproval,
}

/// Of the runs that are going on, or else of the newest. So a later run settles an earlier one's failure.
pub fn needed(model: &PlacementModel) -> Vec<(&Run, Attention)> {
    let mut runs: Vec<_> = model.runs.iter().filter(|run| run.is_active_or_policy_held()).collect();
    if runs.is_empty() {
        runs.extend(model.current_release());
    }
    runs.into_iter().filter_map(|run| Some((run, of_run(run)?))).collect()
}

fn of_run(run: &Run) -> Option<Attention> {
    let conditions = &run.status.conditions;
    let is_asking = |stages: RunStages| {
        let tasks = Side::BOTH.map(|side| stages.current().record.task(side, TaskType::Approval));
        tasks.into_iter().flatten().any(|task| task.has_asked() && !task.has_passed())
    };
    if run.failure().is_some() {
        Some(Attention::Failed)
    } else if !run.is_active() {
        let is_held = matches!(run.hold(), Some(Hold::Policy { .. } | Hold::FailedCheck(_)));
        (is_held && run.is_open()).then_some(Attention::Held)
    } else if ConditionKind::RUN_STUCK.is_in(conditions) {
        Some(Attention::Stuck)
    } else if conditions.get(BLOCKED).is_some() {
        Some(Attention::Held)
    } else {
        RunStages::of(run).is_ok_and(is_asking).then_some(Attention::AwaitingApproval)
    }
}
