//! The objects that bear on one placement.

use std::collections::{BTreeMap, HashMap};

use super::named::Named;
use crate::api::keys::FOLLOWS_UIDS;
use crate::api::{
    Approval, Binding, Key, MemberCluster, Placement, PolicySnapshot, ResourceSnapshot, RolloutPolicy,
    RolloutPolicySpec, Run, Strategy,
};

/// Every kind is complete, so an empty one means that there is none. [`super::PartialFleet`] is for less.
#[derive(Clone, Debug)]
#[cfg_attr(test, derive(Default))]
pub struct Fleet {
    /// The placement, which need not exist.
    pub key: Key,
    pub runs: Named<Run>,
    pub bindings: Named<Binding>,
    pub policy_snapshots: Named<PolicySnapshot>,
    pub resource_snapshots: Named<ResourceSnapshot>,
    /// These three hold everything of their kind in the placement's scope and namespace.
    pub placements: Named<Placement>,
    pub strategies: Named<Strategy>,
    pub approvals: Named<Approval>,
    /// Every member of the hub.
    pub clusters: Named<MemberCluster>,
    /// Every policy of the hub.
    pub rollout_policies: Named<RolloutPolicy>,
}

impl Fleet {
    pub fn placement(&self) -> Option<&Placement> {
        self.placements.get(&self.key.name)
    }

    /// A member cluster that is not leaving.
    pub fn member(&self, name: &str) -> Option<&MemberCluster> {
        self.clusters.get(name).filter(|member| !member.metadata.is_deleting())
    }

    /// The policies that bind this placement, with their names.
    pub fn applicable_policies(&self) -> impl Iterator<Item = (&str, &RolloutPolicySpec)> {
        let binding = self.rollout_policies.iter().filter(|policy| policy.spec.binds(&self.key));
        binding.map(|policy| (policy.metadata.name.as_str(), &policy.spec))
    }

    pub fn requires_approval(&self) -> bool {
        self.applicable_policies().any(|(_, policy)| policy.requires_approval())
    }

    pub fn active_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| run.is_active())
    }

    /// Oldest first. Times have whole seconds, so within one a follower's longer line breaks the tie.
    pub fn runs_by_age(&self) -> Vec<&Run> {
        let mut runs: Vec<&Run> = self.runs.iter().collect();
        runs.sort_by_key(|run| {
            (
                run.metadata.creation_timestamp,
                run.is_active(),
                run.metadata.annotation_list(FOLLOWS_UIDS).count(),
            )
        });
        runs
    }

    /// The run that someone who names the placement means: the last active one, else the newest.
    pub fn current_run(&self) -> Option<&Run> {
        self.runs_by_age().into_iter().max_by_key(|run| run.is_active_or_policy_held())
    }

    /// The current run, unless the placement has since been given a rolling update.
    pub fn current_release(&self) -> Option<&Run> {
        if self.placement().is_none_or(Placement::is_staged) { self.current_run() } else { None }
    }

    /// Open runs that have frozen a plan, which a change to the fleet can invalidate.
    pub fn planned_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| run.is_open() && run.is_initialized())
    }

    /// Active runs that have frozen a plan.
    pub fn runs_under_way(&self) -> impl Iterator<Item = &Run> {
        self.planned_runs().filter(|run| run.is_active())
    }

    /// The binding that the scheduler wants on each cluster.
    pub fn selected_bindings(&self) -> HashMap<&str, &Binding> {
        let selected = self.bindings.iter().filter(|binding| binding.is_selected());
        selected.map(|binding| (binding.spec.target_cluster.as_str(), binding)).collect()
    }

    /// The snapshot that a rolling update brings to every cluster.
    pub fn latest_snapshot(&self) -> Option<u64> {
        let mut masters = self.snapshot_masters().into_iter();
        masters.rfind(|(_, master)| master.metadata.is_latest_snapshot()).map(|(index, _)| index)
    }

    /// The master of each resource snapshot, by index.
    pub fn snapshot_masters(&self) -> BTreeMap<u64, &ResourceSnapshot> {
        let masters = self.resource_snapshots.iter().filter(|snapshot| snapshot.hash().is_some());
        masters.filter_map(|master| Some((master.index()?, master))).collect()
    }
}
