//! Which runs are read in full. A hub keeps thousands of large ones, so the rest stay summaries.

use std::collections::BTreeSet;

use super::query::{Query, RunsInFull, Wanted};
use crate::api::keys::RESTORES;
use crate::api::{FleetObject, Key, Kind, Meta, StoredRun};
use crate::hub::cache::Cache;
use crate::hub::summaries::{self, Area, FEW_RUNS};
use crate::hub::{Hub, Result};
use crate::model::{Index, Named, PartialModel, PlacementModel, PlacementObjects, request_names};

/// Of the other open runs, so many of the last written are read too: one may just have been resumed.
const LAST_STOPPED: usize = 2;
/// A rollback looks further back only if these do not say where to go.
const RECENT_RELEASES: usize = 10;

impl RunsInFull {
    /// As far as `model` shows. What is then read may call for more.
    pub fn select<'a>(self, model: &'a PlacementModel, named: &[&str]) -> Vec<&'a StoredRun> {
        let history = model.history();
        let last_success = || history.by_creation().rfind(|run| run.has_succeeded());
        let mut runs: Vec<_> =
            model.runs.iter().filter(|run| !run.is_finished() || named.contains(&run.name())).collect();
        match self {
            Self::Relevant => return relevant(model, named),
            Self::Newest(recent) => return newest(model, history.recent(recent).count()),
            Self::Unfinished => {}
            Self::ForNewRun => runs.extend(model.runs.iter().filter(|run| run.strategy_name().is_empty())),
            Self::ForPlan => runs.extend(history.by_creation().rev().take(2).chain(last_success())),
            Self::Shown | Self::ForRollback => {
                runs = history.relevant(&runs.iter().map(|run| run.name()).collect::<Vec<_>>());
                // Whether a rollback can be suggested depends on where it would go.
                runs.extend(history.by_creation().next_back().into_iter().chain(last_success()));
                if self == Self::ForRollback {
                    runs.extend(since_recent_releases(model));
                }
            }
        }
        runs.sort_by_key(|run| run.name());
        runs.dedup_by_key(|run| run.name());
        runs
    }
}

fn last_written(run: &&StoredRun) -> Option<u64> {
    run.metadata().resource_version.parse().ok()
}

fn relevant<'a>(model: &'a PlacementModel, named: &[&str]) -> Vec<&'a StoredRun> {
    let mut runs = model.history().relevant(named);
    let names: BTreeSet<&str> = runs.iter().map(|run| run.name()).collect();
    let mut stopped: Vec<_> =
        model.runs.iter().filter(|run| run.is_open() && !names.contains(run.name())).collect();
    stopped.sort_by_cached_key(last_written);
    runs.extend(stopped.into_iter().rev().take(LAST_STOPPED));
    runs
}

fn newest(model: &PlacementModel, count: usize) -> Vec<&StoredRun> {
    let mut runs = Vec::new();
    let mut unread = 0;
    for run in model.history().by_creation().rev() {
        runs.push(run);
        if run.full().is_none() {
            unread += 1;
        }
        let reached_all = run.full().is_some()
            && run.has_succeeded()
            && !run.clusters_given_up().chain(run.clusters_to_empty()).any(|cluster| cluster.is_given_up());
        if unread == FEW_RUNS || (runs.len() > count && reached_all) {
            break;
        }
    }
    runs
}

/// An old run may have been resumed, so releases count as recent by their last write as well as by their age.
fn since_recent_releases(model: &PlacementModel) -> impl Iterator<Item = &StoredRun> {
    let mut releases: Vec<_> = model.history().by_creation().filter(|run| run.has_succeeded()).collect();
    let oldest_of_last = |runs: &[&StoredRun]| {
        runs.iter().rev().take(RECENT_RELEASES).map(|run| run.created()).min().flatten()
    };
    let by_age = oldest_of_last(&releases);
    releases.sort_by_cached_key(last_written);
    let since = by_age.min(oldest_of_last(&releases));
    model.runs.iter().filter(move |run| run.created() >= since)
}

