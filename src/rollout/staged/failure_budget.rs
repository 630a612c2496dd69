//! Clusters that a run gives up on, by policy: those that miss their deadline, and those that leave.

use std::collections::HashMap;
use std::ops::ControlFlow::Continue;

use super::builder::{Flow, StepBuilder};
use super::clusters::Underway;
use crate::api::{CLUSTERS_FAILED, ClusterStatus, ConditionKind, FLEET_CHANGED, StageId};
use crate::model::plan::drift::Churn;
use crate::model::plan::progress::RunStage;
use crate::rollout::gates::{Gate, Gates};
use crate::text::{counted, listed, quoted};

impl<'a> StepBuilder<'a> {
    /// Fails the clusters of the stages from `first` to `current` that have missed their deadline, and the
    /// run if that exceeds a budget. They keep their slots in this step, so that the next ones start only on
    /// a stored failure.
    pub(super) fn enforce_failure_budget(
        &mut self,
        gates: &Gates<'a>,
        first: StageId,
        current: RunStage,
        underway: &[Underway],
    ) -> Flow<'a> {
        let stages: Vec<_> =
            gates.stages.all().filter(|stage| (first..=current.id).contains(&stage.id)).collect();
        let overdue = self.overdue(underway);
        let stamp = self.stamp;
        for &stage in &stages {
            for record in &mut self.record_mut(stage).clusters {
                if let Some(message) = overdue.get(record.cluster_name.as_str()) {
                    ConditionKind::CLUSTER_FAILED.set(&mut record.conditions, stamp, message);
                }
            }
        }
        let records = self.status.records().flat_map(|(_, stage)| &stage.clusters);
        let failed: Vec<_> = records.filter(|it| it.has_failed()).map(|it| &it.cluster_name).collect();
        if !failed.is_empty() {
            let names = format!("{} failed: {}", counted(failed.len(), "cluster"), listed(failed));
            self.set_names(CLUSTERS_FAILED, ConditionKind::CLUSTERS_FAILED, names);
        }
        for stage in stages {
            self.obey(current, gates.state(self.latest(stage), Gate::FailureBudget))?;
        }
        Continue(())
    }

    /// The clusters that have missed their deadline, each with its message.
    fn overdue<'u>(&mut self, underway: &'u [Underway]) -> HashMap<&'u str, String> {
        let mut overdue = HashMap::new();
        let Some((deadline, policy)) = self.model.policy().cluster_deadline() else { return overdue };
        for cluster in underway {
            if cluster.waits_for_member && self.passed_or_wake(cluster.since, deadline) {
                let policy = quoted(policy);
                let cause = cluster.trouble.as_deref().unwrap_or("it has not reported");
                let message =
                    format!("unfinished after {deadline:#}, the deadline of policy {policy}: {cause}");
                overdue.insert(cluster.name.as_str(), message);
            }
        }
        overdue
    }

    /// Among the clusters that the run updates.
    pub(super) fn names_of(&self, wanted: fn(&ClusterStatus) -> bool) -> Vec<String> {
        let records = self.status.updated_clusters();
        records.filter(|record| wanted(record)).map(|record| record.cluster_name.clone()).collect()
    }

    pub(super) fn record_churn(&mut self, churn: &Churn) {
        for record in self.status.stages.iter_mut().flat_map(|stage| &mut stage.clusters) {
            if churn.left.contains(record.cluster_name.as_str()) {
                let message = "it has left the fleet or the placement";
                ConditionKind::CLUSTER_SKIPPED.set(&mut record.conditions, self.stamp, message);
            }
        }
        let changes = [
            ("left, and skipped", listed(self.names_of(ClusterStatus::has_left))),
            ("joined, and left for the next run", listed(&churn.joined)),
            ("relabelled, and kept in their stage", listed(&churn.relabelled)),
        ];
        let changes = changes.iter().filter(|(_, names)| !names.is_empty());
        let changes: Vec<_> = changes.map(|(what, names)| format!("{what}: {names}")).collect();
        if changes.is_empty() {
            self.status.conditions.remove(FLEET_CHANGED);
        } else {
            self.set_names(FLEET_CHANGED, ConditionKind::FLEET_CHANGED, changes.join("; "));
        }
    }
}
