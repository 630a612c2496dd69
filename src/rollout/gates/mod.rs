//! The gates of a run, and the state of each as stored objects show it.
//!
//! A run controller acts first and writes the run's status afterwards, so a gate also counts as reached
//! on the evidence that the controller itself acted on.

pub mod freeze;
pub mod wait;
pub mod waiver;

use std::cell::OnceCell;
use std::ops::RangeBounds;

use jiff::Timestamp;

use super::checks::gate::{has_check_to_pass, lapsed_pass};
use crate::api::keys::RUN_UID;
use crate::api::{
    Approval, Binding, ClusterStatus, FailureCause, Run, RunState, Side, StageId, Task, TaskStatus, TaskType,
};
use crate::model::PlacementModel;
use crate::model::deployed::Targets;
use crate::model::history::succession;
use crate::model::plan::progress::{NoStages, RunStage, RunStages};
use crate::model::policy::freeze::{Exempt, Freezes, Frozen};
use crate::text::{counted, listed, quoted};
use wait::{PolicyWait, Wait};

/// Something that a run must pass at a stage.
#[derive(Clone, Copy)]
pub enum Gate<'a> {
    /// The runs that this one follows have passed the stage, and all their checks.
    RunsAhead,
    /// Earlier stages have no more unhealthy clusters than their budget.
    EarlierHealth,
    /// An approval or a timed wait from the strategy.
    Task(Side, &'a Task),
    /// No policy forbids moving the stage's clusters now.
    Policies,
    /// No more of the stage's clusters have failed than its budget.
    FailureBudget,
}

impl Gate<'_> {
    /// Passed in this order, before the stage's first task.
    pub const ENTRY: [Self; 2] = [Self::RunsAhead, Self::EarlierHealth];
}

pub enum GateState<'a> {
    /// The run has not come to it.
    Ahead,
    Waiting(Wait<'a>),
    Passed,
    /// The run cannot go on.
    Failed(FailureCause, String),
}

impl<'a> GateState<'a> {
    pub fn wait(self) -> Option<Wait<'a>> {
        match self {
            Self::Waiting(wait) => Some(wait),
            Self::Ahead | Self::Passed | Self::Failed(..) => None,
        }
    }
}

pub struct Gates<'a> {
    pub run: &'a Run,
    pub stages: RunStages<'a>,
    model: &'a PlacementModel,
    pub now: Timestamp,
    /// Made on first use, because the review of one binding must not cost as much as all of them.
    targets: OnceCell<Targets<'a>>,
    freezes: OnceCell<Freezes<'a>>,
}

impl<'a> Gates<'a> {
    pub fn of(run: &'a Run, model: &'a PlacementModel, now: Timestamp) -> Result<Self, NoStages> {
        Ok(Self {
            run,
            stages: RunStages::of(run)?,
            model,
            now,
            targets: OnceCell::new(),
            freezes: OnceCell::new(),
        })
    }

