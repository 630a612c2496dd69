//! Reads a hub's fleet objects once, for the commands that judge without a cache.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;

use super::discovery::Discovery;
use super::load::RunsInFull;
use super::summaries::{self, Area};
use super::watch::WATCHED;
use super::{Collection, Hub, Result};
use crate::api::{FleetObject, Key, Kind, Scope, StoredRun, names};
use crate::check::{Inventory, Lookup};
use crate::model::{PlacementModel, PlacementObjects};

const LISTS_AT_ONCE: usize = 8;

pub enum Extent<'a> {
    Everything,
    /// The member clusters and policies, and what is in these namespaces. `None` is the cluster scope.
    Only(BTreeSet<Option<&'a str>>),
    /// The same for a new run of one placement: of runs only its unfinished ones and its last release, and
    /// no approval request.
    NewRun(BTreeSet<Option<&'a str>>, &'a Key),
}

impl Extent<'_> {
    fn collections(&self, kind: Kind) -> Vec<Collection> {
        match self {
            Self::NewRun(..) if matches!(kind, Kind::Run | Kind::Approval) => Vec::new(),
            Self::Only(namespaces) | Self::NewRun(namespaces, _)
                if kind.scopes().contains(&Scope::Namespaced) =>
            {
                let valid = namespaces.iter().filter(|namespace| namespace.is_none_or(names::is_dns_label));
                let scope = |namespace: Option<&str>| namespace.map_or(Scope::Cluster, |_| Scope::Namespaced);
                valid.map(|&namespace| Collection::of(kind, scope(namespace), namespace)).collect()
            }
            _ => kind.scopes().iter().map(|&scope| Collection::of(kind, scope, None)).collect(),
        }
    }
}

pub async fn read(hub: &Hub, extent: &Extent<'_>) -> anyhow::Result<Inventory> {
    let catalog = Discovery::new(hub.clone()).refresh().await?;
    let is_served = |kind: Kind| catalog.versions(kind.group(), kind.name(Scope::Cluster)).next().is_some();
    if !is_served(Kind::Placement) {
        anyhow::bail!("the cluster at {} lacks KubeFleet's CRDs. Point KUBECONFIG at the hub", hub.url);
    }
    let mut lists = Vec::new();
    for kind in WATCHED.into_iter().chain([Kind::RolloutPolicy].into_iter().filter(|&kind| is_served(kind))) {
        lists.extend(extent.collections(kind).into_iter().map(|collection| async move {
            let mut objects = Vec::new();
            let listed =
                hub.list_raw(&collection, "", |object| objects.push((kind, object.to_owned()))).await;
            (collection.label, listed.map(|_| objects))
        }));
    }
    let mut objects = Vec::new();
    let mut forbidden = BTreeSet::new();
    for (label, list) in stream::iter(lists).buffered(LISTS_AT_ONCE).collect::<Vec<_>>().await {
        match list {
            Err(error) if error.is_forbidden() => _ = forbidden.insert(label),
            list => objects.extend(list?),
        }
    }
    if let Extent::NewRun(_, placement) = extent {
        let mut runs: Vec<StoredRun> = match summaries::unarchived_runs(hub, Area::around(placement)).await {
            Err(error) if error.is_forbidden() => {
                forbidden.insert(Kind::Run.plural(placement.scope()));
                Vec::new()
            }
            runs => runs?,
        };
        runs.retain(|run| run.placement_name() == Some(&placement.name));
        let listed = PlacementModel::from(PlacementObjects {
            runs: runs.into_iter().collect(),
            ..PlacementObjects::default()
        });
        let wanted: Vec<_> =
            RunsInFull::ForPlan.select(&listed, &[]).into_iter().map(StoredRun::metadata).collect();
        let runs = summaries::whole(hub, &wanted).await?;
        objects.extend(runs.into_iter().map(|run| (Kind::Run, run)));
    }
    anyhow::ensure!(
        forbidden.is_empty(),
        "you lack the permission to list each of these:\n  {}",
        forbidden.into_iter().collect::<Vec<_>>().join("\n  ")
    );
    Ok(Inventory { objects, catalog: (*catalog).clone(), namespaces: HashMap::new() })
}

/// Lists cannot tell, because one in a namespace that does not exist is simply empty.
pub async fn look_up_namespace(hub: &Hub, name: &str) -> Result<Lookup> {
    if !names::is_dns_label(name) {
        return Ok(Lookup::Missing);
    }
    match hub.read::<Namespace>(None, name).await {
        Ok(Some(_)) => Ok(Lookup::Found),
        Ok(None) => Ok(Lookup::Missing),
        Err(error) if error.is_forbidden() => Ok(Lookup::Forbidden),
        Err(error) => Err(error),
    }
}

pub async fn look_up_namespaces(hub: &Hub, names: BTreeSet<&str>) -> Result<HashMap<String, Lookup>> {
    let lookups = stream::iter(names)
        .map(|name| async move { Ok((name.to_owned(), look_up_namespace(hub, name).await?)) });
    lookups.buffered(LISTS_AT_ONCE).try_collect().await
}
