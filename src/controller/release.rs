//! Finds or makes what either loop releases: a resource snapshot, and the overrides that go with it.

use std::time::Duration;

use jiff::Timestamp;

use super::leader::Leader;
use crate::api::keys::PARENT_PLACEMENT;
use crate::api::{Key, Placement};
use crate::hub::{selection, snapshots};
use crate::rollout::obstacle::{Cause, Obstacle};
use crate::rollout::release::Release;
use crate::rollout::snapshot::{self, Content, Selection, SnapshotWrite};

/// The work generator gives up on a binding whose snapshot its own cache lacks, so that cache gets a head start.
const SNAPSHOT_HEAD_START: Duration = Duration::from_millis(250);

impl Leader {
    pub(super) async fn resolve_release(&self, placement: &Key, index: u64) -> Result<Release, Obstacle> {
        let hub = &self.controller.hub;
        let stored = snapshots::overrides(hub, placement).await?;
        let content = if stored.may_concern(placement) {
            snapshots::content(hub, placement, index).await?
        } else {
            Vec::new()
        };
        Release::resolve(placement, index, &content, stored, Timestamp::now())
    }

    /// Returns the index of the snapshot that holds what the placement selects now.
    pub(super) async fn take_snapshot(&self, placement: &Placement) -> Result<u64, Obstacle> {
        let (controller, key) = (&self.controller, placement.metadata.key());
        let catalog = controller.discovery.refresh().await?;
        let selection = Selection { catalog: &catalog, filter: &controller.filter };
        let content =
            Content::new(selection::selected_objects(&controller.hub, &selection, placement).await?)?;
        let stored = controller.hub.list_labelled(&key, PARENT_PLACEMENT).await?;
        let mut fleet = controller.cache.fleet(&key);
        fleet.resource_snapshots = stored.into_iter().collect();
        let (index, writes) = snapshot::record(&content, placement, &fleet);
        let is_new = writes.iter().any(|write| matches!(write, SnapshotWrite::Create { .. }));
        for write in writes {
            let _permit =
                self.permit().await.map_err(|error| Cause::HubUnavailable.because(error.to_string()))?;
            snapshots::write(&controller.hub, &controller.cache, &key, write).await?;
        }
        if is_new {
            tokio::time::sleep(SNAPSHOT_HEAD_START).await;
        }
        Ok(index)
    }
}
