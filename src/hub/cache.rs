//! The indexed cache of a hub, and the news of each change to it.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use tokio::sync::broadcast;

use super::freshness::Freshness;
use super::projection::Projector;
use super::store::{Arrival, ByNamespace, Store};
use crate::api::{
    Approval, Binding, FleetObject, Key, Kind, MemberCluster, OverrideSnapshotMeta, Placement,
    PolicySnapshot, ResourceSnapshot, RolloutPolicy, Scope, StoredRun, Strategy,
};
use crate::model::{Index, Indexed, Named, PlacementModel};

/// Longer than an attempt to claim a placement stays pending, so that one by a deleted run is recognized.
const REMEMBER_DELETED: Duration = Duration::from_secs(180);

pub struct Cache {
    stores: RwLock<Stores>,
    projector: Mutex<Projector>,
    changes: broadcast::Sender<Touched>,
    pub freshness: Arc<Freshness>,
}

/// Whose fleet a change belongs to.
#[derive(Clone, Debug)]
pub enum Touched {
    Placement(Key),
    /// A strategy or a member cluster, which any placement may depend on.
    Everything,
    /// A policy, which can give a placement something to do that had nothing.
    Policy,
}

pub trait Cached: Indexed + PartialEq {
    fn store(stores: &Stores) -> &Store<Self>;
    fn store_mut(stores: &mut Stores) -> &mut Store<Self>;
    fn touches(&self, stores: &Stores) -> Option<Touched>;
}

macro_rules! stores {
    ($($field:ident: $kind:ty, |$object:pat_param, $stores:pat_param| $touches:expr;)+) => {
        #[derive(Default)]
        pub struct Stores {
            $($field: Store<$kind>,)+
            index: Index,
            deleted_runs: HashMap<String, Instant>,
        }

        $(impl Cached for $kind {
            fn store(stores: &Stores) -> &Store<Self> {
                &stores.$field
            }

            fn store_mut(stores: &mut Stores) -> &mut Store<Self> {
                &mut stores.$field
            }

            fn touches(&self, $stores: &Stores) -> Option<Touched> {
                let $object = self;
                $touches
            }
        })+
    };
}

stores! {
    placements: Placement, |placement, _| Some(Touched::Placement(placement.metadata.key()));
    runs: StoredRun, |run, _| run.placement_key().map(Touched::Placement);
    bindings: Binding, |binding, _| binding.placement_key().map(Touched::Placement);
    policy_snapshots: PolicySnapshot, |snapshot, _| snapshot.placement_key().map(Touched::Placement);
    resource_snapshots: ResourceSnapshot, |snapshot, _| snapshot.placement_key().map(Touched::Placement);
    approvals: Approval, |request, stores| match request.side() {
        Some(_) => stores.runs.get(&request.run_key())?.touches(stores),
        // Its name may be the one that some other run is waiting to use.
        None => Some(Touched::Everything),
    };
    override_snapshots: OverrideSnapshotMeta, |_, _| Some(Touched::Everything);
    strategies: Strategy, |_, _| Some(Touched::Everything);
    clusters: MemberCluster, |_, _| Some(Touched::Everything);
    policies: RolloutPolicy, |_, _| Some(Touched::Policy);
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            stores: RwLock::new(Stores { index: Index::with_archive_apart(), ..Stores::default() }),
            projector: Mutex::default(),
            changes: broadcast::channel(4096).0,
            freshness: Arc::default(),
        }
    }
}

impl Cache {
    /// For a reader that shows the clusters of runs that have succeeded.
    pub fn for_people() -> Self {
        let mut projector = Projector::default();
        projector.is_for_people = true;
        Self { projector: Mutex::new(projector), ..Self::default() }
    }

    pub fn get<T: Cached>(&self, key: &Key) -> Option<Arc<T>> {
        T::store(&self.stores.read()).get(key)
    }

    pub fn model(&self, placement: &Key) -> PlacementModel {
        self.stores.read().index.model(placement)
    }

    pub fn placements_in(&self, namespace: Option<String>) -> Named<Placement> {
        self.stores.read().index.group(&Key { namespace, name: String::new() })
    }

    /// The placements that have an object of this kind which passes `filter`.
    pub fn placements_with<T: Cached>(&self, filter: impl Fn(&T) -> bool) -> Vec<Key> {
        self.stores.read().index.placements_with(filter)
    }

    /// Every object of a kind, as it is now.
    pub fn all<T: Cached>(&self) -> ByNamespace<T> {
        T::store(&self.stores.read()).objects.clone()
    }

    pub fn keys<T: Cached>(&self) -> Vec<Key> {
        self.all::<T>().values().flat_map(Named::iter).map(|object| object.meta().key()).collect()
    }

    /// Whether a run with this uid was stored and has gone again.
    pub fn saw_run_deleted(&self, uid: &str) -> bool {
        self.stores.read().deleted_runs.contains_key(uid)
    }

