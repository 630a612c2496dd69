//! A write to judge, and what is known around it.

use jiff::Timestamp;

use super::finding::Settings;
use crate::api::{
    Approval, Binding, Budget, Catalog, Envelope, Eviction, FleetObject, Key, MemberCluster, Meta, Override,
    Placement, RolloutPolicy, Run, Strategy,
};
use crate::content::ContentCache;
use crate::model::PlacementModel;

#[derive(Debug)]
pub enum Change<T> {
    Create(T),
    Update { old: T, new: T },
    Delete(T),
}

impl<T> Change<T> {
    pub fn old(&self) -> Option<&T> {
        match self {
            Self::Create(_) => None,
            Self::Update { old, .. } | Self::Delete(old) => Some(old),
        }
    }

    pub fn written(&self) -> Option<&T> {
        match self {
            Self::Create(new) | Self::Update { new, .. } => Some(new),
            Self::Delete(_) => None,
        }
    }

    pub fn latest(&self) -> &T {
        match self {
            Self::Create(object) | Self::Update { new: object, .. } | Self::Delete(object) => object,
        }
    }
}

impl Change<Run> {
    /// The run, if this write makes it active, or lets one that is starting go.
    pub fn activated(&self) -> Option<&Run> {
        let new = self.written().filter(|new| new.is_active())?;
        // An unknown state counts as active, but may not have been.
        let was_active =
            |old: &Run| old.is_active() && (old.spec.fault.is_none() || new.spec.fault.is_some());
        let is_unchanged = |old: &Run| was_active(old) && old.is_starting() == new.is_starting();
        (!self.old().is_some_and(is_unchanged)).then_some(new)
    }
}

#[derive(Debug)]
pub enum Subject {
    Placement(Change<Placement>),
    Strategy(Change<Strategy>),
    Run(Change<Run>),
    RunStatus(Change<Run>),
    Approval(Change<Approval>),
    ApprovalStatus(Change<Approval>),
    Binding(Change<Binding>),
    MemberCluster(Change<MemberCluster>),
    Eviction(Change<Eviction>),
    Budget(Change<Budget>),
    Override(Change<Override>),
    Envelope(Change<Envelope>),
    RolloutPolicy(Change<RolloutPolicy>),
}

impl Subject {
    pub fn meta(&self) -> &Meta {
        match self {
            Self::Placement(change) => &change.latest().metadata,
            Self::Strategy(change) => &change.latest().metadata,
            Self::Run(change) | Self::RunStatus(change) => &change.latest().metadata,
            Self::Approval(change) | Self::ApprovalStatus(change) => &change.latest().metadata,
            Self::Binding(change) => &change.latest().metadata,
            Self::MemberCluster(change) => &change.latest().metadata,
            Self::Eviction(change) => &change.latest().metadata,
            Self::Budget(change) => &change.latest().metadata,
            Self::Override(change) => &change.latest().metadata,
            Self::Envelope(change) => &change.latest().metadata,

            Self::RolloutPolicy(change) => &change.latest().metadata,
        }
    }

    /// The placement that the object is, or names.
    pub fn placement_key(&self) -> Option<Key> {
        match self {
            Self::Placement(change) => Some(change.latest().metadata.key()),
            Self::Run(change) | Self::RunStatus(change) => change.latest().placement_key(),
            Self::Binding(change) => change.latest().placement_key(),
            Self::Eviction(change) => change.latest().placement_key(),
            Self::Budget(change) => change.latest().placement_key(),
            Self::Strategy(_)
            | Self::Approval(_)
            | Self::ApprovalStatus(_)
            | Self::MemberCluster(_)
            | Self::Override(_)
            | Self::Envelope(_)
            | Self::RolloutPolicy(_) => None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub user: &'a str,
    pub groups: &'a [String],
    /// The request is fleetgate's own.
    pub is_own: bool,
    pub now: Timestamp,
    pub is_trusted: bool,
    pub dry_run: bool,
    pub settings: &'a Settings,
    /// `None` when discovery is not answering.
    pub catalog: Option<&'a Catalog>,
    /// The model of the placement that the subject belongs to.
    pub model: &'a PlacementModel,
    /// For a subject that belongs to no one placement: the models that it bears on.
    pub other_placements: &'a [PlacementModel],
    pub content: &'a ContentCache,
}
