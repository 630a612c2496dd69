//! What each cluster has of a placement, as its bindings say.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::placement::PlacementModel;
use super::plan::check_snapshot;
use super::plan::progress::RunStages;
use crate::api::{
    ApplyStrategy, Binding, BindingState, ClusterStatus, Key, Overrides, ResourceSnapshot, Run, RunState,
    StoredRun, parse_index,
};

#[derive(Clone, Copy)]
pub struct Deployed<'a> {
    model: &'a PlacementModel,
}

impl PlacementModel {
    pub fn deployed(&self) -> Deployed<'_> {
        Deployed { model: self }
    }
}

impl<'a> Deployed<'a> {
    /// The binding that the scheduler wants on this cluster.
    pub fn binding(self, cluster: &str) -> Option<&'a Binding> {
        self.model.selected_bindings().get(cluster).map(|binding| &**binding)
    }

    /// Each selected cluster with that binding, in no order.
    pub fn selected(self) -> impl ExactSizeIterator<Item = (&'a str, &'a Binding)> {
        self.model.selected_bindings().iter().map(|(cluster, binding)| (cluster.as_str(), &**binding))
    }

    pub fn is_selected(self, cluster: &str) -> bool {
        self.binding(cluster).is_some()
    }

    /// The snapshot that a selected cluster has been given.
    pub fn snapshot(self, cluster: &str) -> Option<u64> {
        self.binding(cluster)?.snapshot_index()
    }

    /// How many selected clusters have each snapshot, or nothing yet.
    pub fn snapshot_counts(self) -> BTreeMap<Option<u64>, usize> {
        let mut counts = BTreeMap::new();
        for (_, binding) in self.selected() {
            *counts.entry(binding.snapshot_index()).or_default() += 1;
        }
        counts
    }

    /// A cluster that is no longer selected keeps its release until it is emptied.
    pub fn releases(self) -> ClusterReleases<'a> {
        let mut releases = BTreeMap::new();
        for binding in self.model.bindings.iter().filter(|binding| !binding.metadata.is_deleting()) {
            if let Some(snapshot) = binding.snapshot_index() {
                releases.insert(
                    &*binding.spec.target_cluster,
                    ClusterRelease {
                        snapshot,
                        overrides: &binding.spec.overrides,
                        apply: binding.spec.apply_strategy,
                    },
                );
            }
        }
        ClusterReleases(releases)
    }

    /// The bindings that have brought some object to their cluster. A snapshot that is gone is taken to have
    /// had one.
    fn occupying_bindings(self) -> impl Iterator<Item = &'a Binding> {
        self.model.bindings.iter().filter(|binding| {
            let snapshot = &binding.spec.resource_snapshot_name;
            !snapshot.is_empty()
                && !binding.metadata.is_deleting()
                && !self.model.resource_snapshots.get(snapshot).is_some_and(ResourceSnapshot::is_empty)
        })
    }

    /// No cluster has any object of the placement.
    pub fn is_empty(self) -> bool {
        self.occupying_bindings().next().is_none()
    }

    /// The clusters that have some object of the placement, in name order.
    pub fn occupied_clusters(self) -> Vec<&'a str> {
        let clusters: BTreeSet<&str> = self.occupying_bindings().map(|it| &*it.spec.target_cluster).collect();
        clusters.into_iter().collect()
    }

    /// The stored snapshot that most clusters have.
    pub fn prevailing_snapshot(self) -> Option<u64> {
        let mut counts = BTreeMap::new();
        for index in self.occupying_bindings().filter_map(Binding::snapshot_index) {
            *counts.entry(index).or_insert(0) += 1;
        }
        counts.retain(|index, _| check_snapshot(&index.to_string(), self.model).is_ok());
        counts.into_iter().max_by_key(|(_, count)| *count).map(|(index, _)| index)
    }

    /// By run name, the clusters that have its release. Each counts for the last run that brought it that.
    pub fn clusters_by_run(self) -> HashMap<&'a str, Vec<&'a str>> {
        let mut unexplained: BTreeMap<&str, &Binding> = self.selected().collect();
        let snapshots = self.snapshot_counts();
        let mut by_run = HashMap::new();
        let runs = self.model.history().by_creation().rev();
        for run in runs.filter(|run| {
            run.has_moved() && run.snapshot().is_some() && snapshots.contains_key(&run.snapshot())
        }) {
            let clusters = brought_by(run, &unexplained);
            for cluster in &clusters {
                unexplained.remove(cluster);
            }
            if !clusters.is_empty() {
                by_run.insert(run.name(), clusters);
            }
        }
        by_run
    }

    /// As `clusters_by_run`, with those that a run has bound but not yet recorded. KubeFleet's controller binds
    /// a cluster before it writes the status that says so, and that write may fail.
    pub fn clusters_bound_by_run(self) -> HashMap<&'a str, Vec<&'a str>> {
        let mut by_run = self.clusters_by_run();
        let explained: HashSet<&str> = by_run.values().flatten().copied().collect();
        let history = self.model.history();
        for run in history.full_by_creation() {
            let name = &*run.metadata.name;
            // A cluster that has caught up with such a run is in no record either.
            let has_brought_snapshot = |other: &StoredRun| {
                other.name() != name
                    && other.has_moved()
                    && other.snapshot() == parse_index(run.snapshot_index())
            };
            if run.has_succeeded()
                || run.spec.state == RunState::Initialize
                || history.by_creation().any(has_brought_snapshot)
            {
                continue;
            }
            let targets = self.targets(run);
            for record in run.status.stages.iter().flat_map(|stage| &stage.clusters) {
                if targets.on_target(record).is_some() && !explained.contains(&*record.cluster_name) {
                    by_run.entry(name).or_default().push(&record.cluster_name);
                }
            }
        }
        by_run
    }

    /// Whether the cluster's binding names just this snapshot and these overrides, and has the placement's apply
    /// strategy. So a new run of them would leave it as it is.
    pub fn already_has(
        self,
        cluster: &str,
        snapshot: Option<u64>,
        overrides: impl Iterator<Item = Key>,
    ) -> bool {
        let strategy = self.model.placement().map(|it| it.spec.apply_strategy());
        self.binding(cluster).is_some_and(|binding| {
            binding.snapshot_index() == snapshot
                && binding.spec.apply_strategy == strategy
                && binding.spec.overrides.keys().eq(overrides)
        })
    }

    pub fn targets(self, run: &Run) -> Targets<'a> {
        self.targets_of(run.snapshot_name(), run.status.applied_strategy)
    }

    pub(super) fn targets_of(self, snapshot: String, apply_strategy: Option<ApplyStrategy>) -> Targets<'a> {
        let deleting = self.model.bindings.iter().filter(|binding| binding.metadata.is_deleting());
        let deleting = deleting.map(|binding| (binding.spec.target_cluster.as_str(), binding)).collect();
        Targets { deployed: self, snapshot, apply_strategy, deleting }
    }
}

