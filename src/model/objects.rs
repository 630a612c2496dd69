//! The objects that bear on one placement.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::named::Named;
use crate::api::keys::FOLLOWS_UIDS;
use crate::api::{
    Approval, Binding, Key, Link, MemberCluster, Placement, PolicySnapshot, ResourceSnapshot, RolloutPolicy,
    Run, Side, Strategy, StrategySpec,
};

/// Every kind is complete, so an empty one means that there is none. [`super::PartialModel`] is for less.
#[derive(Clone, Debug, Default)]
pub struct PlacementObjects {
    /// The placement, which need not exist.
    pub key: Key,
    pub runs: Named<Run>,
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
                !run.is_superseded(),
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

    /// The runs that are going on, those of these names, and those linked to either that have not succeeded.
    /// The rest is history: stopped or finished, and in nobody's way.
    pub fn relevant_runs(&self, names: &[&str]) -> Vec<&Run> {
        let names: HashSet<&str> = names.iter().copied().collect();
        let is_central = |run: &Run| run.is_active_or_policy_held() || names.contains(&*run.metadata.name);
        let mut central = HashSet::new();
        let mut earlier = HashSet::new();
        for run in self.runs.iter().filter(|run| is_central(run)) {
            central.insert(run.metadata.uid.as_str());
            earlier.extend(linked_uids(run));
        }
        let is_linked = |run: &Run| {
            earlier.contains(&*run.metadata.uid) || linked_uids(run).any(|uid| central.contains(uid))
        };
        self.runs.iter().filter(|run| is_central(run) || (!run.has_succeeded() && is_linked(run))).collect()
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

    /// The bindings that have brought some object to their cluster. A snapshot that is gone is taken to have
    /// had one.
    pub fn occupying_bindings(&self) -> impl Iterator<Item = &Binding> {
        self.bindings.iter().filter(|binding| {
            let snapshot = &binding.spec.resource_snapshot_name;
            !snapshot.is_empty()
                && !binding.metadata.is_deleting()
                && !self.resource_snapshots.get(snapshot).is_some_and(ResourceSnapshot::is_empty)
        })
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

/// The runs that this one follows or supersedes. A follower's record may add a count after a slash.
fn linked_uids(run: &Run) -> impl Iterator<Item = &str> {
    let records = Link::BOTH.into_iter().flat_map(|link| run.metadata.annotation_list(link.record()));
    records.map(|record| record.split_once('/').map_or(record, |(uid, _)| uid))
}

/// The names of the approval requests that a run makes on its way through these stages.
pub fn request_names<'a>(run: &'a Run, strategy: &'a StrategySpec) -> impl Iterator<Item = String> {
    strategy.stages.iter().flat_map(move |stage| {
        let gated = Side::BOTH.into_iter().filter(move |&side| stage.has_approval(side));
        gated.map(move |side| side.request_name(&run.metadata.name, &stage.name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::keys::SUPERSEDES_UID;
    use crate::api::{Labels, RunState};

    fn run(name: &str, state: RunState, link: Option<(&str, &str)>) -> Run {
        let mut run = Run::default();
        run.metadata.name = name.into();
        run.metadata.uid = format!("uid-{name}");
        run.spec.state = state;
        run.metadata.annotations =
            link.map(|(key, uids)| (key.into(), uids.into())).into_iter().collect::<Labels>().into();
        run
    }

    #[test]
    fn a_stopped_run_is_relevant_only_if_it_is_named_or_linked_to_a_named_or_active_one() {
        let runs = [
            run("active", RunState::Run, Some((FOLLOWS_UIDS, "uid-ahead/1,uid-gone"))),
            run("ahead", RunState::Stop, Some((SUPERSEDES_UID, "uid-old"))),
            run("behind", RunState::Stop, Some((FOLLOWS_UIDS, "uid-active"))),
            run("old", RunState::Stop, None),
            run("stranger", RunState::Stop, None),
        ];
        let model = PlacementObjects { runs: runs.into_iter().collect(), ..PlacementObjects::default() };
        let relevant =
            |names| model.relevant_runs(names).iter().map(|it| &*it.metadata.name).collect::<Vec<_>>();
        assert_eq!(relevant(&[]), ["active", "ahead", "behind"]);
        assert_eq!(relevant(&["ahead"]), ["active", "ahead", "behind", "old"]);
    }
}
