//! Objects of every kind, grouped so that one placement's model costs the same however many others there are.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Named, PlacementModel, PlacementObjects};
use crate::api::{
    Approval, Binding, FleetObject, Key, MemberCluster, OverrideSnapshotMeta, Placement, PolicySnapshot,
    ResourceSnapshot, RolloutPolicy, StoredRun, Strategy,
};

/// By placement; for kinds that belong to none, by namespace under an empty name.
pub struct Groups<T> {
    current: HashMap<Key, Named<T>>,
    archived: HashMap<Key, Named<T>>,
}

impl<T> Default for Groups<T> {
    fn default() -> Self {
        Self { current: HashMap::new(), archived: HashMap::new() }
    }
}

pub trait Indexed: FleetObject {
    fn groups(index: &Index) -> &Groups<Self>;
    fn groups_mut(index: &mut Index) -> &mut Groups<Self>;
}

macro_rules! index {
    ($($field:ident: $kind:ty,)+) => {
        #[derive(Default)]
        pub struct Index {
            $($field: Groups<$kind>,)+
            keeps_archive_apart: bool,
        }

        $(impl Indexed for $kind {
            fn groups(index: &Index) -> &Groups<Self> {
                &index.$field
            }

            fn groups_mut(index: &mut Index) -> &mut Groups<Self> {
                &mut index.$field
            }
        })+
    };
}

index! {
    placements: Placement,
    strategies: Strategy,
    runs: StoredRun,
    approvals: Approval,
    bindings: Binding,
    policy_snapshots: PolicySnapshot,
    resource_snapshots: ResourceSnapshot,
    override_snapshots: OverrideSnapshotMeta,
    clusters: MemberCluster,
    rollout_policies: RolloutPolicy,
}

fn group_of(object: &impl FleetObject) -> Key {
    object.meta().key().sibling(object.placement_name().unwrap_or_default())
}

impl Index {
    /// For a cache. An index of what was read on purpose leaves archived runs among the others.
    pub fn with_archive_apart() -> Self {
        Self { keeps_archive_apart: true, ..Self::default() }
    }

    fn home_of<T: Indexed>(&mut self, object: &T) -> &mut HashMap<Key, Named<T>> {
        let is_apart = self.keeps_archive_apart && object.is_archived();
        let groups = T::groups_mut(self);
        if is_apart { &mut groups.archived } else { &mut groups.current }
    }

    /// Replaces an object of the same name only within its group.
    pub fn insert<T: Indexed>(&mut self, object: Arc<T>) {
        self.home_of(&*object).entry(group_of(&*object)).or_default().insert(object);
    }

    pub fn extend<T: Indexed>(&mut self, objects: Vec<T>) {
        for object in objects {
            self.insert(Arc::new(object));
        }
    }

    pub fn remove<T: Indexed>(&mut self, object: &T) {
        Named::take_out(self.home_of(object), &group_of(object), &object.meta().name);
    }

    pub fn all<T: Indexed>(&self) -> impl Iterator<Item = &T> {
        T::groups(self).current.values().flat_map(Named::iter)
    }

    pub fn into_runs(self) -> Vec<StoredRun> {
        let shared: Vec<_> = self
            .runs
            .current
            .into_values()
            .flat_map(|runs| runs.iter_shared().cloned().collect::<Vec<_>>())
            .collect();
        shared.into_iter().map(Arc::unwrap_or_clone).collect()
    }

    /// The placements that have an object of this kind which passes `filter`.
    pub fn placements_with<T: Indexed>(&self, filter: impl Fn(&T) -> bool) -> Vec<Key> {
        let groups = T::groups(self).current.iter().filter(|(_, members)| members.iter().any(&filter));
        groups.map(|(key, _)| key.clone()).collect()
    }

    pub fn group<T: Indexed>(&self, key: &Key) -> Named<T> {
        T::groups(self).current.get(key).cloned().unwrap_or_default()
    }

    pub fn model(&self, placement: &Key) -> PlacementModel {
        let namespace = placement.sibling("");
        let hub = Key::default();
        PlacementModel::from(PlacementObjects {
            key: placement.clone(),
            runs: self.group(placement),
            archived_runs: self.runs.archived.get(placement).cloned().unwrap_or_default(),
            bindings: self.group(placement),
            policy_snapshots: self.group(placement),
            resource_snapshots: self.group(placement),
            placements: self.group(&namespace),
            strategies: self.group(&namespace),
            approvals: self.group(&namespace),
            clusters: self.group(&hub),
            rollout_policies: self.group(&hub),
        })
    }
}
