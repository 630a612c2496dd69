//! Keeps the cache equal to the hub for one kind in one scope, or in one namespace.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::value::RawValue;
use tokio::time::Instant;

use crate::api::{Key, Scope};
use crate::hub::cache::{Cache, Cached};
use crate::hub::changes::{Backoff, Gap, News, follow, identity};
use crate::hub::client::{Collection, Listed};
use crate::hub::freshness::Freshness;
use crate::hub::store::{Arrival, ByNamespace};
use crate::hub::{Hub, Result};
use crate::model::Named;

const LOOK_FOR_CRD_EVERY: Duration = Duration::from_secs(1);
/// Reading one object costs the API server about as much as listing this many.
const LISTED_PER_READ: usize = 20;
const PARALLEL_READS: usize = 8;
/// After that the list starts over, since its version may be one that the hub has lost.
const ATTEMPTS_PER_PAGE: usize = 5;

pub struct Reflector<T> {
    pub hub: Hub,
    pub cache: Arc<Cache>,
    pub freshness: Arc<Freshness>,
    pub scope: Scope,
    /// None is all of them.
    pub namespace: Option<String>,
    /// The hub may lack its CRD.
    pub is_optional: bool,
    pub kind: PhantomData<T>,
}

impl<T: Cached> Reflector<T> {
    pub async fn run(self) {
        let collection = self.collection();
        let mut backoff = Backoff::default();
        let mut gap = None;
        let resource = &collection.label;
        loop {
            let began = Instant::now();
            let version = match self.renew(gap).await {
                Ok(version) => version,
                Err(error) if self.is_optional && error.is_not_found() => {
                    self.sweep(self.cached(), "");
                    self.was_current(began);
                    tokio::time::sleep(LOOK_FOR_CRD_EVERY).await;
                    continue;
                }
                Err(error) => {
                    tracing::warn!(resource, %error, "the list will be restarted");
                    backoff.pause_after(&error).await;
                    continue;
                }
            };
            // Every page shows the hub as it was at the first.
            self.was_current(began);
            if let Some(gap) = gap {
                tracing::info!(resource, ?gap, took = ?began.elapsed(), "listed again");
            }
            gap = Some(follow(&self.hub, &collection, version, &mut backoff, |news| self.take(news)).await);
            if gap == Some(Gap::Rewound) {
                self.freshness.await_list((T::KIND, self.scope));
            }
            backoff.pause().await;
        }
    }

    fn collection(&self) -> Collection {
        Collection::of(T::KIND, self.scope, self.namespace.as_deref())
    }

    fn was_current(&self, at: Instant) {
        self.freshness.was_current((T::KIND, self.scope), at);
    }

    fn cached(&self) -> ByNamespace<T> {
        let mut cached = self.cache.all::<T>();
        cached.retain(|namespace, _| match self.namespace {
            Some(_) => *namespace == self.namespace,
            None => namespace.is_some() == (self.scope == Scope::Namespaced),
        });
        cached
    }

    /// Returns the version to watch from.
    async fn renew(&self, gap: Option<Gap>) -> Result<String> {
        // A hub that was rewound uses its versions a second time, so they cannot be compared.
        if gap == Some(Gap::Expired)
            && let Some(version) = self.read_differences().await?
        {
            return Ok(version);
        }
        self.list().await
    }

    /// Updates objects in place and then sweeps, so that it never holds two copies.
    async fn list(&self) -> Result<String> {
        let collection = self.collection();
        let mut unlisted = self.cached();
        let mut listed = Listed::default();
        loop {
            let store = |object: &RawValue| {
                let key = self.store(object, Arrival::List);
                Named::take_out(&mut unlisted, &key.namespace, &key.name);
            };
            listed = self.page(&collection, &listed, store).await?;
            if listed.is_complete() {
                self.sweep(unlisted, &listed.version);
                return Ok(listed.version);
            }
        }
    }

    /// Lists only metadata, which costs the API server a third as much, and reads the objects that differ.
    /// `None` if so many do that a whole list is cheaper.
    async fn read_differences(&self) -> Result<Option<String>> {
        let collection = self.collection();
        let mut unlisted = self.cached();
        let max_reads = unlisted.values().map(Named::len).sum::<usize>() / LISTED_PER_READ;
        if max_reads == 0 || collection.metadata_only {
            return Ok(None);
        }
        let metadata = Collection { metadata_only: true, ..self.collection() };
        let mut differing = Vec::new();
        let mut listed = Listed::default();
        loop {
            let compare = |object: &RawValue| {
                let (key, version) = identity(object);
                if self.cache.get::<T>(&key).is_some_and(|cached| cached.meta().resource_version == version) {
                    Named::take_out(&mut unlisted, &key.namespace, &key.name);
                } else {
                    differing.push(key);
                }
            };
            listed = self.page(&metadata, &listed, compare).await?;
            if differing.len() > max_reads {
                return Ok(None);
            }
            if listed.is_complete() {
                break;
            }
        }
        let read = |key: Key| async move {
            self.hub.get_in::<Box<RawValue>>(&Collection::around(T::KIND, &key), &key.name).await
        };
        let mut reads = stream::iter(differing).map(read).buffer_unordered(PARALLEL_READS);
        while let Some(stored) = reads.try_next().await? {
            if let Some(object) = stored {
                let key = self.store(&object, Arrival::List);
                Named::take_out(&mut unlisted, &key.namespace, &key.name);
            }
        }
        self.sweep(unlisted, &listed.version);
        Ok(Some(listed.version))
    }

    /// A busy server that refuses one page does not cost us those before it.
    async fn page(
        &self,
        collection: &Collection,
        after: &Listed,
        mut each: impl FnMut(&RawValue),
    ) -> Result<Listed> {
        let mut backoff = Backoff::default();
        for _ in 1..ATTEMPTS_PER_PAGE {
            match self.hub.list_page(collection, after, &mut each).await {
                Err(error) if !error.is_expired() && !error.is_not_found() => {
                    tracing::warn!(resource = collection.label, %error, "the page will be asked for again");
                    backoff.pause_after(&error).await;
                }
                outcome => return outcome,
            }
        }
        self.hub.list_page(collection, after, each).await
    }

    /// Drops the objects that a list at this version lacked.
    fn sweep(&self, unlisted: ByNamespace<T>, version: &str) {
        self.cache.note_watched::<T>(self.scope, version.parse().unwrap_or(0));
        for gone in unlisted.values().flat_map(Named::iter) {
            self.cache.remove::<T>(&gone.meta().key(), None);
        }
    }

    fn take(&self, news: News) {
        match news {
            News::Stored(object) => _ = self.store(object, Arrival::Watch),
            News::Deleted(object) => {
                let (key, seen) = identity(object);
                self.cache.remove::<T>(&key, seen.parse().ok());
            }
            News::Current => self.was_current(Instant::now()),
            News::Interrupted => self.freshness.fell_behind((T::KIND, self.scope)),
        }
    }

    /// An object that does not decode is left out of the cache, and stops nothing.
    fn store(&self, object: &RawValue, arrival: Arrival) -> Key {
        match serde_json::from_str::<T>(object.get()) {
            Ok(decoded) => {
                let stored = decoded.meta().key();
                self.cache.put(decoded, arrival);
                stored
            }
            Err(error) => {
                let (key, _) = identity(object);
                let kind = T::KIND.name(self.scope);
                let error = error.to_string();
                tracing::warn!(kind, object = %key, ?error, "ignoring an unreadable object");
                self.cache.remove::<T>(&key, None);
                key
            }
        }
    }
}
