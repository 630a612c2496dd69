//! Placement models as a person reads them, who may not be allowed to list every kind.

use std::collections::BTreeSet;

use super::index::{Index, Indexed};
use super::placement::PlacementModel;
use crate::api::{FleetObject, Key, Kind, Placement, Scope, StoredRun};

/// What one list or watch brings.
#[derive(Clone)]
pub struct Coverage {
    pub kind: Kind,
    pub scope: Scope,
    /// None is all of them.
    pub namespace: Option<String>,
}

impl Coverage {
    /// Whether it has every object of its kind that bears on this placement.
    pub fn includes(&self, placement: &Key) -> bool {
        let is_near = self.namespace.is_none() || self.namespace == placement.namespace;
        self.kind.scopes() == [Scope::Cluster] || (self.scope == placement.scope() && is_near)
    }
}

/// A kind counts as unread until a list of it is added.
#[derive(Default)]
pub struct PartialIndex {
    index: Index,
    lists: Vec<Coverage>,
}

impl PartialIndex {
    pub fn add_list<T: Indexed>(&mut self, scope: Scope, namespace: Option<&str>, objects: Vec<T>) {
        self.lists.push(Coverage { kind: T::KIND, scope, namespace: namespace.map(Into::into) });
        self.index.extend(objects);
    }

    /// `near` gives the list's scope and namespace.
    pub fn add_if_read<T: Indexed>(&mut self, near: &Key, list: Option<Vec<T>>) {
        if let Some(objects) = list {
            self.add_list(near.scope(), near.namespace.as_deref(), objects);
        }
    }

    /// Those that are stored, and those that a run names.
    pub fn placements(&self) -> BTreeSet<Key> {
        let stored = self.index.all::<Placement>().map(|placement| placement.metadata.key());
        stored.chain(self.index.all::<StoredRun>().filter_map(StoredRun::placement_key)).collect()
    }

    pub fn model(&self, placement: &Key) -> PartialModel {
        PartialModel::covered_by(self.index.model(placement), &self.lists)
    }
}

#[derive(Default)]
pub struct PartialModel {
    model: PlacementModel,
    read: Vec<Kind>,
}

#[derive(Debug, thiserror::Error)]
#[error("you may not list {0}")]
pub struct Unread(pub String);

impl PartialModel {
    pub fn new(model: PlacementModel, read: Vec<Kind>) -> Self {
        Self { model, read }
    }

    pub fn covered_by(model: PlacementModel, lists: &[Coverage]) -> Self {
        let read = lists.iter().filter(|list| list.includes(&model.key)).map(|list| list.kind).collect();
        Self::new(model, read)
    }

    pub fn key(&self) -> &Key {
        &self.model.key
    }

    /// The model, for a conclusion that needs every object of these kinds.
    pub fn with_all(&self, kinds: &[Kind]) -> Result<&PlacementModel, Unread> {
        match kinds.iter().find(|kind| !self.has_all(**kind)) {
            Some(kind) => Err(Unread(kind.plural(self.key().scope()))),
            None => Ok(&self.model),
        }
    }

    pub fn has_all(&self, kind: Kind) -> bool {
        self.read.contains(&kind)
    }

    pub fn add_run(&mut self, run: StoredRun) {
        self.model.objects_mut().runs.insert(run);
    }

    pub fn into_seen(self) -> PlacementModel {
        self.model
    }

    /// The objects that were read. One that is not among them may exist all the same.
    pub fn seen(&self) -> &PlacementModel {
        &self.model
    }
}
