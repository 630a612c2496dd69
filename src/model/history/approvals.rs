//! Who has approved a run. The leader copies that from the requests, which can be deleted or edited.

use super::History;
use crate::api::keys::APPROVALS;
use crate::api::{APPROVED, GivenApproval, Side, Stamp, StoredRun, TaskStatus, TaskType};
use crate::model::policy::tally::Tally;
use crate::text::one_line;

impl History<'_> {
    /// In the order of the gates, each after its votes. The run may have yet to take up the last.
    pub fn approvals(self, run: &StoredRun) -> Vec<GivenApproval> {
        self.approvals_at(run, |_| true)
    }

    /// The run's new record, if it lacks an approval that can no longer be withdrawn.
    pub fn approvals_to_record(self, run: &StoredRun) -> Option<Vec<GivenApproval>> {
        let is_over = run.is_finished() || run.rejection().is_some();
        let mut passed = self.approvals_at(run, if is_over { |_| true } else { TaskStatus::has_passed });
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
                if recorded.iter().any(|approval| approval.request == *name) {
                    given.extend(recorded.iter().filter(|approval| approval.request == *name).cloned());
                } else {
                    given.extend(self.on_request(run, stage.name, task));
                }
            }
        }
        given
    }

    fn on_request(self, run: &StoredRun, stage: &str, task: &TaskStatus) -> Vec<GivenApproval> {
        let by = |user, time, note: &str, is_vote| GivenApproval {
            request: task.approval_request_name.clone(),
            stage: stage.into(),
            user,
            time,
            note: (!note.is_empty()).then(|| one_line(note, 500)),
            is_vote,
            is_void: false,
        };
        let request = self.model.approvals.get(&task.approval_request_name);
        let approved = request.filter(|request| request.opens_gate());
        if approved.is_none() && task.has_passed() {
            return vec![by(None, None, "", false)];
        }
        let approver = approved.and_then(|request| request.approver());
        let mut given = Vec::new();
        let tally = run.full().zip(request).and_then(|(run, request)| Tally::of(run, request, self.model));
        for vote in request.iter().flat_map(|request| request.votes_for(&run.metadata().uid)) {
            if Some(&*vote.user) != approver {
                let is_void = tally
                    .as_ref()
                    .is_some_and(|it| !it.entries.is_empty() && !it.counts(&vote.user, &vote.groups));
                let time = Stamp { generation: 0, now: vote.time }.time();
                given.push(GivenApproval { is_void, ..by(Some(vote.user), Some(time), &vote.note, true) });
            }
        }
        if let Some(answer) = approved.and_then(|request| request.status.conditions.get(APPROVED)) {
            given.push(by(
                approver.map(Into::into),
                Some(answer.last_transition_time()),
                &answer.message,
                false,
            ));
        }
        given
    }
}

fn recorded(run: &StoredRun) -> Vec<GivenApproval> {
    run.metadata().record(APPROVALS).unwrap_or_default()
}
