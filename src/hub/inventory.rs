//! Reads a hub's fleet objects once, for the commands that judge without a cache.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::discovery::Discovery;
use super::watch::WATCHED;
use super::{Collection, Error, Hub};
use crate::api::kind::{Kind, Scope};
use crate::api::names;
use crate::check::{Inventory, Lookup};

const LISTS_AT_ONCE: usize = 8;

pub enum Extent<'a> {
    Everything,
    /// The member clusters and policies, and what is in these namespaces. `None` is the cluster scope.
    Only(BTreeSet<Option<&'a str>>),
}

impl Extent<'_> {
    fn collections(&self, kind: Kind) -> Vec<Collection> {
        match self {
            Self::Only(namespaces) if kind.scopes().contains(&Scope::Namespaced) => namespaces
                .iter()
                .filter(|namespace| namespace.is_none_or(names::is_dns_label))
                .map(|&namespace| {
                    Collection::of(kind, namespace.map_or(Scope::Cluster, |_| Scope::Namespaced), namespace)
                })
                .collect(),
            _ => kind.scopes().iter().map(|&scope| Collection::of(kind, scope, None)).collect(),
        }
    }
}

pub async fn read(hub: &Hub, extent: &Extent<'_>) -> anyhow::Result<Inventory> {
    let catalog = Discovery::new(hub.clone()).refresh().await?;
    anyhow::ensure!(
        catalog.versions(Kind::Placement.group(), Kind::Placement.name(Scope::Cluster)).next().is_some(),
        "the cluster at {} lacks KubeFleet's CRDs. Point KUBECONFIG at the hub",
        hub.url
    );
    let policies = Some(Kind::RolloutPolicy)
        .filter(|kind| catalog.versions(kind.group(), kind.name(Scope::Cluster)).next().is_some());
    let collections = WATCHED
        .into_iter()
        .chain(policies)
        .flat_map(|kind| extent.collections(kind).into_iter().map(move |each| (kind, each)));
    let lists = stream::iter(collections).map(|(kind, collection)| async move {
        let mut objects: Vec<Box<RawValue>> = Vec::new();
        hub.list_raw(&collection, "", |object| objects.push(object.to_owned())).await?;
        Ok::<_, Error>(Vec::from_iter(objects.into_iter().map(|object| (kind, object))))
    });
    Ok(Inventory {
        objects: lists.buffered(LISTS_AT_ONCE).try_concat().await?,
        catalog: (*catalog).clone(),
        namespaces: HashMap::new(),
    })
}

/// A list in a namespace that does not exist is empty, and no error.
pub async fn look_up_namespace(hub: &Hub, name: &str) -> Result<Lookup, Error> {
    if !names::is_dns_label(name) {
        return Ok(Lookup::Missing);
    }
    match hub.get_in::<IgnoredAny>(&Collection::new("", "v1", "namespaces", None), name).await {
        Ok(Some(_)) => Ok(Lookup::Found),
        Ok(None) => Ok(Lookup::Missing),
        Err(error) if error.is_forbidden() => Ok(Lookup::Forbidden),
        Err(error) => Err(error),
    }
}

pub async fn look_up_namespaces(hub: &Hub, names: BTreeSet<&str>) -> Result<HashMap<String, Lookup>, Error> {
    let lookups = stream::iter(names)
        .map(|name| async move { Ok((name.to_owned(), look_up_namespace(hub, name).await?)) });
    lookups.buffered(LISTS_AT_ONCE).try_collect().await
}
