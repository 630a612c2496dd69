//! What the leader notes on a staged placement's newest snapshot, for the next run.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::leader::{Controller, Leader};
use super::retry::Retry;
use crate::api::keys::{CHANGE_DETECTED, LAST_RUN_NAMES};
use crate::api::{Kind, Meta, Placement, ResourceSnapshot};
use crate::hub::Target;
use crate::model::{PlacementModel, proposal};
use crate::release::freshness;

impl Controller {
    /// The snapshot, and the merge patch with the marks that it lacks.
    pub(super) fn missing_marks<'a>(&self, model: &'a PlacementModel) -> Option<(&'a Meta, Value)> {
        let loops = self.settings.mode.running_loops()?;
        model.placement().filter(|it| Placement::is_staged(it) && !it.metadata.is_deleting())?;
        let newest = &model.snapshot_masters().pop_last()?.1.metadata;
        let mut marks = BTreeMap::new();
        marks.extend((!loops.staged).then(|| (CHANGE_DETECTED, freshness::LONG_AGO.to_owned())));
        marks.extend(proposal::names_to_note(model).map(|names| (LAST_RUN_NAMES, names)));
        marks.retain(|key, value| newest.annotation(key) != Some(value));
        (!marks.is_empty()).then(|| (newest, json!({"metadata": {"annotations": marks}})))
    }
}

impl Leader {
    /// Returns when to look again.
    pub(super) async fn mark_snapshot(&self, model: &PlacementModel, retry: &mut Retry) -> Option<Instant> {
        let (snapshot, patch) = self.controller.missing_marks(model)?;
        if let Some(later) = retry.pause() {
            return Some(later);
        }
        let outcome = self.patch::<ResourceSnapshot>(snapshot, Target::Object, patch).await;
        retry.after(outcome.map(|_| None), &self.controller, (Kind::ResourceSnapshot, snapshot))
    }
}
