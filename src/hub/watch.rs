//! The watches that feed the cache.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::ObjectMeta;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::Hub;
use super::cache::{Cache, Cached};
use super::store::Source;
use crate::api::approval::Approval;
use crate::api::binding::Binding;
use crate::api::cluster::MemberCluster;
use crate::api::kind::{Kind, STORAGE_VERSION, Scope};
use crate::api::meta::Key;
use crate::api::placement::Placement;
use crate::api::run::Run;
use crate::api::snapshot::{PolicySnapshot, ResourceSnapshot};
use crate::api::strategy::Strategy;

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

/// The server ends each watch after this long, so one that stays open much longer is known to be dead.
const WATCH_SECONDS: u32 = 60;
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// The running watches. Dropping this stops them.
pub struct Watches {
    tasks: JoinSet<()>,
    /// The resources whose first list is not in yet.
    unsynced: watch::Sender<BTreeSet<String>>,
}

impl Watches {
    pub fn start(hub: &Hub, cache: &Arc<Cache>) -> Self {
        let mut watches = Self { tasks: JoinSet::new(), unsynced: watch::Sender::default() };
        watches.add::<Placement>(hub, cache);
        watches.add::<Strategy>(hub, cache);
        watches.add::<Run>(hub, cache);
        watches.add::<Approval>(hub, cache);
        watches.add::<Binding>(hub, cache);
        watches.add::<PolicySnapshot>(hub, cache);
        watches.add::<ResourceSnapshot>(hub, cache);
        watches.add::<MemberCluster>(hub, cache);
        watches
    }

    fn add<T: Cached>(&mut self, hub: &Hub, cache: &Arc<Cache>) {
        for &scope in T::KIND.scopes() {
            self.unsynced.send_if_modified(|unsynced| unsynced.insert(T::KIND.plural(scope)));
            self.tasks.spawn(follow::<T>(hub.clone(), Arc::clone(cache), scope, self.unsynced.clone()));
        }
    }

    pub async fn synced(&self) {
        // The sender is ours, so the channel cannot close.
        let _ = self.unsynced.subscribe().wait_for(BTreeSet::is_empty).await;
    }
}

async fn follow<T: Cached>(
    hub: Hub,
    cache: Arc<Cache>,
    scope: Scope,
    unsynced: watch::Sender<BTreeSet<String>>,
) {
    let resource = T::KIND.plural(scope);
    let api = Api::<Watched<T>>::all_with(hub.client(), &scope);
    let mut events = watcher::watcher(api, watcher::Config::default().timeout(WATCH_SECONDS)).boxed();
    // A relist updates objects in place and then sweeps, so that it never holds two copies.
    let mut unlisted = HashSet::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => {
                unlisted = cache.keys::<T>(scope).into_iter().collect();
                cache.note_watched::<T>(scope, 0);
            }
            Ok(Event::InitApply(watched)) => {
                unlisted.remove(&watched.key());
                watched.store(&cache, Source::List);
            }
            Ok(Event::InitDone) => {
                std::mem::take(&mut unlisted).iter().for_each(|key| cache.remove::<T>(key, None));
                unsynced.send_if_modified(|unsynced| unsynced.remove(&resource));
            }
            Ok(Event::Apply(watched)) => {
                cache.note_watched::<T>(scope, watched.version());
                watched.store(&cache, Source::Watch);
            }
            Ok(Event::Delete(watched)) => {
                cache.note_watched::<T>(scope, watched.version());
                cache.remove::<T>(&watched.key(), Some(watched.version()));
            }
            Err(error) => {
                tracing::warn!(resource, %error, "watch failed; retrying");
                tokio::time::sleep(RETRY_DELAY.mul_f64(0.5 + fastrand::f64())).await;
            }
        }
    }
}

/// An object from a watch. Decoding it never fails, so one bad object cannot stop the stream.
#[derive(Clone, Debug)]
struct Watched<T> {
    identity: ObjectMeta,
    object: Result<T, String>,
}

impl<T: Cached> Watched<T> {
    fn key(&self) -> Key {
        Key {
            namespace: self.identity.namespace.clone(),
            name: self.identity.name.clone().unwrap_or_default(),
        }
    }

    fn version(&self) -> u64 {
        self.identity.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
    }

    fn store(self, cache: &Cache, source: Source) {
        let key = self.key();
        match self.object {
            Ok(object) => cache.put(object, source),
            Err(error) => {
                tracing::warn!(kind = T::KIND.name(key.scope()), object = %key, ?error, "ignoring an unreadable object");
                cache.remove::<T>(&key, None);
            }
        }
    }
}

impl<'de, T: Cached> Deserialize<'de> for Watched<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        Ok(match serde_json::from_str::<T>(raw.get()) {
            Ok(object) => {
                let meta = object.meta();
                let identity = ObjectMeta {
                    name: Some(meta.name.clone()),
                    namespace: meta.namespace.clone(),
                    resource_version: Some(meta.resource_version.clone()),
                    ..ObjectMeta::default()
                };
                Self { identity, object: Ok(object) }
            }
            Err(error) => {
                #[derive(Default, Deserialize)]
                struct Header {
                    metadata: ObjectMeta,
                }
                let header: Header = serde_json::from_str(raw.get()).unwrap_or_default();
                Self { identity: header.metadata, object: Err(error.to_string()) }
            }
        })
    }
}

impl<T: Cached> Resource for Watched<T> {
    type DynamicType = Scope;
    type Scope = kube::core::DynamicResourceScope;

    fn kind(scope: &Scope) -> Cow<'_, str> {
        T::KIND.name(*scope).into()
    }

    fn group(_: &Scope) -> Cow<'_, str> {
        T::KIND.group().into()
    }

    fn version(_: &Scope) -> Cow<'_, str> {
        STORAGE_VERSION.into()
    }

    fn plural(scope: &Scope) -> Cow<'_, str> {
        T::KIND.plural(*scope).into()
    }

    fn metadata_api() -> bool {
        T::KIND == Kind::ResourceSnapshot
    }

    fn meta(&self) -> &ObjectMeta {
        &self.identity
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.identity
    }
}
