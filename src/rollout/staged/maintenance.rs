//! Passing over the clusters that are in maintenance.

use super::builder::StepBuilder;
use crate::api::ConditionKind;
use crate::rollout::gates::Gates;
use crate::rollout::run_stages::RunStage;
use crate::text::one_line;

impl StepBuilder<'_> {
    /// Skips the stage's unfinished ones, in flight or not. Returns whether there were any: the run must then
    /// go on from the stored skip, or a lost status would leave it with more clusters in flight than it may
    /// have.
    pub(super) fn pass_over_maintenance(&mut self, gates: &Gates, stage: RunStage) -> bool {
        let model = self.model;
        let stamp = self.stamp;
        let mut has_skipped = false;
        for record in self.record_mut(stage).clusters.iter_mut().filter(|record| !record.is_settled()) {
            if let Some(reason) = model.maintenance(&record.cluster_name)
                && !gates.targets().on_target(record).is_some_and(|binding| binding.is_done())
            {
                ConditionKind::IN_MAINTENANCE.set(&mut record.conditions, stamp, one_line(reason, 100));
                ConditionKind::CLUSTER_SKIPPED.set(&mut record.conditions, stamp, "it is in maintenance");
                has_skipped = true;
            }
        }
        has_skipped
    }
}
