//! What goes into one reconcile pass, and what comes out.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::auto_release::questions::Question;
use super::rolling::Stall;
use crate::api::keys::{FOLLOWS_UIDS, HOLD};
use crate::api::{
    ApplyStrategy, Binding, ConditionKind, Conditions, Hold, Meta, Overrides, ROLLOUT_STARTED, Run,
    RunStatus, Side, Stamp, StoredRun,
};
use crate::model::plan::obstacle::Obstacle;
use crate::model::proposal::ProposedRun;
use crate::release::overrides::Release;

#[derive(Clone, Copy)]
pub struct Clock {
    pub now: Timestamp,
    /// How long a cluster may take before its run says that it is stuck.
    pub stuck_after: SignedDuration,
}

/// Something slow that a run's step cannot be worked out without.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    LiveRead,
    /// The run's snapshot, found or made, and its overrides.
    Release,
    /// Whether admission would refuse what the run releases.
    ContentVerdict,
}

/// What the leader knows of a run besides the stored objects.
#[derive(Default)]
pub struct Observations {
    /// A need is being fetched. Meanwhile the run can only be stopped.
    pub awaits_need: bool,
    pub is_live: bool,
    pub release: Option<Result<Release, Obstacle>>,
    /// An error is why the run must not go on.
    pub content_verdict: Option<Result<(), String>>,
    /// The run is in state `Stop`, and the hub has refused the record of why.
    pub cannot_record_stop: bool,
}

#[derive(Debug, Default)]
pub struct Step {
    /// Independent of each other and of the status.
    pub writes: Vec<Write>,
    /// The run's status, if it should change.
    pub status: Option<RunStatus>,
    /// The status changes by more than the progress of single clusters, and should be written at once.
    pub is_milestone: bool,
    /// A step with a need has nothing to write. It is worked out again once that has been observed.
    pub need: Option<Need>,
    /// The same for release on change, whose step may have a record to write meanwhile.
    pub question: Option<Question>,
    /// When there is more to do, even if nothing changes.
    pub wake: Option<Timestamp>,
    /// Why a rolling update does not move.
    pub stall: Option<Stall>,
}

impl Step {
    pub fn wake_at(&mut self, time: Timestamp) {
        self.wake = Some(self.wake.map_or(time, |earlier| earlier.min(time)));
    }

    pub fn changes_a_hold(&self) -> bool {
        self.writes.iter().any(|write| matches!(write, Write::StopRun(_) | Write::LiftHold(_)))
    }
}

impl From<Write> for Step {
    fn from(write: Write) -> Self {
        Self { writes: vec![write], ..Self::default() }
    }
}

/// Each write to a stored object is conditional on the `Meta` that it carries.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// A merge patch.
    PatchRun(Meta, Value),
    StopRun(RunStop),
    /// Let a run go that is starting, or that was held for a policy.
    LiftHold(Meta),
    /// Delete the run's approval requests, then its finalizer.
    CleanUpRun(Meta),
    /// Bind, note the mover on the binding, then add its `RolloutStarted`.
    Bind(Meta, BoundContent, Mover),
    /// Raise the binding's generation by rewording its scheduling decision. A mover is noted as for a bind.
    Reword(Meta, String, Option<Mover>),
    SetApplyStrategy(Meta, ApplyStrategy),
    SetBindingConditions(Meta, Conditions),
    DeleteBinding(Meta),
    CreateRequest {
        run: Meta,
        stage: String,
        side: Side,
    },
    SetRequestConditions(Meta, Conditions),
    DeleteRequest(Meta),
    AnnotateSnapshot(Meta, Vec<(&'static str, String)>),
    CreateRun(Box<ProposedRun>),
    DeleteRun(Meta),
    /// Whether the run is to have the label.
    SetArchived(Meta, bool),
    PatchPlacement(Meta, Value),
}

impl Write {
    /// Whether it changes what a member cluster runs.
    pub fn moves_a_cluster(&self) -> bool {
        matches!(self, Self::Bind(..) | Self::DeleteBinding(_))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunStop {
    pub run: Meta,
    /// Stops the run and records why.
    pub patch: Value,
    /// For if the hub will not store that record. `None` if the run is not in state `Run`.
    pub bare_patch: Option<Value>,
}

impl RunStop {
    pub fn new(run: &Run, patch: Value) -> Self {
        Self { run: run.metadata.clone(), patch, bare_patch: run.stop_patch_without_hold() }
    }

    pub fn hold(&self) -> Option<Hold<'_>> {
        self.patch["metadata"]["annotations"][HOLD].as_str().map(Hold::parse)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct BoundContent {
    pub snapshot: String,
    pub overrides: Overrides,
    pub apply_strategy: Option<ApplyStrategy>,
}

/// The run or the rolling update that moves a binding.
#[derive(Clone, Debug, PartialEq)]
pub struct Mover {
    pub run_uid: Option<String>,
    /// The run's record of those that it follows.
    pub runs_ahead: Option<String>,
    message: String,
}

impl Mover {
    pub fn run(run: &Run) -> Self {
        Self {
            run_uid: Some(run.metadata.uid.clone()),
            runs_ahead: run.metadata.annotation(FOLLOWS_UIDS).map(Into::into),
            message: format!(
                "run {} is releasing resource snapshot {}",
                run.metadata.name,
                run.snapshot_index()
            ),
        }
    }

    pub fn catching_up(run: &StoredRun) -> Self {
        Self {
            run_uid: Some(run.metadata().uid.clone()),
            runs_ahead: run.metadata().annotation(FOLLOWS_UIDS).map(Into::into),
            message: format!("catching up with the release of run {}", run.name()),
        }
    }

    pub fn rolling_update(snapshot: &str) -> Self {
        Self { run_uid: None, runs_ahead: None, message: format!("Rolling out {snapshot}") }
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    /// The binding's conditions with a new `RolloutStarted`, without which the work generator ignores it.
    pub fn started(&self, binding: &Binding, now: Timestamp) -> Conditions {
        let mut conditions = binding.status.conditions.clone();
        conditions.remove(ROLLOUT_STARTED);
        let stamp = Stamp { generation: binding.metadata.generation, now };
        ConditionKind::ROLLOUT_STARTED.set(&mut conditions, stamp, &self.message);
        conditions
    }
}
