//! A run's frozen plan, and how far it has come.

use std::collections::BTreeSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::binding::Overrides;
use crate::api::condition::{Conditions, any_optional_time, is_zero};
use crate::api::decoding::Fault;
use crate::api::meta::Key;
use crate::api::placement::ApplyStrategy;
use crate::api::strategy::{Side, StrategySpec, TaskType};

pub const INITIALIZED: &str = "Initialized";
pub const SUCCEEDED: &str = "Succeeded";
pub const PROGRESSING: &str = "Progressing";
pub const WAIT_ELAPSED: &str = "WaitTimeElapsed";
pub const STARTED: &str = "Started";
pub const REQUEST_CREATED: &str = "ApprovalRequestCreated";
pub const REQUEST_APPROVED: &str = "ApprovalRequestApproved";

/// The reason of `Succeeded=False` on a cluster that left before its turn. It has not failed.
pub const CLUSTER_SKIPPED: &str = "ClusterUpdatingSkipped";
/// Ours, on a skipped cluster that has not left. Its message is the reason for the maintenance.
pub const IN_MAINTENANCE: &str = "fleetgate.dev/Maintenance";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RunStatus {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub policy_snapshot_index_used: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub policy_observed_cluster_count: i64,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resource_snapshot_index_used: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied_strategy: Option<ApplyStrategy>,
    #[serde(rename = "stagedUpdateStrategySnapshot", skip_serializing_if = "Option::is_none")]
    pub frozen_strategy: Option<StrategySpec>,
    #[serde(rename = "stagesStatus", skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageStatus>,
    #[serde(rename = "deletionStageStatus", skip_serializing_if = "Option::is_none")]
    pub delete_stage: Option<StageStatus>,
    pub conditions: Conditions,

    /// With this, only the conditions and the snapshot index are known.
    #[serde(skip)]
    pub fault: Option<Box<Fault>>,
}

/// A stage of one run, ordered as the run passes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StageId {
    /// By its position in the strategy.
    Update(usize),
    /// Empties the clusters that the placement no longer selects.
    Delete,
}

impl RunStatus {
    /// The records as they are stored. For a run's clusters and gates, join them with `RunStages`.
    pub fn records(&self) -> impl Iterator<Item = (StageId, &StageStatus)> {
        let updates = (0..).map(StageId::Update).zip(&self.stages);
        updates.chain(self.delete_stage.iter().map(|stage| (StageId::Delete, stage)))
    }

    /// The records of the clusters that the run updates, in its order.
    pub fn updated_clusters(&self) -> impl Iterator<Item = &ClusterStatus> {
        self.stages.iter().flat_map(|stage| &stage.clusters)
    }
    pub fn clusters_of_entered_stages(&self) -> impl Iterator<Item = &ClusterStatus> {
        let is_entered = |stage: &&StageStatus| {
            stage.start_time.is_some() || stage.clusters.iter().any(ClusterStatus::has_started)
        };
        self.stages.iter().filter(is_entered).flat_map(|stage| &stage.clusters)
    }

    /// With the resource snapshot, these make up what the run releases.
    pub fn override_snapshots(&self) -> BTreeSet<Key> {
        self.updated_clusters().flat_map(|cluster| cluster.overrides.keys()).collect()
    }

    pub fn records_mut(&mut self) -> impl Iterator<Item = &mut StageStatus> {
        self.stages.iter_mut().chain(&mut self.delete_stage)
    }

    /// The first unfinished stage, which for a run without a plan is the first.
    pub fn current_stage(&self) -> StageId {
        match self.stages.iter().position(|stage| !stage.has_succeeded()) {
            None if self.delete_stage.is_some() => StageId::Delete,
            position => StageId::Update(position.unwrap_or(0)),
        }
    }

