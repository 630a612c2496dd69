//! Digests of what an answer rests on, so that content is read again only when that has changed.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;

use crate::api::keys::{AUTO_RELEASE, NOTIFIED};
use crate::model::PlacementModel;
use crate::model::policy::freeze::Exempt;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Basis {
    /// The placement and its clusters. A change to these is part of a burst.
    pub fleet: u64,
    pub selectors: u64,
    /// The run that the hub is compared with.
    pub baseline: u64,
    /// All else that admission goes by.
    pub rules: u64,
    /// All that decides which runs are old.
    pub runs: u64,
}

impl Basis {
    pub fn agrees_with(self, other: Self) -> bool {
        (self.fleet, self.baseline) == (other.fleet, other.baseline)
    }

    pub fn of(model: &PlacementModel, now: Timestamp) -> Self {
        let placement = model
            .placement()
            .map(|it| (&it.metadata.uid, it.metadata.generation, it.metadata.annotation(AUTO_RELEASE)));
        let mut clusters = Vec::new();
        for binding in model.bindings.iter() {
            let member = model
                .member(&binding.spec.target_cluster)
                .map(|it| (&*it.metadata.labels, it.maintenance().is_some()));
            clusters.push((&binding.metadata.uid, binding.is_selected(), member));
        }
        let baseline = model.history().baseline().map(|it| {
            let progress = it.run.map(|run| (run.is_initialized(), run.rejection().is_some()));
            (it.record.uid, it.record.release.snapshot, progress)
        });

        let runs: Vec<_> = model
            .runs
            .iter()
            .map(|run| {
                (&run.metadata().uid, run.metadata().generation, run.is_finished(), run.is_superseded())
            })
            .collect();
        let strategies: Vec<_> = model.strategies.iter().map(|it| &it.metadata.resource_version).collect();
        let policies: Vec<_> =
            model.rollout_policies.iter().map(|it| &it.metadata.resource_version).collect();
        let schedules: Vec<_> =
            model.policy_snapshots.iter().map(|it| &it.metadata.resource_version).collect();
        let end_of_freeze = model.policy().freezes(&Exempt::default(), now).next_end();
        let notified: Vec<_> = model.runs.iter().map(|run| run.metadata().annotation(NOTIFIED)).collect();
        Self {
            fleet: digest((placement, clusters)),
            selectors: digest(model.placement().map(|it| &it.spec.resource_selectors)),
            baseline: digest(baseline),
            rules: digest((&runs, strategies, &policies, schedules, end_of_freeze)),
            runs: digest((runs, policies, notified, model.archived_runs.len())),
        }
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