/// Those of the clusters whose bindings are as the run has left them.
fn brought_by<'a>(run: &'a StoredRun, bindings: &BTreeMap<&'a str, &Binding>) -> Vec<&'a str> {
    let snapshot = run.snapshot();
    let mut clusters = Vec::new();
    if let Some(run) = run.full() {
        for record in run.status.clusters_of_entered_stages() {
            let binding = bindings.get(&*record.cluster_name);
            let binding =
                binding.filter(|it| record.has_started() || (!record.is_settled() && it.trouble().is_some()));
            if binding
                .is_some_and(|it| it.snapshot_index() == snapshot && *it.spec.overrides == record.overrides)
            {
                clusters.push(&*record.cluster_name);
            }
        }
        return clusters;
    }
    // A summary is of a run that succeeded, and lists only the clusters that it did not update.
    let overrides = run.override_snapshots();
    let missed: BTreeSet<&str> = run.clusters_given_up().map(|it| &*it.cluster_name).collect();
    for (cluster, binding) in bindings.iter().filter(|(cluster, _)| !missed.contains(*cluster)) {
        if binding.snapshot_index() == snapshot
            && binding.spec.overrides.keys().all(|it| overrides.contains(&it))
        {
            clusters.push(cluster);
        }
    }
    clusters
}

#[derive(Clone, Copy)]
pub struct ClusterRelease<'a> {
    pub snapshot: u64,
    pub overrides: &'a Overrides,
    pub apply: Option<ApplyStrategy>,
}

impl<'a> ClusterRelease<'a> {
    fn of(run: &Run, snapshot: u64, record: &'a ClusterStatus) -> Self {
        Self { snapshot, overrides: &record.overrides, apply: run.status.applied_strategy }
    }
}

/// What each cluster has, by its name: now, or at some point of the placement's history.
#[derive(Default)]
pub struct ClusterReleases<'a>(BTreeMap<&'a str, ClusterRelease<'a>>);

impl<'a> ClusterReleases<'a> {
    /// Once the run has ended. `None` while it has no plan.
    pub fn after_run(run: &'a Run) -> Option<Self> {
        let snapshot = parse_index(run.snapshot_index())?;
        let stages = RunStages::of(run).ok()?;
        let release =
            |record: &'a ClusterStatus| (&*record.cluster_name, ClusterRelease::of(run, snapshot, record));
        Some(Self(stages.clusters().map(release).collect()))
    }

    /// Takes in what the run has done so far.
    pub fn add_progress(&mut self, run: &'a Run) {
        let Some(snapshot) = parse_index(run.snapshot_index()) else { return };
        let Ok(stages) = RunStages::of(run) else { return };
        for record in stages.clusters().filter(|record| record.has_started()) {
            self.0.insert(&record.cluster_name, ClusterRelease::of(run, snapshot, record));
        }
        for emptied in stages.delete.record.clusters.iter().filter(|record| record.has_started()) {
            self.0.remove(&*emptied.cluster_name);
        }
    }

    pub fn remove(&mut self, cluster: &str) {
        self.0.remove(cluster);
    }

    pub fn of(&self, cluster: &str) -> Option<ClusterRelease<'a>> {
        self.0.get(cluster).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a str, ClusterRelease<'a>)> {
        self.0.iter().map(|(cluster, release)| (*cluster, *release))
    }
}

/// The bindings, compared with what one run releases to each cluster.
pub struct Targets<'a> {
    deployed: Deployed<'a>,
    snapshot: String,
    apply_strategy: Option<ApplyStrategy>,
    deleting: HashMap<&'a str, &'a Binding>,
}

impl<'a> Targets<'a> {
    pub fn deleting(&self, cluster: &ClusterStatus) -> Option<&'a Binding> {
        self.deleting.get(cluster.cluster_name.as_str()).copied()
    }

    pub fn selected(&self, cluster: &ClusterStatus) -> Option<&'a Binding> {
        self.deployed.binding(&cluster.cluster_name)
    }

    /// The cluster's binding, if it is bound to exactly what the run releases there.
    pub fn on_target(&self, cluster: &ClusterStatus) -> Option<&'a Binding> {
        self.selected(cluster).filter(|Binding { spec, .. }| {
            spec.state == BindingState::Bound
                && spec.resource_snapshot_name == self.snapshot
                && *spec.overrides == cluster.overrides
                && spec.apply_strategy == self.apply_strategy
        })
    }
}
