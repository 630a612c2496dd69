//! Gives latecomers the release of their stage, with no run.

use std::collections::HashMap;

use super::Pass;
use super::questions::Question;
use crate::api::keys::RUN_UID;
use crate::api::{Binding, ROLLOUT_STARTED};
use crate::model::latecomers::Latecomer;
use crate::model::policy::freeze::Exempt;
use crate::rollout::step::{BoundContent, Mover, Write};

impl Pass<'_> {
    pub(super) fn catch_up(&mut self) -> Option<Question> {
        let model = self.model;
        if model.policy().unreadable().is_some() {
            return None;
        }
        self.finish_binds();
        let freezes = model.policy().freezes(&Exempt::default(), self.now);
        let mut slots_taken = HashMap::new();
        for Latecomer { binding, source } in model.latecomers(self.strategy) {
            let cluster = &*binding.spec.target_cluster;
            let Ok(source) = source else {
                self.note_stranded(cluster);
                continue;
            };
            let overrides =
                match self.answers.overrides.get(&(cluster.into(), source.run.metadata().uid.clone())) {
                    None => return Some(Question::Overrides),
                    Some(Ok(overrides)) => overrides.clone(),
                    Some(Err(_)) => {
                        self.note_stranded(cluster);
                        continue;
                    }
                };
            let taken = slots_taken.entry(source.stage).or_insert(0);
            if let Some(frozen) = freezes.of_any(&[cluster]) {
                self.step.wake_at(frozen.review_at);
            } else if *taken < source.free_slots && !self.has_old_binding(cluster) {
                *taken += 1;
                let content = BoundContent {
                    snapshot: source.run.snapshot_name(),
                    overrides,
                    apply_strategy: source.run.applied_strategy(),
                };
                self.step.writes.push(Write::Bind(
                    binding.metadata.clone(),
                    content,
                    Mover::catching_up(source.run),
                ));
            }
        }
        None
    }

    fn note_stranded(&mut self, cluster: &str) {
        let mut planned = self.model.history().going_on().flat_map(|run| run.status.updated_clusters());
        self.has_stranded_cluster |= !planned.any(|it| it.cluster_name == cluster && !it.is_settled());
    }

    /// Its clean-up would delete the Works of the new one, which have the same names.
    fn has_old_binding(&self, cluster: &str) -> bool {
        self.model.bindings.iter().any(|it| it.spec.target_cluster == cluster && it.metadata.is_deleting())
    }

    /// A leader may have died between a bind and its `RolloutStarted`. A run looks after its own.
    fn finish_binds(&mut self) {
        let model = self.model;
        let is_runs_own = |binding: &Binding| {
            let mut records = model
                .history()
                .going_on()
                .flat_map(|run| &run.status.stages)
                .filter(|it| it.start_time.is_some())
                .flat_map(|it| &it.clusters);
            records.any(|it| binding.spec.target_cluster == it.cluster_name && !it.is_settled())
        };
        for (_, binding) in model
            .deployed()
            .selected()
            .filter(|(_, it)| it.snapshot_index().is_some() && !it.reports(ROLLOUT_STARTED))
        {
            let uid = binding.metadata.annotation(RUN_UID);
            let source = model
                .runs
                .iter()
                .find(|run| Some(&*run.metadata().uid) == uid && run.snapshot() == binding.snapshot_index());
            if let Some(run) = source.filter(|run| !run.is_stopped_by_person() && !is_runs_own(binding)) {
                let conditions = Mover::catching_up(run).started(binding, self.now);
                self.step.writes.push(Write::SetBindingConditions(binding.metadata.clone(), conditions));
            }
        }
    }
}
