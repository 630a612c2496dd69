//! Finds or makes what either loop releases: a resource snapshot, and the overrides that go with it.

use std::time::Duration;

use jiff::Timestamp;

use super::leader::Leader;
use crate::api::keys::PARENT_PLACEMENT;
use crate::api::{Override, Placement, Run, parse_index};
use crate::content::Objects;
use crate::hub::{selection, snapshots};
use crate::model::PlacementModel;
use crate::model::plan::external_placement;
use crate::model::plan::obstacle::{Cause, Obstacle};
use crate::release::content::ReleaseContent;
use crate::release::overrides::Release;
use crate::release::snapshot::{self, Content, Selection, SnapshotWrite};
use crate::rules::release::refusal;

/// The work generator gives up on a binding whose snapshot its own cache lacks, so that cache gets a head
/// start.
const SNAPSHOT_HEAD_START: Duration = Duration::from_millis(250);

impl Leader {
    /// What `run` releases. `model` must have been read live.
    pub(super) async fn release_for(&self, run: &Run, model: &PlacementModel) -> Result<Release, Obstacle> {
        if let Some(index) = parse_index(&run.spec.resource_snapshot_index) {
            return self.release_of_snapshot(Some(run), model, index).await;
        }
        let placement = external_placement(model)?;
        let content = self.selected_content(placement).await?;
        // A run that has to wait for an override, or is refused, must not push old snapshots out.
        let overrides = self.overrides_for(&content.objects(), Some(run), model).await?;
        Ok(Release { index: self.store_snapshot(&content, placement, model.clone()).await?, overrides })
    }

    /// Without a run, for a rolling update.
    pub(super) async fn release_of_snapshot(
        &self,
        run: Option<&Run>,
        model: &PlacementModel,
        index: u64,
    ) -> Result<Release, Obstacle> {
        let objects = snapshots::content(&self.controller.hub, &model.key, index).await?;
        let objects = objects.ok_or_else(|| {
            Cause::HubUnavailable.because(format!("resource snapshot {index} is not stored whole"))
        })?;
        Ok(Release { index, overrides: self.overrides_for(&objects, run, model).await? })
    }

    /// Fails if admission would refuse to release the objects under them.
    async fn overrides_for(
        &self,
        objects: &Objects,
        run: Option<&Run>,
        model: &PlacementModel,
    ) -> Result<Vec<Override>, Obstacle> {
        let stored = snapshots::overrides(&self.controller.hub, &model.key).await?;
        let overrides = Release::choose_overrides(run, model, objects, &stored, Timestamp::now())?;
        let release = ReleaseContent { objects, overrides: overrides.iter().collect() };
        match refusal(&release, run, model, &self.controller.settings) {
            Some(cause) => Err(Cause::Content.because(cause)),
            None => Ok(overrides),
        }
    }

    /// Returns the index of the snapshot that holds what the placement selects now.
    pub(super) async fn take_snapshot(&self, placement: &Placement) -> Result<u64, Obstacle> {
        let content = self.selected_content(placement).await?;
        self.store_snapshot(&content, placement, self.controller.cache.model(&placement.metadata.key())).await
    }

    async fn selected_content(&self, placement: &Placement) -> Result<Content, Obstacle> {
        let catalog = self.controller.discovery.refresh().await?;
        let selection = Selection { catalog: &catalog, filter: &self.controller.filter };
        Content::new(selection::selected_objects(&self.controller.hub, &selection, placement).await?)
    }

    async fn store_snapshot(
        &self,
        content: &Content,
        placement: &Placement,
        mut model: PlacementModel,
    ) -> Result<u64, Obstacle> {
        let controller = &self.controller;
        let key = placement.metadata.key();
        // Another run may have made a snapshot, and frozen it into its plan, since `model` was read.
        model.objects_mut().resource_snapshots =
            controller.hub.list_labelled(&key, PARENT_PLACEMENT).await?.into_iter().collect();
        for run in controller.cache.model(&key).planned_runs() {
            model.objects_mut().runs.insert(run.clone());
        }
        let (index, writes) = snapshot::record(content, placement, &model);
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
