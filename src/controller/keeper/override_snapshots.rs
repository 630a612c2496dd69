//! Keeps the override snapshots that any placement needs. One override can serve many placements, so this is
//! done for the hub as a whole.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, broadcast};
use tokio::time::sleep;

use crate::api::keys::PARENT_OVERRIDE;
use crate::api::{Key, Kind, Meta, OverrideSnapshotMeta, ServedKind};
use crate::controller::leader::{Leader, StepError};
use crate::hub::cache::Cache;
use crate::hub::object_changes::{self, ObjectChange};
use crate::hub::watch::Watches;
use crate::hub::{Target, snapshots};
use crate::model::Named;
use crate::rollout::retention;

/// Each look is at every override snapshot of the hub.
const REST: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct KeptOverrides {
    by_placement: Mutex<HashMap<Key, BTreeSet<Key>>>,
    /// Every placement has been looked at, so what none needs may be let go.
    is_complete: AtomicBool,
    changed: Notify,
}

impl KeptOverrides {
    /// Returns whether the placement has others from before.
    pub fn add(&self, placement: &Key, needed: &BTreeSet<Key>) -> bool {
        let mut by_placement = self.by_placement.lock();
        let mut all = by_placement.remove(placement).unwrap_or_default();
        if !needed.is_subset(&all) {
            all.extend(needed.iter().cloned());
            self.changed.notify_one();
        }
        let has_others = all.len() > needed.len();
        by_placement.extend((!all.is_empty()).then(|| (placement.clone(), all)));
        has_others
    }

    pub fn replace(&self, placement: &Key, needed: BTreeSet<Key>) {
        self.by_placement.lock().insert(placement.clone(), needed);
        self.changed.notify_one();
    }

    pub fn set_complete(&self) {
        if !self.is_complete.swap(true, Ordering::Relaxed) {
            self.changed.notify_one();
        }
    }

    fn all(&self) -> Option<HashSet<Key>> {
        let is_complete = self.is_complete.load(Ordering::Relaxed);
        is_complete.then(|| self.by_placement.lock().values().flatten().cloned().collect())
    }
}

/// The deleted snapshots that were found to be as they should, each with whether it was needed then.
type Settled = HashMap<Key, (Meta, bool)>;

impl Leader {
    pub(super) async fn keep_override_snapshots(&self, overrides: &KeptOverrides) {
        let hub = &self.controller.hub;
        let cache = Arc::new(Cache::default());
        let mut snapshot_changes = cache.subscribe();
        let _watches = Watches::of_override_snapshots(hub, &cache);
        let (notices, mut owner_changes) = broadcast::channel(1024);

        let keeping = async {
            let mut settled = Settled::new();
            loop {
                tokio::select! {
                    _ = snapshot_changes.recv() => snapshot_changes = snapshot_changes.resubscribe(),
                    () = overrides.changed.notified() => {}
                    change = owner_changes.recv() => {
                        let before = settled.len();
                        settled.retain(|_, (snapshot, _)| change.as_ref().is_ok_and(|it| !bears_on(it, snapshot)));
                        if settled.len() == before {
                            continue;
                        }
                    }
                }
                while let Err(error) = self.settle_override_snapshots(overrides, &cache, &mut settled).await {
                    if !error.is_lost_race() {
                        tracing::warn!(%error, "cannot keep or let go an override snapshot; will retry");
                    }
                    sleep(if error.is_lost_race() { REST } else { PAUSE_AFTER_FAILURE }).await;
                }
                sleep(REST).await;
            }
        };
        tokio::join!(keeping, object_changes::send(hub, || self.owner_kinds(), &notices));
    }

    /// Deleting an object again changes nothing, so a snapshot shows no sign of losing its override or namespace.
    fn owner_kinds(&self) -> Vec<ServedKind> {
        let Some(catalog) = self.controller.discovery.cached() else { return Vec::new() };
        let is_owner = |kind: &&ServedKind| {
            is_namespace(kind) || Kind::parse(&kind.group, &kind.kind) == Some(Kind::Override)
        };
        catalog.preferred().filter(is_owner).cloned().collect()
    }

    async fn settle_override_snapshots(
        &self,
        overrides: &KeptOverrides,
        cache: &Cache,
        settled: &mut Settled,
    ) -> Result<(), StepError> {
        let Some(kept) = overrides.all() else { return Ok(()) };
        let is_enforcing = self.controller.settings.mode.running_loops().is_some();
        let all = cache.all::<OverrideSnapshotMeta>();
        let mut earlier = std::mem::take(settled);
        let mut outcome = Ok(());
        for meta in all.values().flat_map(Named::iter).map(|it| &it.metadata) {
            let key = meta.key();
            let is_kept = kept.contains(&key);
            if !meta.is_deleting() {
                if let Some(patch) = retention::keeping(meta, is_kept).filter(|_| is_enforcing) {
                    outcome = outcome.and(self.patch_override_snapshot(cache, meta, patch).await);
                }
            } else if meta.is_kept() {
                let state = (meta.clone(), is_kept);
                let checked = match earlier.remove(&key) {
                    Some(known) if known == state => Ok(()),
                    _ => self.settle_deleted(cache, &key, is_kept).await,
                };
                settled.extend(checked.is_ok().then_some((key, state)));
                outcome = outcome.and(checked);
            }
        }
        outcome
    }

    async fn settle_deleted(&self, cache: &Cache, key: &Key, is_kept: bool) -> Result<(), StepError> {
        let hub = &self.controller.hub;
        let stored = snapshots::overrides_in(hub, key.scope(), key.namespace.as_deref()).await?;
        let Some(snapshot) = stored.snapshots.iter().find(|it| it.metadata.name == key.name) else {
            return Ok(());
        };
        let namespace = match &key.namespace {
            Some(name) => hub.read::<Namespace>(None, name).await?,
            None => None,
        };
        let patch = if namespace.is_some_and(|it| it.metadata.deletion_timestamp.is_some()) {
            retention::keeping(&snapshot.metadata, false)
        } else {
            retention::deleted_override_patch(snapshot, &stored, is_kept)
        };
        match patch {
            Some(patch) => self.patch_override_snapshot(cache, &snapshot.metadata, patch).await,
            None => Ok(()),
        }
    }

    async fn patch_override_snapshot(
        &self,
        cache: &Cache,
        read: &Meta,
        patch: Value,
    ) -> Result<(), StepError> {
        let _permit = self.permit().await?;
        cache.written(self.controller.hub.patch::<OverrideSnapshotMeta>(read, Target::Object, patch).await?);
        Ok(())
    }
}

fn is_namespace(kind: &ServedKind) -> bool {
    kind.group.is_empty() && kind.kind == "Namespace"
}

fn bears_on(ObjectChange { kind, object }: &ObjectChange, snapshot: &Meta) -> bool {
    let Some(object) = object else { return true };
    if is_namespace(kind) {
        snapshot.namespace.as_ref() == Some(&object.name)
    } else {
        snapshot.namespace == object.namespace && snapshot.label(PARENT_OVERRIDE) == Some(&object.name)
    }
}
