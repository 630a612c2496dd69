//! Performs what `rollout::retention` decides about one placement's resource snapshots.

use super::override_snapshots::KeptOverrides;
use crate::api::Placement;
use crate::controller::leader::{Leader, StepError};
use crate::hub::{load, snapshots};
use crate::model::PlacementModel;
use crate::release::snapshot::SnapshotWrite;
use crate::rollout::retention;

impl Leader {
    pub(super) async fn keep_snapshots(
        &self,
        model: &PlacementModel,
        overrides: &KeptOverrides,
    ) -> Result<(), StepError> {
        let controller = &self.controller;
        let mode = controller.settings.mode;
        let mut kept = model.history().kept();
        if !model.placement().is_some_and(Placement::is_staged) {
            kept.override_snapshots.clear();
        }
        let drops_overrides = overrides.add(&model.key, &kept.override_snapshots);

        let mut writes = retention::snapshot_writes(model, &kept, mode);
        // The watch of bindings or of runs may lag behind that of snapshots.
        if drops_overrides || writes.iter().any(may_end_snapshot) {
            let live = load::confirm(&controller.hub, model, Vec::new()).await?;
            let live_kept = live.history().kept();
            let confirmed = retention::snapshot_writes(&live, &live_kept, mode);
            writes.retain(|write| !may_end_snapshot(write) || confirmed.iter().any(|it| is_same(it, write)));
            if live.placement().is_some_and(Placement::is_staged) {
                kept.override_snapshots.extend(live_kept.override_snapshots);
            }
            overrides.replace(&model.key, kept.override_snapshots);
        }

        let mut outcome = Ok(());
        for write in writes {
            let _permit = self.permit().await?;
            let written = snapshots::write(&controller.hub, &controller.cache, &model.key, write).await;
            outcome = outcome.and(written);
        }
        Ok(outcome?)
    }
}

/// The cache holds less of an object's metadata than a live read.
fn is_same(live: &SnapshotWrite, cached: &SnapshotWrite) -> bool {
    match (live, cached) {
        (SnapshotWrite::Delete(live), SnapshotWrite::Delete(cached)) => live.uid == cached.uid,
        (SnapshotWrite::Patch(live, ours), SnapshotWrite::Patch(cached, theirs)) => {
            live.uid == cached.uid && ours == theirs
        }
        _ => false,
    }
}

fn may_end_snapshot(write: &SnapshotWrite) -> bool {
    match write {
        SnapshotWrite::Delete(_) => true,
        SnapshotWrite::Patch(meta, _) => meta.is_deleting(),
        SnapshotWrite::Create { .. } => false,
    }
}
