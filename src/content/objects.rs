//! The objects that a placement releases, before any override.

use std::collections::{BTreeSet, HashSet};

use super::changes::Changes;
use super::envelopes;
use crate::api::{Manifest, Override, Shared};

#[derive(Clone, Default)]
pub struct Objects {
    pub all: Vec<Shared<Manifest>>,
    /// The titles of those that come from files, and so lack the defaults that the hub would add.
    pub from_files: HashSet<String>,
    /// The hub may have more.
    pub is_partial: bool,
    /// What their authors wrote, and KubeFleet leaves out. A stored snapshot no longer tells.
    pub dropped: BTreeSet<Dropped>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dropped {
    /// The object's title.
    pub object: String,
    pub field: &'static str,
}

impl FromIterator<Manifest> for Objects {
    fn from_iter<I: IntoIterator<Item = Manifest>>(objects: I) -> Self {
        Self { all: objects.into_iter().map(Shared::from).collect(), ..Self::default() }
    }
}

impl Objects {
    pub fn is_like(&self, other: &Self) -> bool {
        Changes::default().between(&self.all, &other.all).is_empty()
    }

    pub fn envelopes(&self) -> impl Iterator<Item = &Shared<Manifest>> {
        self.all.iter().filter(|object| object.is_envelope())
    }

    pub fn wrapped(&self) -> impl Iterator<Item = Shared<Manifest>> {
        self.envelopes().flat_map(|envelope| envelopes::entries(envelope)).map(Shared::from)
    }

    /// What members get: the objects, with each envelope's entries in its place.
    pub fn unwrapped(&self) -> Vec<Shared<Manifest>> {
        self.all.iter().filter(|object| !object.is_envelope()).cloned().chain(self.wrapped()).collect()
    }

    /// Everything that an override can select in one KubeFleet version or another.
    pub fn selectable(&self) -> Vec<Shared<Manifest>> {
        self.all.iter().cloned().chain(self.wrapped()).collect()
    }

    /// Whether KubeFleet's versions differ on what these overrides do.
    pub fn has_overridden_envelope(&self, overrides: &[&Override]) -> bool {
        let mut involved = self.envelopes().cloned().chain(self.wrapped());
        involved.any(|object| overrides.iter().any(|it| it.reaches(&object)))
    }
}
