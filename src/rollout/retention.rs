//! Keeps the snapshots that a placement needs, and prunes the others.
//!
//! KubeFleet deletes snapshots without asking who needs them. With our finalizer one stays, and is as good as
//! before to a binding or a run.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::mode::Mode;
use crate::api::keys::{KEPT_FINALIZER, WITHDRAWN};
use crate::api::{Meta, Override, Placement, ResourceSnapshot, StoredRun, Withdrawal};
use crate::content::StoredOverrides;
use crate::model::PlacementModel;
use crate::model::history::Kept;
use crate::release::snapshot::{SnapshotWrite, latest_patch};

/// At most one write for each stored object. What follows from it is left to the next call.
pub fn snapshot_writes<'a>(model: &'a PlacementModel, kept: &Kept, mode: Mode) -> Vec<SnapshotWrite<'a>> {
    let placement = model.placement().filter(|it| !it.metadata.is_deleting());
    let loops = mode.running_loops();
    let managed = placement.zip(loops).filter(|(it, loops)| it.is_staged() || loops.rolls(it));
    let Some((placement, loops)) = managed else {
        // While the loops are paused, only what has lost its placement is let go.
        let may_let_go = |meta: &Meta| loops.is_some() || (meta.is_deleting() && placement.is_none());
        let parts =
            model.resource_snapshots.iter().map(|part| &part.metadata).filter(|meta| may_let_go(meta));
        return parts.filter_map(|meta| Some(SnapshotWrite::Patch(meta, keeping(meta, false)?))).collect();
    };

    let surplus = surplus(model, placement, kept);
    let mut writes = Vec::new();
    for part in model.resource_snapshots.iter() {
        let (meta, Some(index)) = (&part.metadata, part.index()) else { continue };
        // Only KubeFleet's run controller prunes a placement that we release.
        let is_at_risk = (placement.is_staged() && !loops.staged) || meta.is_deleting();
        let mut patch = keeping(meta, is_at_risk && kept.snapshots.contains(&index));
        if let Some(note) = withdrawal_note(part, model, kept) {
            patch.get_or_insert(json!({"metadata": {}}))["metadata"]["annotations"] =
                json!({WITHDRAWN: note});
        }
        match patch {
            Some(patch) => writes.push(SnapshotWrite::Patch(meta, patch)),
            None if surplus.contains(&index) && !meta.is_deleting() => {
                writes.push(SnapshotWrite::Delete(meta))
            }
            None => {}
        }
    }
    writes
}

/// The builds beyond the limit: first those of superseded runs, then the oldest.
pub fn surplus(model: &PlacementModel, placement: &Placement, kept: &Kept) -> BTreeSet<u64> {
    let stays = |part: &&ResourceSnapshot| {
        !part.metadata.is_deleting() || part.index().is_some_and(|index| kept.snapshots.contains(&index))
    };
    let stored: BTreeSet<u64> =
        model.resource_snapshots.iter().filter(stays).filter_map(|it| it.index()).collect();
    let count = stored.len().saturating_sub(placement.spec.history_limit());
    if count == 0 {
        return BTreeSet::new();
    }
    let superseded: BTreeMap<_, _> =
        model.history().by_creation().map(|run| (run.snapshot(), run.is_superseded())).collect();
    let mut builds: Vec<u64> = stored.difference(&kept.snapshots).copied().collect();
    builds.sort_by_key(|index| superseded.get(&Some(*index)) != Some(&true));
    builds.into_iter().take(count).collect()
}

/// The patch that adds or removes our finalizer. Kubernetes takes no new one on an object that is being deleted.
pub fn keeping(meta: &Meta, is_wanted: bool) -> Option<Value> {
    meta.finalizer_patch(KEPT_FINALIZER, is_wanted).filter(|_| !is_wanted || !meta.is_deleting())
}

/// The annotation's new value, if it should change. A rollback counts once it has moved, since until then it may
/// be given up without a trace.
fn withdrawal_note(part: &ResourceSnapshot, model: &PlacementModel, kept: &Kept) -> Option<Value> {
    part.hash()?;
    let is_firm = |withdrawal: &Withdrawal| {
        withdrawal.rollback.as_ref().and_then(|name| model.stored_run(name)).is_none_or(StoredRun::has_moved)
    };
    let own =
        kept.withdrawals.iter().filter(|it| it.withdrawn.release.snapshot == part.index() && is_firm(it));
    let own: Vec<_> = own.collect();
    let note = (!own.is_empty()).then(|| json!(own).to_string());
    (note.as_deref() != part.metadata.annotation(WITHDRAWN)).then(|| json!(note))
}

/// For an override snapshot that only our finalizer holds. KubeFleet gives a run every snapshot that is labelled
/// as the latest, even one whose override is gone. And it makes none anew for an override that is created again
/// as it was, but takes this one.
pub fn deleted_override_patch(snapshot: &Override, stored: &StoredOverrides, is_kept: bool) -> Option<Value> {
    let is_latest = stored.should_be_latest(snapshot);
    if is_latest != snapshot.metadata.is_latest_snapshot() {
        return Some(latest_patch(is_latest));
    }
    keeping(&snapshot.metadata, is_kept || is_latest)
}
