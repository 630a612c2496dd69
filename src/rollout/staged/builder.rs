//! A step in the making: the run's next status, and the writes that go with it.

use std::ops::ControlFlow;

use jiff::{SignedDuration, Timestamp};

use crate::api::{BLOCKED, ConditionKind, FailureCause, Run, RunStatus, StageId, StageStatus, Stamp, Text};
use crate::model::PlacementModel;
use crate::model::plan::progress::RunStage;
use crate::rollout::gates::wait::Wait;
use crate::rollout::step::{Clock, Step};

/// Breaks where the run can go no further in this step, with the wait if a gate holds it up.
pub type Flow<'a> = ControlFlow<Option<Wait<'a>>>;

pub struct StepBuilder<'a> {
    pub run: &'a Run,
    pub model: &'a PlacementModel,
    pub stamp: Stamp,
    pub stuck_after: SignedDuration,
    pub status: RunStatus,
    pub step: Step,
}

impl<'a> StepBuilder<'a> {
    pub fn new(run: &'a Run, model: &'a PlacementModel, Clock { now, stuck_after }: Clock) -> Self {
        let stamp = Stamp { generation: run.metadata.generation, now };
        let status = run.status.restamped(stamp.generation);
        Self { run, model, stamp, stuck_after, status, step: Step::default() }
    }

    /// `stage` with the record that this step has for it so far.
    pub fn latest<'s>(&'s self, stage: RunStage<'s>) -> RunStage<'s> {
        let record = self.status.records().find(|(id, _)| *id == stage.id);
        RunStage { record: record.map_or(stage.record, |(_, record)| record), ..stage }
    }

    /// The status is a copy of the one that `stage` was joined from, so the record is there.
    pub fn record_mut(&mut self, stage: RunStage) -> &mut StageStatus {
        match stage.id {
            StageId::Update(position) => &mut self.status.stages[position],
            StageId::Delete => self.status.delete_stage.get_or_insert_default(),
        }
    }

    pub fn set(&mut self, kind: ConditionKind, message: impl Into<Text>) {
        kind.set(&mut self.status.conditions, self.stamp, message);
    }

    /// For a condition that names clusters. Its time moves when they change, which makes that a new
    /// transition.
    pub fn set_names(&mut self, name: &str, kind: ConditionKind, names: String) {
        if self.status.conditions.get(name).is_some_and(|old| old.message != names) {
            self.status.conditions.remove(name);
        }
        self.set(kind, names);
    }

    pub fn set_on_stage(&mut self, stage: RunStage, kind: ConditionKind, message: impl Into<Text>) {
        let stamp = self.stamp;
        kind.set(&mut self.record_mut(stage).conditions, stamp, message);
    }

    pub fn end_stage(&mut self, stage: RunStage, end: ConditionKind, message: &str) {
        self.set_on_stage(stage, end.no_longer_progressing(), message);
        self.set_on_stage(stage, end, message);
        self.record_mut(stage).end_time = Some(self.stamp.time());
    }

    pub fn set_blocked(&mut self, wait: Option<&Wait>) {
        let blocked = wait.and_then(|wait| Some((wait.blocked_condition()?, wait)));
        // A new reason is a new wait, with a time of its own.
        if !blocked.is_some_and(|(kind, _)| kind.is_in(&self.status.conditions)) {
            self.status.conditions.remove(BLOCKED);
        }
        if let Some((kind, wait)) = blocked {
            self.set(kind, wait.to_string());
        }
    }

    pub fn fail(&mut self, cause: FailureCause, message: &str) {
        self.step = Step::default();
        let is_undone = cause.blames_the_release() && self.model.policy().rolls_back_failed_runs();
        let sequel = if is_undone { "" } else { ". Nothing is rolled back; create a new run" };
        cause.record(&mut self.status.conditions, self.stamp, &format!("{message}{sequel}"));
    }

    /// Whether `wait` has passed since a stored time. If not, the step wakes when it has.
    pub fn passed_or_wake(&mut self, since: Timestamp, wait: SignedDuration) -> bool {
        // Stored times are cut to whole seconds, and a wait must never end early.
        let wait = wait.saturating_add(SignedDuration::from_secs(1));
        let end = since.checked_add(wait).unwrap_or(Timestamp::MAX);
        if end > self.stamp.now {
            self.step.wake_at(end);
        }
        end <= self.stamp.now
    }
}
