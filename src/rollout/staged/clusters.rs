//! The clusters of a stage: a sliding window over their bindings.

use std::collections::HashMap;
use std::fmt;

use jiff::Timestamp;

use super::conditions::ConditionKind;
use super::write::{rollout_message, rollout_started};
use super::{StepBuilder, Write};
use crate::api::binding::{Binding, ROLLOUT_STARTED};
use crate::api::keys::RUN_UID;
use crate::api::run::{ClusterStatus, INITIALIZED, Run, STARTED};
use crate::fleet::Fleet;
use crate::rollout::drift::is_on_target;
use crate::rollout::plan::snapshot_obstacle;
use crate::rollout::snapshot::retry;
use crate::rollout::succession;

/// A placement's bindings, by cluster.
pub struct Clusters<'a> {
    snapshot: String,
    selected: HashMap<&'a str, &'a Binding>,
    deleting: HashMap<&'a str, &'a Binding>,
}

impl<'a> Clusters<'a> {
    pub fn of(run: &Run, fleet: &'a Fleet) -> Self {
        let deleting = fleet.bindings.iter().filter(|binding| binding.metadata.is_deleting());
        let deleting = deleting.map(|binding| (binding.spec.target_cluster.as_str(), binding)).collect();
        Self { snapshot: run.snapshot_name(), selected: fleet.selected_bindings(), deleting }
    }

    pub fn on_target(&self, run: &Run, cluster: &ClusterStatus) -> Option<&'a Binding> {
        let binding = self.selected.get(cluster.cluster_name.as_str());
        binding.copied().filter(|binding| is_on_target(run, &self.snapshot, cluster, binding))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Keep this many clusters in flight.
    Start(usize),
    /// Start none, and see those in flight to their end.
    Watch,
}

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
        write!(f, "{}", self.name)?;
        self.trouble.iter().try_for_each(|trouble| write!(f, " ({trouble})"))
    }
}

