//! Stores and reads resource snapshots, and reads override snapshots.

use serde::de::DeserializeOwned;
use serde_json::json;

use super::cache::Cache;
use super::client::Collection;
use super::{Hub, OrMissing, Result, Target};
use crate::api::{
    Key, Kind, Manifest, Object, PLACEMENT_GROUP, ResourceSnapshot, STORAGE_VERSION, SnapshotContent, keys,
};
use crate::rollout::release::StoredOverrides;
use crate::rollout::snapshot::SnapshotWrite;

pub async fn write(hub: &Hub, cache: &Cache, placement: &Key, write: SnapshotWrite<'_>) -> Result<()> {
    let stored: ResourceSnapshot = match write {
        SnapshotWrite::Create { name, body } => hub.create(&placement.sibling(&name), body).await?,
        SnapshotWrite::SetLatest(meta, latest) => {
            let patch = json!({"metadata": {"labels": {keys::IS_LATEST_SNAPSHOT: latest.to_string()}}});
            hub.patch(meta, Target::Object, patch).await?
        }
        SnapshotWrite::Delete(meta) => {
            return hub.delete(Kind::ResourceSnapshot, meta).await.or_missing().map(drop);
        }
    };
    cache.written(stored);
    Ok(())
}

/// The objects in every part of one snapshot.
pub async fn content(hub: &Hub, placement: &Key, index: u64) -> Result<Vec<Manifest>> {
    let mut collection = Collection::around(Kind::ResourceSnapshot, placement);
    collection.metadata_only = false;
    let labels = format!("{}={},{}={index}", keys::PARENT_PLACEMENT, placement.name, keys::RESOURCE_INDEX);
    let parts: Vec<Object<SnapshotContent>> = hub.list_whole(&collection, &labels).await?;
    Ok(parts.into_iter().flat_map(|part| part.spec.selected_resources).collect())
}

/// The snapshots are read last, so they are at least as new as the overrides.
pub async fn overrides(hub: &Hub, placement: &Key) -> Result<StoredOverrides> {
    let live = in_both_scopes(hub, placement, "resourceoverrides").await?;
    let snapshots = in_both_scopes(hub, placement, "resourceoverridesnapshots").await?;
    Ok(StoredOverrides { live, snapshots })
}

async fn in_both_scopes<T: DeserializeOwned>(hub: &Hub, placement: &Key, plural: &str) -> Result<Vec<T>> {
    let cluster = Collection::new(PLACEMENT_GROUP, STORAGE_VERSION, &format!("cluster{plural}"), None);
    let namespaced =
        Collection::new(PLACEMENT_GROUP, STORAGE_VERSION, plural, placement.namespace.as_deref());
    let (cluster, namespaced) = tokio::join!(hub.list_whole(&cluster, ""), hub.list_whole(&namespaced, ""));
    Ok([cluster.or_missing()?, namespaced.or_missing()?].into_iter().flatten().flatten().collect())
}