    /// KubeFleet's controller and `kubectl wait` take a condition of an earlier generation as absent.
    pub fn restamped(&self, generation: i64) -> Self {
        let restamp = |conditions: &mut Conditions| {
            for condition in &mut conditions.0 {
                condition.observed_generation = generation;
            }
        };
        let mut status = self.clone();
        restamp(&mut status.conditions);
        for stage in status.records_mut() {
            restamp(&mut stage.conditions);
            for cluster in &mut stage.clusters {
                restamp(&mut cluster.conditions);
            }
            for task in stage.before_tasks.iter_mut().chain(&mut stage.after_tasks) {
                restamp(&mut task.conditions);
            }
        }
        status
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StageStatus {
    pub stage_name: String,
    pub clusters: Vec<ClusterStatus>,
    #[serde(default, rename = "beforeStageTaskStatus", skip_serializing_if = "Vec::is_empty")]
    pub before_tasks: Vec<TaskStatus>,
    #[serde(default, rename = "afterStageTaskStatus", skip_serializing_if = "Vec::is_empty")]
    pub after_tasks: Vec<TaskStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(default, deserialize_with = "any_optional_time")]
    pub start_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(default, deserialize_with = "any_optional_time")]
    pub end_time: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl StageStatus {
    pub fn has_succeeded(&self) -> bool {
        self.conditions.is_true(SUCCEEDED)
    }

    pub fn tasks(&self, side: Side) -> &[TaskStatus] {
        match side {
            Side::Before => &self.before_tasks,
            Side::After => &self.after_tasks,
        }
    }

    pub fn tasks_mut(&mut self, side: Side) -> &mut Vec<TaskStatus> {
        match side {
            Side::Before => &mut self.before_tasks,
            Side::After => &mut self.after_tasks,
        }
    }

    /// A side has at most one task of each type.
    pub fn task(&self, side: Side, task_type: TaskType) -> Option<&TaskStatus> {
        self.tasks(side).iter().find(|task| task.task_type == task_type)
    }

    pub fn cluster_names(&self) -> impl Iterator<Item = &str> {
        self.clusters.iter().map(|cluster| cluster.cluster_name.as_str())
    }

    /// When the last cluster so far finished, or else when the stage started.
    pub fn last_finish(&self) -> Option<Timestamp> {
        self.clusters
            .iter()
            .filter(|cluster| !cluster.is_skipped())
            .filter_map(ClusterStatus::finished_at)
            .chain(self.start_time)
            .max()
    }

    /// No cluster is left to wait for: each has succeeded, failed within a budget, or been skipped.
    pub fn is_settled(&self) -> bool {
        self.clusters.iter().all(ClusterStatus::is_settled)
    }

    pub fn finished_clusters(&self) -> usize {
        self.clusters.iter().filter(|cluster| cluster.has_succeeded()).count()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    pub cluster_name: String,
    #[serde(flatten)]
    pub overrides: Overrides,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl ClusterStatus {
    pub fn finished_at(&self) -> Option<Timestamp> {
        Some(self.conditions.get(SUCCEEDED)?.last_transition_time())
    }

    pub fn is_settled(&self) -> bool {
        self.conditions.verdict(SUCCEEDED).is_some()
    }

    pub fn is_skipped(&self) -> bool {
        self.conditions.get(SUCCEEDED).is_some_and(|end| end.reason == CLUSTER_SKIPPED)
    }

    pub fn is_in_maintenance(&self) -> bool {
        self.conditions.is_true(IN_MAINTENANCE)
    }

    pub fn has_left(&self) -> bool {
        self.is_skipped() && !self.is_in_maintenance()
    }

    /// Failed or skipped.
    pub fn is_given_up(&self) -> bool {
        self.conditions.verdict(SUCCEEDED) == Some(false)
    }

    pub fn has_failed(&self) -> bool {
        self.is_given_up() && !self.is_skipped()
    }

    /// Why it failed, or what its member last said while it was unfinished.
    pub fn trouble(&self) -> Option<String> {
        let said = match self.conditions.verdict(SUCCEEDED) {
            Some(true) => None,
            Some(false) if self.is_skipped() => None,
            Some(false) => self.conditions.get(SUCCEEDED),
            // KubeFleet's controller writes this for every cluster, where ours writes what the member said.
            None => self
                .conditions
                .get(STARTED)
                .filter(|started| !started.message.starts_with("Cluster update started")),
        };
        said.map(|condition| condition.message.to_string()).filter(|message| !message.is_empty())
    }

    pub fn has_started(&self) -> bool {
        self.conditions.is_true(STARTED) || self.has_succeeded()
    }

    pub fn has_succeeded(&self) -> bool {
        self.conditions.is_true(SUCCEEDED)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskStatus {
    #[serde(rename = "type")]
    pub task_type: TaskType,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub approval_request_name: String,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

/// Why a rollback does not wait at a task.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Waiver {
    NoClusterChanges,
    PolicySkipsGates,
}

impl Waiver {
    /// As it is stored.
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoClusterChanges => "NoClusterChanges",
            Self::PolicySkipsGates => "PolicySkipsGates",
        }
    }

    pub fn cause(self) -> &'static str {
        match self {
            Self::NoClusterChanges => "the rollback changes no later cluster",
            Self::PolicySkipsGates => "a policy lets rollbacks pass",
        }
    }
}

impl TaskType {
    pub(super) fn passing_condition(self) -> &'static str {
        match self {
            Self::Approval => REQUEST_APPROVED,
            Self::TimedWait => WAIT_ELAPSED,
        }
    }
}

impl TaskStatus {
    pub fn has_passed(&self) -> bool {
        self.conditions.is_true(self.task_type.passing_condition())
    }

    pub fn waiver(&self) -> Option<Waiver> {
        let reason = &self.conditions.get(self.task_type.passing_condition())?.reason;
        [Waiver::NoClusterChanges, Waiver::PolicySkipsGates].into_iter().find(|it| *reason == it.reason())
    }

    /// The run has made its approval request.
    pub fn has_asked(&self) -> bool {
        self.conditions.is_true(REQUEST_CREATED) || self.has_passed()
    }
}
