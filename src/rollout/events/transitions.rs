//! What has happened to a run, read from the run as it is stored, and so the same under either controller.

use jiff::Timestamp;

use crate::api::keys::HOLD;
use crate::api::{
    BLOCKED, Condition, ConditionKind, FailureCause, GivenApproval, Hold, INITIALIZED, REQUEST_APPROVED,
    REQUEST_CREATED, SUCCEEDED, Side, StageId, StageOutline, StoredRun, TaskStatus, Truth, WAIT_ELAPSED,
};
use crate::model::PlacementModel;
use crate::text::{counted, listed_names, quoted};

#[derive(Debug)]
pub struct Transition {
    /// The same on every replica and at every reading. No message goes into it.
    pub id: String,
    pub kind: TransitionKind,
    pub time: Timestamp,
    /// One word for programs, which is KubeFleet's where it has one.
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TransitionKind {
    Initializing,
    Initialized,
    StageStarted(StageId),
    ApprovalNeeded(StageId, Side),
    Approved(StageId, Side),
    /// A timed wait, or an approval that was waived.
    TaskPassed(StageId, Side),
    StageSucceeded(StageId),
    StageFailed(StageId),
    Progressing,
    Waiting(StageId),
    Blocked,
    Stuck,
    Stopping,
    Stopped,
    Held,
    Superseded,
    Rejected,
    ClustersFailed,
    FleetChanged,
    Succeeded,
    Failed(FailureCause),
}

impl TransitionKind {
    pub fn is_trouble(self) -> bool {
        use TransitionKind::*;
        matches!(
            self,
            StageFailed(_) | Rejected | Blocked | Stuck | ClustersFailed | FleetChanged | Failed(_)
        )
    }

    fn place(self) -> String {
        let stage = |id| match id {
            StageId::Update(position) => position.to_string(),
            StageId::Delete => "delete".into(),
        };
        match self {
            Self::ApprovalNeeded(id, side) | Self::Approved(id, side) | Self::TaskPassed(id, side) => {
                format!("{}-{}", side.word(), stage(id))
            }
            Self::StageStarted(id) | Self::StageSucceeded(id) | Self::StageFailed(id) | Self::Waiting(id) => {
                stage(id)
            }
            _ => "run".into(),
        }
    }
}

/// Those that the run still shows, oldest first. Of its passing states, that is only the present one.
pub fn transitions(run: &StoredRun, model: &PlacementModel) -> Vec<Transition> {
    let mut found = Found { run, model, approvals: model.history().approvals(run), transitions: Vec::new() };
    let conditions = run.conditions();
    if let Some(initialized) = ConditionKind::INITIALIZED.find(conditions) {
        found.once(TransitionKind::Initialized, initialized, initialized.message.to_string());
    }
    for stage in run.stage_outlines() {
        found.of_tasks(&stage, Side::Before);
        found.of_stage_start(&stage);
        found.of_tasks(&stage, Side::After);
        found.of_stage_end(&stage);
    }
    found.of_hold();
    found.of_present_state();
    if let Some(end) = conditions.get(SUCCEEDED).or(conditions.get(INITIALIZED))
        && run.is_finished()
    {
        let kind = FailureCause::of(conditions).map_or(TransitionKind::Succeeded, TransitionKind::Failed);
        found.once(kind, end, end.message.to_string());
    }
    found.transitions
}

struct Found<'a> {
    run: &'a StoredRun,
    model: &'a PlacementModel,
    approvals: Vec<GivenApproval>,
    transitions: Vec<Transition>,
}

