//! Reads placements' fleets from the API server, to confirm a conclusion that cannot be taken back.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};

use super::{Hub, Result, summaries};
use crate::api::keys::{PARENT_PLACEMENT, RESTORES};
use crate::api::{Binding, Key, MemberCluster, Placement, PolicySnapshot, ResourceSnapshot, Run, Strategy};
use crate::model::{Index, PlacementModel, PlacementObjects, request_names};

const PARALLEL_READS: usize = 8;
/// For one read, since their names must fit in a URL.
pub const MAX_PLACEMENTS: usize = 100;
/// Of the other open runs, so many of the last written are read too: one may just have been resumed.
const LAST_STOPPED: usize = 2;

/// A placement to read. Runs and approval requests pile up, so only the relevant ones are read again.
pub struct Wanted<'a> {
    /// Says which runs there are.
    pub known: &'a PlacementModel,
    /// Runs that are relevant whatever `known` has of them.
    pub runs: Vec<&'a str>,
}

pub async fn model(hub: &Hub, wanted: Wanted<'_>) -> Result<PlacementModel> {
    let known = wanted.known;
    models(hub, &[wanted]).await?.pop().unwrap_or_else(|| Ok(known.clone()))
}

/// The same for several placements of one scope and namespace, in their order, with one list of each kind.
/// If a list fails, all of them fail. If the read of a single object fails, only its own fleet does.
pub async fn models(hub: &Hub, wanted: &[Wanted<'_>]) -> Result<Vec<Result<PlacementModel>>> {
    let keys: Vec<_> = wanted.iter().map(|wanted| &wanted.known.key).collect();
    let (Some(near), cluster_scope) = (keys.first(), Key::default()) else { return Ok(Vec::new()) };
    // The status of a run or a policy snapshot is written after the bindings that it speaks of.
    // Reading those first means that the bindings are at least as new.
    let (runs, policy_snapshots) = tokio::try_join!(
        in_order(wanted.iter().map(|wanted| runs(hub, wanted)).collect()),
        hub.list_labelled_any::<PolicySnapshot>(&keys, PARENT_PLACEMENT),
    )?;
    let (own, strategies, bindings, snapshots, clusters, policies) = tokio::try_join!(
        in_order(runs.into_iter().map(|runs| with_placement_and_requests(hub, runs)).collect()),
        hub.list_near::<Strategy>(near),
        hub.list_labelled_any::<Binding>(&keys, PARENT_PLACEMENT),
        hub.list_labelled_any::<ResourceSnapshot>(&keys, PARENT_PLACEMENT),
        hub.list_near::<MemberCluster>(&cluster_scope),
        hub.policies(),
    )?;
    let mut index = Index::default();
    index.extend(policy_snapshots);
    index.extend(strategies);
    index.extend(bindings);
    index.extend(snapshots);
    index.extend(clusters);
    index.extend(policies);
    let complete = |own: PlacementModel| {
        PlacementModel::from(PlacementObjects {
            runs: own.runs.clone(),
            placements: own.placements.clone(),
            approvals: own.approvals.clone(),
            ..PlacementObjects::clone(&index.model(&own.key))
        })
    };
    Ok(own.into_iter().map(|model| model.map(complete)).collect())
}

/// The fleets, of one scope and namespace, with only their bindings read again.
pub async fn bindings(hub: &Hub, cached: &[PlacementModel]) -> Result<Vec<PlacementModel>> {
    let keys: Vec<_> = cached.iter().map(|model| &model.key).collect();
    let mut index = Index::default();
    index.extend(hub.list_labelled_any::<Binding>(&keys, PARENT_PLACEMENT).await?);
    let renewed = |model: &PlacementModel| {
        PlacementModel::from(PlacementObjects {
            bindings: index.model(&model.key).bindings.clone(),
            ..PlacementObjects::clone(&model)
        })
    };
    Ok(cached.iter().map(renewed).collect())
}

/// Never fails itself, so that it can be joined with lists that do.
async fn in_order<T>(reads: Vec<impl Future<Output = T>>) -> Result<Vec<T>> {
    Ok(stream::iter(reads).buffered(PARALLEL_READS).collect().await)
}

/// The known fleet with its runs read again, and the names of the requests that those could have.
async fn runs(hub: &Hub, Wanted { known, runs }: &Wanted<'_>) -> Result<(PlacementModel, BTreeSet<String>)> {
    let mut names: BTreeSet<_> = runs.iter().copied().collect();
    for run in known.relevant_runs(runs) {
        names.insert(&run.metadata.name);
        names.extend(run.metadata.annotation(RESTORES).filter(|_| !run.is_initialized()));
    }
    let is_stopped = |run: &&Run| run.is_open() && !names.contains(&*run.metadata.name);
    let mut stopped: Vec<_> = known.runs.iter().filter(is_stopped).collect();
    stopped.sort_by_cached_key(|run| run.metadata.resource_version.parse::<u64>().ok());
    names.extend(stopped.iter().rev().take(LAST_STOPPED).map(|run| run.metadata.name.as_str()));

    let mut model = (*known).clone();
    // Requests are found by name, as a run controller finds them. Their labels can be edited.
    let theirs = known.approvals.iter().filter(|request| names.contains(&*request.spec.run));
    let mut requests: BTreeSet<_> = theirs.map(|request| request.metadata.name.clone()).collect();
    let keys: Vec<_> = names.iter().map(|name| known.key.sibling(name)).collect();
    for name in names {
        model.objects_mut().runs.remove(name);
    }
    for run in summaries::runs_named(hub, keys).await? {
        if run.spec.placement_name == known.key.name {
            requests.extend(run.status.frozen_strategy.iter().flat_map(|it| request_names(&run, it)));
            model.objects_mut().runs.insert(run);
        }
    }
    Ok((model, requests))
}

/// Only the fleet's own placement is read again.
async fn with_placement_and_requests(
    hub: &Hub,
    runs: Result<(PlacementModel, BTreeSet<String>)>,
) -> Result<PlacementModel> {
    let (mut model, requests) = runs?;
    let requests: Vec<_> = requests.iter().map(|name| model.key.sibling(name)).collect();
    let (placement, requests) =
        tokio::try_join!(hub.get::<Placement>(&model.key), summaries::requests_named(hub, requests))?;
    match placement {
        Some(placement) => model.objects_mut().placements.insert(placement),
        None => {
            let name = model.key.name.clone();
            model.objects_mut().placements.remove(&name)
        }
    }
    Ok(PlacementModel::from(PlacementObjects {
        approvals: requests.into_iter().collect(),
        ..PlacementObjects::clone(&model)
    }))
}
