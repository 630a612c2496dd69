//! Makes an object small before it is cached: what nothing reads is dropped, and what others have too is shared.

use std::any::Any;

use crate::api::binding::{Binding, ClusterScore, FailedResource, Overrides};
use crate::api::condition::Conditions;
use crate::api::kind::Kind;
use crate::api::meta::{FleetObject, Labels, Writer};
use crate::api::run::Run;
use crate::api::shared::{Pool, Shared, Text};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Default)]
pub struct Projector {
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
        // Only a run's say anything to us: whether another controller writes it.
        if T::KIND != Kind::Run {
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
        names
            .into_iter()
            .chain([&mut decision.cluster_name, &mut decision.reason])
            .for_each(|text| self.texts.share(text));
        decision.cluster_score.iter_mut().for_each(|score| self.scores.share(score));
        self.overrides.share(&mut spec.overrides);
        // Of up to 100, messages name the first.
        status.failed_placements.truncate(1);
        status.failed_placements.shrink_to_fit();
        self.failures.share(&mut status.failed_placements);
        self.conditions(&mut status.conditions);
    }

    fn run(&mut self, run: &mut Run) {
        // Runs that have succeeded pile up, and nothing that we decide looks at their clusters.
        let is_history = run.has_succeeded();
        for stage in &mut run.status.stages {
            if is_history {
                stage.clusters = Vec::new();
            }
            stage.clusters.iter_mut().for_each(|cluster| self.conditions(&mut cluster.conditions));
        }
    }

    fn conditions(&mut self, Conditions(conditions): &mut Conditions) {
        // A clone has no spare capacity. Shrinking in place leaves a hole behind each list, which the heap seldom reuses.
        *conditions = conditions.clone();
        let texts = conditions
            .iter_mut()
            .flat_map(|condition| [&mut condition.name, &mut condition.reason, &mut condition.message]);
        texts.for_each(|text| self.texts.share(text));
    }
}
