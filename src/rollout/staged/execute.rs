//! Taking a run through its stages, and stopping it.

use jiff::Timestamp;

use super::StepBuilder;
use super::clusters::{Clusters, Mode, Underway};
use super::conditions::ConditionKind;
use crate::api::condition::Truth;
use crate::api::run::{ClusterStatus, PROGRESSING, StageStatus};
use crate::api::shared::Text;
use crate::api::strategy::{Side, Stage};
use crate::rollout::drift;
use crate::text::{counted, listed, listed_names, quoted};

impl<'a> StepBuilder<'a> {
    pub(super) fn execute(&mut self) {
        let moved = drift::moved_clusters(self.run, self.fleet);
        if !moved.is_empty() {
            return self.abort_on_moved(&moved);
        }
        let clusters = Clusters::of(self.run, self.fleet);
        let restoring = self.restore_finished(&clusters, true);
        if !restoring.is_empty() {
            let current = self.status.current_stage();
            let in_flight = self.update_clusters(current, &clusters, Mode::Watch);
            if self.enforce_failure_budget(0..=current, &restoring)
                && self.enforce_failure_budget(current..=current, &in_flight)
            {
                self.report_underway("restoring finished clusters whose binding was replaced", &restoring);
            }
            return;
        }
        let frozen = self.run.status.frozen_strategy.iter().flat_map(|strategy| &strategy.stages);
        for (at, stage) in frozen.enumerate().skip(self.status.current_stage()) {
            if !self.execute_stage(at, stage, &clusters) {
                return;
            }
        }
        // However wide the budget, that is no release, and no cluster should be emptied for it.
        if self.status.clusters().any(ClusterStatus::has_failed)
            && !self.status.clusters().any(ClusterStatus::has_succeeded)
        {
            return self.abort("no cluster has succeeded".into());
        }
        if self.may_enter(self.status.stages.len(), &clusters) && self.execute_delete_stage() {
            self.step.needs_live_fleet = true;
            let released = counted(self.names_of(ClusterStatus::has_succeeded).len(), "cluster");
            let mut message = format!("resource snapshot {} is on {released}", self.run.snapshot_index());
            for (what, names) in [
                ("failed", self.names_of(ClusterStatus::has_failed)),
                ("skipped", self.names_of(ClusterStatus::is_skipped)),
            ] {
                message.extend((!names.is_empty()).then(|| format!("; {what}: {}", listed(names))));
            }
            self.mark(ConditionKind::RUN_ENDED, &message);
            self.mark(ConditionKind::RUN_SUCCEEDED, message);
        }
    }

    /// Returns whether the stage is finished.
    fn execute_stage(&mut self, at: usize, stage: &'a Stage, clusters: &Clusters) -> bool {
        if !self.may_enter(at, clusters)
            || !self.pass_tasks(at, stage, Side::Before)
            || !self.update_stage(at, stage, clusters)
        {
            return false;
        }
        if !self.pass_tasks(at, stage, Side::After) {
            return false;
        }
        let (end, how) = if self.status.stages[at].clusters.is_empty() {
            (ConditionKind::STAGE_SKIPPED, "has no clusters")
        } else {
            (ConditionKind::STAGE_SUCCEEDED, "is done")
        };
        self.end_stage(at, end, format!("stage {} {how}", stage.name));
        true
    }

    /// Returns whether every cluster of the stage is settled.
    fn update_stage(&mut self, at: usize, stage: &Stage, clusters: &Clusters) -> bool {
        let (was_started, size) =
            (self.run.status.stages[at].start_time.is_some(), self.status.stages[at].clusters.len());
        let restraint = self.restraint(at).filter(|_| !self.status.stages[at].is_settled());
        if restraint.is_none() {
            self.start_stage(at);
        }
        let mode = if restraint.is_some() { Mode::Watch } else { Mode::Start(stage.concurrency(size)) };
        let underway = if was_started { self.update_clusters(at, clusters, mode) } else { Vec::new() };
        if !self.enforce_failure_budget(at..=at, &underway) {
            return false;
        }
        let (record, size) = (&self.status.stages[at], counted(size, "cluster"));
        if record.is_settled() {
            return true;
        }
        let progress = format!("stage {}, {} of {size}", stage.name, record.finished_clusters());
        if let Some((block, message)) = restraint {
            self.wait_at(at, Some(block), message);
        } else {
            self.mark_stage(
                at,
                ConditionKind::STAGE_STARTED,
                format!("stage {} is updating {size}", stage.name),
            );
            self.report_underway(&progress, &underway);
        }
        false
    }

