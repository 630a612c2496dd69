//! The approvals and timed waits before and after a stage.

use jiff::Timestamp;

use super::conditions::ConditionKind;
use super::{StepBuilder, Write};
use crate::api::approval::Approval;
use crate::api::condition::Stamp;
use crate::api::keys::RUN_UID;
use crate::api::run::{REQUEST_APPROVED, REQUEST_CREATED, TaskStatus, WAIT_ELAPSED};
use crate::api::strategy::{Side, Stage, Task, TaskType};
use crate::text::quoted;

enum Progress {
    Passed,
    /// Waiting for this.
    Waiting(String),
    /// The request is being made. The run does not say that it waits until there is something to approve.
    Asking,
}

fn asked(request: &str) -> String {
    format!("fleetgate made approval request {request}")
}

impl StepBuilder<'_> {
    /// Returns whether every task at this end of the stage has passed. They run side by side.
    pub(super) fn pass_tasks(&mut self, at: usize, stage: &Stage, side: Side) -> bool {
        let mut records = self.status.stages[at].tasks(side).to_vec();
        records.resize_with(stage.tasks(side).len(), || TaskStatus {
            task_type: TaskType::Approval,
            approval_request_name: String::new(),
            conditions: Default::default(),
        });
        let (mut waits, mut is_asking) = (Vec::new(), false);
        for (task, record) in stage.tasks(side).iter().zip(&mut records) {
            let progress = match task.task_type {
                TaskType::Approval => self.approval(at, &stage.name, side, record),
                TaskType::TimedWait => self.timed_wait(at, task, record),
            };
            match progress {
                Progress::Passed => {}
                Progress::Waiting(what) => waits.push(what),
                Progress::Asking => is_asking = true,
            }
        }
        *self.status.stages[at].tasks_mut(side) = records;
        let message = format!("waiting {} stage {} for {}", side.word(), stage.name, waits.join(" and "));
        if !is_asking && !waits.is_empty() {
            self.mark_stage(at, ConditionKind::STAGE_WAITING, &message);
            self.mark(ConditionKind::RUN_WAITING, message);
        }
        !is_asking && waits.is_empty()
    }

    fn approval(&mut self, at: usize, stage: &str, side: Side, record: &mut TaskStatus) -> Progress {
        if record.conditions.is_true(REQUEST_APPROVED) {
            return Progress::Passed;
        }
        // Admission lets nobody approve a gate that the stored status has not come to.
        if self.run.status.current_stage() < at {
            return Progress::Asking;
        }
        let name = side.request_name(&self.run.metadata.name, stage);
        let Some(request) = self.fleet.approvals.get(&name) else {
            self.step.writes.push(Write::CreateRequest { stage: stage.into(), side });
            return Progress::Asking;
        };
        if request.metadata.is_deleting() {
            return Progress::Waiting(format!("the old approval request {name} to be deleted"));
        }
        if !self.asked_for(request, record) {
            self.step.writes.push(Write::DeleteRequest(request.metadata.clone()));
            return Progress::Asking;
        }
        if !record.conditions.is_true(REQUEST_CREATED) {
            ConditionKind::REQUEST_CREATED.set(&mut record.conditions, self.stamp, asked(&name));
        }
        if request.is_accepted() {
            let by =
                request.approver().map(|approver| format!(" by {}", quoted(approver))).unwrap_or_default();
            ConditionKind::REQUEST_APPROVED.set(
                &mut record.conditions,
                self.stamp,
                format!("approval request {name} was approved{by}"),
            );
            return Progress::Passed;
        }
        if request.is_approved() {
            let mut conditions = request.status.conditions.clone();
            let stamp = Stamp { generation: request.metadata.generation, ..self.stamp };
            ConditionKind::APPROVAL_ACCEPTED.set(
                &mut conditions,
                stamp,
                "the run has gone on, so the approval cannot be withdrawn",
            );
            self.step.writes.push(Write::SetRequestConditions(request.metadata.clone(), conditions));
        }
        Progress::Waiting(format!("approval of {name}"))
    }

    /// A request that was there before the stage asked never counts. KubeFleet's controller does not mark
    /// its requests, so after a hand-over its record of having asked stands in for the mark.
    fn asked_for(&self, request: &Approval, record: &TaskStatus) -> bool {
        let (run, meta) = (&self.run.metadata, &request.metadata);
        let is_handed_over = || {
            record.conditions.get(REQUEST_CREATED).is_some_and(|created| created.message != asked(&meta.name))
                && meta.creation_timestamp >= run.creation_timestamp
        };
        request.side().is_some() && meta.annotation(RUN_UID).map_or_else(is_handed_over, |uid| uid == run.uid)
    }

    /// The wait counts from when the stage's last cluster finished, which a stop does not change.
    fn timed_wait(&mut self, at: usize, task: &Task, record: &mut TaskStatus) -> Progress {
        let (since, wait) = (self.status.stages[at].last_finish().unwrap_or(self.stamp.time()), task.wait());
        if !record.conditions.is_true(WAIT_ELAPSED) && !self.has_waited(since, wait) {
            return Progress::Waiting(format!(
                "{wait:#} to pass, until {:.0}",
                since.checked_add(wait).unwrap_or(Timestamp::MAX)
            ));
        }
        let message =
            format!("the wait of {wait:#} after stage {} is over", self.status.stages[at].stage_name);
        ConditionKind::WAIT_ELAPSED.set(&mut record.conditions, self.stamp, message);
        Progress::Passed
    }
}
