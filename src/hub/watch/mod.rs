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
use super::freshness::Freshness;
use crate::api::{
    Approval, Binding, Kind, MemberCluster, Placement, PolicySnapshot, ResourceSnapshot, RolloutPolicy, Run,
    Strategy,
};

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

/// The running watches. Dropping this stops them.
#[derive(Default)]
pub struct Watches {
    tasks: JoinSet<()>,
    freshness: Arc<Freshness>,
}

impl Watches {
    pub fn start(hub: &Hub, cache: &Arc<Cache>) -> Self {
        let mut watches = Self { tasks: JoinSet::new(), freshness: Arc::clone(&cache.freshness) };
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
            self.freshness.await_list((T::KIND, scope));
            let reflector = Reflector::<T> {
                hub: hub.clone(),
                cache: Arc::clone(cache),
                freshness: Arc::clone(&self.freshness),
                scope,
                is_optional: !WATCHED.contains(&T::KIND),
                kind: PhantomData,
            };
            self.tasks.spawn(reflector.run());
        }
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
