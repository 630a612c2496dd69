//! Reads fleets with the user's own rights. What they may not list is left unread, which is not the same as
//! empty.

use std::collections::{BTreeSet, HashSet};

use crate::api::keys::PARENT_PLACEMENT;
use crate::api::{
    Approval, Binding, Key, MemberCluster, Meta, Placement, PolicySnapshot, ResourceSnapshot, Run, Scope,
    Strategy,
};
use crate::hub::summaries::{self, Area, FEW_RUNS};
use crate::hub::{Error, Hub};
use crate::model::history::last_good;
use crate::model::{Index, Indexed, PartialIndex, PartialModel, PlacementModel, request_names};

/// A rollback looks further back only if these do not say where to go.
const RECENT_RELEASES: usize = 10;

/// What is read besides the placement and its unfinished runs. Finished runs are mostly [summaries].
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Runs,
    Approvals,
    /// With the strategy that each run went by, and the snapshots, which keep the names of deleted runs.
    Strategies,
    /// All that a view shows, and that planning a run takes.
    View,
    /// The same, but of the runs only the one that is named, if one is.
    Content,
    /// A view, and the releases that a rollback could go back to.
    Everything,
}

pub fn if_allowed<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(error) if error.is_forbidden() => Ok(None),
        other => other.map(Some),
    }
}

/// `near` gives the list's scope and namespace.
fn add<T: Indexed>(index: &mut PartialIndex, near: &Key, list: Result<Vec<T>, Error>) -> Result<(), Error> {
    if let Some(objects) = if_allowed(list)? {
        index.add_list(near.scope(), near.namespace.as_deref(), objects);
    }
    Ok(())
}

pub async fn one(hub: &Hub, key: &Key, run: Option<&str>, depth: Depth) -> Result<PartialModel, Error> {
    let mut index = PartialIndex::default();
    let (runs, placement) =
        tokio::join!(add_runs(&mut index, hub, key, run, depth), hub.get::<Placement>(key));
    runs?;
    match placement {
        // Its runs must still show and stop.
        Err(error) if error.is_undecodable() && !index.model(key).seen().runs.is_empty() => {}
        placement => add(&mut index, key, placement.map(Vec::from_iter))?,
    }
    let is_whole = matches!(depth, Depth::View | Depth::Content | Depth::Everything);
    if is_whole || depth == Depth::Strategies {
        let (strategies, snapshots) = tokio::join!(
            hub.list_near::<Strategy>(key),
            hub.list_labelled::<ResourceSnapshot>(key, PARENT_PLACEMENT)
        );
        add(&mut index, key, strategies)?;
        add(&mut index, key, snapshots)?;
    }
    if is_whole || depth == Depth::Approvals {
        let requests = relevant_requests(index.model(key).seen(), run);
        add(&mut index, key, summaries::requests_named(hub, requests).await)?;
    }
    if is_whole {
        let everywhere = &Key::default();
        let (bindings, schedules, policies, members) = tokio::join!(
            hub.list_labelled::<Binding>(key, PARENT_PLACEMENT),
            hub.list_labelled::<PolicySnapshot>(key, PARENT_PLACEMENT),
            hub.policies(),
            hub.list_near::<MemberCluster>(everywhere),
        );
        add(&mut index, key, bindings)?;
        add(&mut index, key, schedules)?;
        add(&mut index, everywhere, policies)?;
        add(&mut index, everywhere, members)?;
    }
    let so_far = index.model(key);
    if depth == Depth::Everything && last_good(so_far.seen()).is_none() {
        let rest = so_far.seen().runs.iter().filter(|run| run.status.is_compacted);
        index.add_some(
            summaries::whole::<Run>(hub, &rest.map(|run| &run.metadata).collect::<Vec<_>>()).await?,
        );
    }
    Ok(index.model(key))
}

