//! Reads placements' fleets from the API server, to confirm a conclusion that cannot be taken back.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use futures::{StreamExt, stream};

use super::{Hub, Result};
use crate::api::keys::PARENT_PLACEMENT;
use crate::api::{
    Approval, Binding, Key, MemberCluster, Placement, PolicySnapshot, ResourceSnapshot, Run, Strategy,
};
use crate::fleet::{Fleet, Index, Named};

const PARALLEL_READS: usize = 8;

/// Runs carry no label that finds them, so those re-read are the cached open ones and `also_run`.
pub async fn fleet(hub: &Hub, cached: &Fleet, also_run: Option<&str>) -> Result<Fleet> {
    fleets(hub, &[(cached, also_run)]).await?.pop().unwrap_or_else(|| Ok(cached.clone()))
}

/// The same for several placements of one scope and namespace, in their order, with one list of each kind.
/// If a list fails, all of them fail. If the read of a run or placement fails, only its own fleet does.
pub async fn fleets(hub: &Hub, wanted: &[(&Fleet, Option<&str>)]) -> Result<Vec<Result<Fleet>>> {
    let keys = Vec::from_iter(wanted.iter().map(|(cached, _)| &cached.key));
    let (Some(near), cluster_scope) = (keys.first(), Key::default()) else { return Ok(Vec::new()) };
    // The status of a run or a policy snapshot is written after the bindings that it speaks of.
    // Reading those first means that the bindings are at least as new.
    let (runs, policy_snapshots) = tokio::try_join!(
        in_order(wanted.iter().map(|(cached, also_run)| runs(hub, cached, *also_run)).collect()),
        hub.list_labelled_any::<PolicySnapshot>(&keys, PARENT_PLACEMENT),
    )?;
    let (placements, strategies, approvals, bindings, snapshots, clusters, policies) = tokio::try_join!(
        in_order(wanted.iter().map(|(cached, _)| placements(hub, cached)).collect()),
        hub.list_near::<Strategy>(near),
        hub.list_near::<Approval>(near),
        hub.list_labelled_any::<Binding>(&keys, PARENT_PLACEMENT),
        hub.list_labelled_any::<ResourceSnapshot>(&keys, PARENT_PLACEMENT),
        hub.list_near::<MemberCluster>(&cluster_scope),
        hub.policies(),
    )?;
    let mut index = Index::default();
    index.extend(policy_snapshots);
    index.extend(strategies);
    index.extend(approvals);
    index.extend(bindings);
    index.extend(snapshots);
    index.extend(clusters);
    index.extend(policies);
    let mut fleets = Vec::new();
    for ((key, runs), placements) in keys.into_iter().zip(runs).zip(placements) {
        fleets.push(runs.and_then(|runs| Ok(Fleet { runs, placements: placements?, ..index.fleet(key) })));
    }
    Ok(fleets)
}

/// The fleets, of one scope and namespace, with only their bindings read again.
pub async fn bindings(hub: &Hub, cached: &[Fleet]) -> Result<Vec<Fleet>> {
    let (keys, mut index) = (Vec::from_iter(cached.iter().map(|fleet| &fleet.key)), Index::default());
    index.extend(hub.list_labelled_any::<Binding>(&keys, PARENT_PLACEMENT).await?);
    let renewed = |fleet: &Fleet| Fleet { bindings: index.fleet(&fleet.key).bindings, ..fleet.clone() };
    Ok(cached.iter().map(renewed).collect())
}

/// Never fails itself, so that it can be joined with lists that do.
async fn in_order<T>(reads: Vec<impl Future<Output = T>>) -> Result<Vec<T>> {
    Ok(stream::iter(reads).buffered(PARALLEL_READS).collect().await)
}

async fn runs(hub: &Hub, cached: &Fleet, also_run: Option<&str>) -> Result<Named<Run>> {
    let (key, mut runs) = (&cached.key, cached.runs.clone());
    let open = cached.runs.iter().filter(|run| run.is_open()).map(|run| run.metadata.name.as_str());
    let names: BTreeSet<&str> = open.chain(also_run).collect();
    let reads = names.iter().map(|name| async move { hub.get::<Run>(&key.sibling(name)).await });
    for (name, stored) in names.iter().zip(try_join_all(reads).await?) {
        match stored {
            Some(run) if run.spec.placement_name == key.name => runs.insert(run),
            _ => runs.remove(name),
        }
    }
    Ok(runs)
}

/// Only the fleet's own placement is read again.
async fn placements(hub: &Hub, cached: &Fleet) -> Result<Named<Placement>> {
    let mut placements = cached.placements.clone();
    match hub.get::<Placement>(&cached.key).await? {
        Some(placement) => placements.insert(placement),
        None => placements.remove(&cached.key.name),
    }
    Ok(placements)
}
