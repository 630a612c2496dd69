//! Reads a placement's fleet from the API server, to confirm a conclusion that cannot be taken back.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use super::{Error, Hub};
use crate::api::keys::PARENT_PLACEMENT;
use crate::api::meta::Key;
use crate::api::placement::Placement;
use crate::api::run::Run;
use crate::fleet::Fleet;

/// Runs carry no label that finds them, so those re-read are the cached open ones and `also_run`.
pub async fn fleet(hub: &Hub, cached: &Fleet, also_run: Option<&str>) -> Result<Fleet, Error> {
    let (key, mut fleet) = (&cached.key, cached.clone());
    let open = cached.runs.iter().filter(|run| run.is_open()).map(|run| run.metadata.name.as_str());
    let names: BTreeSet<&str> = open.chain(also_run).collect();
    // The status of a run or a policy snapshot is written after the bindings that it speaks of.
    // Reading those first means that the bindings are at least as new.
    let runs = try_join_all(names.iter().map(|name| async move { hub.get::<Run>(&key.sibling(name)).await }));
    let (runs, policy_snapshots) = tokio::try_join!(runs, hub.list_labelled(key, PARENT_PLACEMENT))?;
    let cluster_scope = Key::default();
    let (placement, strategies, approvals, bindings, resource_snapshots, clusters, policies) = tokio::try_join!(
        hub.get::<Placement>(key),
        hub.list_near(key),
        hub.list_near(key),
        hub.list_labelled(key, PARENT_PLACEMENT),
        hub.list_labelled(key, PARENT_PLACEMENT),
        hub.list_near(&cluster_scope),
        hub.policies(),
    )?;
    names.iter().for_each(|name| fleet.runs.remove(name));
    runs.into_iter()
        .flatten()
        .filter(|run| run.spec.placement_name == key.name)
        .for_each(|run| fleet.runs.insert(run));
    fleet.placements.remove(&key.name);
    placement.into_iter().for_each(|placement| fleet.placements.insert(placement));
    Ok(Fleet {
        strategies: strategies.into_iter().collect(),
        approvals: approvals.into_iter().collect(),
        bindings: bindings.into_iter().collect(),
        policy_snapshots: policy_snapshots.into_iter().collect(),
        resource_snapshots: resource_snapshots.into_iter().collect(),
        clusters: clusters.into_iter().collect(),
        policies: policies.into_iter().collect(),
        ..fleet
    })
}
