//! Freezing a run's plan into its status.

use super::conditions::ConditionKind;
use super::{Clock, Step, StepBuilder};
use crate::api::condition::Conditions;
use crate::api::overrides::OverrideSnapshot;
use crate::api::run::{ClusterStatus, Run, RunState, RunStatus, StageStatus, TaskStatus};
use crate::api::strategy::{Side, Stage, TaskType};
use crate::fleet::Fleet;
use crate::rollout::obstacle::{Cause, Obstacle};
use crate::rollout::plan::{self, Plan};
use crate::rollout::policy::approvals;
use crate::rollout::stage_plan::StagePlan;
use crate::rollout::{overrides, succession};
use crate::text::{counted, listed};

const DELETE_STAGE: &str = "kubernetes-fleet.io/deleteStage";

/// What a run releases.
pub struct Release {
    pub index: u64,
    /// Those that are for the placement and the snapshot's content.
    pub overrides: Vec<OverrideSnapshot>,
}

/// The step that follows [`super::Write::Initialize`].
pub fn initialize(run: &Run, fleet: &Fleet, release: Result<Release, Obstacle>, clock: Clock) -> Step {
    let mut draft = StepBuilder::new(run, fleet, clock);
    draft.set_block(None);
    let planned = release.map_err(|obstacle| vec![obstacle]).and_then(|release| {
        let plan = plan::plan(run, fleet)?;
        let ungated = approvals::ungated(&StagePlan::planned(&plan), fleet)
            .next()
            .map(|ungated| ungated.message)
            .map(|message| Cause::Ungated.because(message));
        succession::obstacle(run, Some(release.index), fleet)
            .or(ungated)
            .map_or(Ok((plan, release)), |obstacle| Err(vec![obstacle]))
    });
    match planned {
        Ok((plan, release)) => {
            draft.status = frozen(run, fleet, &plan, &release);
            let (clusters, stages) =
                (counted(plan.schedule.selected.len(), "cluster"), counted(plan.stages.len(), "stage"));
            draft.mark(
                ConditionKind::INITIALIZED,
                format!("the run releases resource snapshot {} to {clusters} in {stages}", release.index),
            );
        }
        Err(obstacles) => draft.cannot_initialize(&obstacles),
    }
    draft.finish()
}

fn frozen(run: &Run, fleet: &Fleet, plan: &Plan, release: &Release) -> RunStatus {
    let mut strategy = plan.strategy.clone();
    let tasks = strategy
        .stages
        .iter_mut()
        .flat_map(|stage| stage.before_stage_tasks.iter_mut().chain(&mut stage.after_stage_tasks));
    tasks.filter(|task| task.task_type == TaskType::Approval).for_each(|approval| approval.wait_time = None);

    let bare = |name: &&str| ClusterStatus { cluster_name: (*name).to_owned(), ..ClusterStatus::default() };
    let with_overrides = |name: &&str| {
        let overrides = fleet
            .clusters
            .get(name)
            .map(|member| overrides::for_cluster(&release.overrides, &member.metadata.labels));
        ClusterStatus { overrides: overrides.unwrap_or_default(), ..bare(name) }
    };
    let stages = strategy.stages.iter().zip(&plan.stages).map(|(stage, clusters)| StageStatus {
        stage_name: stage.name.clone(),
        clusters: clusters.iter().map(with_overrides).collect(),
        before_tasks: task_records(run, stage, Side::Before),
        after_tasks: task_records(run, stage, Side::After),
        ..StageStatus::default()
    });
    let to_empty = plan.schedule.unscheduled.iter().map(bare).collect();
    RunStatus {
        policy_snapshot_index_used: plan.schedule.policy_index.to_owned(),
        policy_observed_cluster_count: plan.schedule.selected.len().try_into().unwrap_or(i64::MAX),
        resource_snapshot_index_used: release.index.to_string(),
        applied_strategy: Some(plan.apply_strategy),
        stages: stages.collect(),
        delete_stage: Some(StageStatus {
            stage_name: DELETE_STAGE.into(),
            clusters: to_empty,
            ..StageStatus::default()
        }),
        frozen_strategy: Some(strategy),
        conditions: Conditions::default(),
    }
}

fn task_records(run: &Run, stage: &Stage, side: Side) -> Vec<TaskStatus> {
    let record = |task_type| {
        let request =
            (task_type == TaskType::Approval).then(|| side.request_name(&run.metadata.name, &stage.name));
        TaskStatus {
            task_type,
            approval_request_name: request.unwrap_or_default(),
            conditions: Conditions::default(),
        }
    };
    stage.tasks(side).iter().map(|task| record(task.task_type)).collect()
}

impl StepBuilder<'_> {
    pub(super) fn cannot_initialize(&mut self, obstacles: &[Obstacle]) {
        let lasting: Vec<_> = obstacles
            .iter()
            .filter(|obstacle| !obstacle.cause.will_pass())
            .map(|obstacle| &obstacle.message)
            .collect();
        if lasting.is_empty() {
            return self.wait_to_initialize(listed(obstacles.iter().map(|obstacle| &obstacle.message)));
        }
        self.step.needs_live_fleet = true;
        self.status.conditions = Conditions::default();
        self.mark(ConditionKind::NOT_INITIALIZED, listed(lasting));
    }

    pub(super) fn wait_to_initialize(&mut self, message: String) {
        match self.run.spec.state {
            RunState::Initialize => {}
            RunState::Run => self.mark(ConditionKind::RUN_WAITING, &message),
            RunState::Stop => {
                self.mark(ConditionKind::RUN_STOPPED, "the run is stopped, and has moved no cluster")
            }
        }
        self.mark(ConditionKind::INITIALIZING, message);
    }
}
