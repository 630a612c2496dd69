//! A run's way through the fleet: frozen, or as it would be if frozen now.

use super::plan::{self, Plan};
use crate::api::run::Run;
use crate::api::strategy::Stage;
use crate::fleet::Fleet;
use crate::text::quoted;

pub struct StagePlan<'a> {
    policy_index: &'a str,
    pub stages: Vec<(&'a Stage, Vec<&'a str>)>,
    pub to_empty: Vec<&'a str>,
}

impl<'a> StagePlan<'a> {
    pub fn of(run: &'a Run, fleet: &'a Fleet) -> Option<Self> {
        if !run.is_initialized() {
            return plan::plan(run, fleet).ok().filter(|_| run.is_open()).as_ref().map(Self::planned);
        }
        let status = &run.status;
        let clusters = status.stages.iter().map(|stage| stage.cluster_names().collect());
        Some(Self {
            policy_index: &status.policy_snapshot_index_used,
            stages: status
                .frozen_strategy
                .iter()
                .flat_map(|strategy| &strategy.stages)
                .zip(clusters)
                .collect(),
            to_empty: status.delete_stage.iter().flat_map(|stage| stage.cluster_names()).collect(),
        })
    }

    pub fn planned(plan: &Plan<'a>) -> Self {
        Self {
            policy_index: plan.schedule.policy_index,
            stages: plan.strategy.stages.iter().zip(plan.stages.iter().cloned()).collect(),
            to_empty: plan.schedule.unscheduled.iter().copied().collect(),
        }
    }

    /// The first way in which the other run's stages differ. Concurrency and gates do not count.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let names =
            |course: &Self| Vec::from_iter(course.stages.iter().map(|(stage, _)| &*stage.name)).join(", ");
        if self.policy_index != other.policy_index {
            Some("that run was planned on another scheduling result".into())
        } else if names(self) != names(other) {
            Some(format!(
                "that run has the stages {}, and this one {}",
                quoted(&names(other)),
                quoted(&names(self))
            ))
        } else {
            let ((stage, _), _) =
                self.stages.iter().zip(&other.stages).find(|((_, ours), (_, theirs))| ours != theirs)?;
            Some(format!("stage {} has other clusters, or another order, in that run", quoted(&stage.name)))
        }
    }
}
