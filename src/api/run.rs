//! `ClusterStagedUpdateRun` and `StagedUpdateRun`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::binding::Overrides;
use super::condition::{Conditions, any_optional_time};
use super::keys;
use super::kind::Kind;
use super::meta::{FleetObject, Object};
use super::placement::ApplyStrategy;
use super::rollout_policy::Exemption;
use super::strategy::{Side, StrategySpec, TaskType};

pub const INITIALIZED: &str = "Initialized";
pub const SUCCEEDED: &str = "Succeeded";
pub const PROGRESSING: &str = "Progressing";
pub const WAIT_ELAPSED: &str = "WaitTimeElapsed";
pub const STARTED: &str = "Started";
pub const REQUEST_CREATED: &str = "ApprovalRequestCreated";
pub const REQUEST_APPROVED: &str = "ApprovalRequestApproved";

/// How the hold of a superseded run begins. The new run's name comes after it.
pub const SUPERSEDED_HOLD: &str = "superseded by ";

/// The reason of `Succeeded=False` on a cluster that left before its turn. It has not failed.
pub const CLUSTER_SKIPPED: &str = "ClusterUpdatingSkipped";

/// How a hold begins that the leader has set for a policy, and will lift again.
pub const POLICY_HOLD: &str = "policy: ";

pub type Run = Object<RunSpec, RunStatus>;

impl FleetObject for Run {
    const KIND: Kind = Kind::Run;

    fn placement_name(&self) -> Option<&str> {
        Some(&self.spec.placement_name)
    }
}

// A run's own conditions are read at any generation: a change of `state` revives nothing.
impl Run {
    pub fn is_initialized(&self) -> bool {
        self.status.conditions.is_true(INITIALIZED)
    }

    /// Succeeded, failed, or failed to initialize.
    pub fn is_finished(&self) -> bool {
        let conditions = &self.status.conditions;
        conditions.verdict(SUCCEEDED).is_some() || conditions.verdict(INITIALIZED) == Some(false)
    }

    /// Neither finished nor deleting, so it can still move clusters.
    pub fn is_open(&self) -> bool {
        !self.is_finished() && !self.metadata.is_deleting()
    }

    pub fn is_active(&self) -> bool {
        self.spec.state == RunState::Run && self.is_open()
    }

    pub fn has_succeeded(&self) -> bool {
        self.status.conditions.is_true(SUCCEEDED)
    }

    pub fn hold(&self) -> Option<&str> {
        self.metadata.annotation(keys::HOLD)
    }

    pub fn is_held_by_policy(&self) -> bool {
        self.spec.state == RunState::Stop
            && self.is_open()
            && self.hold().is_some_and(|hold| hold.starts_with(POLICY_HOLD))
    }

    /// Active, or certain to become so again by itself.
    pub fn is_going(&self) -> bool {
        self.is_active() || self.is_held_by_policy()
    }

    pub fn exemption(&self) -> Option<Exemption> {
        serde_json::from_str(self.metadata.annotation(keys::FREEZE_EXEMPTED)?).ok()
    }

    /// The merge patch that lifts the hold and makes the run active.
    pub fn start_patch() -> Value {
        json!({"metadata": {"annotations": {keys::HOLD: null}}, "spec": {"state": RunState::Run}})
    }

    pub fn is_superseded(&self) -> bool {
        self.hold().is_some_and(|hold| hold.starts_with(SUPERSEDED_HOLD))
            || (self.is_finished() && self.metadata.annotation(keys::SUPERSEDED_BY).is_some())
    }

    /// The merge patch that stops and holds the run. The CRD lets no run go from `Initialize` to `Stop`.
    pub fn stop_patch(&self, reason: &str) -> Value {
        let state = if self.spec.state == RunState::Run { RunState::Stop } else { self.spec.state };
        json!({"metadata": {"annotations": {keys::HOLD: reason}}, "spec": {"state": state}})
    }

    /// The index of the resource snapshot that this run releases; empty until that is known.
    pub fn snapshot_index(&self) -> &str {
        match self.status.resource_snapshot_index_used.as_str() {
            "" => &self.spec.resource_snapshot_index,
            used => used,
        }
    }

    pub fn snapshot_name(&self) -> String {
        super::snapshot::master_name(&self.spec.placement_name, self.snapshot_index())
    }
}

/// How a run stands to an earlier one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Follows,
    Supersedes,
}

impl Link {
    pub const BOTH: [Self; 2] = [Self::Follows, Self::Supersedes];

    /// The annotation in which a user names the earlier run.
    pub fn request(self) -> &'static str {
        match self {
            Self::Follows => keys::FOLLOWS,
            Self::Supersedes => keys::SUPERSEDES,
        }
    }

    /// The annotation in which admission pins that name to a uid.
    pub fn record(self) -> &'static str {
        match self {
            Self::Follows => keys::FOLLOWS_UIDS,
            Self::Supersedes => keys::SUPERSEDES_UID,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunSpec {
    pub placement_name: String,
    #[serde(rename = "stagedRolloutStrategyName")]
    pub strategy_name: String,
    /// Absent and empty are the same: the hub agent writes the one as the other.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub resource_snapshot_index: String,
    #[serde(default)]
    pub state: RunState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum RunState {
    #[default]
    Initialize,
    Run,
    Stop,
}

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

fn is_zero(count: &i64) -> bool {
    *count == 0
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
        Some(self.conditions.get(SUCCEEDED)?.last_transition_time)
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
