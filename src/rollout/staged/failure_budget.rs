//! Clusters that a run gives up on, by policy: those that miss their deadline, and those that leave.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::StepBuilder;
use super::clusters::Underway;
use super::conditions::{ConditionKind, FLEET_CHANGED};
use crate::api::run::ClusterStatus;
use crate::rollout::churn::Churn;
use crate::rollout::policy;
use crate::text::{counted, listed, quoted};

impl StepBuilder<'_> {
    /// Fails the clusters of these stages that have missed their deadline. They keep their slots in this step, so that
    /// the next ones start only on a stored failure. Returns false, having failed the run, if a budget is exceeded.
    pub(super) fn enforce_failure_budget(
        &mut self,
        stages: RangeInclusive<usize>,
        underway: &[Underway],
    ) -> bool {
        if let Some((deadline, policy)) = policy::cluster_deadline(self.fleet) {
            for cluster in underway.iter().filter(|cluster| cluster.waits_for_member) {
                if self.has_waited(cluster.since, deadline) {
                    let cause = cluster.trouble.as_deref().unwrap_or("it has not reported");
                    let message = format!(
                        "unfinished after {deadline:#}, the deadline of policy {}: {cause}",
                        quoted(policy)
                    );
                    stages.clone().for_each(|at| self.fail(at, &cluster.name, &message));
                }
            }
        }
        let every_stage = self.status.stages.iter().chain(&self.status.delete_stage);
        let failed = every_stage.flat_map(|stage| &stage.clusters).filter(|record| record.has_failed());
        let failed: Vec<_> = failed.map(|record| &record.cluster_name).collect();
        if failed.is_empty() {
            return true;
        }
        self.mark(
            ConditionKind::CLUSTERS_FAILED,
            format!("{} failed: {}", counted(failed.len(), "cluster"), listed(failed)),
        );
        let Some(cause) = stages.clone().find_map(|at| self.excess(at)) else { return true };
        self.end_stage(*stages.end(), ConditionKind::STAGE_FAILED, cause.clone());
        self.abort(cause);
        false
    }

    fn fail(&mut self, at: usize, cluster: &str, message: &str) {
        let stamp = self.stamp;
        let records = self.stage_mut(at).clusters.iter_mut().filter(|record| record.cluster_name == cluster);
        records.for_each(|record| ConditionKind::CLUSTER_FAILED.set(&mut record.conditions, stamp, message));
        self.step.needs_live_fleet = true;
    }

    fn excess(&mut self, at: usize) -> Option<String> {
        let (run, fleet, stage) = (self.run, self.fleet, self.stage_mut(at));
        let failed: Vec<_> = stage.clusters.iter().filter(|record| record.has_failed()).collect();
        let budget = policy::failure_budget(run, fleet, stage.clusters.len());
        let causes = failed
            .iter()
            .map(|record| format!("{} ({})", record.cluster_name, record.trouble().unwrap_or_default()));
        (failed.len() > budget).then(|| {
            format!(
                "{} of stage {} failed, over its budget of {budget}: {}",
                counted(failed.len(), "cluster"),
                stage.stage_name,
                listed(causes)
            )
        })
    }

    pub(super) fn names_of(&self, wanted: fn(&ClusterStatus) -> bool) -> Vec<String> {
        self.status
            .clusters()
            .filter(|record| wanted(record))
            .map(|record| record.cluster_name.clone())
            .collect()
    }

    pub(super) fn skip(&mut self, clusters: &BTreeSet<&str>) {
        let records = self.status.stages.iter_mut().flat_map(|stage| &mut stage.clusters);
        for record in records.filter(|record| clusters.contains(&*record.cluster_name)) {
            ConditionKind::CLUSTER_SKIPPED.set(
                &mut record.conditions,
                self.stamp,
                "it has left the fleet or the placement",
            );
            self.step.needs_live_fleet = true;
        }
    }

    pub(super) fn report_churn(&mut self, churn: &Churn) {
        let skipped = self.names_of(ClusterStatus::is_skipped);
        let parts = [
            ("left, and skipped", listed(skipped)),
            ("joined, and left for the next run", listed(&churn.joined)),
            ("relabelled, and kept in their stage", listed(&churn.relabelled)),
        ];
        let parts: Vec<_> = parts
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(what, names)| format!("{what}: {names}"))
            .collect();
        if parts.is_empty() {
            self.status.conditions.remove(FLEET_CHANGED);
        } else {
            self.mark(ConditionKind::FLEET_CHANGED, parts.join("; "));
        }
    }
}
