//! Content is too large to cache, so decisions ask for what they need.
//!
//! A decision that asks for something unread gets [`Unavailable::Pending`]. Its caller then fetches what was asked
//! for, and decides again.

use std::collections::{BTreeSet, HashMap, HashSet};

use parking_lot::Mutex;

use super::{Objects, StoredOverrides};
use crate::api::{Key, Manifest, Meta, Override, Placement, ResourceSelector};
use crate::model::plan::obstacle::Obstacle;
use crate::model::{Named, PlacementModel};

/// No namespace is the cluster scope.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Need {
    Namespace(String),
    Namespaces,
    /// The names of those that any member cluster reports.
    Properties,
    Overrides(Option<String>),
    /// In every namespace, and without their snapshots.
    AllOverrides,
    Snapshot(Key, u64),
    /// What a snapshot would hold, if it were taken now with these selectors.
    Selected(Key, Vec<ResourceSelector>),
    /// One object as it is stored, or none: its apiVersion, kind, namespace and name.
    Stored([String; 4]),
    /// Whether the hub serves this apiVersion and kind.
    Serves([String; 2]),
    Placements(Option<String>),
    Model(Key),
}

#[derive(Clone)]
pub enum Answer {
    Exists(bool),
    Namespaces(Vec<Meta>),
    Properties(BTreeSet<String>),
    Overrides(StoredOverrides),
    Objects(Objects),
    Placements(Named<Placement>),
    Model(PlacementModel),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unavailable {
    #[error("it has not been read")]
    Pending,
    /// The reader is not meant to have it, so nobody need be told.
    #[error("something that it depends on cannot be read here")]
    Withheld,
    #[error("{0}")]
    Because(String),
    /// The API server is away or too slow, so another try may succeed.
    #[error("{0}")]
    Outage(String),
}

impl Unavailable {
    /// Whether a read was tried and has failed, which is worth telling a person.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Because(_) | Self::Outage(_))
    }
}

#[derive(Default)]
pub struct ContentCache {
    answers: HashMap<Need, Result<Answer, Unavailable>>,
    asked: Mutex<HashSet<Need>>,
}

macro_rules! answer {
    ($content:ident, $need:expr, $variant:ident) => {
        match $content.get($need)? {
            Answer::$variant(answer) => Ok(answer),
            _ => Err(Unavailable::Withheld),
        }
    };
}

impl ContentCache {
    /// What has been asked for since the last call, and has no answer.
    pub fn take_needs(&mut self) -> Vec<Need> {
        self.asked.get_mut().drain().collect()
    }

    pub fn has_needs(&self) -> bool {
        !self.asked.lock().is_empty()
    }

    pub fn put(&mut self, need: Need, answer: Result<Answer, Unavailable>) {
        self.answers.insert(need, answer);
    }

    /// The cause, if an outage has kept anything from being read.
    pub fn outage(&self) -> Option<&Unavailable> {
        self.answers.values().find_map(|answer| match answer {
            Err(cause @ Unavailable::Outage(_)) => Some(cause),
            _ => None,
        })
    }

    /// Decides again until nothing more is asked for.
    pub fn resolve<T>(
        &mut self,
        answer: impl Fn(&Need) -> Result<Answer, Unavailable>,
        decide: impl Fn(&Self) -> T,
    ) -> T {
        loop {
            let decision = decide(self);
            let needs = self.take_needs();
            if needs.is_empty() {
                return decision;
            }
            for need in needs {
                self.put(need.clone(), answer(&need));
            }
        }
    }

    pub fn get(&self, need: Need) -> Result<&Answer, Unavailable> {
        let Some(answer) = self.answers.get(&need) else {
            self.asked.lock().insert(need);
            return Err(Unavailable::Pending);
        };
        answer.as_ref().map_err(Unavailable::clone)
    }

    pub fn has_namespace(&self, name: &str) -> Result<bool, Unavailable> {
        answer!(self, Need::Namespace(name.into()), Exists).copied()
    }

    pub fn namespaces(&self) -> Result<&Vec<Meta>, Unavailable> {
        answer!(self, Need::Namespaces, Namespaces)
    }

    pub fn properties(&self) -> Result<&BTreeSet<String>, Unavailable> {
        answer!(self, Need::Properties, Properties)
    }

    pub fn overrides(&self, namespace: Option<&str>) -> Result<&StoredOverrides, Unavailable> {
        answer!(self, Need::Overrides(namespace.map(Into::into)), Overrides)
    }

    pub fn all_overrides(&self) -> Result<&[Override], Unavailable> {
        answer!(self, Need::AllOverrides, Overrides).map(|stored| &stored.live[..])
    }

    pub fn snapshot(&self, placement: &Key, index: u64) -> Result<&Objects, Unavailable> {
        answer!(self, Need::Snapshot(placement.clone(), index), Objects)
    }

    pub fn selected(&self, placement: &Placement) -> Result<&Objects, Unavailable> {
        answer!(
            self,
            Need::Selected(placement.metadata.key(), placement.spec.resource_selectors.clone()),
            Objects
        )
    }

    /// The stored object of the same name.
    pub fn stored(&self, like: &Manifest) -> Result<Option<&Manifest>, Unavailable> {
        let name = [like.api_version(), like.kind(), like.namespace(), like.name()].map(str::to_owned);
        answer!(self, Need::Stored(name), Objects).map(|found| found.all.first().map(|object| &**object))
    }

    pub fn serves(&self, like: &Manifest) -> Result<bool, Unavailable> {
        answer!(self, Need::Serves([like.api_version(), like.kind()].map(Into::into)), Exists).copied()
    }

    pub fn placements(&self, namespace: Option<&str>) -> Result<&Named<Placement>, Unavailable> {
        answer!(self, Need::Placements(namespace.map(Into::into)), Placements)
    }

    pub fn model(&self, placement: &Key) -> Result<&PlacementModel, Unavailable> {
        answer!(self, Need::Model(placement.clone()), Model)
    }
}

impl From<Obstacle> for Unavailable {
    fn from(obstacle: Obstacle) -> Self {
        Self::Because(obstacle.message)
    }
}
