//! Which clusters a run takes in which stage: as it has frozen that, or as it would if it were initialized now.

pub mod drift;
pub mod obstacle;
pub mod progress;
pub mod schedule;
pub mod size;
pub mod stages;

use std::collections::HashSet;

use super::PlacementModel;
use crate::api::keys::ROLLING_UPDATE;
use crate::api::{
    ApplyStrategy, ClusterStatus, Placement, Run, RunStatus, Side, Stage, StageId, StageStatus, StrategySpec,
    TaskStatus, TaskType, parse_index,
};
use crate::text::{did_you_mean, listed, quoted};
use obstacle::{Cause, Obstacle};
use progress::RunStages;
use schedule::Schedule;

pub const DELETE_STAGE: &str = "kubernetes-fleet.io/deleteStage";

pub struct Plan<'a> {
    /// Of the scheduling result that the plan rests on.
    policy_index: &'a str,
    apply_strategy: Option<ApplyStrategy>,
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

impl<'a> Plan<'a> {
    /// The plan that `run` would freeze now, or everything that stands in its way.
    pub fn predicted(run: &Run, model: &'a PlacementModel) -> Result<Self, Vec<Obstacle>> {
        let plan = match (scheduled_placement(model), usable_strategy(run, model)) {
            (Ok((placement, schedule)), Ok(strategy)) => Self::new(placement, &schedule, strategy, model),
            (scheduled, strategy) => {
                Err(scheduled.err().into_iter().chain(strategy.err().unwrap_or_default()).collect())
            }
        };
        // Snapshots go with their placement, so without one there is nothing more to say.
        let index = &run.spec.resource_snapshot_index;
        if model.placement().is_some()
            && !index.is_empty()
            && let Err(obstacle) = check_snapshot(index, model)
        {
            return Err(plan.err().into_iter().flatten().chain([obstacle]).collect());
        }
        plan
    }

    pub fn new(
        placement: &Placement,
        schedule: &Schedule<'a>,
        strategy: &'a StrategySpec,
        model: &PlacementModel,
    ) -> Result<Self, Vec<Obstacle>> {
        let assigned = stages::assign(strategy, &schedule.selected, &model.clusters)?;
        let mut stages = Vec::new();
        for (position, (spec, clusters)) in strategy.stages.iter().zip(assigned).enumerate() {
            stages.push(PlannedStage { id: StageId::Update(position), spec: Some(spec), clusters });
        }
        let unscheduled = schedule.unscheduled.iter().copied().collect();
        stages.push(PlannedStage { id: StageId::Delete, spec: None, clusters: unscheduled });
        Ok(Self {
            policy_index: schedule.policy_index,
            apply_strategy: Some(placement.spec.apply_strategy()),
            stages,
        })
    }

    /// The plan in an initialized run's status.
    pub fn frozen(run: &'a Run, progress: &RunStages<'a>) -> Self {
        let stages = progress.all().map(|stage| PlannedStage {
            id: stage.id,
            spec: stage.spec,
            clusters: stage.record.cluster_names().collect(),
        });
        Self {
            policy_index: &run.status.policy_snapshot_index_used,
            apply_strategy: run.status.applied_strategy,
            stages: stages.collect(),
        }
    }

    pub fn updates(&self) -> impl Iterator<Item = (&PlannedStage<'a>, &'a Stage)> {
        self.stages.iter().filter_map(|stage| Some((stage, stage.spec?)))
    }

    pub fn updated_clusters(&self) -> impl Iterator<Item = &'a str> {
        self.updates().flat_map(|(stage, _)| &stage.clusters).copied()
    }

    /// A cluster that was deselected and selected again comes twice, since it has two bindings.
    pub fn all_clusters(&self) -> impl Iterator<Item = &'a str> {
        self.stages.iter().flat_map(|stage| &stage.clusters).copied()
    }

    /// The clusters that have nothing of the placement once the run has ended.
    pub fn emptied_clusters(&self) -> Vec<&'a str> {
        let updated: HashSet<&str> = self.updated_clusters().collect();
        self.all_clusters().filter(|cluster| !updated.contains(cluster)).collect()
    }

    /// The first way in which the other run's stages differ. Concurrency and gates do not count.
    pub fn difference(&self, other: &Self) -> Option<String> {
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

    /// The status that freezes this plan, but for the snapshot and the overrides.
    pub fn first_status(&self, run: &str) -> RunStatus {
        let mut status = RunStatus {
            policy_snapshot_index_used: self.policy_index.to_owned(),
            policy_observed_cluster_count: self.updated_clusters().count().try_into().unwrap_or(i64::MAX),
            applied_strategy: self.apply_strategy,
            ..RunStatus::default()
        };
        let mut strategy = StrategySpec::default();
        for stage in &self.stages {
            let cluster =
                |name: &&str| ClusterStatus { cluster_name: (*name).into(), ..ClusterStatus::default() };
            let record = StageStatus {
                clusters: stage.clusters.iter().map(cluster).collect(),
                ..StageStatus::default()
            };
            let Some(spec) = stage.spec else {
                status.delete_stage = Some(StageStatus { stage_name: DELETE_STAGE.into(), ..record });
                continue;
            };
            status.stages.push(StageStatus {
                stage_name: spec.name.clone(),
                before_tasks: task_records(run, spec, Side::Before),
                after_tasks: task_records(run, spec, Side::After),
                ..record
            });
            strategy.stages.push(frozen_stage(spec));
        }
        RunStatus { frozen_strategy: Some(strategy), ..status }
    }
}

