//! Taking an initialized run through its stages, and stopping it.

use std::ops::ControlFlow::{Break, Continue};

use super::builder::{Flow, StepBuilder};
use super::clusters::Underway;
use crate::api::{ClusterStatus, ConditionKind, FailureCause, RunState, Side, StageId};
use crate::model::plan::drift;
use crate::model::plan::progress::RunStage;
use crate::rollout::gates::wait::{PolicyWait, Wait};
use crate::rollout::gates::{Gate, GateState, Gates};
use crate::text::{counted, listed, listed_names, quoted};

impl<'a> StepBuilder<'a> {
    pub(super) fn advance(&mut self, gates: &Gates<'a>, rival: Option<Wait<'a>>) {
        if let Some(unreadable) = self.model.policy().unreadable() {
            return self.stand_still(gates, Wait::Policy(PolicyWait::Unreadable(unreadable)));
        }
        let (obstacle, mut churn) = drift::assess(self.run, &gates.stages, self.model);
        if let Some(obstacle) = &obstacle
            && !obstacle.cause.will_pass()
        {
            return self.fail(FailureCause::PlanOutdated, &obstacle.message);
        }
        let wait = rival.or(obstacle.map(|obstacle| Wait::Scheduler(obstacle.message)));
        if wait.is_some() {
            self.set_blocked(wait.as_ref());
        }
        if let Some(Wait::Scheduler(cause)) = &wait
            && let Some(blocked) = ConditionKind::BLOCKED_BY_SCHEDULER.find(&self.status.conditions)
            && self.passed_or_wake(blocked.last_transition_time(), self.stuck_after)
        {
            let Some(churn) = &mut churn else {
                let message = format!("{cause}, after waiting {:#}", self.stuck_after);
                return self.fail(FailureCause::BindingNotReplaced, &message);
            };
            churn.left.extend(churn.unbound.drain(..));
        }
        if let Some(churn) = &churn {
            self.record_churn(churn);
            // The next step goes on from the stored skip.
            if !churn.left.is_empty() {
                return;
            }
        }
        let wait = match (self.run.spec.state, wait) {
            (RunState::Run, None) => self.execute(gates).break_value().flatten(),
            (RunState::Run, Some(wait)) => return self.set(ConditionKind::RUN_WAITING, wait.to_string()),
            (RunState::Initialize, wait) => wait,
            (RunState::Stop, wait) => {
                self.stop(gates);
                wait
            }
        };
        self.set_blocked(wait.as_ref());
    }

    /// The run does not fail either, because the policy may have the budget or the tolerance that it needs.
    fn stand_still(&mut self, gates: &Gates<'a>, wait: Wait<'a>) {
        self.set_blocked(Some(&wait));
        match self.run.spec.state {
            RunState::Run => {
                self.underway(gates, gates.stages.current(), false);
                self.set(ConditionKind::RUN_WAITING, wait.to_string());
            }
            RunState::Stop => self.stop(gates),
            RunState::Initialize => {}
        }
    }

