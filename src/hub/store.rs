//! The cached objects of one kind by name, and which version of each wins.

use std::collections::HashMap;
use std::sync::Arc;

use crate::api::{FleetObject, Key, Scope};
use crate::model::Named;

/// Cluster-scoped objects are under `None`.
pub type ByNamespace<T> = HashMap<Option<String>, Named<T>>;

pub struct Store<T> {
    pub objects: ByNamespace<T>,
    /// The newest resourceVersion that each scope's watch has delivered.
    watched_to: HashMap<Scope, u64>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { objects: HashMap::new(), watched_to: HashMap::new() }
    }
}

/// How an object reached us, which decides whether it may replace the cached one.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    /// Always wins, since versions go backwards when etcd is restored.
    List,
    Watch,
    /// The answer to one of our own writes, which may be ahead of the watch or behind it.
    Write,
}

/// Within one kind, resourceVersions are increasing numbers.
fn version<T: FleetObject>(object: &T) -> u64 {
    object.meta().resource_version.parse().unwrap_or(0)
}

impl<T: FleetObject> Store<T> {
    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.objects.get(&key.namespace)?.shared(&key.name).cloned()
    }

    /// Whether `object` should replace what is cached.
    pub fn accept(&mut self, object: &T, arrival: Arrival) -> bool {
        let key = object.meta().key();
        if arrival == Arrival::Watch {
            self.note_watched(key.scope(), version(object));
        }
        let cached = self.get(&key).map_or(0, |cached| version(&*cached));
        let watched_to = self.watched_to.get(&key.scope()).copied().unwrap_or(0);
        match arrival {
            Arrival::List => true,
            Arrival::Watch => version(object) >= cached,
            // Behind the watch, the object may already be deleted.
            Arrival::Write => version(object) > cached.max(watched_to),
        }
    }

    pub fn note_watched(&mut self, scope: Scope, version: u64) {
        self.watched_to.insert(scope, version);
    }

    /// Returns the object that was replaced.
    pub fn insert(&mut self, object: Arc<T>) -> Option<Arc<T>> {
        let key = object.meta().key();
        let old = self.get(&key);
        self.objects.entry(key.namespace).or_default().insert(object);
        old
    }

    pub fn remove(&mut self, key: &Key) -> Option<Arc<T>> {
        let old = self.get(key)?;
        Named::take_out(&mut self.objects, &key.namespace, &key.name);
        Some(old)
    }

    /// Whether the cache already holds something newer than a deletion at this version.
    pub fn outlives(&self, key: &Key, deleted_at: u64) -> bool {
        self.get(key).is_some_and(|cached| version(&*cached) > deleted_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Run;

    fn run(version: u64) -> Run {
        let mut run = Run::default();
        run.metadata.name = "r".into();
        run.metadata.resource_version = version.to_string();
        run
    }

    #[test]
    fn our_own_write_survives_older_watch_events_and_cannot_revive_a_deleted_object() {
        let mut store = Store::default();
        let key = Key::parse("r");
        assert!(store.accept(&run(5), Arrival::Write));
        store.insert(run(5).into());
        assert!(!store.accept(&run(4), Arrival::Watch) && store.outlives(&key, 4));
        assert!(store.accept(&run(5), Arrival::Watch) && !store.outlives(&key, 5));
        store.note_watched(Scope::Cluster, 7);
        store.remove(&key);
        assert!(!store.accept(&run(6), Arrival::Write) && store.accept(&run(8), Arrival::Write));
        assert!(store.accept(&run(1), Arrival::List));
    }
}
