//! Stores and reads resource snapshots, and reads override snapshots.

use super::cache::Cache;
use super::client::{Collection, MetadataOnly};
use super::{Hub, OrMissing, Result, Target};
use crate::api::{
    Key, Kind, Meta, Object, Override, OverrideSnapshotSpec, ResourceSnapshot, Scope, SnapshotContent,
    part_name,
};
use crate::content::{Objects, StoredOverrides};
use crate::release::snapshot::SnapshotWrite;

pub async fn write(hub: &Hub, cache: &Cache, placement: &Key, write: SnapshotWrite<'_>) -> Result<()> {
    let stored: ResourceSnapshot = match write {
        SnapshotWrite::Create { name, body } => hub.create(&placement.sibling(&name), body).await?,
        SnapshotWrite::Patch(meta, patch) => hub.patch(meta, Target::Object, patch).await?,
        SnapshotWrite::Delete(meta) => {
            return hub.delete(Kind::ResourceSnapshot, meta).await.or_missing().map(drop);
        }
    };
    cache.written(stored);
    Ok(())
}

/// The objects in every part of one snapshot. They are read by name, because a list decodes every snapshot.
pub async fn content(hub: &Hub, placement: &Key, index: u64) -> Result<Option<Objects>> {
    let collection =
        Collection { metadata_only: false, ..Collection::around(Kind::ResourceSnapshot, placement) };
    let mut objects = Vec::new();
    let mut parts = 1;
    let mut read = 0;
    while read < parts {
        let name = part_name(&placement.name, index, read);
        let Some(part) = hub.get_in::<Object<SnapshotContent>>(&collection, &name).await? else {
            return Ok(None);
        };
        objects.extend(part.spec.selected_resources);
        parts = parts.max(ResourceSnapshot::from(part.metadata).part_count());
        read += 1;
    }
    Ok(Some(objects.into_iter().collect()))
}

/// The metadata of every snapshot of this kind, in both scopes.
pub async fn every(hub: &Hub, kind: Kind) -> Result<Vec<Meta>> {
    let mut all = Vec::new();
    for &scope in kind.scopes() {
        let listed = hub.list_whole::<MetadataOnly<Meta>>(&Collection::of(kind, scope, None), "").await;
        all.extend(listed.or_missing()?.into_iter().flatten().map(|it| it.metadata));
    }
    Ok(all)
}

/// Those that could reach into a placement's scope.
pub async fn overrides(hub: &Hub, placement: &Key) -> Result<StoredOverrides> {
    let (mut all, namespaced) = tokio::try_join!(
        overrides_in(hub, Scope::Cluster, None),
        overrides_in(hub, Scope::Namespaced, placement.namespace.as_deref()),
    )?;
    all.live.extend(namespaced.live);
    all.snapshots.extend(namespaced.snapshots);
    Ok(all)
}

/// The snapshots are read last, so they are at least as new as the overrides.
pub async fn overrides_in(hub: &Hub, scope: Scope, namespace: Option<&str>) -> Result<StoredOverrides> {
    let live = live_overrides(hub, scope, namespace).await?;
    let collection =
        Collection { metadata_only: false, ..Collection::of(Kind::OverrideSnapshot, scope, namespace) };
    let stored = hub.list_whole::<Object<OverrideSnapshotSpec>>(&collection, "").await.or_missing()?;
    let snapshots = stored.into_iter().flatten().map(|Object { metadata, spec, status }| Object {
        metadata,
        spec: spec.override_spec,
        status,
    });
    Ok(StoredOverrides { live, snapshots: snapshots.collect() })
}

pub async fn live_overrides(hub: &Hub, scope: Scope, namespace: Option<&str>) -> Result<Vec<Override>> {
    Ok(hub
        .list_whole(&Collection::of(Kind::Override, scope, namespace), "")
        .await
        .or_missing()?
        .unwrap_or_default())
}