    /// A receiver that lags has missed changes, and must treat that as [`Touched::Everything`].
    pub fn subscribe(&self) -> broadcast::Receiver<Touched> {
        self.changes.subscribe()
    }

    /// Takes in the answer to one of our own writes, so that we never act on a view that lacks it.
    pub fn written<T: Cached>(&self, object: T) {
        self.put(object, Arrival::Write);
    }

    pub(super) fn put<T: Cached>(&self, mut object: T, arrival: Arrival) {
        self.projector.lock().project(&mut object);
        let mut stores = self.stores.write();
        let store = T::store_mut(&mut stores);
        // A relist, and the watch's echo of our own write, bring what is already there.
        if !store.accept(&object, arrival)
            || store.get(&object.meta().key()).is_some_and(|cached| *cached == object)
        {
            return;
        }
        let new = Arc::new(object);
        let old = T::store_mut(&mut stores).insert(Arc::clone(&new));
        if let Some(old) = &old {
            stores.index.remove(&**old);
        }
        stores.index.insert(Arc::clone(&new));
        if let Some(old) = old {
            // Heartbeats and placement status change nothing that a loop reads, and wake nobody.
            if matches!(T::KIND, Kind::MemberCluster | Kind::Placement) && same_but_for_version(&*old, &new) {
                return;
            }
            if old.meta().uid != new.meta().uid || old.placement_name() != new.placement_name() {
                self.note_gone(&mut stores, &*old);
            }
        }
        self.announce(&stores, &*new);
    }

    /// `version` is that of the deletion, or `None` for an object that a fresh list lacks.
    pub(super) fn remove<T: Cached>(&self, key: &Key, version: Option<u64>) {
        let mut stores = self.stores.write();
        let store = T::store_mut(&mut stores);
        if let Some(version) = version {
            store.note_watched(key.scope(), version);
            if store.outlives(key, version) {
                return;
            }
        }
        if let Some(old) = store.remove(key) {
            stores.index.remove(&*old);
            self.note_gone(&mut stores, &*old);
        }
    }

    pub(super) fn note_watched<T: Cached>(&self, scope: Scope, version: u64) {
        T::store_mut(&mut self.stores.write()).note_watched(scope, version);
    }

    fn note_gone<T: Cached>(&self, stores: &mut Stores, old: &T) {
        if T::KIND == Kind::Run {
            stores.deleted_runs.retain(|_, at| at.elapsed() < REMEMBER_DELETED);
            stores.deleted_runs.insert(old.meta().uid.clone(), Instant::now());
        }
        self.announce(stores, old);
    }

    fn announce<T: Cached>(&self, stores: &Stores, object: &T) {
        if let Some(touched) = object.touches(stores) {
            // Sending fails only while nobody listens.
            let _ = self.changes.send(touched);
        }
    }
}

fn same_but_for_version<T: Cached>(old: &T, new: &T) -> bool {
    let mut old = old.clone();
    old.meta_mut().resource_version.clone_from(&new.meta().resource_version);
    if let Some((old, new)) = (&mut old as &mut dyn Any)
        .downcast_mut::<MemberCluster>()
        .zip((new as &dyn Any).downcast_ref::<MemberCluster>())
    {
        old.status.clone_from(&new.status);
    }
    old == *new
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Run;

    #[test]
    fn a_heartbeat_is_kept_and_wakes_nobody() {
        let cache = Cache::default();
        let now = "2026-03-04T12:00:00Z".parse().unwrap();
        let beat = |time: &str| {
            let status =
                serde_json::json!({"agentStatus": [{"type": "MemberAgent", "lastReceivedHeartbeat": time}]});
            let member = serde_json::json!({"metadata": {"name": "m"}, "spec": {}, "status": status});
            cache.put(serde_json::from_value::<MemberCluster>(member).unwrap(), Arrival::List);
            cache.get::<MemberCluster>(&Key::parse("m")).unwrap().silent_since(now).is_some()
        };
        assert!(beat("2026-03-04T11:00:00Z"));
        let changes = cache.subscribe();
        assert!(!beat("2026-03-04T12:00:00Z") && changes.is_empty());
    }

    #[test]
    fn an_object_that_changes_placement_leaves_its_old_fleet() {
        let cache = Cache::default();
        for placement in ["p", "q"] {
            let mut run = Run::default();
            run.metadata.name = "r".into();
            run.spec.placement_name = placement.into();
            cache.put(StoredRun::from(run), Arrival::List);
        }
        assert_eq!(cache.placements_with(|_: &StoredRun| true), [Key::parse("q")]);
        cache.remove::<StoredRun>(&Key::parse("r"), None);
        assert_eq!(cache.placements_with(|_: &StoredRun| true), []);
    }
}
