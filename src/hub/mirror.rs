//! A cache of as much of a hub as a person may watch, and how far it can be trusted.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use parking_lot::Mutex;

use super::access::may_watch;
use super::cache::Cache;
use super::client::MetadataOnly;
use super::watch::{self, WATCHED, Watches};
use super::{Collection, Error, Hub, OrMissing, Result};
use crate::api::{FleetObject, Key, Kind, Meta, Placement, Scope, StoredRun};
use crate::model::{Coverage, PartialModel};
use crate::text::listed;

/// Each namespace that is watched by itself takes seven watches.
const MAX_NAMESPACES: usize = 25;
const PARALLEL_QUESTIONS: usize = 8;
/// A watch whose connection is silently lost takes up to 25 s to notice, so the hub is also asked directly.
const PROBE_EVERY: Duration = Duration::from_secs(2);
const PROBE_DEADLINE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(100);

pub struct Mirror {
    hub: Hub,
    cache: Arc<Cache>,
    lists: Vec<Coverage>,
    /// One for each list.
    watches: Vec<Watches>,
    contact: Mutex<Contact>,
    /// The placements that it lacks for want of permission, in words.
    pub left_out: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Contact {
    /// When the mirror was last known to be current. None until the hub has been read once.
    pub current_at: Option<Timestamp>,
    /// Changes since then may be missing.
    pub is_behind: bool,
    /// Why the hub did not answer the last probe.
    pub fault: Option<Error>,
}

impl Mirror {
    /// With a namespace, it leaves out the others and the cluster-scoped placements.
    pub async fn start(hub: &Hub, only: Option<&str>) -> Result<Self> {
        let lists = allowed_lists(hub, only).await?;
        let cache = Arc::new(Cache::for_people());
        Ok(Self {
            hub: hub.clone(),
            watches: lists.iter().map(|list| Watches::only(hub, &cache, list)).collect(),
            left_out: left_out(&lists, only),
            contact: Mutex::default(),
            cache,
            lists,
        })
    }

    /// Those that are stored, and those that a run names.
    pub fn placements(&self) -> BTreeSet<Key> {
        let named = self.cache.placements_with(|_: &StoredRun| true);
        self.cache.keys::<Placement>().into_iter().chain(named).collect()
    }

    pub fn model(&self, placement: &Key) -> PartialModel {
        PartialModel::covered_by(self.cache.model(placement), &self.lists)
    }

    pub fn placement_of(&self, run: &Key) -> Option<Key> {
        self.cache.get::<StoredRun>(run)?.placement_key()
    }

    /// Whether the objects of this kind in the scope and namespace of `near` are watched.
    pub fn covers(&self, kind: Kind, near: &Key) -> bool {
        self.lists.iter().any(|list| list.kind == kind && list.includes(near))
    }

    pub fn contact(&self) -> Contact {
        self.contact.lock().clone()
    }

    /// Keeps [`Self::contact`] true. It never returns.
    pub async fn monitor(&self) {
        loop {
            let began = Timestamp::now();
            let fault = self.probe().await.err();
            let is_behind = fault.is_some() || self.lagging().is_some();
            let current_at = if is_behind { self.contact().current_at } else { Some(began) };
            let is_loading = current_at.is_none() && fault.is_none();
            *self.contact.lock() = Contact { current_at, is_behind, fault };
            // The first page need not wait for the next probe.
            let loaded = async {
                while !is_loading || self.lagging().is_some() {
                    tokio::time::sleep(POLL).await;
                }
            };
            let _ = tokio::time::timeout(PROBE_EVERY, loaded).await;
        }
    }

    fn lagging(&self) -> Option<&Coverage> {
        let mut watched = self.lists.iter().zip(&self.watches);
        let (list, _) =
            watched.find(|(list, it)| it.is_behind((list.kind, list.scope)) || !it.is_current())?;
        Some(list)
    }

