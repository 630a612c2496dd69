//! Clusters that a run gives up on, by policy: those that miss their deadline, and those that leave.

use std::collections::BTreeSet;

use super::Draft;
use super::clusters::Underway;
use super::conditions::{FLEET_CHANGED, Mark};
use crate::api::run::ClusterStatus;
use crate::api::text::{counted, listed, quoted};
use crate::rollout::churn::Churn;
use crate::rollout::policy;

impl Draft<'_> {
    /// Such a cluster keeps its slot in this step, so that the next one starts only on a stored failure.
    pub(super) fn fail_overdue(&mut self, at: usize, underway: &[Underway]) {
        let Some((deadline, policy)) = policy::cluster_deadline(self.fleet) else { return };
        for cluster in underway.iter().filter(|cluster| cluster.is_up_to_member) {
            if self.has_waited(cluster.since, deadline) {
                let cause = cluster.trouble.as_deref().unwrap_or("it has not reported");
                let message = format!(
                    "unfinished after {deadline:#}, the deadline of policy {}: {cause}",
                    quoted(policy)
                );
                let records = self.status.stages[at]
                    .clusters
                    .iter_mut()
                    .filter(|record| record.cluster_name == cluster.name);
                records.for_each(|record| {
                    Mark::CLUSTER_FAILED.set(&mut record.conditions, self.stamp, &message)
                });
                self.step.needs_live_fleet = true;
            }
        }
    }

    /// Reports failed clusters. Returns false, having failed the run, if the stage has more than its budget.
    pub(super) fn is_within_budget(&mut self, at: usize) -> bool {
        let failed = self.names_of(ClusterStatus::has_failed);
        if failed.is_empty() {
            return true;
        }
        self.mark(
            Mark::CLUSTERS_FAILED,
            format!("{} failed: {}", counted(failed.len(), "cluster"), listed(failed)),
        );
        let stage = &self.status.stages[at];
        let here: Vec<_> = stage.clusters.iter().filter(|record| record.has_failed()).collect();
        let budget = policy::failure_budget(self.fleet, stage.clusters.len());
        if here.len() <= budget {
            return true;
        }
        let causes = here
            .iter()
            .map(|record| format!("{} ({})", record.cluster_name, record.trouble().unwrap_or_default()));
        let cause = format!(
            "{} of stage {} failed, over its budget of {budget}: {}",
            counted(here.len(), "cluster"),
            stage.stage_name,
            listed(causes)
        );
        self.end_stage(at, Mark::STAGE_FAILED, cause.clone());
        self.abort(cause);
        false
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
            Mark::CLUSTER_SKIPPED.set(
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
            self.mark(Mark::FLEET_CHANGED, parts.join("; "));
        }
    }
}
