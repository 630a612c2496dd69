//! Emptying the clusters that the placement no longer selects.

use std::collections::HashMap;

use super::builder::StepBuilder;
use super::clusters::Underway;
use super::step::Write;
use crate::api::{ConditionKind, Meta};
use crate::rollout::run_stages::RunStage;

impl StepBuilder<'_> {
    /// Returns the clusters whose bindings are being deleted, or with `may_delete`, are about to be.
    pub(super) fn empty_clusters(&mut self, stage: RunStage, may_delete: bool) -> Vec<Underway> {
        if stage.record.start_time.is_none() {
            return Vec::new();
        }
        let mut unscheduled: HashMap<&str, Vec<&Meta>> = HashMap::new();
        for binding in self.model.bindings.iter().filter(|binding| binding.is_unscheduled()) {
            unscheduled.entry(&binding.spec.target_cluster).or_default().push(&binding.metadata);
        }
        let began = self.progressing_since(stage);
        let mut records = std::mem::take(&mut self.record_mut(stage).clusters);
        let mut underway = Vec::new();
        for record in records.iter_mut().filter(|record| !record.is_given_up()) {
            let bindings = unscheduled.get(record.cluster_name.as_str()).cloned().unwrap_or_default();
            let deleting_since = bindings.iter().filter_map(|binding| binding.deletion_timestamp).min();
            if bindings.iter().all(|binding| binding.is_deleting()) {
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
            for binding in bindings.into_iter().filter(|binding| may_delete && !binding.is_deleting()) {
                self.step.writes.push(Write::DeleteBinding(binding.clone()));
            }
        }
        self.record_mut(stage).clusters = records;
        underway
    }
}
