//! Fleets as a person reads them, who may not be allowed to list every kind.

use std::collections::BTreeSet;

use super::index::{Index, Indexed};
use super::objects::Fleet;
use crate::api::{FleetObject, Key, Kind, Placement, Run, Scope};

/// A kind counts as unread until a list of it is added.
#[derive(Default)]
pub struct PartialIndex {
    index: Index,
    /// Each list's kind, scope and namespace. No namespace is all of them.
    lists: Vec<(Kind, Scope, Option<String>)>,
}

impl PartialIndex {
    pub fn add_list<T: Indexed>(&mut self, scope: Scope, namespace: Option<&str>, objects: Vec<T>) {
        self.lists.push((T::KIND, scope, namespace.map(Into::into)));
        self.add_some(objects);
    }

    /// Adds objects that may not be all of their kind.
    pub fn add_some<T: Indexed>(&mut self, objects: Vec<T>) {
        self.index.extend(objects);
    }

    /// Those that are stored, and those that a run names.
    pub fn placements(&self) -> BTreeSet<Key> {
        let stored = self.index.all::<Placement>().map(|placement| placement.metadata.key());
        stored.chain(self.index.all::<Run>().filter_map(Run::placement_key)).collect()
    }

    pub fn fleet(&self, placement: &Key) -> PartialFleet {
        let covering = self.lists.iter().filter(|(kind, scope, namespace)| {
            kind.scopes() == [Scope::Cluster]
                || (*scope == placement.scope() && (namespace.is_none() || *namespace == placement.namespace))
        });
        PartialFleet::new(self.index.fleet(placement), covering.map(|(kind, ..)| *kind).collect())
    }
}

pub struct PartialFleet {
    fleet: Fleet,
    read: Vec<Kind>,
}

#[derive(Debug, thiserror::Error)]
#[error("you may not list {0}")]
pub struct Unread(pub String);

impl PartialFleet {
    pub fn new(fleet: Fleet, read: Vec<Kind>) -> Self {
        Self { fleet, read }
    }

    pub fn key(&self) -> &Key {
        &self.fleet.key
    }

    /// The fleet, for a conclusion that needs every object of these kinds.
    pub fn with_all(&self, kinds: &[Kind]) -> Result<&Fleet, Unread> {
        match kinds.iter().find(|kind| !self.has_all(**kind)) {
            Some(kind) => Err(Unread(kind.plural(self.key().scope()))),
            None => Ok(&self.fleet),
        }
    }

    pub fn has_all(&self, kind: Kind) -> bool {
        self.read.contains(&kind)
    }

    /// The objects that were read. One that is not among them may exist all the same.
    pub fn seen(&self) -> &Fleet {
        &self.fleet
    }
}
