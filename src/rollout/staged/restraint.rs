//! What holds a run back from outside: the runs ahead of it, and its policies.

use super::StepBuilder;
use super::clusters::Clusters;
use super::conditions::{Block, ConditionKind};
use crate::rollout::policy::{approvals, freeze};
use crate::rollout::stage_plan::StagePlan;
use crate::rollout::{policy, succession};
use crate::text::{counted, listed, quoted};

impl StepBuilder<'_> {
    /// Whether the run may begin this stage, its gate included. If not, it says why it waits.
    pub(super) fn may_enter(&mut self, at: usize, clusters: &Clusters) -> bool {
        if let Some(ahead) = succession::holding_stage(self.run, self.fleet, at) {
            // Waiting behind a run that is moving is the usual course, and no block.
            self.wait_at(at, (!ahead.is_active()).then_some(Block::RunAhead), succession::wait_behind(ahead));
            return false;
        }
        let watcher = policy::watcher(self.fleet).filter(|_| self.stage_mut(at).start_time.is_none());
        let Some(fault) = watcher.and_then(|watcher| self.unhealthy_before(at, watcher, clusters)) else {
            return true;
        };
        self.wait_at(at, Some(Block::Unhealthy), fault);
        false
    }

    fn unhealthy_before(&self, at: usize, watcher: &str, clusters: &Clusters) -> Option<String> {
        self.status.stages.iter().take(at).find_map(|stage| {
            let own = stage
                .clusters
                .iter()
                .filter(|record| !record.is_skipped())
                .filter_map(|record| clusters.on_target(self.run, record));
            let unhealthy: Vec<_> = own.filter(|binding| !binding.is_done()).collect();
            let budget = policy::failure_budget(self.run, self.fleet, stage.clusters.len());
            let causes = unhealthy.iter().map(|binding| {
                format!(
                    "{} ({})",
                    binding.spec.target_cluster,
                    binding.trouble().unwrap_or_else(|| "it has not reported".into())
                )
            });
            (unhealthy.len() > budget).then(|| {
                let (policy, count) = (quoted(watcher), counted(unhealthy.len(), "unhealthy cluster"));
                format!(
                    "policy {policy} waits while stage {} has {count}, over its budget of {budget}: {}",
                    stage.stage_name,
                    listed(causes)
                )
            })
        })
    }

    /// Why no cluster of this stage may be moved now.
    pub(super) fn restraint(&mut self, at: usize) -> Option<(Block, String)> {
        if let Some(frozen) = freeze::frozen(self.fleet, Some(self.run), self.stamp.now) {
            self.has_reached(frozen.review_at);
            return Some((Block::Freeze, frozen.to_string()));
        }
        // The policy, or a cluster's label, is newer than the plan.
        let course = approvals::rules(self.fleet).next().and_then(|_| StagePlan::of(self.run, self.fleet))?;
        let ungated =
            approvals::ungated(&course, self.fleet).find(|ungated| ungated.positions.contains(&at))?;
        Some((Block::Ungated, format!("{}. Replace the run with one that has the gate", ungated.message)))
    }

    pub(super) fn wait_at(&mut self, at: usize, block: Option<Block>, message: String) {
        self.mark_stage(at, ConditionKind::STAGE_WAITING, &message);
        self.mark(ConditionKind::RUN_WAITING, &message);
        self.block = block.map(|block| (block, message));
    }

    /// A stage's start cannot be taken back, so one that rests on the health of earlier clusters is decided live.
    pub(super) fn start_stage(&mut self, at: usize) {
        let now = self.stamp.time();
        if self.stage_mut(at).start_time.is_none() {
            self.stage_mut(at).start_time = Some(now);
            self.step.needs_live_fleet |= policy::watcher(self.fleet).is_some();
        }
    }
}
