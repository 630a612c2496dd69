//! A run that brings back another run's release: its snapshot, under the overrides that it had.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::PlacementModel;
use super::plan::drift::CLOCK_SKEW;
use crate::api::keys::RESTORES;
use crate::api::{INITIALIZED, Key, Meta, Override, Run, SUCCEEDED};
use crate::text::{did_you_mean, listed_names, quoted};

/// The run that `run` says it restores, or why that cannot be.
pub fn origin<'a>(run: &Run, model: &'a PlacementModel) -> Result<Option<&'a Run>, String> {
    let Some(name) = run.metadata.annotation(RESTORES) else { return Ok(None) };
    let Some(origin) = model.runs.get(name) else {
        let hint = did_you_mean(name, model.runs.names());
        return Err(format!(
            "placement {} has no run {}{hint} to restore",
            quoted(&model.key.name),
            quoted(name)
        ));
    };
    let name = quoted(name);
    let index = origin.snapshot_index();
    if !origin.has_succeeded() {
        Err(format!("run {name} has not succeeded, so it has no release to restore"))
    } else if run.spec.resource_snapshot_index != index {
        Err(format!("run {name} released snapshot {index}. Set resourceSnapshotIndex to {}", quoted(index)))
    } else if model
        .resource_snapshots
        .get(&origin.snapshot_name())
        .is_some_and(|it| is_newer(&it.metadata, origin))
    {
        Err(format!("snapshot {index} was made after run {name}, and is not the one that it released"))
    } else {
        Ok(Some(origin))
    }
}

/// Snapshots are numbered from 0 again when their owner is deleted and created again.
fn is_newer(snapshot: &Meta, origin: &Run) -> bool {
    let time = |name| origin.status.conditions.get(name).map(|it| it.last_transition_time());
    let planned = time(INITIALIZED).and_then(|planned: Timestamp| planned.checked_add(CLOCK_SKEW).ok());
    snapshot.creation_timestamp > planned.max(time(SUCCEEDED))
}

/// The override snapshots that `origin` released, in the order in which they are applied.
pub fn overrides<'a>(
    origin: &Run,
    stored: impl IntoIterator<Item = &'a Override>,
) -> Result<Vec<&'a Override>, String> {
    let mut wanted: BTreeSet<Key> = origin.status.override_snapshots();
    let kept = stored.into_iter().filter(|it| !is_newer(&it.metadata, origin));
    let mut found: Vec<_> = kept.filter(|it| wanted.remove(&it.metadata.key())).collect();
    found.sort_by_cached_key(|it| it.metadata.key());
    if wanted.is_empty() {
        return Ok(found);
    }
    Err(format!(
        "run {} released override snapshot {}, which the hub no longer has",
        quoted(&origin.metadata.name),
        listed_names(wanted.iter().map(ToString::to_string))
    ))
}
