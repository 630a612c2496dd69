//! A placement's objects together with what they mean. Every decision starts here.
//!
//! | Question | Ask |
//! |---|---|
//! | Which run is later, and where would a rollback go? | [`PlacementModel::history`] |
//! | What does a cluster have? | [`PlacementModel::deployed`] |
//! | What do the policies ask, taken together? | [`PlacementModel::policy`] |
//! | What is this run's plan, is it a rollback, does it need a person? | [`PlacementModel::run`] |
//! | What would a new run be? | [`PlacementModel::propose`] |

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::objects::PlacementObjects;
use crate::api::keys::{FOLLOWS_UIDS, WITHDRAWS};
use crate::api::{Binding, Key, RolloutPolicy, Run, StoredRun, Text, Withdrawn};

/// Reads like its [`PlacementObjects`].
#[derive(Debug, Default)]
pub struct PlacementModel {
    objects: PlacementObjects,
    derived: Derived,
}

/// Each is worked out on first use, because the review of one binding must not walk every binding or run.
#[derive(Debug, Default)]
struct Derived {
    policies: OnceLock<Vec<Arc<RolloutPolicy>>>,
    runs_by_creation: OnceLock<Vec<Arc<StoredRun>>>,
    selected_bindings: OnceLock<HashMap<Text, Arc<Binding>>>,
}

impl PlacementModel {
    /// A placement of which nothing is known yet.
    pub fn empty(key: &Key) -> Self {
        PlacementObjects { key: key.clone(), ..PlacementObjects::default() }.into()
    }

    /// The same with its archived runs among the others.
    pub fn with_archive(&self) -> Self {
        let mut objects = self.objects.clone();
        for run in std::mem::take(&mut objects.archived_runs).iter_shared() {
            objects.runs.insert(Arc::clone(run));
        }
        objects.into()
    }

    /// For changing the objects. What was derived from them is forgotten.
    pub fn objects_mut(&mut self) -> &mut PlacementObjects {
        self.derived = Derived::default();
        &mut self.objects
    }

    pub(super) fn binding_policies(&self) -> &[Arc<RolloutPolicy>] {
        self.derived.policies.get_or_init(|| {
            self.rollout_policies
                .iter_shared()
                .filter(|policy| policy.spec.binds(&self.key))
                .cloned()
                .collect()
        })
    }

    /// Times have whole seconds. Within one, a superseded run comes first, an active one last, and a follower
    /// after the runs ahead of it. The rest go by their snapshots, with a rollback just after what it withdraws.
    pub(super) fn runs_by_creation(&self) -> &[Arc<StoredRun>] {
        self.derived.runs_by_creation.get_or_init(|| {
            let mut runs: Vec<_> = self.runs.iter_shared().cloned().collect();
            runs.sort_by_cached_key(|run| {
                let line = run.metadata().annotation_list(FOLLOWS_UIDS).count();
                let withdrawn: Vec<Withdrawn> = run.metadata().record(WITHDRAWS).unwrap_or_default();
                let undone = withdrawn.iter().filter_map(|it| it.release.snapshot).max();
                // A run whose snapshot is not known goes last, so that a search for the newest reads it.
                let by_snapshot = (undone.or(run.snapshot()).unwrap_or(u64::MAX), undone.is_some());
                (
                    run.created(),
                    run.full().is_some_and(Run::is_active),
                    !run.is_superseded(),
                    line,
                    by_snapshot,
                )
            });
            runs
        })
    }

    pub(super) fn selected_bindings(&self) -> &HashMap<Text, Arc<Binding>> {
        self.derived.selected_bindings.get_or_init(|| {
            let selected = self.bindings.iter_shared().filter(|binding| binding.is_selected());
            selected.map(|binding| (binding.spec.target_cluster.clone(), Arc::clone(binding))).collect()
        })
    }
}

impl From<PlacementObjects> for PlacementModel {
    fn from(objects: PlacementObjects) -> Self {
        Self { objects, derived: Derived::default() }
    }
}

/// The objects are shared, so this is cheap.
impl Clone for PlacementModel {
    fn clone(&self) -> Self {
        self.objects.clone().into()
    }
}

impl Deref for PlacementModel {
    type Target = PlacementObjects;

    fn deref(&self) -> &PlacementObjects {
        &self.objects
    }
}
