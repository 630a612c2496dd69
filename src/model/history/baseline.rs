//! The run that a change on the hub is measured against, even if that run has been deleted.

use std::collections::HashMap;

use super::History;
use crate::api::keys::SUPERSEDED_BY;
use crate::api::{INITIALIZED, LastRun, Overrides, StoredRun};
use crate::model::PlacementModel;
use crate::model::plan::drift::CLOCK_SKEW;

pub struct Baseline<'a> {
    pub record: LastRun,
    /// `None` if it has been deleted.
    pub run: Option<&'a StoredRun>,
}

impl<'a> History<'a> {
    /// The newest run that was started for this placement, and not for an earlier one of its name.
    pub fn baseline(self) -> Option<Baseline<'a>> {
        let placement = self.model.placement()?;
        let born = placement.metadata.creation_timestamp.and_then(|time| time.checked_sub(CLOCK_SKEW).ok());
        let is_of_this_placement =
            |run: &StoredRun| run.is_open() || run.time_of(INITIALIZED).max(run.created()) >= born;
        let newest = self.by_creation().rfind(|run| run.was_started() && is_of_this_placement(run));
        // Someone has resumed an older run in the newest's place.
        let was_halted =
            |run: &StoredRun| run.metadata().annotation(SUPERSEDED_BY).is_some() || !run.stops().is_empty();
        let resumed = self.current_run().filter(|run| run.is_going_on() && was_halted(run));
        let stored =
            newest.filter(|run| !run.is_stopped_by_person() && !run.is_superseded()).or(resumed).or(newest);

        let outlasts = |recorded: &LastRun| {
            let is_deleted = !self.model.runs.iter().any(|run| run.metadata().uid == recorded.uid);
            is_deleted && resumed.is_none() && stored.and_then(StoredRun::created) <= Some(recorded.created)
        };
        match placement.auto_release_state().last_run.filter(outlasts) {
            Some(record) => Some(Baseline { record, run: None }),
            None => stored.map(|run| Baseline { record: record_of(run), run: Some(run) }),
        }
    }
}

fn record_of(run: &StoredRun) -> LastRun {
    LastRun {
        name: run.name().into(),
        uid: run.metadata().uid.clone(),
        created: run.created().unwrap_or_default(),
        release: run.release(),
        apply_strategy: run.applied_strategy(),
        is_stopped: run.is_stopped_by_person(),
        has_succeeded: run.has_succeeded(),
    }
}

impl<'a> Baseline<'a> {
    /// Each cluster that it gives its snapshot to, with the overrides. A run that has succeeded leaves that to the bindings.
    pub fn overrides_by_cluster(&self, model: &'a PlacementModel) -> HashMap<&'a str, &'a Overrides> {
        let reached =
            model.deployed().selected().filter(|(_, it)| it.snapshot_index() == self.record.release.snapshot);
        let mut given: HashMap<_, _> = reached.map(|(cluster, it)| (cluster, &*it.spec.overrides)).collect();
        // A cluster that it passed over can have the snapshot from an earlier run.
        for skipped in self.run.into_iter().flat_map(StoredRun::clusters_given_up) {
            given.remove(&*skipped.cluster_name);
        }
        if let Some(run) = self.run.and_then(StoredRun::full).filter(|run| !run.has_succeeded()) {
            given.extend(run.status.updated_clusters().map(|it| (&*it.cluster_name, &it.overrides)));
        }
        if self.run.is_none() {
            given.clear();
        }
        given
    }
}
