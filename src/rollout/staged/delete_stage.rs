//! The last stage, which empties the clusters that the placement no longer selects.

use std::collections::HashMap;

use super::clusters::Underway;
use super::conditions::ConditionKind;
use super::{StepBuilder, Write};
use crate::api::binding::Binding;
use crate::text::counted;

impl StepBuilder<'_> {
    /// Returns whether the stage is finished.
    pub(super) fn execute_delete_stage(&mut self) -> bool {
        let at = self.status.stages.len();
        let was_started =
            self.run.status.delete_stage.as_ref().is_some_and(|stage| stage.start_time.is_some());
        let has_work = self.stage_mut(at).clusters.iter().any(|cluster| !cluster.has_started());
        if let Some((block, message)) = self.restraint(at).filter(|_| has_work) {
            self.empty_clusters(false);
            self.wait_at(at, Some(block), message);
            return false;
        }
        self.start_stage(at);
        let underway = if was_started { self.empty_clusters(true) } else { Vec::new() };
        if !self.enforce_failure_budget(at..=at, &underway) {
            return false;
        }
        let stage = self.stage_mut(at);
        let (finished, size) = (stage.finished_clusters(), counted(stage.clusters.len(), "cluster"));
        if stage.is_settled() && underway.is_empty() {
            self.end_stage(at, ConditionKind::STAGE_SUCCEEDED, format!("the delete stage emptied {size}"));
            return true;
        }
        self.mark_stage(at, ConditionKind::STAGE_STARTED, format!("the delete stage is emptying {size}"));
        self.report_underway(&format!("delete stage, {finished} of {size}"), &underway);
        false
    }

    /// Returns the clusters whose bindings are being deleted, or with `may_delete`, are about to be.
    pub(super) fn empty_clusters(&mut self, may_delete: bool) -> Vec<Underway> {
        let mut unscheduled: HashMap<&str, Vec<&Binding>> = HashMap::new();
        for binding in self.fleet.bindings.iter().filter(|binding| binding.is_unscheduled()) {
            unscheduled.entry(&binding.spec.target_cluster).or_default().push(binding);
        }
        let (mut underway, began) = (Vec::new(), self.progressing_since(self.status.stages.len()));
        let Some(stage) = self.status.delete_stage.as_mut().filter(|stage| stage.start_time.is_some()) else {
            return underway;
        };
        for record in stage.clusters.iter_mut().filter(|record| !record.has_failed()) {
            let bindings = unscheduled.get(record.cluster_name.as_str()).map_or(&[][..], Vec::as_slice);
            let deleting_since =
                bindings.iter().filter_map(|binding| binding.metadata.deletion_timestamp).min();
            let standing: Vec<_> =
                bindings.iter().filter(|binding| !binding.metadata.is_deleting()).collect();
            if standing.is_empty() {
                ConditionKind::CLUSTER_STARTED.set(&mut record.conditions, self.stamp, "");
            }
            if bindings.is_empty() {
                ConditionKind::CLUSTER_SUCCEEDED.set(&mut record.conditions, self.stamp, "");
            } else if may_delete || deleting_since.is_some() {
                underway.push(Underway {
                    name: record.cluster_name.clone(),
                    since: deleting_since.unwrap_or(began),
                    trouble: None,
                    waits_for_member: deleting_since.is_some(),
                });
            }
            // The delete is conditional, so a binding that the scheduler has just picked again survives.
            self.step.writes.extend(
                standing
                    .into_iter()
                    .filter(|_| may_delete)
                    .map(|binding| Write::DeleteBinding(binding.metadata.clone())),
            );
        }
        underway
    }
}