    /// One past the last stage is the delete stage.
    pub(super) fn stage_mut(&mut self, at: usize) -> &mut StageStatus {
        let status = &mut self.status;
        status.stages.get_mut(at).unwrap_or_else(|| status.delete_stage.get_or_insert_default())
    }

    /// When the stage last started or resumed.
    pub(super) fn progressing_since(&mut self, at: usize) -> Timestamp {
        let now = self.stamp.now;
        let progressing = self
            .stage_mut(at)
            .conditions
            .get(PROGRESSING)
            .filter(|condition| condition.status == Truth::True);
        progressing.map_or(now, |condition| condition.last_transition_time())
    }

    pub(super) fn mark_stage(&mut self, at: usize, mark: ConditionKind, message: impl Into<Text>) {
        let stamp = self.stamp;
        mark.set(&mut self.stage_mut(at).conditions, stamp, message);
    }

    pub(super) fn end_stage(&mut self, at: usize, end: ConditionKind, message: String) {
        self.mark_stage(at, end.no_longer_progressing(), &message);
        self.mark_stage(at, end, message);
        self.stage_mut(at).end_time = Some(self.stamp.time());
    }

    fn stuck<'u>(&mut self, underway: &'u [Underway]) -> Vec<&'u Underway> {
        underway.iter().filter(|cluster| self.has_waited(cluster.since, self.stuck_after)).collect()
    }

    pub(super) fn report_underway(&mut self, progress: &str, underway: &[Underway]) {
        let stuck = self.stuck(underway);
        if !stuck.is_empty() {
            return self.mark(
                ConditionKind::RUN_STUCK,
                format!("{progress}; unfinished after {:#}: {}", self.stuck_after, listed(stuck)),
            );
        }
        let troubled: Vec<_> = underway.iter().filter(|cluster| cluster.trouble.is_some()).collect();
        let troubles =
            if troubled.is_empty() { String::new() } else { format!("; held up: {}", listed(troubled)) };
        self.mark(ConditionKind::RUN_PROGRESSING, format!("{progress}{troubles}"));
    }

    fn abort_on_moved(&mut self, moved: &[&str]) {
        let cause = format!(
            "something else has bound {} to other content since this run started on them",
            listed_names(moved)
        );
        let (at, stamp) = (self.status.current_stage(), self.stamp);
        let in_flight = self
            .stage_mut(at)
            .clusters
            .iter_mut()
            .filter(|c| !c.has_succeeded() && moved.contains(&c.cluster_name.as_str()));
        in_flight.for_each(|cluster| {
            ConditionKind::CLUSTER_FAILED.set(&mut cluster.conditions, stamp, "its binding was moved")
        });
        self.end_stage(at, ConditionKind::STAGE_FAILED, cause.clone());
        self.abort(cause);
    }

    pub(super) fn stop(&mut self) {
        let at = self.status.current_stage();
        let clusters = Clusters::of(self.run, self.fleet);
        let mut underway = self.restore_finished(&clusters, false);
        underway.extend(if at == self.status.stages.len() {
            self.empty_clusters(false)
        } else {
            self.update_clusters(at, &clusters, Mode::Watch)
        });
        let stage = quoted(&self.stage_mut(at).stage_name);
        let (run_mark, stage_mark, message) = if underway.is_empty() {
            (ConditionKind::RUN_STOPPED, ConditionKind::STAGE_STOPPED, format!("stopped at stage {stage}"))
        } else {
            let stuck = if self.stuck(&underway).is_empty() {
                String::new()
            } else {
                format!(", stuck for over {:#}", self.stuck_after)
            };
            (
                ConditionKind::RUN_STOPPING,
                ConditionKind::STAGE_STOPPING,
                format!("stopping at stage {stage}; still in flight{stuck}: {}", listed(&underway)),
            )
        };
        self.step.needs_live_fleet |=
            underway.is_empty() && !ConditionKind::RUN_STOPPED.is_in(&self.status.conditions);
        self.mark_stage(at, stage_mark, &message);
        self.mark(run_mark, message);
    }
}
