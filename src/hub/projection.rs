//! Makes an object small before it is cached: drops what nothing reads, and shares what others have too.

use std::any::Any;

use crate::api::keys::LAST_APPLIED;
use crate::api::{
    Binding, ClusterScore, Conditions, FailedResource, FleetObject, Kind, Labels, Overrides, Pool, Shared,
    StoredRun, Text, Writer,
};

#[derive(Default)]
pub struct Projector {
    /// Keeps what only a page shows: succeeded runs in full, and every failed object.
    pub is_for_people: bool,
    texts: Pool<Text>,
    maps: Pool<Shared<Labels>>,
    lists: Pool<Shared<Vec<String>>>,
    writers: Pool<Shared<Vec<Writer>>>,
    scores: Pool<Shared<ClusterScore>>,
    overrides: Pool<Shared<Overrides>>,
    failures: Pool<Shared<Vec<FailedResource>>>,
}

impl Projector {
    pub fn project<T: FleetObject>(&mut self, object: &mut T) {
        let meta = object.meta_mut();
        meta.annotations.remove(LAST_APPLIED);
        // A run's tell whether another controller writes it, and a policy's since when it asks for notices.
        if ![Kind::Run, Kind::RolloutPolicy].contains(&T::KIND) {
            meta.managed_fields.clear();
            self.writers.share(&mut meta.managed_fields);
        }
        self.maps.share(&mut meta.labels);
        self.maps.share(&mut meta.annotations);
        self.lists.share(&mut meta.finalizers);
        let object: &mut dyn Any = object;
        if let Some(binding) = object.downcast_mut() {
            self.binding(binding);
        } else if let Some(run) = object.downcast_mut() {
            self.run(run);
        }
    }

    fn binding(&mut self, Binding { spec, status, .. }: &mut Binding) {
        let decision = &mut spec.cluster_decision;
        let names = [
            &mut spec.target_cluster,
            &mut spec.scheduling_policy_snapshot_name,
            &mut spec.resource_snapshot_name,
        ];
        for text in names.into_iter().chain([&mut decision.cluster_name, &mut decision.reason]) {
            self.texts.share(text);
        }
        if let Some(score) = &mut decision.cluster_score {
            self.scores.share(score);
        }
        self.overrides.share(&mut spec.overrides);
        // A member reports up to 100 failed objects, and the server's messages have room for few.
        if !self.is_for_people {
            status.failed_placements.truncate(3);
        }
        status.failed_placements.shrink_to_fit();
        self.failures.share(&mut status.failed_placements);
        self.conditions(&mut status.conditions);
    }

    fn run(&mut self, run: &mut StoredRun) {
        if !self.is_for_people {
            run.summarize_if_succeeded();
        }
        if let StoredRun::Full(run) = run {
            for cluster in run.status.stages.iter_mut().flat_map(|stage| &mut stage.clusters) {
                self.conditions(&mut cluster.conditions);
            }
        }
    }

    fn conditions(&mut self, Conditions(conditions): &mut Conditions) {
        // A clone has no spare capacity. Shrinking in place leaves holes, which the heap seldom reuses.
        *conditions = conditions.clone();
        for condition in conditions {
            self.texts.share(&mut condition.name);
            self.texts.share(&mut condition.reason);
            self.texts.share(&mut condition.message);
        }
    }
}
