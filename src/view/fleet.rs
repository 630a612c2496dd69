//! How the fleet differs now from the plan of a placement's current run.

use std::collections::HashSet;

use jiff::Timestamp;

use super::cluster::{ClusterState, own_state};
use super::model::{Rollout, Trouble};
use crate::api::{Run, StageId};
use crate::model::PlacementModel;

impl Rollout {
    /// Makes the counts those of the bindings: every cluster that is selected, or still has a release.
    pub(super) fn add_fleet(&mut self, run: &Run, model: &PlacementModel, now: Timestamp) {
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
        let holders = releases.iter().map(|(cluster, _)| cluster);
        let deselected = holders.filter(|it| !model.deployed().is_selected(it) && !to_empty.contains(it));
        self.deselected = deselected.map(Into::into).collect();
        self.clusters.total += self.deselected.iter().filter(|it| !planned.contains(it.as_str())).count();

        let is_gone =
            |cluster: &str| !model.deployed().is_selected(cluster) && releases.of(cluster).is_none();
        let gone = run
            .status
            .updated_clusters()
            .filter(|it| it.has_succeeded() && is_gone(&it.cluster_name))
            .count();
        self.clusters.total = self.clusters.total.saturating_sub(gone);
        self.clusters.done = self.clusters.done.saturating_sub(gone);
    }
}
