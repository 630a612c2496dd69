//! Finds or makes what a run releases: its resource snapshot, and the overrides that go with it.

use std::time::Duration;

use super::Leader;
use crate::api::keys::IS_LATEST_SNAPSHOT;
use crate::api::placement::Placement;
use crate::api::run::Run;
use crate::api::snapshot::parse_index;
use crate::fleet::Fleet;
use crate::hub::{selection, snapshots};
use crate::rollout::obstacle::{Cause, Obstacle};
use crate::rollout::overrides;
use crate::rollout::plan::external_placement;
use crate::rollout::snapshot::{self, Content, Selection, SnapshotWrite};
use crate::rollout::staged::Release;

/// The work generator gives up on a binding whose snapshot its own cache lacks, so that cache gets a head start.
const SNAPSHOT_HEAD_START: Duration = Duration::from_millis(250);

impl Leader {
    /// `fleet` must have been read live.
    pub(super) async fn release(&self, run: &Run, fleet: &Fleet) -> Result<Release, Obstacle> {
        let (hub, placement) = (&self.controller.hub, &fleet.key);
        let (live, mut candidates) =
            snapshots::overrides(hub, placement, &format!("{IS_LATEST_SNAPSHOT}=true")).await?;
        overrides::check_snapshotted(&live, &candidates, jiff::Timestamp::now())?;
        candidates.retain(|candidate| overrides::is_for(candidate, placement));
        let (index, objects) = match parse_index(&run.spec.resource_snapshot_index) {
            Some(index) if candidates.is_empty() => (index, Vec::new()),
            Some(index) => (index, snapshots::content(hub, placement, index).await?),
            None => {
                let (index, content) = self.take_snapshot(external_placement(fleet)?, fleet).await?;
                (index, content.parts.concat())
            }
        };
        Ok(Release { index, overrides: overrides::relevant(candidates, placement, objects.iter())? })
    }

    pub(super) async fn take_snapshot(
        &self,
        placement: &Placement,
        fleet: &Fleet,
    ) -> Result<(u64, Content), Obstacle> {
        let controller = &self.controller;
        let catalog = controller.discovery.refresh().await?;
        let selection = Selection { catalog: &catalog, filter: &controller.filter };
        let content =
            Content::new(selection::selected_objects(&controller.hub, &selection, placement).await?)?;
        let (index, writes) = snapshot::record(&content, placement, fleet);
        let is_new = writes.iter().any(|write| matches!(write, SnapshotWrite::Create { .. }));
        for write in writes {
            let _permit =
                self.permit().await.map_err(|failure| Cause::HubUnavailable.because(failure.to_string()))?;
            snapshots::write(&controller.hub, &controller.cache, &fleet.key, write).await?;
        }
        if is_new {
            tokio::time::sleep(SNAPSHOT_HEAD_START).await;
        }
        Ok((index, content))
    }
}
