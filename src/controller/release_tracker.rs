//! Keeps what a rolling placement releases current: its resource snapshot and its overrides.

use std::time::Duration;

use tokio::sync::broadcast;
use tokio::time::Instant;

use super::leader::{Controller, Leader};
use crate::api::{Key, Kind, Placement, ResourceSelector, ServedKind};
use crate::hub::object_changes::ObjectChange;
use crate::model::plan::check_snapshot;
use crate::release::overrides::Release;
use crate::release::snapshot::{Selection, may_select};

const RETRY_AFTER: Duration = Duration::from_secs(5);

pub struct ReleaseTracker {
    object_changes: broadcast::Receiver<ObjectChange>,
    /// The selectors and the index of the snapshot that we last took.
    taken: Option<(Vec<ResourceSelector>, u64)>,
    snapshot_due: Option<Instant>,
    overrides_due: Option<Instant>,
    pub release: Option<Release>,
    snapshot_fault: Option<String>,
    overrides_fault: Option<String>,
}

impl Controller {
    /// The kinds whose changes can change a release.
    pub(super) fn source_kinds(&self) -> Vec<ServedKind> {
        let Some(catalog) = self.discovery.cached() else { return Vec::new() };
        let loops = self.loops();
        let is_watched = |it: &Placement| {
            (loops.rolling.is_some() && it.is_rolled_by_annotation())
                || (loops.auto_release && it.auto_release().is_some())
        };
        let takes_snapshots = !self.cache.placements_with(is_watched).is_empty();
        let selection = Selection { catalog: &catalog, filter: &self.filter };
        let is_wanted = |kind: &&ServedKind| is_override(kind) || (takes_snapshots && selection.places(kind));
        catalog.preferred().filter(is_wanted).cloned().collect()
    }
}

/// Whether the change may be to an override that reaches into the placement's scope.
pub(super) fn may_override(ObjectChange { kind, object }: &ObjectChange, placement: &Key) -> bool {
    let namespace = object.as_ref().and_then(|object| object.namespace.as_ref());
    is_override(kind) && namespace.zip(placement.namespace.as_ref()).is_none_or(|(a, b)| a == b)
}

fn is_override(kind: &ServedKind) -> bool {
    Kind::parse(&kind.group, &kind.kind)
        .is_some_and(|kind| matches!(kind, Kind::Override | Kind::OverrideSnapshot))
}

impl ReleaseTracker {
    pub fn new(leader: &Leader) -> Self {
        Self {
            object_changes: leader.object_changes.subscribe(),
            taken: None,
            snapshot_due: Some(Instant::now()),
            overrides_due: None,
            release: None,
            snapshot_fault: None,
            overrides_fault: None,
        }
    }

    pub fn due(&self) -> Option<Instant> {
        self.snapshot_due.into_iter().chain(self.overrides_due).min()
    }

    pub fn fault(&self) -> Option<&str> {
        self.snapshot_fault.as_deref().or(self.overrides_fault.as_deref())
    }

    /// Returns when a change makes something due. It may be cancelled at any point.
    pub async fn changed(&mut self, controller: &Controller, key: &Key) {
        let before = self.due();
        while self.due() == before {
            // Whoever lags has missed changes of every kind.
            let change = self.object_changes.recv().await.ok();
            let Some(placement) = controller.cache.get::<Placement>(key) else { return };
            if change.as_ref().is_none_or(|change| may_override(change, key)) {
                self.overrides_due = Some(Instant::now());
            }
            let selected =
                |ObjectChange { kind, object }: &ObjectChange| may_select(&placement, kind, object.as_ref());
            if placement.spec.is_external() && change.as_ref().is_none_or(selected) {
                self.snapshot_due.get_or_insert_with(|| Instant::now() + controller.snapshot_delay);
            }
        }
    }

    pub async fn refresh(&mut self, leader: &Leader, placement: &Placement) {
        let cache = &leader.controller.cache;
        let key = placement.metadata.key();
        let is_whole = |index: &u64| check_snapshot(&index.to_string(), &cache.model(&key)).is_ok();
        let index = if placement.spec.is_external() {
            // What other selectors took must reach no more clusters.
            let selectors = &placement.spec.resource_selectors;
            self.taken.take_if(|(taken_with, index)| taken_with != selectors || !is_whole(index));
            if self.taken.is_none() {
                self.snapshot_due.get_or_insert_with(|| Instant::now() + leader.controller.snapshot_delay);
            }
            if self.snapshot_due.take_if(|due| *due <= Instant::now()).is_some() {
                let outcome = leader.take_snapshot(placement).await;
                if let Ok(index) = outcome {
                    self.taken = Some((selectors.clone(), index));
                }
                self.snapshot_due = outcome.is_err().then(|| Instant::now() + RETRY_AFTER);
                self.snapshot_fault = outcome.err().map(|obstacle| obstacle.message);
            }
            self.taken.as_ref().map(|(_, index)| *index)
        } else {
            self.snapshot_due = None;
            cache.model(&key).latest_snapshot()
        };
        let Some(index) = index.filter(is_whole) else {
            self.release = None;
            self.overrides_due = None;
            self.overrides_fault = None;
            return;
        };
        let is_new = self.release.as_ref().is_none_or(|release| release.index != index);
        if self.overrides_due.map_or(is_new, |due| due <= Instant::now()) {
            let outcome = leader.rolling_release(&cache.model(&key), index).await;
            self.overrides_fault = outcome.as_ref().err().map(|obstacle| obstacle.message.clone());
            self.release = outcome.ok();
            self.overrides_due = self.release.is_none().then(|| Instant::now() + RETRY_AFTER);
        }
    }
}