impl StepBuilder<'_> {
    pub(super) fn update_clusters(&mut self, at: usize, clusters: &Clusters, mode: Mode) -> Vec<Underway> {
        let Some(stage) = self.status.stages.get_mut(at).filter(|stage| stage.start_time.is_some()) else {
            return Vec::new();
        };
        let mut records = std::mem::take(&mut stage.clusters);
        let mut free_slots = if let Mode::Start(concurrency) = mode { concurrency } else { 0 };
        let (mut underway, mut slot_since) = (Vec::new(), self.progressing_since(at));
        for record in &mut records {
            if record.is_settled() {
                slot_since = slot_since.max(record.finished_at().unwrap_or(slot_since));
                continue;
            }
            let on_target = clusters.on_target(self.run, record);
            let unfinished = match on_target {
                Some(binding)
                    if free_slots > 0
                        || record.has_started()
                        || (mode == Mode::Watch && self.began(binding)) =>
                {
                    self.watch(record, binding)
                }
                None if free_slots > 0 => Some(self.bind(record, clusters, slot_since)),
                _ => None,
            };
            slot_since = slot_since.max(record.finished_at().unwrap_or(slot_since));
            free_slots = free_slots.saturating_sub(usize::from(unfinished.is_some()));
            underway.extend(unfinished);
        }
        self.status.stages[at].clusters = records;
        underway
    }

    /// Whether this run, and not an earlier one of the same snapshot, put `binding` on target.
    fn began(&self, binding: &Binding) -> bool {
        let started = binding.status.conditions.fresh(ROLLOUT_STARTED, binding.metadata.generation);
        binding.metadata.annotation(RUN_UID) == Some(&self.run.metadata.uid)
            || started.is_some_and(|started| started.message == rollout_message(self.run))
    }

    /// `since` is when the cluster's turn came, so that a bind which keeps being refused shows as stuck.
    fn bind(&mut self, record: &ClusterStatus, clusters: &Clusters, since: Timestamp) -> Underway {
        let name = record.cluster_name.as_str();
        // The old binding's clean-up would delete the Works of the new one, which have the same names.
        if let Some(old) = clusters.deleting.get(name) {
            let trouble = Some(format!("its old binding {} is still being deleted", old.metadata.name));
            let since = since.max(old.metadata.deletion_timestamp.unwrap_or(since));
            return Underway { name: name.into(), since, trouble, waits_for_member: true };
        }
        let binding = clusters.selected.get(name);
        self.step
            .writes
            .extend(binding.map(|binding| Write::Bind(binding.metadata.clone(), record.overrides.clone())));
        Underway { name: name.into(), since, trouble: None, waits_for_member: false }
    }

    /// Records a cluster that is on target. Returns `None` once it has succeeded.
    fn watch(&mut self, record: &mut ClusterStatus, binding: &Binding) -> Option<Underway> {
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
        self.keep_moving(binding);
        let since =
            record.conditions.get(STARTED).map_or(self.stamp.now, |started| started.last_transition_time());
        Some(Underway { name: record.cluster_name.clone(), since, trouble, waits_for_member: true })
    }

    /// Gets the work generator to look at an on-target binding that it would otherwise leave alone.
    fn keep_moving(&mut self, binding: &Binding) {
        if !binding.reports(ROLLOUT_STARTED) {
            let conditions = rollout_started(self.run, binding, self.stamp.now);
            return self.step.writes.push(Write::SetBindingConditions(binding.metadata.clone(), conditions));
        }
        if let Some((due, reason)) = retry::after_miss(binding, self.run.snapshot_index())
            && snapshot_obstacle(self.run.snapshot_index(), self.fleet).is_none()
            && self.has_reached(due)
        {
            self.step.writes.push(Write::Reword(binding.metadata.clone(), reason));
        }
    }

    /// An eviction leaves a finished cluster with a new, empty binding. It has passed its gates and runs
    /// nothing, so with `may_bind` it is bound at once, outside the window.
    pub(super) fn restore_finished(&mut self, clusters: &Clusters, may_bind: bool) -> Vec<Underway> {
        let mut restoring = Vec::new();
        // Times have whole seconds, and a quick cluster can be scheduled, planned and finished within one.
        // A binding from that second is waited for as a replacement, unless it reports a failure.
        let planned_at =
            self.run.status.conditions.get(INITIALIZED).map(|initialized| initialized.last_transition_time());
        let own_stages =
            self.run.status.stages.iter().skip(succession::stages_entered_by_followers(self.run, self.fleet));
        for record in own_stages.flat_map(|stage| &stage.clusters).filter(|record| record.has_succeeded()) {
            let selected = clusters.selected.get(record.cluster_name.as_str());
            match clusters.on_target(self.run, record) {
                Some(binding) if binding.is_done() => {}
                Some(binding) => {
                    self.keep_moving(binding);
                    let replaced = binding.metadata.creation_timestamp.filter(|created| {
                        Some(*created) >= record.finished_at()
                            && (Some(*created) > planned_at || binding.trouble().is_none())
                    });
                    let started = binding
                        .status
                        .conditions
                        .get(ROLLOUT_STARTED)
                        .map(|started| started.last_transition_time());
                    restoring.extend(replaced.map(|_| Underway {
                        name: record.cluster_name.clone(),
                        since: started.unwrap_or(self.stamp.now),
                        trouble: binding.trouble(),
                        waits_for_member: true,
                    }));
                }
                None if may_bind
                    && !selected
                        .is_some_and(|binding| succession::is_bound_by_follower(self.run, binding)) =>
                {
                    let since = selected.and_then(|binding| binding.metadata.creation_timestamp);
                    let writes = self.step.writes.len();
                    restoring.push(self.bind(record, clusters, since.unwrap_or(self.stamp.now)));
                    // A follower that the cache does not show may have given this cluster a newer version.
                    self.step.needs_live_fleet |= self.step.writes.len() > writes;
                }
                None => {}
            }
        }
        restoring
    }
}
