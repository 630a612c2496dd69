//! The objects that bear on one placement.

use std::collections::BTreeMap;

use super::named::Named;
use crate::api::{
    Approval, Binding, Key, MemberCluster, Placement, PolicySnapshot, ResourceSnapshot, RolloutPolicy, Run,
    Side, StoredRun, Strategy, StrategySpec,
};

/// Every kind is complete, so an empty one means that there is none. [`super::PartialModel`] is for less.
#[derive(Clone, Debug, Default)]
pub struct PlacementObjects {
    /// The placement, which need not exist.
    pub key: Key,
    /// One that is unfinished, and matters to the question at hand, is in full.
    pub runs: Named<StoredRun>,
    /// Those that a cache keeps out of `runs`, so that a long history costs a decision nothing.
    pub archived_runs: Named<StoredRun>,
    pub bindings: Named<Binding>,
    pub policy_snapshots: Named<PolicySnapshot>,
    pub resource_snapshots: Named<ResourceSnapshot>,
    /// These two hold everything of their kind in the placement's scope and namespace.
    pub placements: Named<Placement>,
    pub strategies: Named<Strategy>,
    /// At least the requests of the runs that are going on, and of those linked to them.
    pub approvals: Named<Approval>,
    /// Every member of the hub.
    pub clusters: Named<MemberCluster>,
    /// Every policy of the hub.
    pub rollout_policies: Named<RolloutPolicy>,
}

impl PlacementObjects {
    pub fn placement(&self) -> Option<&Placement> {
        self.placements.get(&self.key.name)
    }

    /// A member cluster that is not leaving.
    pub fn member(&self, name: &str) -> Option<&MemberCluster> {
        self.clusters.get(name).filter(|member| !member.metadata.is_deleting())
    }

    /// Why the cluster is in maintenance, if it is.
    pub fn maintenance(&self, cluster: &str) -> Option<&str> {
        self.member(cluster)?.maintenance()
    }

    /// Archived or not.
    pub fn stored_run(&self, name: &str) -> Option<&StoredRun> {
        self.runs.get(name).or_else(|| self.archived_runs.get(name))
    }

    /// Archived or not.
    pub fn remove_run(&mut self, name: &str) {
        self.runs.remove(name);
        self.archived_runs.remove(name);
    }

    /// Archived or not. There may be thousands, so this is for questions that are seldom asked.
    pub fn every_run(&self) -> impl Iterator<Item = &StoredRun> {
        self.runs.iter().chain(self.archived_runs.iter())
    }

    /// `None` also for a run of which only a summary is known. In a cache that is one which has succeeded.
    pub fn full_run(&self, name: &str) -> Option<&Run> {
        self.stored_run(name)?.full()
    }

    pub fn full_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter_map(StoredRun::full)
    }

    pub fn active_runs(&self) -> impl Iterator<Item = &Run> {
        self.full_runs().filter(|run| run.is_active())
    }

    /// Open runs that have frozen a plan, which a change to the fleet can invalidate.
    pub fn planned_runs(&self) -> impl Iterator<Item = &Run> {
        self.full_runs().filter(|run| run.is_open() && run.is_initialized())
    }

    /// Active runs that have frozen a plan.
    pub fn runs_under_way(&self) -> impl Iterator<Item = &Run> {
        self.planned_runs().filter(|run| run.is_active())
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

/// The names of the approval requests that a run makes on its way through these stages.
pub fn request_names<'a>(run: &'a Run, strategy: &'a StrategySpec) -> impl Iterator<Item = String> {
    strategy.stages.iter().flat_map(move |stage| {
        let gated = Side::BOTH.into_iter().filter(move |&side| stage.has_approval(side));
        gated.map(move |side| side.request_name(&run.metadata.name, &stage.name))
    })
}
