//! What a binding's conditions say of its cluster.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::api::{AVAILABLE, Binding, Condition, DIFF_REPORTED, OUTCOMES, ROLLOUT_STARTED, Truth};
use crate::model::Named;

const UNTRACKABLE: [&str; 2] = ["NotAllWorkAreAvailabilityTrackable", "WorkNotTrackable"];
const NOT_YET: [&str; 4] =
    ["OverriddenPending", "WorkNotSynchronizedYet", "ApplyPending", "ResourceNotAvailableYet"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Ready,
    DiffReported,
    /// With the time at which that changes, if no report is needed for it.
    Pending(Option<Timestamp>),
    Failed,
}

impl Health {
    pub fn is_ready(self) -> bool {
        matches!(self, Self::Ready | Self::DiffReported)
    }

    pub fn occupies_surge(self) -> bool {
        matches!(self, Self::Ready | Self::Pending(_))
    }
}

/// The earliest times seen on each generation of each binding. A condition's own time does not stand still:
/// the work generator moves `Available`'s on every pass, and holding a binding back moves `RolloutStarted`'s.
#[derive(Default)]
pub struct FirstSeen(HashMap<(String, i64), Times>);

#[derive(Clone, Copy, Default)]
struct Times {
    started: Option<Timestamp>,
    /// Only while the binding is available in the sense that nothing can be tracked.
    untrackable: Option<Timestamp>,
}

impl FirstSeen {
    pub fn observe(&mut self, bindings: &Named<Binding>) {
        self.0 = bindings.iter().map(|binding| (identity(binding), self.times(binding))).collect();
    }

    fn times(&self, binding: &Binding) -> Times {
        let seen = self.0.get(&identity(binding)).copied().unwrap_or_default();
        let earliest = |condition: Option<&Condition>, seen: Option<Timestamp>| {
            let time = condition?.last_transition_time();
            Some(seen.map_or(time, |seen| seen.min(time)))
        };
        let untrackable = fresh(binding, AVAILABLE)
            .filter(|available| available.status == Truth::True && UNTRACKABLE.contains(&&*available.reason));
        Times {
            started: earliest(fresh(binding, ROLLOUT_STARTED), seen.started),
            untrackable: earliest(untrackable, seen.untrackable),
        }
    }
}

fn identity(binding: &Binding) -> (String, i64) {
    (binding.metadata.uid.clone(), binding.metadata.generation)
}

fn fresh<'a>(binding: &'a Binding, name: &str) -> Option<&'a Condition> {
    binding.status.conditions.fresh(name, binding.metadata.generation)
}

pub fn health(binding: &Binding, first: &FirstSeen, period: SignedDuration, now: Timestamp) -> Health {
    // Stored times are rounded down to the second, and a period must not end early for that.
    let period = if period.is_zero() { period } else { period.saturating_add(SignedDuration::from_secs(1)) };
    let within_period = |since: Timestamp| {
        let end = since.checked_add(period).unwrap_or(Timestamp::MAX);
        (now < end).then_some(Health::Pending(Some(end)))
    };
    let is_false = |name| {
        fresh(binding, name).is_some_and(|is| is.status == Truth::False && !NOT_YET.contains(&&*is.reason))
    };
    if binding.reports(DIFF_REPORTED) {
        Health::DiffReported
    } else if binding.reports(AVAILABLE) {
        first.times(binding).untrackable.and_then(within_period).unwrap_or(Health::Ready)
    } else if OUTCOMES.into_iter().any(is_false) {
        // A workload that is starting reports what a broken one does, so only time tells them apart.
        let last_start = || Some(binding.status.conditions.get(ROLLOUT_STARTED)?.last_transition_time());
        first.times(binding).started.or_else(last_start).and_then(within_period).unwrap_or(Health::Failed)
    } else {
        Health::Pending(None)
    }
}
