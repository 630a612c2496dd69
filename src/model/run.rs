//! What one run means beside the rest of its placement.

use std::ops::RangeBounds;

use super::plan::obstacle::{Cause, Obstacle};
use super::plan::progress::{NoStages, RunStages};
use super::plan::{Plan, drift};
use super::policy::approvals::Ungated;
use super::{PlacementModel, history, succession};
use crate::api::{BLOCKED, ConditionKind, Hold, Run, Side, StageId, TaskType, parse_index};
use crate::text::quoted;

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

/// The run may be stored, proposed or under review.
#[derive(Clone, Copy)]
pub struct RunModel<'a> {
    run: &'a Run,
    model: &'a PlacementModel,
}

impl PlacementModel {
    pub fn run<'a>(&'a self, run: &'a Run) -> RunModel<'a> {
        RunModel { run, model: self }
    }
}

impl<'a> RunModel<'a> {
    /// The frozen plan, or until there is one, the predicted. [`Plan::predicted`] and [`RunStages::of`] say why
    /// there may be none.
    pub fn plan(self) -> Option<Plan<'a>> {
        if self.run.is_open() && !self.run.is_initialized() {
            return Plan::predicted(self.run, self.model).ok();
        }
        Some(Plan::frozen(self.run, &RunStages::of(self.run).ok()?))
    }

    /// How many clusters may fail in a stage of this many.
    pub fn failure_budget(self, clusters: usize) -> usize {
        // One dead cluster must not keep a bad version on all the others.
        if history::is_rollback(self.run, self.model) {
            clusters
        } else {
            self.model.policy().failure_budget(clusters)
        }
    }

    /// A policy that requires a gate before one of these stages, which the run lacks.
    pub fn ungated(self, stages: impl RangeBounds<StageId>) -> Option<Ungated<'a>> {
        // This also spares planning the run where no policy asks for a gate.
        let policy = self.model.policy().protections().next()?.policy;
        if let Err(fault @ (NoStages::Mismatch(_) | NoStages::Unreadable(_))) = RunStages::of(self.run) {
            return Some(Ungated { policy, effect: format!("requires an approval, and {fault}") });
        }
        self.model.policy().ungated(self.run, &self.plan()?, stages)
    }

    /// Why the run, releasing the snapshot `index`, cannot go behind the runs that it follows.
    pub fn obstacle_to_following(self, index: Option<u64>) -> Option<Obstacle> {
        let Self { run, model } = self;
        succession::runs_ahead(run, model).find_map(|ahead| {
            // While an evicted binding is being replaced, a new plan would lack its cluster.
            if !run.is_initialized()
                && ahead.is_open()
                && let Ok(stages) = RunStages::of(ahead)
                && let (Some(obstacle), _) = drift::assess(ahead, &stages, model)
                && obstacle.cause.will_pass()
            {
                return Some(obstacle);
            }
            let fault = match (index, parse_index(ahead.snapshot_index())) {
                (Some(ours), Some(theirs)) if ours < theirs => {
                    format!("that run releases snapshot {theirs}, and this one the older {ours}")
                }
                _ => self.plan()?.difference(&model.run(ahead).plan()?)?,
            };
            let name = quoted(&ahead.metadata.name);
            let message = format!("this run cannot follow {name}: {fault}. Wait for it, or supersede it");
            Some(Cause::CannotFollow.because(message))
        })
    }
}