    fn execute(&mut self, gates: &Gates<'a>) -> Flow<'a> {
        let current = gates.stages.current();
        let moved = drift::moved_clusters(self.run, &gates.stages, gates.targets());
        if !moved.is_empty() {
            self.fail_on_moved(current, &moved);
            return Break(None);
        }
        let restoring = self.restore_finished(gates, true);
        if !restoring.is_empty() {
            let in_flight = self.update_clusters(gates, current, 0);
            self.enforce_failure_budget(gates, StageId::Update(0), current, &restoring)?;
            self.enforce_failure_budget(gates, current.id, current, &in_flight)?;
            self.report_underway("restoring finished clusters whose binding was replaced", &restoring);
            return Break(None);
        }
        for &stage in gates.stages.updates.iter().filter(|stage| stage.id >= current.id) {
            self.execute_stage(gates, stage)?;
        }
        let failed = self.names_of(ClusterStatus::has_failed);
        let released = self.names_of(ClusterStatus::has_succeeded).len();
        // However wide the budget, that is no release, and no cluster should be emptied for it.
        if released == 0 && !(failed.is_empty() && self.names_of(ClusterStatus::is_in_maintenance).is_empty())
        {
            let cause = if failed.is_empty() {
                "every cluster is in maintenance"
            } else {
                "no cluster has succeeded"
            };
            self.fail(FailureCause::NoClusterSucceeded, cause);
            return Break(None);
        }
        self.execute_stage(gates, gates.stages.delete)?;
        let released = counted(released, "cluster");
        let mut message = format!("resource snapshot {} is on {released}", self.run.snapshot_index());
        let records = self.status.records().flat_map(|(_, stage)| &stage.clusters);
        let resting = records.filter(|it| it.is_in_maintenance()).map(|it| it.cluster_name.clone()).collect();
        let left = self.names_of(ClusterStatus::has_left);
        for (what, names) in [("failed", failed), ("skipped", left), ("passed over for maintenance", resting)]
        {
            if !names.is_empty() {
                message += &format!("; {what}: {}", listed(names));
            }
        }
        self.set(ConditionKind::RUN_ENDED, &message);
        self.set(ConditionKind::RUN_SUCCEEDED, message);
        Continue(())
    }

    fn execute_stage(&mut self, gates: &Gates<'a>, stage: RunStage<'a>) -> Flow<'a> {
        for gate in Gate::ENTRY {
            self.obey(stage, gates.state(stage, gate))?;
        }
        if !self.pass_tasks(gates, stage, Side::Before) {
            return Break(None);
        }
        self.move_clusters(gates, stage)?;
        if !self.pass_tasks(gates, stage, Side::After) {
            return Break(None);
        }
        let name = &stage.record.stage_name;
        let size = stage.record.clusters.len();
        let (end, message) = match stage.id {
            StageId::Delete => (
                ConditionKind::STAGE_SUCCEEDED,
                format!("the delete stage emptied {}", counted(size, "cluster")),
            ),
            StageId::Update(_) if size == 0 => {
                (ConditionKind::STAGE_SKIPPED, format!("stage {name} has no clusters"))
            }
            StageId::Update(_) => (ConditionKind::STAGE_SUCCEEDED, format!("stage {name} is done")),
        };
        self.end_stage(stage, end, &message);
        Continue(())
    }

    /// Goes on if the gate is passed, and otherwise says in the status why not.
    pub(super) fn obey(&mut self, stage: RunStage, gate: GateState<'a>) -> Flow<'a> {
        match gate {
            GateState::Passed => Continue(()),
            GateState::Ahead => Break(None),
            GateState::Waiting(wait) => {
                if let Wait::Policy(policy) = &wait
                    && let Some(time) = policy.review_at()
                {
                    self.step.wake_at(time);
                }
                self.set_waiting(stage, wait.to_string());
                Break(Some(wait))
            }
            GateState::Failed(cause, message) => {
                self.end_stage(stage, ConditionKind::STAGE_FAILED, &message);
                self.fail(cause, &message);
                Break(None)
            }
        }
    }

    pub(super) fn set_waiting(&mut self, stage: RunStage, message: String) {
        self.set_on_stage(stage, ConditionKind::STAGE_WAITING, &message);
        self.set(ConditionKind::RUN_WAITING, message);
    }

    /// Goes on once every cluster of the stage is settled.
    fn move_clusters(&mut self, gates: &Gates<'a>, stage: RunStage<'a>) -> Flow<'a> {
        if self.pass_over_maintenance(gates, stage) {
            return Break(None);
        }
        // Clusters in flight are seen to their end whatever a policy says.
        let has_work = match stage.id {
            StageId::Update(_) => !stage.record.is_settled(),
            StageId::Delete => {
                stage.record.clusters.iter().any(|cluster| !cluster.has_started() && !cluster.is_skipped())
            }
        };
        let policies = if has_work { gates.state(stage, Gate::Policies) } else { GateState::Passed };
        let may_start = matches!(policies, GateState::Passed);
        if let Some(frozen) = gates.freezes().of_each(&stage.not_begun()) {
            self.step.wake_at(frozen.review_at);
        }
        let underway = self.underway(gates, stage, may_start);
        if may_start {
            let now = self.stamp.time();
            self.record_mut(stage).start_time.get_or_insert(now);
        }
        self.enforce_failure_budget(gates, stage.id, stage, &underway)?;
        // A cluster that was emptied may have a new binding to delete.
        if self.latest(stage).record.is_settled() && (stage.id != StageId::Delete || underway.is_empty()) {
            return Continue(());
        }
        self.obey(stage, policies)?;
        let size = counted(stage.record.clusters.len(), "cluster");
        let message = match stage.id {
            StageId::Update(_) => format!("stage {} is updating {size}", stage.record.stage_name),
            StageId::Delete => format!("the delete stage is emptying {size}"),
        };
        self.set_on_stage(stage, ConditionKind::STAGE_STARTED, message);
        self.report_underway(&self.latest(stage).progress(), &underway);
        Break(None)
    }