#[derive(Default)]
pub(super) struct LoadedRuns {
    pub runs: Named<StoredRun>,
    pub archived_runs: Named<StoredRun>,
    /// Every run of the placement is among them, if only as a summary.
    pub has_all: bool,
    /// Of the approval requests to read with them.
    pub request_names: BTreeSet<String>,
}

pub(super) async fn load(hub: &Hub, query: &Query<'_>, wanted: &Wanted<'_>) -> Result<LoadedRuns> {
    if !query.kinds.contains(&Kind::Run) {
        return Ok(LoadedRuns::default());
    }
    if query.runs == RunsInFull::Relevant {
        return read_again(hub, wanted).await;
    }
    let key = &wanted.known.key;
    let named = &wanted.named_runs[..];
    // Someone who names a run need not be allowed to list the others, and only a view needs them.
    let mut listed = None;
    if named.is_empty() || matches!(query.runs, RunsInFull::Shown | RunsInFull::Newest(_)) {
        listed = match list(hub, key, named, query.runs).await {
            Err(error) if error.is_forbidden() && !named.is_empty() && query.runs == RunsInFull::Shown => {
                None
            }
            runs => Some(runs?),
        };
    }
    let has_all = listed.is_some();
    let runs = match listed {
        Some(runs) => runs,
        None => summaries::runs_named(hub, named.iter().map(|name| key.sibling(name)).collect()).await?,
    };
    let model = model_of(key, runs);
    let history = model.history();
    let shown = match query.runs {
        RunsInFull::Newest(recent) => history.recent(recent).collect(),
        _ if named.is_empty() => history.relevant(history.current_run().map(StoredRun::name).as_slice()),
        _ => history.relevant(named),
    };
    Ok(LoadedRuns {
        request_names: shown.into_iter().flat_map(requests_of).collect(),
        runs: model.runs.clone(),
        archived_runs: wanted.known.archived_runs.clone(),
        has_all,
    })
}

fn model_of(placement: &Key, runs: Vec<StoredRun>) -> PlacementModel {
    let mut index = Index::default();
    index.extend(runs);
    index.model(placement)
}

pub(super) fn requests_of(run: &StoredRun) -> Vec<String> {
    let Some(run) = run.full() else { return Vec::new() };
    run.status.frozen_strategy.iter().flat_map(|strategy| request_names(run, strategy)).collect()
}

async fn read_again(hub: &Hub, Wanted { known, named_runs }: &Wanted<'_>) -> Result<LoadedRuns> {
    let mut names: BTreeSet<&str> = named_runs.iter().copied().collect();
    for run in RunsInFull::Relevant.select(known, named_runs) {
        names.insert(run.name());
        if !run.is_initialized() {
            names.extend(run.metadata().annotation(RESTORES));
        }
    }
    // Requests are found by name, as a run controller finds them. Their labels can be edited.
    let theirs = known.approvals.iter().filter(|request| names.contains(&*request.spec.run));
    let mut request_names: BTreeSet<_> = theirs.map(|request| request.metadata.name.clone()).collect();
    let mut objects = PlacementObjects::clone(known);
    for name in &names {
        objects.remove_run(name);
    }
    let PlacementObjects { mut runs, archived_runs, .. } = objects;
    for run in summaries::runs_named(hub, names.iter().map(|name| known.key.sibling(name)).collect()).await? {
        if run.placement_name() == Some(&known.key.name) {
            request_names.extend(requests_of(&run));
            runs.insert(run);
        }
    }
    Ok(LoadedRuns { runs, archived_runs, has_all: true, request_names })
}

async fn list(hub: &Hub, placement: &Key, named: &[&str], in_full: RunsInFull) -> Result<Vec<StoredRun>> {
    let area = Area::around(placement);
    let is_own = |run: &StoredRun| run.placement_name() == Some(&placement.name);
    let mut listed = match in_full {
        RunsInFull::Newest(_) => summaries::runs(hub, area).await?,
        _ => summaries::unarchived_runs(hub, area).await?,
    };
    listed.retain(is_own);
    if in_full == RunsInFull::Shown && listed.len() <= FEW_RUNS {
        listed = read_in_full(hub, &listed).await?;
    }
    let archived = named.iter().filter(|name| !listed.iter().any(|run| run.name() == **name));
    let archived = summaries::runs_named(hub, archived.map(|name| placement.sibling(name)).collect()).await?;
    listed.extend(archived.into_iter().filter(is_own));
    let runs = complete(hub, listed, named, in_full).await?;

    if in_full != RunsInFull::Unfinished || runs.iter().any(StoredRun::is_going_on) {
        return Ok(runs);
    }
    // Someone wants to stop something. It may be an archived run that was resumed while fleetgate was down.
    let mut listed = summaries::runs(hub, area).await?;
    listed.retain(is_own);
    complete(hub, listed, named, in_full).await
}

