//! The watches that feed the cache.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::cache::{Cache, Cached};
use super::changes::{Change, RETRY_DELAY, identity, watch_once};
use super::client::Collection;
use super::store::Arrival;
use super::{Hub, OrMissing, Result};
use crate::api::{
    Approval, Binding, Key, Kind, MemberCluster, Placement, PolicySnapshot, ResourceSnapshot, RolloutPolicy,
    Run, Scope, Strategy,
};
use crate::fleet::Named;

/// The kinds that a hub must have. Policies are watched too, once their CRD is installed.
pub const WATCHED: [Kind; 8] = [
    Kind::Placement,
    Kind::Strategy,
    Kind::Run,
    Kind::Approval,
    Kind::Binding,
    Kind::PolicySnapshot,
    Kind::ResourceSnapshot,
    Kind::MemberCluster,
];

/// Older than this, the cache is stale: a healthy watch is renewed sooner.
pub const STALE_AFTER: Duration = Duration::from_secs(40);

/// When each resource was last known to be current; `None` before its first list.
type Heard = HashMap<(Kind, Scope), Option<Instant>>;

/// The running watches. Dropping this stops them.
pub struct Watches {
    tasks: JoinSet<()>,
    heard: watch::Sender<Heard>,
}

impl Watches {
    pub fn start(hub: &Hub, cache: &Arc<Cache>) -> Self {
        let mut watches = Self { tasks: JoinSet::new(), heard: watch::Sender::default() };
        watches.add::<Placement>(hub, cache);
        watches.add::<Strategy>(hub, cache);
        watches.add::<Run>(hub, cache);
        watches.add::<Approval>(hub, cache);
        watches.add::<Binding>(hub, cache);
        watches.add::<PolicySnapshot>(hub, cache);
        watches.add::<ResourceSnapshot>(hub, cache);
        watches.add::<MemberCluster>(hub, cache);
        watches.add::<RolloutPolicy>(hub, cache);
        watches
    }

    fn add<T: Cached>(&mut self, hub: &Hub, cache: &Arc<Cache>) {
        for &scope in T::KIND.scopes() {
            self.heard.send_modify(|heard| heard.extend([((T::KIND, scope), None)]));
            let reflector =
                Reflector { hub: hub.clone(), cache: Arc::clone(cache), scope, heard: self.heard.clone() };
            self.tasks.spawn(reflector.run::<T>());
        }
    }

    pub async fn synced(&self) {
        // The sender is ours, so the channel cannot close.
        let _ = self.heard.subscribe().wait_for(|heard| heard.values().all(Option::is_some)).await;
    }

    /// How long ago the stalest resource was known to be current.
    pub fn age(&self) -> Duration {
        let age = |heard: &Option<Instant>| heard.map_or(Duration::MAX, |at| at.elapsed());
        self.heard.borrow().values().map(age).max().unwrap_or_default()
    }
}

/// Keeps the cache equal to the hub for one kind in one scope.
struct Reflector {
    hub: Hub,
    cache: Arc<Cache>,
    scope: Scope,
    heard: watch::Sender<Heard>,
}

impl Reflector {
    async fn run<T: Cached>(self) {
        let collection = Collection::of(T::KIND, self.scope, None);
        let mut version = None;
        loop {
            let outcome = match version {
                None => self.list::<T>(&collection).await.map(|listed| version = listed),
                Some(_) => watch_once(&self.hub, &collection, &mut version, |it| self.take::<T>(it)).await,
            };
            if let Err(error) = outcome {
                tracing::warn!(resource = T::KIND.plural(self.scope), %error, "the watch will be restarted");
                // The next server to answer may be too far ahead to resume from, or restored from a backup.
                version = None;
                tokio::time::sleep(RETRY_DELAY.mul_f64(0.5 + fastrand::f64())).await;
            }
        }
    }

    fn hear(&self, kind: Kind) {
        let watch = (kind, self.scope);
        self.heard.send_if_modified(|heard| heard.insert(watch, Some(Instant::now())) == Some(None));
    }

    /// Updates objects in place and then sweeps, so that it never holds two copies. Returns the list's
    /// version, or after a pause, `None` if an optional kind is not installed.
    async fn list<T: Cached>(&self, collection: &Collection) -> Result<Option<String>> {
        let mut unlisted = self.cache.all::<T>();
        unlisted.retain(|namespace, _| namespace.is_some() == (self.scope == Scope::Namespaced));
        let store = |object: &RawValue| {
            let key = self.store::<T>(object, Arrival::List);
            Named::take_out(&mut unlisted, &key.namespace, &key.name);
        };
        let listed = self.hub.list_raw(collection, "", store).await;
        let version = if WATCHED.contains(&T::KIND) { Some(listed?) } else { listed.or_missing()? };
        let watched_to = version.as_ref().and_then(|version| version.parse().ok());
        self.cache.note_watched::<T>(self.scope, watched_to.unwrap_or(0));
        for gone in unlisted.values().flat_map(Named::iter) {
            self.cache.remove::<T>(&gone.meta().key(), None);
        }
        self.hear(T::KIND);
        if version.is_none() {
            tokio::time::sleep(RETRY_DELAY).await;
        }
        Ok(version)
    }

    fn take<T: Cached>(&self, change: Option<(Change, &RawValue)>) {
        match change {
            Some((Change::Deleted, object)) => {
                let (key, seen) = identity(object);
                self.cache.remove::<T>(&key, seen.parse().ok());
            }
            Some((_, object)) => _ = self.store::<T>(object, Arrival::Watch),
            None => {}
        }
        self.hear(T::KIND);
    }

    /// An object that does not decode is left out of the cache, and stops nothing.
    fn store<T: Cached>(&self, object: &RawValue, arrival: Arrival) -> Key {
        match serde_json::from_str::<T>(object.get()) {
            Ok(decoded) => {
                let stored = decoded.meta().key();
                self.cache.put(decoded, arrival);
                stored
            }
            Err(error) => {
                let (key, _) = identity(object);
                let (kind, error) = (T::KIND.name(self.scope), error.to_string());
                tracing::warn!(kind, object = %key, ?error, "ignoring an unreadable object");
                self.cache.remove::<T>(&key, None);
                key
            }
        }
    }
}
