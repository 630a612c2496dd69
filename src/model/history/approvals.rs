//! Who has approved a run. The leader copies that from the requests, which can be deleted or edited.

use super::History;
use crate::api::keys::APPROVALS;
use crate::api::{APPROVED, GivenApproval, Side, StoredRun, TaskStatus, TaskType};
use crate::text::one_line;

impl History<'_> {
    /// In the order of the gates. The run may have yet to take up the last.
    pub fn approvals(self, run: &StoredRun) -> Vec<GivenApproval> {
        self.approvals_at(run, |_| true)
    }

    /// The run's new record, if it lacks an approval that can no longer be withdrawn.
    pub fn approvals_to_record(self, run: &StoredRun) -> Option<Vec<GivenApproval>> {
        let mut passed = self.approvals_at(run, TaskStatus::has_passed);
        passed.retain(|approval| approval.time.is_some());
        (passed.len() > recorded(run).len()).then_some(passed)
    }

    fn approvals_at(self, run: &StoredRun, is_wanted: fn(&TaskStatus) -> bool) -> Vec<GivenApproval> {
        let recorded = recorded(run);
        let mut given = Vec::new();
        for stage in run.stage_outlines() {
            let tasks = Side::BOTH.into_iter().flat_map(|side| stage.tasks(side));
            let gates = tasks.filter(|task| task.task_type == TaskType::Approval && task.waiver().is_none());
            for task in gates.filter(|task| task.has_asked() && is_wanted(task)) {
                let name = &task.approval_request_name;
                let request = self.model.approvals.get(name).filter(|request| request.opens_gate());
                if let Some(known) = recorded.iter().find(|approval| approval.request == *name) {
                    given.push(known.clone());
                } else if task.has_passed() || request.is_some() {
                    let answer = request.and_then(|request| request.status.conditions.get(APPROVED));
                    given.push(GivenApproval {
                        request: name.clone(),
                        stage: stage.name.into(),
                        user: request.and_then(|request| request.approver()).map(Into::into),
                        time: answer.map(|answer| answer.last_transition_time()),
                        note: answer
                            .map(|answer| one_line(&answer.message, 500))
                            .filter(|note| !note.is_empty()),
                    });
                }
            }
        }
        given
    }
}

fn recorded(run: &StoredRun) -> Vec<GivenApproval> {
    run.metadata().record(APPROVALS).unwrap_or_default()
}
