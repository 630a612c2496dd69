//! How the fleet differs now from the plan of a placement's current run.

use std::collections::HashSet;

use jiff::Timestamp;

use super::cluster::{ClusterState, own_state};
use super::model::{Rollout, Trouble};
use crate::api::{Kind, Run, StageId};
use crate::model::PartialModel;

impl Rollout {
    /// Makes the counts those of the bindings: every cluster that is selected, or still has a release.
    pub(super) fn add_fleet(&mut self, run: &Run, partial: &PartialModel, now: Timestamp) {
        let model = partial.seen();
        let planned: HashSet<&str> = run.status.updated_clusters().map(|it| &*it.cluster_name).collect();
        let mut joined: Vec<_> =
            model.deployed().selected().filter(|(it, _)| !planned.contains(it)).collect();
        joined.sort_by_key(|(cluster, _)| *cluster);
        let mut lacking = Vec::new();
        for (cluster, binding) in joined {
            self.clusters.total += 1;
            match own_state(binding, binding.is_done(), now) {
                _ if binding.snapshot_index() != self.snapshot => lacking.push(cluster),
                ClusterState::Done => self.clusters.done += 1,
                ClusterState::Failing(cause) => {
                    self.clusters.failing += 1;
                    self.failing.push(Trouble { cluster: cluster.into(), cause });
                }
                _ => self.clusters.in_flight += 1,
            }
        }
        lacking.retain(|cluster| !self.behind.iter().any(|it| it.cluster == *cluster));
        let cause = "it was selected after this run began, and lacks its release";
        self.behind.extend(lacking.into_iter().map(|it| Trouble { cluster: it.into(), cause: cause.into() }));

        let releases = model.deployed().releases();
        let to_empty = run.status.records().filter(|(id, _)| *id == StageId::Delete && run.is_active());
        let to_empty: HashSet<&str> = to_empty.flat_map(|(_, stage)| stage.cluster_names()).collect();
        let is_member =
            |cluster: &str| !partial.has_all(Kind::MemberCluster) || model.member(cluster).is_some();
        let is_dropped = |cluster: &str| !model.deployed().is_selected(cluster);
        let holders = releases.iter().map(|(cluster, _)| cluster);
        self.deselected = holders
            .filter(|it| is_dropped(it) && is_member(it) && !to_empty.contains(it))
            .map(Into::into)
            .collect();

        let dropped =
            run.status.updated_clusters().filter(|it| it.has_succeeded() && is_dropped(&it.cluster_name));
        let no_longer_done: Vec<&str> = dropped.map(|it| &*it.cluster_name).collect();
        let uncounted = self
            .deselected
            .iter()
            .filter(|it| !planned.contains(it.as_str()) || no_longer_done.contains(&it.as_str()));
        self.clusters.total = (self.clusters.total + uncounted.count()).saturating_sub(no_longer_done.len());
        self.clusters.done = self.clusters.done.saturating_sub(no_longer_done.len());
    }
}