/// Someone who names a run need not be allowed to list the others, and only a view needs them.
async fn add_runs(
    index: &mut PartialIndex,
    hub: &Hub,
    key: &Key,
    named: Option<&str>,
    depth: Depth,
) -> Result<(), Error> {
    if named.is_none() || depth == Depth::View {
        match runs_of(hub, key, named, depth).await {
            Err(error) if error.is_forbidden() && named.is_some() => {}
            runs => return add(index, key, Ok(runs?)),
        }
    }
    let named: Vec<_> = named.map(|name| key.sibling(name)).into_iter().collect();
    index.add_some(summaries::runs_named(hub, named).await?);
    Ok(())
}

async fn runs_of(hub: &Hub, key: &Key, named: Option<&str>, depth: Depth) -> Result<Vec<Run>, Error> {
    let is_own = |run: &Run| run.spec.placement_name == key.name;
    if matches!(depth, Depth::Runs | Depth::Approvals | Depth::View) {
        // Metadata serves to choose among many runs. A few are sooner read.
        let mut listed = summaries::bare_runs(hub, key).await?;
        listed.retain(is_own);
        let (needed, mut rest): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|run| depth == Depth::View || !run.is_finished());
        if needed.len() <= FEW_RUNS {
            let keys = needed.iter().map(|run| run.metadata.key()).collect();
            rest.extend(summaries::runs_named(hub, keys).await?);
            return Ok(rest);
        }
    }
    let mut listed = summaries::runs(hub, Area::around(key)).await?;
    listed.retain(is_own);
    read_further(hub, listed, named, depth).await
}

/// The runs, with those that the command needs in place of their summaries.
async fn read_further(
    hub: &Hub,
    mut runs: Vec<Run>,
    named: Option<&str>,
    depth: Depth,
) -> Result<Vec<Run>, Error> {
    let mut index = Index::default();
    index.extend(runs.clone());
    let models: Vec<_> = index.placements_with(|_: &Run| true).iter().map(|key| index.model(key)).collect();
    let needed = models.iter().flat_map(|model| needed_runs(model, named, depth));
    let needed: Vec<&Meta> = needed.map(|run| &run.metadata).collect();
    let uids: HashSet<&str> = needed.iter().map(|run| run.uid.as_str()).collect();
    runs.retain(|run| !uids.contains(&*run.metadata.uid));
    runs.extend(summaries::whole::<Run>(hub, &needed).await?);
    Ok(runs)
}

/// `listed` holds summaries, which do not tell an active run from a stopped one.
fn needed_runs<'a>(listed: &'a PlacementModel, named: Option<&str>, depth: Depth) -> Vec<&'a Run> {
    let unfinished = listed.runs.iter().filter(|run| !run.is_finished());
    let mut names: BTreeSet<&str> = unfinished.map(|run| run.metadata.name.as_str()).chain(named).collect();
    let mut more = Vec::new();
    match depth {
        Depth::Runs | Depth::Approvals => {}
        Depth::Strategies | Depth::Content => {
            more.extend(listed.runs.iter().filter(|run| run.spec.strategy_name.is_empty()))
        }
        Depth::View | Depth::Everything => {
            more.extend(listed.relevant_runs(&names.iter().copied().collect::<Vec<_>>()));
            let mut by_age = listed.runs_by_age();
            let newest = by_age.pop();
            // Whether a rollback can be suggested depends on where it would go.
            if newest.is_some_and(|newest| !newest.has_succeeded()) {
                more.extend(by_age.into_iter().rfind(|run| run.has_succeeded()));
            }
            more.extend(newest);
        }
    }
    if depth == Depth::Everything {
        more.extend(since_recent_releases(listed));
    }
    names.extend(more.into_iter().map(|run| run.metadata.name.as_str()));
    names.into_iter().filter_map(|name| listed.runs.get(name)).collect()
}