    /// Asks for a list that lags, if one does, so that the error is the one that its watch has met.
    async fn probe(&self) -> Result<()> {
        let Some(list) = self.lagging().or(self.lists.first()) else { return Ok(()) };
        let collection = Collection::of(list.kind, list.scope, list.namespace.as_deref());
        let answer = tokio::time::timeout(PROBE_DEADLINE, self.hub.current_version(&collection)).await;
        let answer =
            answer.map_err(|_| Error::silent(&format!("list {}", collection.label), PROBE_DEADLINE))?;
        if WATCHED.contains(&list.kind) { answer.map(drop) } else { answer.or_missing().map(drop) }
    }
}

/// The widest lists of each kind that the user may watch.
async fn allowed_lists(hub: &Hub, only: Option<&str>) -> Result<Vec<Coverage>> {
    let namespaces = match only {
        Some(namespace) => vec![namespace.to_owned()],
        None => own_namespaces(hub).await?,
    };
    let of_resource = async |(kind, scope): (Kind, Scope)| {
        let whole = Coverage { kind, scope, namespace: None };
        let is_wanted = only.is_none() || kind.scopes() == [Scope::Cluster];
        if is_wanted && may_watch(hub, &whole).await? {
            return Ok(vec![whole]);
        }
        let within = namespaces.iter().filter(|_| scope == Scope::Namespaced);
        allowed(hub, kind, within.cloned(), MAX_NAMESPACES).await
    };
    Ok(futures::future::try_join_all(watch::resources().map(of_resource)).await?.concat())
}

/// Where to try a kind that may not be watched everywhere: in the context's namespace, and for someone who
/// may list namespaces, in those whose placements they may watch.
async fn own_namespaces(hub: &Hub) -> Result<Vec<String>> {
    let mut own = vec![hub.default_namespace().to_owned()];
    if may_watch(hub, &Coverage { kind: Kind::Placement, scope: Scope::Namespaced, namespace: None }).await? {
        return Ok(own);
    }
    let namespaces = Collection { metadata_only: true, ..Collection::built_in::<Namespace>(None) };
    let stored = match hub.list_whole::<MetadataOnly<Meta>>(&namespaces, "").await {
        Err(error) if error.is_forbidden() => Vec::new(),
        stored => stored?,
    };
    let others = stored.into_iter().map(|it| it.metadata.name).filter(|name| name != hub.default_namespace());
    let lists = allowed(hub, Kind::Placement, others, MAX_NAMESPACES - 1).await?;
    own.extend(lists.into_iter().filter_map(|list| list.namespace));
    Ok(own)
}

/// The kind's lists in the first `limit` of these namespaces where it may be watched.
async fn allowed(
    hub: &Hub,
    kind: Kind,
    namespaces: impl Iterator<Item = String>,
    limit: usize,
) -> Result<Vec<Coverage>> {
    let ask = async |namespace| {
        let list = Coverage { kind, scope: Scope::Namespaced, namespace: Some(namespace) };
        Ok(may_watch(hub, &list).await?.then_some(list))
    };
    let answers = stream::iter(namespaces).map(ask).buffered(PARALLEL_QUESTIONS);
    answers.try_filter_map(async |list| Ok(list)).take(limit).try_collect().await
}

fn left_out(lists: &[Coverage], only: Option<&str>) -> Vec<String> {
    let mut left_out = Vec::new();
    for scope in [Scope::Cluster, Scope::Namespaced] {
        let plural = Kind::Placement.plural(scope);
        let own: Vec<_> =
            lists.iter().filter(|list| list.kind == Kind::Placement && list.scope == scope).collect();
        let namespaces = listed(own.iter().filter_map(|list| list.namespace.as_ref()));
        if own.is_empty() && (only.is_none() || scope == Scope::Namespaced) {
            left_out.push(plural);
        } else if only.is_none() && !namespaces.is_empty() {
            left_out.push(format!("{plural} outside {namespaces}"));
        }
    }
    left_out
}