    /// Records what the stage's clusters have done, and with `may_start`, starts the next ones.
    fn underway(&mut self, gates: &Gates<'a>, stage: RunStage<'a>, may_start: bool) -> Vec<Underway> {
        match stage.spec {
            None => self.empty_clusters(gates, stage, may_start),
            Some(spec) if may_start => {
                self.update_clusters(gates, stage, spec.concurrency(stage.record.clusters.len()))
            }
            Some(_) => self.update_clusters(gates, stage, 0),
        }
    }

    fn stuck<'u>(&mut self, underway: &'u [Underway]) -> Vec<&'u Underway> {
        underway.iter().filter(|cluster| self.passed_or_wake(cluster.since, self.stuck_after)).collect()
    }

    fn report_underway(&mut self, progress: &str, underway: &[Underway]) {
        let stuck = self.stuck(underway);
        let troubled: Vec<_> = underway.iter().filter(|cluster| cluster.trouble.is_some()).collect();
        if !stuck.is_empty() {
            let message = format!("{progress}; unfinished after {:#}: {}", self.stuck_after, listed(stuck));
            self.set(ConditionKind::RUN_STUCK, message);
        } else if !troubled.is_empty() {
            self.set(ConditionKind::RUN_PROGRESSING, format!("{progress}; held up: {}", listed(troubled)));
        } else {
            self.set(ConditionKind::RUN_PROGRESSING, progress);
        }
    }

    fn fail_on_moved(&mut self, stage: RunStage, moved: &[&str]) {
        let stamp = self.stamp;
        for cluster in &mut self.record_mut(stage).clusters {
            if !cluster.has_succeeded() && moved.contains(&cluster.cluster_name.as_str()) {
                ConditionKind::CLUSTER_FAILED.set(&mut cluster.conditions, stamp, "its binding was moved");
            }
        }
        let names = listed_names(moved);
        let message =
            format!("something else has bound {names} to other content since this run started on them");
        self.end_stage(stage, ConditionKind::STAGE_FAILED, &message);
        self.fail(FailureCause::ClustersMoved, &message);
    }

    fn stop(&mut self, gates: &Gates<'a>) {
        let stage = gates.stages.current();
        let mut underway = self.restore_finished(gates, false);
        underway.extend(self.underway(gates, stage, false));
        let name = quoted(&stage.record.stage_name);
        if underway.is_empty() {
            let message = format!("stopped at stage {name}");
            self.set_on_stage(stage, ConditionKind::STAGE_STOPPED, &message);
            return self.set(ConditionKind::RUN_STOPPED, message);
        }
        let mut message = format!("stopping at stage {name}; still in flight");
        if !self.stuck(&underway).is_empty() {
            message += &format!(", stuck for over {:#}", self.stuck_after);
        }
        message += &format!(": {}", listed(&underway));
        self.set_on_stage(stage, ConditionKind::STAGE_STOPPING, &message);
        self.set(ConditionKind::RUN_STOPPING, message);
    }
}
