//! What a step asks to have written. Each write to a stored object is conditional on the `Meta` that it carries.

use jiff::Timestamp;

use super::conditions::ConditionKind;
use crate::api::binding::{Binding, Overrides, ROLLOUT_STARTED};
use crate::api::condition::{Conditions, Stamp};
use crate::api::meta::Meta;
use crate::api::run::Run;
use crate::api::strategy::Side;

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    AddFinalizer,
    /// Delete the run's approval requests, then its finalizer.
    ReleaseRun,
    /// Find or make the run's snapshot and overrides, and pass them to [`super::initialize`].
    Initialize,
    /// Bind to the run's snapshot and apply strategy, noting the run's uid and its line on the binding, then add [`rollout_started`].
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

pub(super) fn rollout_message(run: &Run) -> String {
    format!("run {} is releasing resource snapshot {}", run.metadata.name, run.snapshot_index())
}

/// The binding's conditions with a new `RolloutStarted`, without which the work generator ignores it.
pub fn rollout_started(run: &Run, binding: &Binding, now: Timestamp) -> Conditions {
    let mut conditions = binding.status.conditions.clone();
    conditions.remove(ROLLOUT_STARTED);
    ConditionKind::ROLLOUT_STARTED.set(
        &mut conditions,
        Stamp { generation: binding.metadata.generation, now },
        rollout_message(run),
    );
    conditions
}
