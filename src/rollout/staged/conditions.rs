//! The conditions that a run writes. Types and reasons are KubeFleet's, so that its tools keep working.

use crate::api::approval::ACCEPTED;
use crate::api::binding::ROLLOUT_STARTED;
use crate::api::condition::Truth::{self, False, True, Unknown};
use crate::api::condition::{Conditions, Stamp};
use crate::api::run::{
    CLUSTER_SKIPPED, INITIALIZED, PROGRESSING, REQUEST_APPROVED, REQUEST_CREATED, RunStatus, STARTED,
    SUCCEEDED, WAIT_ELAPSED,
};
use crate::api::shared::Text;

/// Ours. It is on a run only while something outside the run holds it up.
pub const BLOCKED: &str = "fleetgate.dev/Blocked";

/// Ours. They report what a policy has let the run go on in spite of.
pub const CLUSTERS_FAILED: &str = "fleetgate.dev/ClustersFailed";
pub const FLEET_CHANGED: &str = "fleetgate.dev/FleetChanged";

#[derive(Clone, Copy, PartialEq)]
pub enum Block {
    AnotherRun,
    RunAhead,
    Scheduling,
    Freeze,
    Ungated,
    Unhealthy,
}

impl Block {
    pub fn reason(self) -> &'static str {
        match self {
            Self::AnotherRun => "AnotherRunActive",
            Self::RunAhead => "RunAheadHalted",
            Self::Freeze => "FreezeWindow",
            Self::Ungated => "RequiredApprovalMissing",
            Self::Unhealthy => "FinishedClustersUnhealthy",
            Self::Scheduling => "WaitingForScheduler",
        }
    }

    pub fn mark(self) -> ConditionKind {
        ConditionKind(BLOCKED, True, self.reason())
    }
}

/// A condition's type, status and reason.
#[derive(Clone, Copy, PartialEq)]
pub struct ConditionKind(&'static str, Truth, &'static str);

impl ConditionKind {
    pub const INITIALIZING: Self = Self(INITIALIZED, Unknown, "UpdateRunInitializing");
    pub const INITIALIZED: Self = Self(INITIALIZED, True, "UpdateRunInitializedSuccessfully");
    pub const NOT_INITIALIZED: Self = Self(INITIALIZED, False, "UpdateRunInitializedFailed");

    pub const RUN_PROGRESSING: Self = Self(PROGRESSING, True, "UpdateRunProgressing");
    pub const RUN_STOPPING: Self = Self(PROGRESSING, Unknown, "UpdateRunStopping");
    pub const RUN_STOPPED: Self = Self(PROGRESSING, False, "UpdateRunStopped");
    pub const RUN_WAITING: Self = Self(PROGRESSING, False, "UpdateRunWaiting");
    pub const RUN_STUCK: Self = Self(PROGRESSING, False, "UpdateRunStuck");
    pub const RUN_ENDED: Self = Self(PROGRESSING, False, "UpdateRunSucceeded");
    pub const RUN_ABORTED: Self = Self(PROGRESSING, False, "UpdateRunFailed");
    pub const RUN_SUCCEEDED: Self = Self(SUCCEEDED, True, "UpdateRunSucceeded");
    pub const RUN_FAILED: Self = Self(SUCCEEDED, False, "UpdateRunFailed");

    pub const STAGE_STARTED: Self = Self(PROGRESSING, True, "StageUpdatingStarted");
    pub const STAGE_STOPPING: Self = Self(PROGRESSING, Unknown, "StageUpdatingStopping");
    pub const STAGE_STOPPED: Self = Self(PROGRESSING, False, "StageUpdatingStopped");
    pub const STAGE_WAITING: Self = Self(PROGRESSING, False, "StageUpdatingWaiting");
    pub const STAGE_SUCCEEDED: Self = Self(SUCCEEDED, True, "StageUpdatingSucceeded");
    pub const STAGE_SKIPPED: Self = Self(SUCCEEDED, True, "StageUpdatingSkippedNoClusters");
    pub const STAGE_FAILED: Self = Self(SUCCEEDED, False, "StageUpdatingFailed");

    pub const CLUSTER_STARTED: Self = Self(STARTED, True, "ClusterUpdatingStarted");
    pub const CLUSTER_SUCCEEDED: Self = Self(SUCCEEDED, True, "ClusterUpdatingSucceeded");
    pub const CLUSTER_FAILED: Self = Self(SUCCEEDED, False, "ClusterUpdatingFailed");
    pub const CLUSTER_SKIPPED: Self = Self(SUCCEEDED, False, CLUSTER_SKIPPED);
    pub const CLUSTERS_FAILED: Self = Self(CLUSTERS_FAILED, True, "ClusterDeadlineExceeded");
    pub const FLEET_CHANGED: Self = Self(FLEET_CHANGED, True, "FleetChanged");

    pub const REQUEST_CREATED: Self = Self(REQUEST_CREATED, True, "StageTaskApprovalRequestCreated");
    pub const REQUEST_APPROVED: Self = Self(REQUEST_APPROVED, True, "StageTaskApprovalRequestApproved");
    pub const WAIT_ELAPSED: Self = Self(WAIT_ELAPSED, True, "AfterStageTaskWaitTimeElapsed");

    pub const APPROVAL_ACCEPTED: Self = Self(ACCEPTED, True, "ApprovalRequestApprovalAccepted");
    pub const ROLLOUT_STARTED: Self = Self(ROLLOUT_STARTED, True, "RolloutStarted");

    pub fn set(self, conditions: &mut Conditions, stamp: Stamp, message: impl Into<Text>) {
        conditions.set(stamp.condition(self.0, self.1, self.2, message));
    }

    pub fn is_in(self, conditions: &Conditions) -> bool {
        conditions.get(self.0).is_some_and(|condition| condition.reason == self.2)
    }

    /// The `Progressing` condition that goes with a stage's end.
    pub fn no_longer_progressing(self) -> Self {
        Self(PROGRESSING, False, self.2)
    }
}

pub fn is_stop_reason(reason: &str) -> bool {
    reason == ConditionKind::RUN_STOPPING.2 || reason == ConditionKind::RUN_STOPPED.2
}

/// KubeFleet's controller and `kubectl wait` take a condition of an earlier generation as absent.
pub fn restamp(status: &mut RunStatus, generation: i64) {
    let stages = status.stages.iter_mut().chain(&mut status.delete_stage).flat_map(|stage| {
        let clusters = stage.clusters.iter_mut().map(|cluster| &mut cluster.conditions);
        let tasks =
            stage.before_tasks.iter_mut().chain(&mut stage.after_tasks).map(|task| &mut task.conditions);
        clusters.chain(tasks).chain([&mut stage.conditions])
    });
    let conditions = stages.chain([&mut status.conditions]).flat_map(|conditions| &mut conditions.0);
    conditions.for_each(|condition| condition.observed_generation = generation);
}