/// An old run may have been resumed, so releases count as recent by their last write as well as by their age.
fn since_recent_releases(listed: &PlacementModel) -> impl Iterator<Item = &Run> {
    let mut releases = listed.runs_by_age();
    releases.retain(|run| run.has_succeeded());
    let oldest_of_last = |runs: &[&Run]| {
        runs.iter().rev().take(RECENT_RELEASES).map(|run| run.metadata.creation_timestamp).min().flatten()
    };
    let by_age = oldest_of_last(&releases);
    releases.sort_by_cached_key(|run| run.metadata.resource_version.parse::<u64>().ok());
    let since = by_age.min(oldest_of_last(&releases));
    listed.runs.iter().filter(move |run| run.metadata.creation_timestamp >= since)
}

fn relevant_requests(model: &PlacementModel, named: Option<&str>) -> Vec<Key> {
    let shown = named.or(model.current_run().map(|run| run.metadata.name.as_str()));
    let mut requests = Vec::new();
    for run in model.relevant_runs(shown.as_slice()) {
        let names = run.status.frozen_strategy.iter().flat_map(|strategy| request_names(run, strategy));
        requests.extend(names.map(|name| model.key.sibling(&name)));
    }
    requests
}

/// Without a namespace: both scopes, and every namespace, or else the context's. With the fleets come the
/// placements that had to be left out, in words.
pub async fn all(hub: &Hub, namespace: Option<&str>) -> Result<(Vec<PartialModel>, Vec<String>), Error> {
    let mut index = PartialIndex::default();
    let runs = async |hub: &Hub, scope, namespace: Option<&str>| {
        read_further(hub, summaries::runs(hub, Area { scope, namespace }).await?, None, Depth::View).await
    };
    let left_out = add_all(&mut index, hub, namespace, Hub::list_all::<Placement>).await?;
    add_all(&mut index, hub, namespace, runs).await?;
    if_allowed(add_all(&mut index, hub, namespace, Hub::list_all::<Strategy>).await)?;
    if_allowed(add_all(&mut index, hub, namespace, Hub::list_all::<PolicySnapshot>).await)?;
    if_allowed(add_all(&mut index, hub, namespace, Hub::list_all::<Approval>).await)?;
    if_allowed(add_all(&mut index, hub, namespace, Hub::list_all::<Binding>).await)?;
    if_allowed(add_all(&mut index, hub, namespace, Hub::list_all::<ResourceSnapshot>).await)?;
    add(&mut index, &Key::default(), hub.policies().await)?;
    add(&mut index, &Key::default(), hub.list_near::<MemberCluster>(&Key::default()).await)?;
    Ok((index.placements().iter().map(|placement| index.model(placement)).collect(), left_out))
}

/// Returns where the kind may not be listed, and fails if that is everywhere.
async fn add_all<T: Indexed>(
    index: &mut PartialIndex,
    hub: &Hub,
    asked: Option<&str>,
    list_all: impl AsyncFn(&Hub, Scope, Option<&str>) -> Result<Vec<T>, Error>,
) -> Result<Vec<String>, Error> {
    let mut namespace = asked;
    let mut has_cluster_scope = false;
    if namespace.is_none()
        && let Some(objects) = if_allowed(list_all(hub, Scope::Cluster, None).await)?
    {
        index.add_list(Scope::Cluster, None, objects);
        has_cluster_scope = true;
    }
    let mut list = list_all(hub, Scope::Namespaced, namespace).await;
    if namespace.is_none() && list.as_ref().is_err_and(Error::is_forbidden) {
        namespace = Some(hub.default_namespace());
        list = list_all(hub, Scope::Namespaced, namespace).await;
    }
    let list = if has_cluster_scope { if_allowed(list)? } else { Some(list?) };
    let mut left_out: Vec<_> =
        (asked.is_none() && !has_cluster_scope).then(|| T::KIND.plural(Scope::Cluster)).into_iter().collect();
    let plural = T::KIND.plural(Scope::Namespaced);
    match (list, namespace) {
        (None, _) => left_out.push(plural),
        (Some(objects), _) => {
            left_out.extend(
                namespace.filter(|_| asked.is_none()).map(|own| format!("{plural} outside namespace {own}")),
            );
            index.add_list(Scope::Namespaced, namespace, objects);
        }
    }
    Ok(left_out)
}
