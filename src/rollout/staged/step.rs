//! What goes into a step, and what comes out.

use jiff::{SignedDuration, Timestamp};

use crate::api::{
    Binding, ConditionKind, Conditions, Meta, Overrides, ROLLOUT_STARTED, Run, RunStatus, Side, Stamp,
};
use crate::model::plan::obstacle::Obstacle;
use crate::release::overrides::Release;

#[derive(Clone, Copy)]
pub struct Clock {
    pub now: Timestamp,
    /// How long a cluster may take before its run says that it is stuck.
    pub stuck_after: SignedDuration,
}

/// Something slow that a step cannot be worked out without.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    LiveRead,
    /// The run's snapshot, found or made, and its overrides.
    Release,
}

/// The answers to the needs of the steps just before.
#[derive(Default)]
pub struct Observations {
    pub is_live: bool,
    pub release: Option<Result<Release, Obstacle>>,
}

#[derive(Debug, Default)]
pub struct Step {
    /// Independent of each other and of the status.
    pub writes: Vec<Write>,
    /// The run's status, if it should change.
    pub status: Option<RunStatus>,
    /// The status changes by more than the progress of single clusters, and should be written at once.
    pub is_milestone: bool,
    /// A step with a need has nothing else. It is worked out again once that has been observed.
    pub need: Option<Need>,
    /// When there is more to do, even if nothing changes.
    pub wake: Option<Timestamp>,
}

/// Each write to a stored object is conditional on the `Meta` that it carries.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    AddFinalizer,
    /// Delete the run's approval requests, then its finalizer.
    CleanUp,
    /// Bind to the run's snapshot and apply strategy, note the run on the binding, then add
    /// [`rollout_started`].
    Bind(Meta, Overrides),
    /// Raise the binding's generation by rewording its scheduling decision, then add [`rollout_started`].
    Reword(Meta, String),
    SetBindingConditions(Meta, Conditions),
    DeleteBinding(Meta),
    CreateRequest {
        stage: String,
        side: Side,
    },
    SetRequestConditions(Meta, Conditions),
    DeleteRequest(Meta),
}

impl Write {
    /// Whether it changes what a member cluster runs.
    pub fn moves_a_cluster(&self) -> bool {
        matches!(self, Self::Bind(..) | Self::DeleteBinding(_))
    }
}

/// The binding's conditions with a new `RolloutStarted`, without which the work generator ignores it.
pub fn rollout_started(run: &Run, binding: &Binding, now: Timestamp) -> Conditions {
    let mut conditions = binding.status.conditions.clone();
    conditions.remove(ROLLOUT_STARTED);
    let message =
        format!("run {} is releasing resource snapshot {}", run.metadata.name, run.snapshot_index());
    let stamp = Stamp { generation: binding.metadata.generation, now };
    ConditionKind::ROLLOUT_STARTED.set(&mut conditions, stamp, message);
    conditions
}
