//! The plan that a new run would freeze, or everything that stands in its way.

pub mod drift;
pub mod obstacle;
pub mod progress;
pub mod schedule;
pub mod size;
pub mod stage_plan;
pub mod stages;

use super::PlacementModel;
use crate::api::keys::ROLLING_UPDATE;
use crate::api::{
    ApplyStrategy, ClusterStatus, Placement, Run, RunStatus, Side, Stage, StageStatus, StrategySpec,
    TaskStatus, TaskType, parse_index,
};
use crate::text::{did_you_mean, listed, quoted};
use obstacle::{Cause, Obstacle};
use schedule::Schedule;

pub struct Plan<'a> {
    pub schedule: Schedule<'a>,
    pub apply_strategy: ApplyStrategy,
    pub strategy: &'a StrategySpec,
    /// For each stage of the strategy, its clusters in order.
    pub stages: Vec<Vec<&'a str>>,
}

impl<'a> Plan<'a> {
    pub fn new(
        placement: &Placement,
        schedule: Schedule<'a>,
        strategy: &'a StrategySpec,
        model: &PlacementModel,
    ) -> Result<Self, Vec<Obstacle>> {
        let stages = stages::assign(strategy, &schedule.selected, &model.clusters)?;
        Ok(Self { schedule, apply_strategy: placement.spec.apply_strategy(), strategy, stages })
    }

    /// The status that freezes this plan, but for the snapshot and the overrides.
    pub fn first_status(&self, run: &str) -> RunStatus {
        let mut strategy = self.strategy.clone();
        for stage in &mut strategy.stages {
            let tasks = stage.before_stage_tasks.iter_mut().chain(&mut stage.after_stage_tasks);
            for approval in tasks.filter(|task| task.task_type == TaskType::Approval) {
                approval.wait_time = None;
            }
        }
        let cluster =
            |name: &&str| ClusterStatus { cluster_name: (*name).into(), ..ClusterStatus::default() };
        let stages = strategy.stages.iter().zip(&self.stages).map(|(stage, clusters)| StageStatus {
            stage_name: stage.name.clone(),
            clusters: clusters.iter().map(cluster).collect(),
            before_tasks: task_records(run, stage, Side::Before),
            after_tasks: task_records(run, stage, Side::After),
            ..StageStatus::default()
        });
        RunStatus {
            policy_snapshot_index_used: self.schedule.policy_index.to_owned(),
            policy_observed_cluster_count: self.schedule.selected.len().try_into().unwrap_or(i64::MAX),
            applied_strategy: Some(self.apply_strategy),
            stages: stages.collect(),
            delete_stage: Some(StageStatus {
                stage_name: "kubernetes-fleet.io/deleteStage".into(),
                clusters: self.schedule.unscheduled.iter().map(cluster).collect(),
                ..StageStatus::default()
            }),
            frozen_strategy: Some(strategy),
            ..RunStatus::default()
        }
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

pub fn plan<'a>(run: &Run, model: &'a PlacementModel) -> Result<Plan<'a>, Vec<Obstacle>> {
    let scheduled = external_placement(model).and_then(|placement| {
        let schedule = Schedule::read(model)?;
        schedule.unfinished(placement).map_or(Ok((placement, schedule)), Err)
    });
    let plan = match (scheduled, usable_strategy(run, model)) {
        (Ok((placement, schedule)), Ok(strategy)) => Plan::new(placement, schedule, strategy, model),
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
