//! Finds or makes what either loop releases: a resource snapshot, and the overrides that go with it.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::leader::Leader;
use crate::api::keys::{CONFIRMATIONS, PARENT_PLACEMENT};
use crate::api::{Override, Placement, Run, parse_index};
use crate::content::{ContentCache, Objects};
use crate::hub::{Target, selection, snapshots};
use crate::model::PlacementModel;
use crate::model::plan::external_placement;
use crate::model::plan::obstacle::{Cause, Obstacle};
use crate::release::content::ReleaseContent;
use crate::release::overrides::Release;
use crate::release::snapshot::{self, Content, Reuse, Selection, SnapshotWrite};
use crate::rules::release::{judge_rolling, refusal};

/// The work generator gives up on a binding whose snapshot its own cache lacks, so that cache gets a head
/// start.
const SNAPSHOT_HEAD_START: Duration = Duration::from_millis(250);

impl Leader {
    /// What `run` releases. `model` must have been read live.
    pub(super) async fn release_for(&self, run: &Run, model: &PlacementModel) -> Result<Release, Obstacle> {
        if let Some(index) = parse_index(&run.spec.resource_snapshot_index) {
            let objects = self.snapshot_content(model, index).await?;
            return Ok(Release { index, overrides: self.overrides_for(&objects, run, model).await? });
        }
        let placement = external_placement(model)?;
        let content = self.selected_content(placement).await?;
        // A run that has to wait for an override, or is refused, stores no snapshot.
        let overrides = self.overrides_for(&content.objects(), run, model).await?;
        Ok(Release {
            index: self.store_snapshot(&content, Reuse::Latest, placement, model.clone()).await?,
            overrides,
        })
    }

    /// Fails if admission would refuse a run of the same.
    pub(super) async fn rolling_release(
        &self,
        model: &PlacementModel,
        index: u64,
    ) -> Result<Release, Obstacle> {
        let objects = self.snapshot_content(model, index).await?;
        let overrides = self.choose_overrides(&objects, None, model).await?;
        let release = ReleaseContent { objects: &objects, overrides: overrides.iter().collect() };
        let spent = judge_rolling(&release, index, model, &self.controller.settings, Timestamp::now())
            .map_err(|cause| Cause::Content.because(cause))?;
        if let (Some(record), Some(placement)) = (spent, model.placement()) {
            let patch = json!({"metadata": {"annotations": {CONFIRMATIONS: record.annotation()}}});
            self.patch::<Placement>(&placement.metadata, Target::Object, patch)
                .await
                .map_err(|error| Cause::HubUnavailable.because(error.to_string()))?;
        }
        Ok(Release { index, overrides })
    }

    async fn snapshot_content(&self, model: &PlacementModel, index: u64) -> Result<Objects, Obstacle> {
        let objects = snapshots::content(&self.controller.hub, &model.key, index).await?;
        objects.ok_or_else(|| {
            Cause::HubUnavailable.because(format!("resource snapshot {index} is not stored whole"))
        })
    }

    pub(super) async fn choose_overrides(
        &self,
        objects: &Objects,
        run: Option<&Run>,
        model: &PlacementModel,
    ) -> Result<Vec<Override>, Obstacle> {
        let stored = snapshots::overrides(&self.controller.hub, &model.key).await?;
        Release::choose_overrides(run, model, objects, &stored, Timestamp::now())
    }

    /// Fails if admission would refuse to release the objects under them.
    async fn overrides_for(
        &self,
        objects: &Objects,
        run: &Run,
        model: &PlacementModel,
    ) -> Result<Vec<Override>, Obstacle> {
        let overrides = self.choose_overrides(objects, Some(run), model).await?;
        let judge = |content: &ContentCache| {
            let release = ReleaseContent { objects, overrides: overrides.iter().collect() };
            refusal(&release, run, model, content, &self.controller.settings)
        };
        match self.controller.with_content(judge).await {
            Ok(None) => Ok(overrides),
            Ok(Some(cause)) => Err(Cause::Content.because(cause)),
            Err(unread) => Err(Cause::HubUnavailable.because(unread.to_string())),
        }
    }

    /// Returns the index of the snapshot that holds what the placement selects now.
    pub(super) async fn take_snapshot(&self, placement: &Placement) -> Result<u64, Obstacle> {
        let content = self.selected_content(placement).await?;
        self.store_snapshot(
            &content,
            Reuse::Latest,
            placement,
            self.controller.cache.model(&placement.metadata.key()),
        )
        .await
    }

    pub(super) async fn selected_content(&self, placement: &Placement) -> Result<Content, Obstacle> {
        let catalog = self.controller.discovery.refresh().await?;
        let selection = Selection { catalog: &catalog, filter: &self.controller.filter };
        Content::new(selection::selected_objects(&self.controller.hub, &selection, placement).await?)
    }

    pub(super) async fn store_snapshot(
        &self,
        content: &Content,
        reuse: Reuse,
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
        let (index, writes) = snapshot::record(content, reuse, placement, &model);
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
