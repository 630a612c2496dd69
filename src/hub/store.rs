//! The cached objects of one kind, indexed by the placement or namespace that they belong to.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use crate::api::kind::Scope;
use crate::api::meta::{FleetObject, Key};
use crate::fleet::Named;

/// Cluster-scoped objects are under `None`.
pub type ByNamespace<T> = HashMap<Option<String>, Named<T>>;

pub struct Store<T> {
    /// By placement; for kinds that belong to none, by namespace under an empty name.
    groups: HashMap<Key, Named<T>>,
    objects: ByNamespace<T>,
    /// The newest resourceVersion that each scope's watch has delivered.
    watched_to: HashMap<Scope, u64>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { groups: HashMap::new(), objects: HashMap::new(), watched_to: HashMap::new() }
    }
}

/// Where an object came from, which decides whether it may replace the cached one.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// Always wins, since versions go backwards when etcd is restored.
    List,
    Watch,
    /// The answer to one of our own writes, which may be ahead of the watch or behind it.
    Write,
}

fn group_of<T: FleetObject>(object: &T) -> Key {
    object.meta().key().sibling(object.placement_name().unwrap_or_default())
}

/// Within one kind, resourceVersions are increasing numbers.
fn version<T: FleetObject>(object: &T) -> u64 {
    object.meta().resource_version.parse().unwrap_or(0)
}

pub fn take_out<K: Eq + Hash, T: FleetObject>(index: &mut HashMap<K, Named<T>>, group: &K, name: &str) {
    if let Some(members) = index.get_mut(group) {
        members.remove(name);
        if members.is_empty() {
            index.remove(group);
        }
    }
}

impl<T: FleetObject> Store<T> {
    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.objects.get(&key.namespace)?.shared(&key.name).cloned()
    }

    pub fn group(&self, group: &Key) -> Named<T> {
        self.groups.get(group).cloned().unwrap_or_default()
    }

    pub fn groups(&self) -> impl Iterator<Item = (&Key, &Named<T>)> {
        self.groups.iter()
    }

    pub fn objects(&self) -> &ByNamespace<T> {
        &self.objects
    }

    /// Whether `object` should replace what is cached.
    pub fn accept(&mut self, object: &T, source: Source) -> bool {
        let key = object.meta().key();
        if source == Source::Watch {
            self.note_watched(key.scope(), version(object));
        }
        let cached = self.get(&key).map_or(0, |cached| version(&*cached));
        match source {
            Source::List => true,
            Source::Watch => version(object) >= cached,
            // Behind the watch, the object may already be deleted.
            Source::Write => {
                version(object) > cached.max(self.watched_to.get(&key.scope()).copied().unwrap_or(0))
            }
        }
    }

    pub fn note_watched(&mut self, scope: Scope, version: u64) {
        self.watched_to.insert(scope, version);
    }

    /// Returns the object that was replaced.
    pub fn insert(&mut self, object: Arc<T>) -> Option<Arc<T>> {
        let key = object.meta().key();
        let old = self.remove(&key);
        self.groups.entry(group_of(&*object)).or_default().insert(Arc::clone(&object));
        self.objects.entry(key.namespace).or_default().insert(object);
        old
    }

    pub fn remove(&mut self, key: &Key) -> Option<Arc<T>> {
        let old = self.get(key)?;
        take_out(&mut self.objects, &key.namespace, &key.name);
        take_out(&mut self.groups, &group_of(&*old), &key.name);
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
    use crate::api::run::Run;

    fn run(placement: &str, version: u64) -> Run {
        let mut run = Run::default();
        (run.metadata.name, run.metadata.resource_version, run.spec.placement_name) =
            ("r".into(), version.to_string(), placement.into());
        run
    }

    #[test]
    fn our_own_write_survives_older_watch_events_and_cannot_revive_a_deleted_object() {
        let (mut store, key) = (Store::default(), Key::parse("r"));
        assert!(store.accept(&run("p", 5), Source::Write));
        store.insert(run("p", 5).into());
        assert!(!store.accept(&run("p", 4), Source::Watch) && store.outlives(&key, 4));
        assert!(store.accept(&run("p", 5), Source::Watch) && !store.outlives(&key, 5));
        store.note_watched(Scope::Cluster, 7);
        store.remove(&key);
        assert!(!store.accept(&run("p", 6), Source::Write) && store.accept(&run("p", 8), Source::Write));
        assert!(store.accept(&run("p", 1), Source::List));
    }

    #[test]
    fn an_object_that_changes_placement_leaves_its_old_group() {
        let mut store = Store::default();
        store.insert(run("p", 1).into());
        store.insert(run("q", 2).into());
        assert_eq!(Vec::from_iter(store.groups().map(|(placement, _)| placement.name.as_str())), ["q"]);
    }
}
