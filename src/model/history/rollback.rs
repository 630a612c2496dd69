//! What the stored runs prove of a rollback.

use super::{History, last_move};
use crate::api::keys::RESTORES;
use crate::api::{INITIALIZED, Meta, Run, SUCCEEDED, StoredRun, parse_index};
use crate::model::plan::drift::CLOCK_SKEW;
use crate::text::{did_you_mean, quoted};

impl<'a> History<'a> {
    /// The run whose release `run` says it restores, or why that cannot be.
    pub fn origin(self, run: &Run) -> Result<Option<&'a StoredRun>, String> {
        self.origin_of(&run.metadata, parse_index(&run.spec.resource_snapshot_index))
    }

    pub(in crate::model) fn origin_of(
        self,
        run: &Meta,
        snapshot: Option<u64>,
    ) -> Result<Option<&'a StoredRun>, String> {
        let model = self.model;
        let Some(name) = run.annotation(RESTORES) else { return Ok(None) };
        let Some(origin) = model.stored_run(name) else {
            let hint = did_you_mean(name, model.runs.names());
            return Err(format!(
                "placement {} has no run {}{hint} to restore",
                quoted(&model.key.name),
                quoted(name)
            ));
        };
        let name = quoted(name);
        let Some(index) = origin.snapshot().filter(|_| origin.has_succeeded()) else {
            return Err(format!("run {name} has not succeeded, so it has no release to restore"));
        };
        if snapshot != Some(index) {
            return Err(format!(
                "run {name} released snapshot {index}. Set resourceSnapshotIndex to \"{index}\""
            ));
        }
        if model
            .resource_snapshots
            .get(&origin.snapshot_name())
            .is_some_and(|it| postdates(&it.metadata, origin))
        {
            return Err(format!(
                "snapshot {index} was made after run {name}, and is not the one that it released"
            ));
        }
        Ok(Some(origin))
    }

    /// The clusters that a run passed over for maintenance, and that are back without its release.
    pub fn left_to_catch_up(self, run: &'a StoredRun) -> Vec<&'a str> {
        let targets = self.model.deployed().targets_of(run.snapshot_name(), run.applied_strategy());
        run.clusters_given_up()
            .filter(|it| it.is_in_maintenance() && self.model.maintenance(&it.cluster_name).is_none())
            .filter(|it| targets.selected(it).is_some() && targets.on_target(it).is_none())
            .map(|it| it.cluster_name.as_str())
            .collect()
    }

    /// Whether the other runs show that `run` restores a release, or goes back to a snapshot that has been
    /// released with success, from a newer one that no run has yet taken the placement off.
    pub(in crate::model) fn shows_going_back(self, run: &Run) -> bool {
        let Some(index) = parse_index(&run.spec.resource_snapshot_index) else { return false };
        if let Ok(Some(_)) = self.origin(run) {
            return true;
        }
        let mut was_released = false;
        let mut last_left = None;
        let mut last_restored = None;
        for other in self.model.runs.iter().filter(|other| other.name() != run.metadata.name) {
            let Some(theirs) = other.snapshot() else { continue };
            let is_earlier = run.metadata.creation_timestamp.is_none_or(|ours| other.created() <= Some(ours));
            if theirs <= index && other.has_succeeded() {
                was_released |= theirs == index;
                last_restored = last_restored.max(last_move(other));
            } else if theirs > index && other.has_moved() && is_earlier {
                last_left = last_left.max(last_move(other));
            }
        }
        was_released && last_left.is_some() && last_left >= last_restored
    }
}

/// Whether a snapshot cannot be the one that `release` shipped. Snapshots are numbered from 0 again when their
/// owner is deleted and created again.
pub fn postdates(snapshot: &Meta, release: &StoredRun) -> bool {
    let planned = release.time_of(INITIALIZED).and_then(|planned| planned.checked_add(CLOCK_SKEW).ok());
    snapshot.creation_timestamp > planned.max(release.time_of(SUCCEEDED))
}
