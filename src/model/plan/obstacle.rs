//! What keeps a run from being planned, or from going on with its plan.

#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub cause: Cause,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    PlacementMissing,
    StrategyMissing,
    /// The scheduler has not answered yet.
    Scheduling,
    /// Its answer is too few clusters.
    NotScheduled,
    /// The one passing state that KubeFleet's own controller also waits out.
    Rescheduling,
    SnapshotIncomplete,
    /// A call for the run's snapshot or overrides failed, or the hub is not ready to give them.
    HubUnavailable,
    NotExternal,
    PolicySnapshot,
    Strategy,
    StageOverlap,
    Unstaged,
    SortingLabel,
    SnapshotMissing,
    /// The selected objects or their overrides cannot be worked out.
    Selection,
    /// A cluster cannot be rendered, or the release would empty them all.
    Content,
    CannotFollow,
    /// A gate that a policy requires is missing.
    Ungated,
    /// The fleet no longer matches a plan that is already frozen.
    Outdated,
}

impl Cause {
    pub fn because(self, message: String) -> Obstacle {
        Obstacle { cause: self, message }
    }

    /// Whether a healthy hub passes through this state.
    pub fn will_pass(self) -> bool {
        matches!(
            self,
            Self::PlacementMissing
                | Self::StrategyMissing
                | Self::Scheduling
                | Self::NotScheduled
                | Self::Rescheduling
                | Self::SnapshotIncomplete
                | Self::HubUnavailable
        )
    }
}
