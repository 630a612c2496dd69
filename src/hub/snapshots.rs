//! Stores and reads resource snapshots, and reads override snapshots.

use serde_json::json;

use super::cache::Cache;
use super::client::Collection;
use super::{Error, Hub, OrMissing, Target};
use crate::api::keys;
use crate::api::kind::{Kind, Scope};
use crate::api::manifest::{Manifest, SnapshotContent};
use crate::api::meta::{Key, Object};
use crate::api::overrides::OverrideSnapshot;
use crate::api::snapshot::ResourceSnapshot;
use crate::rollout::snapshot::SnapshotWrite;

pub async fn write(hub: &Hub, cache: &Cache, placement: &Key, write: SnapshotWrite<'_>) -> Result<(), Error> {
    let stored: ResourceSnapshot = match write {
        SnapshotWrite::Create { name, body } => hub.create(&placement.sibling(&name), body).await?,
        SnapshotWrite::SetLatest(meta, latest) => {
            hub.patch(
                meta,
                Target::Object,
                json!({"metadata": {"labels": {keys::IS_LATEST_SNAPSHOT: latest.to_string()}}}),
            )
            .await?
        }
        SnapshotWrite::Delete(meta) => {
            return hub.delete(Kind::ResourceSnapshot, meta).await.or_missing().map(drop);
        }
    };
    cache.written(stored);
    Ok(())
}

/// The objects in every part of one snapshot.
pub async fn content(hub: &Hub, placement: &Key, index: u64) -> Result<Vec<Manifest>, Error> {
    let mut collection = Collection::around(Kind::ResourceSnapshot, placement);
    collection.metadata_only = false;
    let labels = format!("{}={},{}={index}", keys::PARENT_PLACEMENT, placement.name, keys::RESOURCE_INDEX);
    let parts: Vec<Object<SnapshotContent>> = hub.list_whole(&collection, &labels).await?;
    Ok(parts.into_iter().flat_map(|part| part.spec.selected_resources).collect())
}

/// The latest snapshot of every override that could reach into the placement's scope.
pub async fn latest_overrides(hub: &Hub, placement: &Key) -> Result<Vec<OverrideSnapshot>, Error> {
    let latest = format!("{}=true", keys::IS_LATEST_SNAPSHOT);
    let cluster = Collection::of(Kind::OverrideSnapshot, Scope::Cluster, None);
    let namespaced =
        Collection::of(Kind::OverrideSnapshot, Scope::Namespaced, placement.namespace.as_deref());
    let (cluster, namespaced) =
        tokio::try_join!(hub.list_whole(&cluster, &latest), hub.list_whole(&namespaced, &latest))?;
    Ok([cluster, namespaced].concat())
}