    pub fn targets(&self) -> &Targets<'a> {
        self.targets.get_or_init(|| self.model.deployed().targets(self.run))
    }

    /// The step passes a `stage` whose record is newer than the stored one.
    pub fn state(&self, stage: RunStage, gate: Gate) -> GateState<'a> {
        let wait = match gate {
            Gate::Task(side, task) => return self.task_state(stage, side, task),
            Gate::FailureBudget => return self.budget_state(stage),
            Gate::RunsAhead => self.run_ahead_at(stage).map(Wait::RunAhead),
            Gate::EarlierHealth => self.unhealthy_before(stage).map(Wait::UnhealthyClusters),
            Gate::Policies => {
                let wait = policy_wait(self.run, self.model, self.now, stage.id..=stage.id);
                wait.or_else(|| self.frozen_rest(stage).map(PolicyWait::Freeze)).map(Wait::Policy)
            }
        };
        wait.map_or(GateState::Passed, GateState::Waiting)
    }

    pub fn freezes(&self) -> &Freezes<'a> {
        self.freezes.get_or_init(|| self.model.policy().freezes(&Exempt::of(self.run), self.now))
    }

    /// The freeze, if it has every cluster that the stage has yet to begin.
    fn frozen_rest(&self, stage: RunStage) -> Option<Frozen<'a>> {
        let rest = stage.not_begun();
        rest.iter().all(|cluster| self.freezes().is_frozen(cluster)).then(|| self.freezes().of_each(&rest))?
    }

    fn run_ahead_at(&self, stage: RunStage) -> Option<&'a Run> {
        let is_being_judged =
            |ahead: &&Run| stage.record.start_time.is_none() && has_check_to_pass(ahead, self.model);
        succession::run_ahead_at(self.run, self.model, stage.id)
            .or_else(|| succession::runs_ahead(self.run, self.model).find(is_being_judged))
    }

    fn task_state(&self, stage: RunStage, side: Side, task: &Task) -> GateState<'a> {
        let Some(record) = stage.record.task(side, task.task_type) else { return GateState::Ahead };
        if record.has_passed() {
            return GateState::Passed;
        }
        if !self.run.is_open() {
            return GateState::Ahead;
        }
        match (task.task_type, stage.end_of_wait(task)) {
            (TaskType::Approval, _) if record.has_asked() || self.is_reached(stage, side) => {
                GateState::Waiting(self.approval_wait(record))
            }
            (TaskType::TimedWait, Some(until)) => {
                GateState::Waiting(Wait::Timer { duration: task.wait(), until })
            }
            _ => GateState::Ahead,
        }
    }

    /// Whether the run's controller may be about to ask at this side of the stage.
    pub fn is_near(&self, stage: RunStage, side: Side) -> bool {
        let has_begun = |cluster: &ClusterStatus| cluster.has_started() || cluster.is_settled();
        self.run.spec.state == RunState::Run
            && self.stages.current().id == stage.id
            && (side == Side::Before || stage.record.clusters.iter().all(has_begun))
    }

    /// Whether everything that an approver is to judge has happened.
    fn is_reached(&self, stage: RunStage, side: Side) -> bool {
        let is_done = |cluster: &ClusterStatus| {
            cluster.is_settled() || self.targets().on_target(cluster).is_some_and(Binding::is_done)
        };
        self.is_near(stage, side) && (side == Side::Before || stage.record.clusters.iter().all(is_done))
    }

    fn approval_wait(&self, record: &TaskStatus) -> Wait<'a> {
        if self.model.run(self.run).rejection().is_some() {
            return Wait::Rejected;
        }
        let Some(request) = self.model.approvals.get(&record.approval_request_name) else {
            return Wait::Request(None);
        };
        // KubeFleet's controller does not mark its requests, so its record of having asked stands in for the
        // mark.
        let is_own = match request.metadata.annotation(RUN_UID) {
            Some(uid) => uid == self.run.metadata.uid,
            None => record.has_asked() && !request.predates(&self.run.metadata),
        };
        if request.metadata.is_deleting() {
            Wait::OldRequest(request)
        } else if !is_own || request.side().is_none() {
            Wait::Request(Some(request))
        } else if request.opens_gate() {
            Wait::Acceptance(request)
        } else {
            Wait::Approval(request)
        }
    }

    fn budget_state(&self, stage: RunStage) -> GateState<'a> {
        let failed: Vec<_> = stage.record.clusters.iter().filter(|cluster| cluster.has_failed()).collect();
        if failed.is_empty() {
            return GateState::Passed;
        }
        let budget = self.model.run(self.run).failure_budget(stage.record.clusters.len());
        if failed.len() <= budget {
            return GateState::Passed;
        }
        let causes =
            failed.iter().map(|it| format!("{} ({})", it.cluster_name, it.trouble().unwrap_or_default()));
        let count = counted(failed.len(), "cluster");
        let name = &stage.record.stage_name;
        let message =
            format!("{count} of stage {name} failed, over its budget of {budget}: {}", listed(causes));
        GateState::Failed(FailureCause::BudgetExceeded, message)
    }

    fn unhealthy_before(&self, stage: RunStage) -> Option<String> {
        let watcher = self.model.policy().watcher()?;
        if stage.record.start_time.is_some() {
            return None;
        }
        for RunStage { record, .. } in self.stages.all().take_while(|earlier| earlier.id < stage.id) {
            let kept = record
                .clusters
                .iter()
                .filter(|it| !it.is_skipped() && self.model.maintenance(&it.cluster_name).is_none());
            let bindings = kept.filter_map(|cluster| self.targets().on_target(cluster));
            let unhealthy: Vec<_> = bindings.filter(|binding| !binding.is_done()).collect();
            let budget = self.model.run(self.run).failure_budget(record.clusters.len());
            if unhealthy.len() > budget {
                let causes = unhealthy.iter().map(|binding| {
                    let trouble = binding.trouble().unwrap_or("it has not reported".into());
                    format!("{} ({trouble})", binding.spec.target_cluster)
                });
                return Some(format!(
                    "policy {} waits while stage {} has {}, over its budget of {budget}: {}",
                    quoted(watcher),
                    record.stage_name,
                    counted(unhealthy.len(), "unhealthy cluster"),
                    listed(causes)
                ));
            }
        }
        None
    }

    /// Every approval gate, with its record.
    pub fn approvals(&self) -> impl Iterator<Item = ApprovalGate<'a>> {
        let sides = self.stages.all().flat_map(|stage| Side::BOTH.map(|side| (stage, side)));
        sides.filter_map(|(stage, side)| {
            let (task, record) = stage.tasks(side).find(|(task, _)| task.task_type == TaskType::Approval)?;
            Some(ApprovalGate { stage, side, record, gate: Gate::Task(side, task) })
        })
    }

    pub fn gate_of(&self, request: &Approval) -> Option<ApprovalGate<'a>> {
        let side = request.side()?;
        self.approvals().find(|gate| gate.side == side && gate.stage.record.stage_name == request.spec.stage)
    }

    /// Whether a stored request lets the run's controller pass the gate.
    pub fn has_approval(&self, gate: ApprovalGate) -> bool {
        let request = self.model.approvals.get(&gate.record.approval_request_name);
        request.is_some_and(|request| request.opens_gate() && !request.predates(&self.run.metadata))
    }

    /// The request that a person can approve now.
    pub fn open_request(&self) -> Option<(ApprovalGate<'a>, &'a Approval)> {
        self.approvals().find_map(|gate| match self.state(gate.stage, gate.gate).wait()? {
            Wait::Approval(request) => Some((gate, request)),
            // KubeFleet's controller has made it, and is about to record that.
            Wait::Request(Some(it)) if !it.opens_gate() && !it.predates(&self.run.metadata) => {
                Some((gate, it))
            }
            _ => None,
        })
    }

    /// The run's record of `cluster`, if earlier stages and the approval before its own are behind the run.
    pub fn reached_cluster(&self, cluster: &str) -> Option<&'a ClusterStatus> {
        let current = self.stages.current().id;
        let mut reached = self.stages.updates.iter().take_while(|stage| stage.id <= current);
        let (id, record) = reached.find_map(|stage| {
            Some((stage.id, stage.record.clusters.iter().find(|record| record.cluster_name == cluster)?))
        })?;
        let before = self.approvals().find(|gate| gate.stage.id == id && gate.side == Side::Before);
        before.is_none_or(|gate| gate.record.has_passed() || self.has_approval(gate)).then_some(record)
    }
}

#[derive(Clone, Copy)]
pub struct ApprovalGate<'a> {
    pub stage: RunStage<'a>,
    pub side: Side,
    pub record: &'a TaskStatus,
    pub gate: Gate<'a>,
}

/// Why a policy forbids moving the clusters of one of these stages. The run need not have frozen its plan.
pub fn policy_wait<'a>(
    run: &'a Run,
    model: &'a PlacementModel,
    now: Timestamp,
    stages: impl RangeBounds<StageId>,
) -> Option<PolicyWait<'a>> {
    PolicyWait::of_all_clusters(model, Some(run), now)
        .or_else(|| model.run(run).ungated(stages).map(PolicyWait::Ungated))
        .or_else(|| lapsed_pass(run, model, now).map(PolicyWait::Check))
}
