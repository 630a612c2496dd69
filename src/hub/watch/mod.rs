//! The watches that feed the cache.

mod reflector;
#[cfg(test)]
mod tests;

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::Hub;
use super::cache::{Cache, Cached};
use super::freshness::{Freshness, Resource};
use crate::api::{
    Approval, Binding, Kind, MemberCluster, OverrideSnapshotMeta, Placement, PolicySnapshot,
    ResourceSnapshot, RolloutPolicy, StoredRun, Strategy,
};
use crate::model::Coverage;
use reflector::Reflector;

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

const POLL: Duration = Duration::from_millis(100);

/// Every kind that is cached, in each of its scopes.
pub(super) fn resources() -> impl Iterator<Item = Resource> {
    let kinds = WATCHED.into_iter().chain([Kind::RolloutPolicy]);
    kinds.flat_map(|kind| kind.scopes().iter().map(move |&scope| (kind, scope)))
}

/// The running watches. Dropping this stops them.
#[derive(Default)]
pub struct Watches {
    tasks: JoinSet<()>,
    freshness: Arc<Freshness>,
}

impl Watches {
    pub fn start(hub: &Hub, cache: &Arc<Cache>) -> Self {
        let mut watches = Self { tasks: JoinSet::new(), freshness: Arc::clone(&cache.freshness) };
        for (kind, scope) in resources() {
            watches.add(hub, cache, &Coverage { kind, scope, namespace: None });
        }
        watches
    }

    /// Only the leader needs these, and keeps them in a cache of their own.
    pub fn of_override_snapshots(hub: &Hub, cache: &Arc<Cache>) -> Self {
        let mut watches = Self::default();
        for &scope in Kind::OverrideSnapshot.scopes() {
            watches.add(hub, cache, &Coverage { kind: Kind::OverrideSnapshot, scope, namespace: None });
        }
        watches
    }

    /// One watch, whose freshness is kept apart from the cache's.
    pub(super) fn only(hub: &Hub, cache: &Arc<Cache>, list: &Coverage) -> Self {
        let mut watches = Self::default();
        watches.add(hub, cache, list);
        watches
    }

    fn add(&mut self, hub: &Hub, cache: &Arc<Cache>, list: &Coverage) {
        match list.kind {
            Kind::Placement => self.spawn::<Placement>(hub, cache, list),
            Kind::Strategy => self.spawn::<Strategy>(hub, cache, list),
            Kind::Run => self.spawn::<StoredRun>(hub, cache, list),
            Kind::Approval => self.spawn::<Approval>(hub, cache, list),
            Kind::Binding => self.spawn::<Binding>(hub, cache, list),
            Kind::PolicySnapshot => self.spawn::<PolicySnapshot>(hub, cache, list),
            Kind::ResourceSnapshot => self.spawn::<ResourceSnapshot>(hub, cache, list),
            Kind::OverrideSnapshot => self.spawn::<OverrideSnapshotMeta>(hub, cache, list),
            Kind::MemberCluster => self.spawn::<MemberCluster>(hub, cache, list),
            Kind::RolloutPolicy => self.spawn::<RolloutPolicy>(hub, cache, list),
            // These are read on demand, and the cache has no place for them.
            Kind::Override | Kind::Envelope | Kind::Budget | Kind::Eviction => {}
        }
    }

    fn spawn<T: Cached>(&mut self, hub: &Hub, cache: &Arc<Cache>, list: &Coverage) {
        self.freshness.await_list((T::KIND, list.scope));
        let reflector = Reflector::<T> {
            hub: hub.clone(),
            cache: Arc::clone(cache),
            freshness: Arc::clone(&self.freshness),
            scope: list.scope,
            namespace: list.namespace.clone(),
            is_optional: !WATCHED.contains(&T::KIND),
            kind: PhantomData,
        };
        self.tasks.spawn(reflector.run());
    }

    /// Whether the resource has yet to be listed, or its watch has broken and not caught up.
    pub(super) fn is_behind(&self, resource: Resource) -> bool {
        self.freshness.is_behind(resource)
    }

    /// Whether every resource has been listed, and none has fallen far behind since.
    pub fn is_current(&self) -> bool {
        self.freshness.is_current()
    }

    /// The `spared` kinds may be stale.
    pub async fn until_current(&self, spared: &[Kind]) {
        while !self.freshness.is_current_but_for(spared) {
            tokio::time::sleep(POLL).await;
        }
    }

    pub async fn until_stale(&self, spared: &[Kind]) {
        while self.freshness.is_current_but_for(spared) {
            tokio::time::sleep(POLL).await;
        }
    }

    /// How long ago the stalest resource was known to be current, or watching began.
    pub fn age(&self) -> Duration {
        self.freshness.age()
    }
}
