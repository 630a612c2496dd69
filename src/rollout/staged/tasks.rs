//! What the step does at the approvals and timed waits of a stage.

use jiff::SignedDuration;

use super::builder::StepBuilder;
use crate::api::{Approval, ConditionKind, REQUEST_CREATED, Side, Stamp, TaskType, Waiver};
use crate::model::plan::progress::RunStage;
use crate::rollout::gates::wait::{Wait, waiting_for_tasks};
use crate::rollout::gates::{Gate, GateState, Gates, waiver};
use crate::rollout::step::Write;
use crate::text::quoted;

impl<'a> StepBuilder<'a> {
    /// Returns whether every task at this end of the stage has passed. They run side by side.
    pub(super) fn pass_tasks(&mut self, gates: &Gates<'a>, stage: RunStage<'a>, side: Side) -> bool {
        let name = &stage.record.stage_name;
        let mut waits = Vec::new();
        // The run does not say that it waits until there is something to approve.
        let mut is_asking = false;
        for (task, _) in stage.tasks(side) {
            match gates.state(self.latest(stage), Gate::Task(side, task)) {
                GateState::Passed => {}
                GateState::Waiting(Wait::Rejected) => waits.push(Wait::Rejected),
                _ if let Some(waiver) = waiver::at(gates, self.model, (stage.id, side), task.task_type) => {
                    // The gate is passed only from the stored record, which is what a later step checks.
                    is_asking = true;
                    self.waive(gates, stage, side, task.task_type, waiver);
                }
                // The stored status has yet to show the run here, and admission lets nobody approve before it
                // does.
                GateState::Ahead | GateState::Failed(..) => is_asking = true,
                GateState::Waiting(Wait::Request(found)) => {
                    is_asking = true;
                    self.step.writes.push(match found {
                        Some(foreign) => Write::DeleteRequest(foreign.metadata.clone()),
                        None => {
                            Write::CreateRequest { run: self.run.metadata.clone(), stage: name.clone(), side }
                        }
                    });
                }
                GateState::Waiting(Wait::Timer { duration, until })
                    if self.passed_or_wake(until, SignedDuration::ZERO) =>
                {
                    let message = format!("the wait of {duration:#} after stage {name} is over");
                    self.set_on_task(stage, side, task.task_type, ConditionKind::WAIT_ELAPSED, message);
                }
                GateState::Waiting(wait @ (Wait::Approval(request) | Wait::Acceptance(request))) => {
                    self.follow_request(stage, side, request);
                    if !request.is_accepted() {
                        waits.push(wait);
                    }
                }
                GateState::Waiting(wait) => waits.push(wait),
            }
        }
        if !is_asking && !waits.is_empty() {
            let mut message = waiting_for_tasks(name, side, &waits);
            if let Some(request) = waits.iter().find_map(Wait::request) {
                message += &format!(". The request is {}", request.metadata.name);
            }
            self.set_waiting(stage, message);
        }
        !is_asking && waits.is_empty()
    }

    fn waive(&mut self, gates: &Gates, stage: RunStage, side: Side, task: TaskType, waiver: Waiver) {
        if waiver == Waiver::NoClusterChanges {
            // These would have changed, so they must not come back into the run.
            for later in gates.stages.behind((stage.id, side)) {
                self.pass_over_maintenance(gates, later);
            }
        }
        let message = format!("the run does not wait here, because {}", waiver.cause());
        self.set_on_task(stage, side, task, ConditionKind::waived(task, waiver), message);
    }

    /// The gate is recorded as passed only once the stored request is accepted, and so can no longer be
    /// withdrawn.
    fn follow_request(&mut self, stage: RunStage, side: Side, request: &Approval) {
        let name = &request.metadata.name;
        if !stage
            .record
            .task(side, TaskType::Approval)
            .is_some_and(|it| it.conditions.is_true(REQUEST_CREATED))
        {
            let message = format!("fleetgate made approval request {name}");
            self.set_on_task(stage, side, TaskType::Approval, ConditionKind::REQUEST_CREATED, message);
        }
        if request.is_accepted() {
            let by =
                request.approver().map(|approver| format!(" by {}", quoted(approver))).unwrap_or_default();
            let message = format!("approval request {name} was approved{by}");
            self.set_on_task(stage, side, TaskType::Approval, ConditionKind::REQUEST_APPROVED, message);
        } else if request.is_approved() {
            let mut conditions = request.status.conditions.clone();
            let stamp = Stamp { generation: request.metadata.generation, ..self.stamp };
            let message = "the run has gone on, so the approval cannot be withdrawn";
            ConditionKind::APPROVAL_ACCEPTED.set(&mut conditions, stamp, message);
            self.step.writes.push(Write::SetRequestConditions(request.metadata.clone(), conditions));
        }
    }

    fn set_on_task(
        &mut self,
        stage: RunStage,
        side: Side,
        task: TaskType,
        kind: ConditionKind,
        message: String,
    ) {
        let stamp = self.stamp;
        let records = self.record_mut(stage).tasks_mut(side);
        if let Some(record) = records.iter_mut().find(|record| record.task_type == task) {
            kind.set(&mut record.conditions, stamp, message);
        }
    }
}
