//! Which clusters a run takes in which stage: as it has frozen them, or as it would if it were initialized
//! now.

use super::obstacle::{Cause, Obstacle};
use super::progress::RunStages;
use super::{Plan, drift};
use crate::api::{Run, Stage, StageId, parse_index};
use crate::model::{PlacementModel, plan, succession};
use crate::text::quoted;

pub struct StagePlan<'a> {
    policy_index: &'a str,
    /// The delete stage is the last.
    pub stages: Vec<PlannedStage<'a>>,
}

pub struct PlannedStage<'a> {
    pub id: StageId,
    /// The delete stage is in no strategy.
    pub spec: Option<&'a Stage>,
    pub clusters: Vec<&'a str>,
}

impl PlannedStage<'_> {
    pub fn name(&self) -> &str {
        self.spec.map_or("", |stage| &stage.name)
    }
}

impl<'a> StagePlan<'a> {
    pub fn of(run: &'a Run, model: &'a PlacementModel) -> Option<Self> {
        if run.is_open() && !run.is_initialized() {
            return Some(Self::planned(&plan::plan(run, model).ok()?));
        }
        let frozen = RunStages::of(run).ok()?;
        let stages = frozen.all().map(|stage| PlannedStage {
            id: stage.id,
            spec: stage.spec,
            clusters: stage.record.cluster_names().collect(),
        });
        Some(Self { policy_index: &run.status.policy_snapshot_index_used, stages: stages.collect() })
    }

    pub fn planned(plan: &Plan<'a>) -> Self {
        let mut stages = Vec::new();
        for (at, (spec, clusters)) in plan.strategy.stages.iter().zip(&plan.stages).enumerate() {
            stages.push(PlannedStage {
                id: StageId::Update(at),
                spec: Some(spec),
                clusters: clusters.clone(),
            });
        }
        let clusters = plan.schedule.unscheduled.iter().copied().collect();
        stages.push(PlannedStage { id: StageId::Delete, spec: None, clusters });
        Self { policy_index: plan.schedule.policy_index, stages }
    }

    pub fn updates(&self) -> impl Iterator<Item = (&PlannedStage<'a>, &'a Stage)> {
        self.stages.iter().filter_map(|stage| Some((stage, stage.spec?)))
    }

    /// The first way in which the other run's stages differ. Concurrency and gates do not count.
    fn difference(&self, other: &Self) -> Option<String> {
        let names = |plan: &Self| plan.updates().map(|(_, spec)| &*spec.name).collect::<Vec<_>>().join(", ");
        if self.policy_index != other.policy_index {
            return Some("that run was planned on another scheduling result".into());
        }
        let ours = names(self);
        let theirs = names(other);
        if ours != theirs {
            return Some(format!(
                "that run has the stages {}, and this one {}",
                quoted(&theirs),
                quoted(&ours)
            ));
        }
        let ((_, stage), _) =
            self.updates().zip(&other.stages).find(|((a, _), b)| a.clusters != b.clusters)?;
        Some(format!("stage {} has other clusters, or another order, in that run", quoted(&stage.name)))
    }
}

/// Why `run`, releasing the snapshot `index`, cannot go behind the runs that it follows.
pub fn obstacle_to_following(run: &Run, index: Option<u64>, model: &PlacementModel) -> Option<Obstacle> {
    succession::runs_ahead(run, model).find_map(|ahead| {
        // While an evicted binding is being replaced, a new plan would lack its cluster.
        if !run.is_initialized()
            && ahead.is_open()
            && let Ok(stages) = RunStages::of(ahead)
            && let (Some(obstacle), _) = drift::assess(ahead, &stages, model)
            && obstacle.cause.will_pass()
        {
            return Some(obstacle);
        }
        let fault = match (index, parse_index(ahead.snapshot_index())) {
            (Some(ours), Some(theirs)) if ours < theirs => {
                format!("that run releases snapshot {theirs}, and this one the older {ours}")
            }
            _ => StagePlan::of(run, model)?.difference(&StagePlan::of(ahead, model)?)?,
        };
        let name = quoted(&ahead.metadata.name);
        let message = format!("this run cannot follow {name}: {fault}. Wait for it, or supersede it");
        Some(Cause::CannotFollow.because(message))
    })
}
