//! Objects of one kind by name.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use crate::api::HasMeta;

/// Cloning is cheap, a change never shows through an earlier clone, and an empty one allocates nothing.
#[derive(Debug)]
pub struct Named<T>(Option<Arc<BTreeSet<ByName<T>>>>);

/// The object is its own key, so an index holds no second copy of its name.
#[derive(Debug)]
struct ByName<T>(Arc<T>);

impl<T: HasMeta> ByName<T> {
    fn name(&self) -> &str {
        &self.0.meta().name
    }
}

impl<T> Clone for ByName<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: HasMeta> Borrow<str> for ByName<T> {
    fn borrow(&self) -> &str {
        self.name()
    }
}

impl<T: HasMeta> PartialEq for ByName<T> {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl<T: HasMeta> Eq for ByName<T> {}

impl<T: HasMeta> PartialOrd for ByName<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: HasMeta> Ord for ByName<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name().cmp(other.name())
    }
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Clone for Named<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: HasMeta> Named<T> {
    pub fn get(&self, name: &str) -> Option<&T> {
        self.shared(name).map(Arc::as_ref)
    }

    pub fn shared(&self, name: &str) -> Option<&Arc<T>> {
        self.0.as_ref()?.get(name).map(|entry| &entry.0)
    }

    /// In name order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.iter_shared().map(Arc::as_ref)
    }

    pub fn iter_shared(&self) -> impl Iterator<Item = &Arc<T>> {
        self.0.iter().flat_map(|set| set.iter()).map(|entry| &entry.0)
    }

    /// Whether this is a clone of `other`, and neither has changed since.
    pub fn is_same(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    /// The objects that were added or replaced since `earlier` was cloned.
    pub fn changed_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a T> {
        let is_old = |new: &T| earlier.get(&new.meta().name).is_some_and(|old| std::ptr::eq(old, new));
        self.iter().filter(move |object| !is_old(object))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|object| object.meta().name.as_str())
    }

    pub fn starting_with<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a T> {
        let from_prefix =
            self.0.iter().flat_map(move |set| set.range::<str, _>((Included(prefix), Unbounded)));
        from_prefix.take_while(move |entry| entry.name().starts_with(prefix)).map(|entry| &*entry.0)
    }

    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |set| set.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn insert(&mut self, object: impl Into<Arc<T>>) {
        Arc::make_mut(self.0.get_or_insert_default()).replace(ByName(object.into()));
    }

    pub fn remove(&mut self, name: &str) {
        // Changing a shared set copies it.
        if self.get(name).is_some() {
            Arc::make_mut(self.0.get_or_insert_default()).remove(name);
        }
    }

    /// Removes an object from its group, and the group if that was its last.
    pub fn take_out<K: Eq + Hash>(groups: &mut HashMap<K, Self>, group: &K, name: &str) {
        if let Some(members) = groups.get_mut(group) {
            members.remove(name);
            if members.is_empty() {
                groups.remove(group);
            }
        }
    }
}

impl<T: HasMeta> FromIterator<T> for Named<T> {
    fn from_iter<I: IntoIterator<Item = T>>(objects: I) -> Self {
        let all: BTreeSet<_> = objects.into_iter().map(|object| ByName(object.into())).collect();
        Self((!all.is_empty()).then(|| all.into()))
    }
}