impl Found<'_> {
    /// `occasion` tells apart the times that one thing happens to one run.
    fn add(&mut self, kind: TransitionKind, reason: &str, occasion: &str, time: Timestamp, message: String) {
        let id = format!("{}/{reason}/{}/{occasion}", self.run.metadata().uid, kind.place());
        self.transitions.push(Transition { id, kind, time, reason: reason.into(), message });
    }

    fn once(&mut self, kind: TransitionKind, condition: &Condition, message: String) {
        self.add(kind, &condition.reason, "", condition.last_transition_time(), message);
    }

    fn of_stage_start(&mut self, stage: &StageOutline) {
        let id = stage.id;
        let Some(time) = stage.start_time else { return };
        let to_empty = self.run.clusters_to_empty().len();
        let message = match id {
            StageId::Delete if to_empty == 0 => return,
            StageId::Delete => format!("the delete stage is emptying {}", counted(to_empty, "cluster")),
            StageId::Update(_) => format!("stage {} has started", stage.name),
        };
        self.add(TransitionKind::StageStarted(id), ConditionKind::STAGE_STARTED.reason(), "", time, message);
    }

    fn of_stage_end(&mut self, stage: &StageOutline) {
        let id = stage.id;
        let Some(end) = stage.conditions.get(SUCCEEDED) else { return };
        if end.status != Truth::True {
            return self.once(TransitionKind::StageFailed(id), end, end.message.to_string());
        }
        let message = if id == StageId::Delete {
            let emptied =
                self.run.clusters_to_empty().iter().filter(|cluster| cluster.has_succeeded()).count();
            format!("the delete stage emptied {}", counted(emptied, "cluster"))
        } else if ConditionKind::STAGE_SKIPPED.is_in(stage.conditions) {
            format!("stage {} has no clusters", stage.name)
        } else {
            format!("stage {} is done", stage.name)
        };
        self.once(TransitionKind::StageSucceeded(id), end, message);
    }

    fn of_tasks(&mut self, stage: &StageOutline, side: Side) {
        let id = stage.id;
        // KubeFleet's messages on tasks do not say which they are about.
        let place = format!("{} stage {}", side.word(), stage.name);
        for TaskStatus { conditions, approval_request_name, .. } in stage.tasks(side) {
            if let Some(asked) = conditions.get(REQUEST_CREATED) {
                let message = format!("the run waits {place} for approval of {approval_request_name}");
                self.once(TransitionKind::ApprovalNeeded(id, side), asked, message);
            }
            let Some(passed) = conditions.get(REQUEST_APPROVED).or(conditions.get(WAIT_ELAPSED)) else {
                continue;
            };
            let given: Vec<_> =
                self.approvals.iter().filter(|it| it.request == *approval_request_name).collect();
            match given.last() {
                // The watch of requests is behind that of runs, and will bring the approver's name.
                Some(GivenApproval { time: None, request, .. })
                    if self.model.approvals.get(request).is_some() => {}
                Some(GivenApproval { request, note, .. }) => {
                    let users =
                        listed_names(given.iter().filter(|it| !it.is_void).filter_map(|it| it.user.as_ref()));
                    let by = if users.is_empty() { users } else { format!(" by {users}") };
                    let note = note.as_ref().map(|note| format!(": {}", quoted(note))).unwrap_or_default();
                    let message = format!("{place}: approval request {request} was approved{by}{note}");
                    self.once(TransitionKind::Approved(id, side), passed, message);
                }
                None => self.once(
                    TransitionKind::TaskPassed(id, side),
                    passed,
                    format!("{place}: {}", passed.message),
                ),
            }
        }
    }

    /// A state's condition keeps its time while only its reason changes, so the run's last write dates it.
    fn last_write(&self) -> Timestamp {
        self.run.metadata().last_write().unwrap_or_default()
    }

    fn of_hold(&mut self) {
        let (kind, reason, message) = match self.run.metadata().annotation(HOLD).map(Hold::parse) {
            _ if let Some(rejection) = self.run.rejection() => {
                (TransitionKind::Rejected, "Rejected", rejection.to_string())
            }
            Some(hold @ Hold::Policy { .. }) => (TransitionKind::Held, "HeldByPolicy", hold.to_string()),
            Some(Hold::Superseded(new)) => {
                (TransitionKind::Superseded, "Superseded", format!("run {new} takes this run's place"))
            }
            _ if self.run.is_superseded() => {
                (TransitionKind::Superseded, "Superseded", "a newer run takes this run's place".into())
            }
            _ => return,
        };
        self.add(kind, reason, &self.run.metadata().generation.to_string(), self.last_write(), message);
    }

    fn of_present_state(&mut self) {
        let conditions = self.run.conditions();
        let find = |kind: ConditionKind| kind.find(conditions);
        let blocked = conditions.get(BLOCKED);
        let mut states = vec![
            (TransitionKind::ClustersFailed, find(ConditionKind::CLUSTERS_FAILED)),
            (TransitionKind::FleetChanged, find(ConditionKind::FLEET_CHANGED)),
            (TransitionKind::Initializing, find(ConditionKind::INITIALIZING)),
            (TransitionKind::Blocked, blocked),
            (TransitionKind::Progressing, find(ConditionKind::RUN_PROGRESSING)),
            (TransitionKind::Stuck, find(ConditionKind::RUN_STUCK)),
            (TransitionKind::Stopping, find(ConditionKind::RUN_STOPPING)),
            (TransitionKind::Stopped, find(ConditionKind::RUN_STOPPED)),
        ];
        if let Some(run) = self.run.full()
            && run.is_initialized()
            && blocked.is_none()
        {
            states.push((
                TransitionKind::Waiting(run.status.current_stage()),
                find(ConditionKind::RUN_WAITING),
            ));
        }
        for (kind, condition) in states {
            let Some(condition) = condition else { continue };
            let occasion =
                format!("{}-{}", condition.observed_generation, condition.last_transition_time().as_second());
            self.add(kind, &condition.reason, &occasion, self.last_write(), condition.message.to_string());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::TransitionKind::*;
    use super::*;

    fn condition(name: &str, status: &str, reason: &str, message: &str) -> Value {
        let time = "2026-03-02T09:00:00Z";
        json!({"type": name, "status": status, "reason": reason, "message": message, "lastTransitionTime": time})
    }

    /// A run at the approval after its one stage, with one more condition of its own.
    fn run(uid: &str, last: Value) -> StoredRun {
        let asked = condition(REQUEST_CREATED, "True", "StageTaskApprovalRequestCreated", "");
        let task = json!({"type": "Approval", "approvalRequestName": "r-after-a", "conditions": [asked]});
        let stage = json!({"stageName": "a", "clusters": [], "startTime": "2026-03-02T09:00:00Z", "afterStageTaskStatus": [task]});
        let conditions = [condition(INITIALIZED, "True", "UpdateRunInitializedSuccessfully", ""), last];
        let spec = json!({"placementName": "p", "stagedRolloutStrategyName": "s"});
        let status = json!({"stagesStatus": [stage], "conditions": conditions});
        serde_json::from_value(json!({"metadata": {"uid": uid}, "spec": spec, "status": status})).unwrap()
    }

    fn stuck(message: &str) -> Value {
        condition("Progressing", "False", "UpdateRunStuck", message)
    }

    #[test]
    fn a_run_shows_what_it_has_passed_and_its_present_state() {
        let first = StageId::Update(0);
        let kinds = |last| {
            transitions(&run("u", last), &PlacementModel::default())
                .iter()
                .map(|transition| transition.kind)
                .collect::<Vec<_>>()
        };
        let so_far = [Initialized, StageStarted(first), ApprovalNeeded(first, Side::After)];
        let failed = condition(SUCCEEDED, "False", "UpdateRunFailed", "");
        assert_eq!(kinds(stuck("")), [&so_far[..], &[Stuck]].concat());
        assert_eq!(kinds(failed), [&so_far[..], &[Failed(FailureCause::Unknown)]].concat());
    }

    #[test]
    fn an_id_follows_the_run_and_the_occasion_and_never_a_message() {
        let ids = |run: StoredRun| {
            transitions(&run, &PlacementModel::default())
                .into_iter()
                .map(|transition| transition.id)
                .collect::<Vec<_>>()
        };
        let first = ids(run("u", stuck("a-1")));
        assert_eq!(first[2], "u/StageTaskApprovalRequestCreated/after-0/");
        assert_eq!(ids(run("u", stuck("a-1 and a-2"))), first);
        assert!(ids(run("v", stuck("a-1"))).iter().all(|id| !first.contains(id)));

        let mut again = stuck("a-1");
        again["lastTransitionTime"] = json!("2026-03-02T10:00:00Z");
        let second = ids(run("u", again));
        assert_eq!(second[..3], first[..3]);
        assert_ne!(second[3], first[3]);
    }
}
