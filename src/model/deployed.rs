//! A placement's bindings by cluster, compared with what one run releases to each.

use std::collections::HashMap;

use super::PlacementModel;
use crate::api::{Binding, BindingState, ClusterStatus, Run};

pub struct Targets<'a> {
    run: &'a Run,
    snapshot: String,
    selected: HashMap<&'a str, &'a Binding>,
    deleting: HashMap<&'a str, &'a Binding>,
}

impl<'a> Targets<'a> {
    pub fn of(run: &'a Run, model: &'a PlacementModel) -> Self {
        let deleting = model.bindings.iter().filter(|binding| binding.metadata.is_deleting());
        let deleting = deleting.map(|binding| (binding.spec.target_cluster.as_str(), binding)).collect();
        Self { run, snapshot: run.snapshot_name(), selected: model.selected_bindings(), deleting }
    }

    pub fn deleting(&self, cluster: &ClusterStatus) -> Option<&'a Binding> {
        self.deleting.get(cluster.cluster_name.as_str()).copied()
    }

    pub fn selected(&self, cluster: &ClusterStatus) -> Option<&'a Binding> {
        self.selected.get(cluster.cluster_name.as_str()).copied()
    }

    /// The cluster's binding, if it is bound to exactly what the run releases there.
    pub fn on_target(&self, cluster: &ClusterStatus) -> Option<&'a Binding> {
        self.selected(cluster).filter(|Binding { spec, .. }| {
            spec.state == BindingState::Bound
                && spec.resource_snapshot_name == self.snapshot
                && *spec.overrides == cluster.overrides
                && spec.apply_strategy == self.run.status.applied_strategy
        })
    }
}
