//! A run's frozen plan, and how far it has come.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::binding::Overrides;
use crate::api::condition::{Conditions, any_optional_time, is_zero};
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
}

impl RunStatus {
    /// The position of the first unfinished stage; the number of stages once only the delete stage is left.
    pub fn current_stage(&self) -> usize {
        self.stages.iter().take_while(|stage| stage.has_succeeded()).count()
    }

    /// Every cluster that the run updates.
    pub fn clusters(&self) -> impl Iterator<Item = &ClusterStatus> {
        self.stages.iter().flat_map(|stage| &stage.clusters)
    }

    pub fn updates_cluster(&self, name: &str) -> bool {
        self.clusters().any(|cluster| cluster.cluster_name == name)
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

    pub fn approval(&self, side: Side) -> Option<&TaskStatus> {
        self.tasks(side).iter().find(|task| task.task_type == TaskType::Approval)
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

    pub fn has_failed(&self) -> bool {
        self.conditions.verdict(SUCCEEDED) == Some(false) && !self.is_skipped()
    }

    /// Why it failed, or what its member last said while it was unfinished.
    pub fn trouble(&self) -> Option<String> {
        let said = match self.conditions.verdict(SUCCEEDED) {
            Some(true) => None,
            Some(false) if self.is_skipped() => None,
            Some(false) => self.conditions.get(SUCCEEDED),
            // KubeFleet's controller writes a fixed sentence here.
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
