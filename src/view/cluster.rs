//! Each cluster by itself. These are too many for the output of `status`, which has their counts.

use jiff::{SignedDuration, Timestamp};

use crate::api::{Binding, Key};
use crate::model::PlacementModel;

pub enum ClusterState {
    Ahead,
    InFlight,
    Done,
    /// With the cause.
    Failing(String),
    Skipped,
    /// A later run gave it another release before it had finished with this one.
    Replaced,
}

pub struct ClusterView {
    pub name: String,
    pub state: ClusterState,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    /// What is not available yet on one that is in flight, in the member's words.
    pub waiting_for: Option<String>,
    /// The reason for it.
    pub maintenance: Option<String>,
    pub silent_since: Option<Timestamp>,
    pub binding: Option<Key>,
    /// The one that its binding names now.
    pub snapshot: Option<u64>,
}

impl ClusterView {
    pub(super) fn new(
        name: &str,
        state: ClusterState,
        binding: Option<&Binding>,
        model: &PlacementModel,
        now: Timestamp,
    ) -> Self {
        let member = model.member(name);
        let is_in_flight = matches!(state, ClusterState::InFlight);
        Self {
            name: name.into(),
            state,
            started: binding.and_then(Binding::started_at),
            finished: None,
            waiting_for: binding.filter(|_| is_in_flight).and_then(Binding::trouble_in_full),
            maintenance: member.and_then(|member| member.maintenance()).map(Into::into),
            silent_since: member.and_then(|member| member.silent_since(now)),
            binding: binding.map(|binding| binding.metadata.key()),
            snapshot: binding.and_then(Binding::snapshot_index),
        }
    }
}

/// The default of `--stuck-after`, which the hub does not record.
pub(super) const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(5);

/// How a cluster is doing with whatever it has been given.
pub(super) fn own_state(binding: &Binding, is_ready: bool, now: Timestamp) -> ClusterState {
    if binding.snapshot_index().is_none() {
        return ClusterState::Ahead;
    }
    if is_ready {
        return ClusterState::Done;
    }
    fault(binding, now).map_or(ClusterState::InFlight, ClusterState::Failing)
}

/// A workload that is starting is not available either, so that counts only once it has lasted.
pub(super) fn fault(binding: &Binding, now: Timestamp) -> Option<String> {
    let is_recent = binding.started_at().is_none_or(|since| now.duration_since(since) < STUCK_AFTER);
    binding.trouble_in_full().filter(|_| !(binding.is_starting() && is_recent))
}