/// The runs, which may be of many placements, with those that are wanted in place of their summaries.
pub(super) async fn complete(
    hub: &Hub,
    listed: Vec<StoredRun>,
    named: &[&str],
    in_full: RunsInFull,
) -> Result<Vec<StoredRun>> {
    let mut index = Index::default();
    index.extend(listed);
    loop {
        let mut unread = Vec::new();
        for placement in index.placements_with(|_: &StoredRun| true) {
            let model = index.model(&placement);
            unread.extend(
                in_full.select(&model, named).into_iter().filter(|run| run.full().is_none()).cloned(),
            );
        }
        if unread.is_empty() {
            return Ok(index.into_runs());
        }
        for summary in &unread {
            index.remove(summary);
        }
        index.extend(read_in_full(hub, &unread).await?);
    }
}

async fn read_in_full<'a>(
    hub: &Hub,
    summaries: impl IntoIterator<Item = &'a StoredRun>,
) -> Result<Vec<StoredRun>> {
    let summaries: Vec<&Meta> = summaries.into_iter().map(StoredRun::metadata).collect();
    summaries::whole(hub, &summaries).await
}

/// Reads in full the runs that are only summaries, and the archived ones.
pub async fn every_run(hub: &Hub, model: &mut PartialModel) -> Result<()> {
    let known = model.seen();
    let mut unread = summaries::runs(hub, Area::around(&known.key)).await?;
    unread
        .retain(|run| run.placement_name() == Some(&known.key.name) && known.full_run(run.name()).is_none());
    for run in read_in_full(hub, &unread).await? {
        model.add_run(run);
    }
    Ok(())
}

/// Every run of these areas, for a question about many placements. Those that pass `is_needed` are in full, as
/// are any others that the cache has as they are stored.
pub async fn runs_across(
    hub: &Hub,
    cache: &Cache,
    areas: &[Area<'_>],
    is_needed: impl Fn(&StoredRun) -> bool,
) -> Result<Index> {
    let mut index = Index::default();
    let mut unread = Vec::new();
    for &area in areas {
        for summary in summaries::runs(hub, area).await? {
            let cached = cache.get::<StoredRun>(&summary.metadata().key());
            match cached.filter(|it| it.metadata().resource_version == summary.metadata().resource_version) {
                Some(cached) => index.insert(cached),
                None if is_needed(&summary) => unread.push(summary),
                None => index.insert::<StoredRun>(summary.into()),
            }
        }
    }
    index.extend(read_in_full(hub, &unread).await?);
    Ok(index)
}

/// At least the unarchived runs that pass `is_needed`, one of which may just have been admitted. No run has to be listed
/// while a current cache holds as many as etcd does.
pub async fn runs_near(
    hub: &Hub,
    cache: &Cache,
    is_current: bool,
    near: &Key,
    is_needed: impl Fn(&StoredRun) -> bool,
) -> Result<Index> {
    let area = Area::around(near);
    let cached = cache.all::<StoredRun>().remove(&near.namespace).unwrap_or_default();
    let needed: Vec<_> = cached.iter().filter(|run| is_needed(run) && !run.is_archived()).collect();
    let is_enough = is_current
        && needed.len() <= FEW_RUNS
        && summaries::count(hub, Kind::Run, area).await? == cached.len();
    if !is_enough {
        return runs_across(hub, cache, &[area], is_needed).await;
    }
    let mut index = Index::default();
    index.extend(read_in_full(hub, needed).await?);
    Ok(index)
}