fn frozen_stage(spec: &Stage) -> Stage {
    let mut stage = spec.clone();
    let tasks = stage.before_stage_tasks.iter_mut().chain(&mut stage.after_stage_tasks);
    for approval in tasks.filter(|task| task.task_type == TaskType::Approval) {
        approval.wait_time = None;
    }
    stage
}

fn scheduled_placement(model: &PlacementModel) -> Result<(&Placement, Schedule<'_>), Obstacle> {
    let placement = external_placement(model)?;
    let schedule = Schedule::read(model)?;
    match schedule.unfinished(placement) {
        Some(obstacle) => Err(obstacle),
        None => Ok((placement, schedule)),
    }
}

fn task_records(run: &str, stage: &Stage, side: Side) -> Vec<TaskStatus> {
    let record = |task_type| TaskStatus {
        task_type,
        approval_request_name: match task_type {
            TaskType::Approval => side.request_name(run, &stage.name),
            TaskType::TimedWait => String::new(),
        },
        conditions: Default::default(),
    };
    stage.tasks(side).iter().map(|task| record(task.task_type)).collect()
}

pub fn external_placement(model: &PlacementModel) -> Result<&Placement, Obstacle> {
    let name = quoted(&model.key.name);
    match model.placement() {
        None => {
            let hint = did_you_mean(&model.key.name, model.placements.names());
            Err(Cause::PlacementMissing
                .because(format!("placement {name} does not exist{}{hint}", whereabouts(model))))
        }
        Some(placement) if placement.metadata.is_deleting() => {
            Err(Cause::PlacementMissing.because(format!("placement {name} is being deleted")))
        }
        Some(placement) if !placement.spec.is_external() => Err(Cause::NotExternal.because(format!(
            "placement {name} rolls itself out (strategy type RollingUpdate), so no run can move it. \
             Set its spec.strategy.type to External first"
        ))),
        Some(placement) if placement.is_rolled_by_annotation() => Err(Cause::NotExternal.because(format!(
            "placement {name} is rolled out under annotation {ROLLING_UPDATE}, and cannot be staged too. \
             Remove the annotation first"
        ))),
        Some(placement) => Ok(placement),
    }
}

fn whereabouts(model: &PlacementModel) -> String {
    model
        .key
        .namespace
        .as_ref()
        .map(|namespace| format!(" in namespace {}", quoted(namespace)))
        .unwrap_or_default()
}

fn usable_strategy<'a>(run: &Run, model: &'a PlacementModel) -> Result<&'a StrategySpec, Vec<Obstacle>> {
    let name = quoted(&run.spec.strategy_name);
    let Some(strategy) = model.strategies.get(&run.spec.strategy_name) else {
        let hint = did_you_mean(&run.spec.strategy_name, model.strategies.names());
        return Err(vec![
            Cause::StrategyMissing
                .because(format!("strategy {name} does not exist{}{hint}", whereabouts(model))),
        ]);
    };
    let faults = stages::strategy_faults(&strategy.spec);
    if faults.is_empty() {
        return Ok(&strategy.spec);
    }
    Err(faults
        .iter()
        .map(|fault| Cause::Strategy.because(format!("strategy {name} cannot be run: {fault}")))
        .collect())
}

/// Which snapshots a placement has, in words that no one takes for a count.
pub fn stored_snapshots(model: &PlacementModel) -> String {
    let masters = model.snapshot_masters();
    match masters.len() {
        0 => "it has none yet".into(),
        1 => format!("it has index {}", listed(masters.keys())),
        _ => format!("it has indexes {}", listed(masters.keys().rev())),
    }
}

/// Whether the snapshot is stored whole.
pub fn check_snapshot(index: &str, model: &PlacementModel) -> Result<(), Obstacle> {
    let masters = model.snapshot_masters();
    let Some(master) = parse_index(index).and_then(|index| masters.get(&index)) else {
        return Err(Cause::SnapshotMissing.because(format!(
            "placement {} has no resource snapshot {} ({}). \
             Name one that exists, or leave the index out to release what is on the hub now",
            quoted(&model.key.name),
            quoted(index),
            stored_snapshots(model)
        )));
    };
    let stored = model.resource_snapshots.iter().filter(|part| part.index() == master.index()).count();
    let parts = master.part_count();
    if stored < parts {
        let message = format!("only {stored} of the {parts} parts of resource snapshot {index} are stored");
        return Err(Cause::SnapshotIncomplete.because(message));
    }
    Ok(())
}
