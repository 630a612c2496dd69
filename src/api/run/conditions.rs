//! The conditions that a run writes. Types and reasons are KubeFleet's, so that its tools keep working.

use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

use super::status::*;
use crate::api::approval::ACCEPTED;
use crate::api::binding::ROLLOUT_STARTED;
use crate::api::condition::Truth::{self, False, True, Unknown};
use crate::api::condition::{Condition, Conditions, Stamp};
use crate::api::shared::Text;
use crate::api::strategy::TaskType;

/// Ours. It is on a run only while something outside the run holds it up.
pub const BLOCKED: &str = "fleetgate.dev/Blocked";

/// Ours. They report what a policy has let the run go on in spite of.
pub const CLUSTERS_FAILED: &str = "fleetgate.dev/ClustersFailed";
pub const FLEET_CHANGED: &str = "fleetgate.dev/FleetChanged";

/// Ours. The run was found, when it was initialized, to go back to an earlier release. The runs that showed
/// this may be deleted while it goes on.
pub const ROLLS_BACK: &str = "fleetgate.dev/Rollback";
/// Ours. The run was found, when it was initialized, to do nothing but bring back a release that succeeded.
pub const RESTORES_RELEASE: &str = "fleetgate.dev/RestoresRelease";
/// Ours. Its reason is a [`FailureCause`], since KubeFleet's `Succeeded` has one reason for every failure.
const FAILURE: &str = "fleetgate.dev/Failure";

/// Why a run has failed. The names are stored.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum FailureCause {
    NotInitialized,
    /// The placement or its clusters changed after the plan was frozen.
    PlanOutdated,
    BindingNotReplaced,
    ClustersMoved,
    BudgetExceeded,
    NoClusterSucceeded,
    StatusMismatch,
    /// Another controller, or another version of fleetgate, ended the run.
    Unknown,
}

impl FailureCause {
    pub fn of(conditions: &Conditions) -> Option<Self> {
        if conditions.verdict(INITIALIZED) == Some(false) {
            return Some(Self::NotInitialized);
        }
        let reason = conditions.get(FAILURE).map_or("", |failure| &failure.reason);
        let cause = Self::deserialize(StrDeserializer::<Error>::new(reason)).unwrap_or(Self::Unknown);
        (conditions.verdict(SUCCEEDED) == Some(false)).then_some(cause)
    }

    /// The other causes say nothing of what was released.
    pub fn blames_the_release(self) -> bool {
        matches!(self, Self::BudgetExceeded | Self::NoClusterSucceeded)
    }

    /// Ends a run.
    pub fn record(self, conditions: &mut Conditions, stamp: Stamp, message: &str) {
        conditions.remove(BLOCKED);
        ConditionKind::RUN_ABORTED.set(conditions, stamp, message);
        ConditionKind::RUN_FAILED.set(conditions, stamp, message);
        conditions.set(stamp.condition(FAILURE, True, &format!("{self:?}"), ""));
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

    pub const BLOCKED_BY_RIVAL: Self = Self(BLOCKED, True, "AnotherRunActive");
    pub const BLOCKED_BY_RUN_AHEAD: Self = Self(BLOCKED, True, "RunAheadHalted");
    pub const BLOCKED_BY_SCHEDULER: Self = Self(BLOCKED, True, "WaitingForScheduler");
    pub const BLOCKED_BY_UNREADABLE_POLICY: Self = Self(BLOCKED, True, "PolicyUnreadable");
    pub const BLOCKED_BY_FREEZE: Self = Self(BLOCKED, True, "FreezeWindow");
    pub const BLOCKED_BY_MISSING_GATE: Self = Self(BLOCKED, True, "RequiredApprovalMissing");
    pub const BLOCKED_BY_CHECK: Self = Self(BLOCKED, True, "CheckNotPassed");
    pub const BLOCKED_BY_HEALTH: Self = Self(BLOCKED, True, "FinishedClustersUnhealthy");

    pub const ROLLS_BACK: Self = Self(ROLLS_BACK, True, "EarlierRelease");
    pub const RESTORES_RELEASE: Self = Self(RESTORES_RELEASE, True, "EarlierRelease");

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
    pub const IN_MAINTENANCE: Self = Self(IN_MAINTENANCE, True, "ClusterInMaintenance");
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

    pub fn find(self, conditions: &Conditions) -> Option<&Condition> {
        conditions.get(self.0).filter(|condition| condition.reason == self.2)
    }

    pub fn is_in(self, conditions: &Conditions) -> bool {
        self.find(conditions).is_some()
    }

    pub fn reason(self) -> &'static str {
        self.2
    }

    /// The end of a task that a rollback has not waited for.
    pub fn waived(task: TaskType, waiver: Waiver) -> Self {
        Self(task.passing_condition(), True, waiver.reason())
    }

    /// The `Progressing` condition that goes with a stage's end.
    pub fn no_longer_progressing(self) -> Self {
        Self(PROGRESSING, False, self.2)
    }
}
