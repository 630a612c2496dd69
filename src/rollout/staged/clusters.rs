//! The clusters of a stage: updating them in a sliding window, passing over those in maintenance, and
//! emptying those that the placement no longer selects.

use std::collections::HashMap;
use std::fmt;

use jiff::Timestamp;

use super::builder::StepBuilder;
use crate::api::keys::RUN_UID;
use crate::api::{Binding, ClusterStatus, ConditionKind, INITIALIZED, Meta, ROLLOUT_STARTED, STARTED};
use crate::model::deployed::Targets;
use crate::model::history::succession;
use crate::model::plan::check_snapshot;
use crate::model::plan::progress::RunStage;
use crate::release::snapshot::retry;
use crate::rollout::gates::Gates;
use crate::rollout::step::{BoundContent, Mover, Write};
use crate::text::one_line;

/// A cluster that the run is waiting for.
pub struct Underway {
    pub name: String,
    pub since: Timestamp,
    pub trouble: Option<String>,
    /// False while it is our own write that is awaited.
    pub waits_for_member: bool,
}

impl fmt::Display for Underway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.trouble {
            Some(trouble) => write!(f, "{} ({trouble})", self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl StepBuilder<'_> {
    /// Keeps `concurrency` clusters in flight. With 0 it starts none, and sees those in flight to their end.
    pub(super) fn update_clusters(
        &mut self,
        gates: &Gates,
        stage: RunStage,
        concurrency: usize,
    ) -> Vec<Underway> {
        if stage.spec.is_none() || stage.record.start_time.is_none() {
            return Vec::new();
        }
        let mut slot_since = self.progressing_since(stage);
        let mut records = std::mem::take(&mut self.record_mut(stage).clusters);
        // Clusters that went ahead of a frozen one keep their slots when it thaws.
        let is_in_flight = |record: &ClusterStatus| {
            let bound = gates.targets().on_target(record).filter(|it| !it.is_done());
            !record.is_settled()
                && bound.is_some_and(|binding| record.has_started() || self.has_bound(binding))
        };
        let in_flight: Vec<bool> = records.iter().map(is_in_flight).collect();
        let mut in_flight_later = in_flight.iter().filter(|it| **it).count();
        let mut underway = Vec::new();
        for (record, is_in_flight) in records.iter_mut().zip(in_flight) {
            in_flight_later -= usize::from(is_in_flight);
            let has_slot = underway.len() + in_flight_later < concurrency
                && !gates.freezes().is_frozen(&record.cluster_name);
            match gates.targets().on_target(record) {
                _ if record.is_settled() => {}
                Some(binding) if has_slot || record.has_started() || self.has_bound(binding) => {
                    underway.extend(self.watch(record, binding));
                }
                None if has_slot => underway.push(self.bind(record, gates.targets(), slot_since)),
                _ => {}
            }
            slot_since = slot_since.max(record.finished_at().unwrap_or(slot_since));
        }
        self.record_mut(stage).clusters = records;
        underway
    }

    /// When the stage last started or resumed.
    pub(super) fn progressing_since(&self, stage: RunStage) -> Timestamp {
        let progressing = ConditionKind::STAGE_STARTED.find(&stage.record.conditions);
        progressing.map_or(self.stamp.now, |condition| condition.last_transition_time())
    }

    /// Whether this run, and not an earlier one of the same snapshot, put `binding` on target.
    fn has_bound(&self, binding: &Binding) -> bool {
        binding.metadata.annotation(RUN_UID) == Some(&self.run.metadata.uid)
    }

    /// `since` is when the cluster's turn came, so that a bind which keeps being refused shows as stuck.
    fn bind(&mut self, record: &ClusterStatus, targets: &Targets, since: Timestamp) -> Underway {
        let name = record.cluster_name.clone();
        // The old binding's clean-up would delete the Works of the new one, which have the same names.
        if let Some(old) = targets.deleting(record) {
            let trouble = Some(format!("its old binding {} is still being deleted", old.metadata.name));
            let since = since.max(old.metadata.deletion_timestamp.unwrap_or(since));
            return Underway { name, since, trouble, waits_for_member: true };
        }
        if let Some(binding) = targets.selected(record) {
            self.write_bind(binding, record);
        }
        Underway { name, since, trouble: None, waits_for_member: false }
    }

    fn write_bind(&mut self, binding: &Binding, record: &ClusterStatus) {
        let content = BoundContent {
            snapshot: self.run.snapshot_name(),
            overrides: record.overrides.clone(),
            apply_strategy: self.run.status.applied_strategy,
        };
        self.step.writes.push(Write::Bind(binding.metadata.clone(), content, Mover::run(self.run)));
    }

    /// Records a cluster that is on target. Returns `None` once it has succeeded.
    fn watch(&mut self, record: &mut ClusterStatus, binding: &Binding) -> Option<Underway> {
        let is_taken_over = !record.has_started() && !self.has_bound(binding);
        let trouble = binding.trouble();
        ConditionKind::CLUSTER_STARTED.set(
            &mut record.conditions,
            self.stamp,
            trouble.clone().unwrap_or_default(),
        );
        if binding.is_done() {
            ConditionKind::CLUSTER_SUCCEEDED.set(&mut record.conditions, self.stamp, "");
            return None;
        }
        if is_taken_over && !binding.reports(ROLLOUT_STARTED) {
            // Binding it again leaves our mark, by which a stop knows that it is in flight even if this
            // status is lost.
            self.write_bind(binding, record);
        } else {
            self.keep_moving(binding);
        }
        let since = record.conditions.get(STARTED).map_or(self.stamp.now, |it| it.last_transition_time());
        Some(Underway { name: record.cluster_name.clone(), since, trouble, waits_for_member: true })
    }

    /// Gets the work generator to look at an on-target binding that it would otherwise leave alone.
    fn keep_moving(&mut self, binding: &Binding) {
        let index = self.run.snapshot_index();
        if !binding.reports(ROLLOUT_STARTED) {
            let conditions = Mover::run(self.run).started(binding, self.stamp.now);
            self.step.writes.push(Write::SetBindingConditions(binding.metadata.clone(), conditions));
        } else if let Some((due, reason)) = retry::after_miss(binding, index)
            && check_snapshot(index, self.model).is_ok()
        {
            if due <= self.stamp.now {
                self.step.writes.push(Write::Reword(
                    binding.metadata.clone(),
                    reason,
                    Some(Mover::run(self.run)),
                ));
            } else {
                self.step.wake_at(due);
            }
        }
    }

    /// An eviction leaves a finished cluster with a new, empty binding. It has passed its gates and runs
    /// nothing, so with `may_bind` it is bound at once, outside the window.
    pub(super) fn restore_finished(&mut self, gates: &Gates, may_bind: bool) -> Vec<Underway> {
        let mut restoring = Vec::new();
        let targets = gates.targets();
        let own_stages =
            gates.stages.updates.iter().skip(succession::stages_entered_by_followers(self.run, self.model));
        for record in own_stages.flat_map(|stage| &stage.record.clusters).filter(|it| it.has_succeeded()) {
            if self.model.maintenance(&record.cluster_name).is_some() {
                continue;
            }
            let selected = targets.selected(record);
            match targets.on_target(record) {
                Some(binding) if binding.is_done() => {}
                Some(binding) => {
                    self.keep_moving(binding);
                    if self.is_replacement(binding, record) {
                        let started = binding.status.conditions.get(ROLLOUT_STARTED);
                        restoring.push(Underway {
                            name: record.cluster_name.clone(),
                            since: started.map_or(self.stamp.now, |started| started.last_transition_time()),
                            trouble: binding.trouble(),
                            waits_for_member: true,
                        });
                    }
                }
                None if may_bind
                    && !selected.is_some_and(|it| succession::is_bound_by_follower(self.run, it)) =>
                {
                    let since = selected.and_then(|binding| binding.metadata.creation_timestamp);
                    restoring.push(self.bind(record, targets, since.unwrap_or(self.stamp.now)));
                }
                None => {}
            }
        }
        restoring
    }

    /// Times have whole seconds, and a quick cluster can be scheduled, planned and finished within one.
    /// A binding from that second counts as a replacement, unless it reports a failure.
    fn is_replacement(&self, binding: &Binding, record: &ClusterStatus) -> bool {
        let created = binding.metadata.creation_timestamp;
        let planned = self.run.status.conditions.get(INITIALIZED).map(|it| it.last_transition_time());
        created >= record.finished_at() && (created > planned || binding.trouble().is_none())
    }
}

impl StepBuilder<'_> {
    /// Returns the clusters whose bindings are being deleted, or with `may_delete`, are about to be.
    pub(super) fn empty_clusters(
        &mut self,
        gates: &Gates,
        stage: RunStage,
        may_delete: bool,
    ) -> Vec<Underway> {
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
            let may_delete = may_delete && !gates.freezes().is_frozen(&record.cluster_name);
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
