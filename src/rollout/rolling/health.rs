//! What a binding's conditions say of its cluster.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::api::binding::{
    APPLIED, AVAILABLE, Binding, DIFF_REPORTED, OVERRIDDEN, ROLLOUT_STARTED, WORK_SYNCHRONIZED,
};
use crate::api::condition::{Condition, Truth};
use crate::fleet::Named;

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

/// When each generation of each binding was first available. The work generator moves that time on every pass.
#[derive(Default)]
pub struct FirstAvailable(HashMap<(String, i64), Timestamp>);

impl FirstAvailable {
    pub fn observe(&mut self, bindings: &Named<Binding>) {
        let untrackable = bindings.iter().filter_map(|binding| {
            Some(((binding.metadata.uid.clone(), binding.metadata.generation), self.since(binding)?))
        });
        self.0 = untrackable.collect();
    }

    /// `None` unless the binding is available only in the sense that nothing can be tracked.
    fn since(&self, binding: &Binding) -> Option<Timestamp> {
        let available = fresh(binding, AVAILABLE).filter(|available| {
            available.status == Truth::True && UNTRACKABLE.contains(&&*available.reason)
        })?;
        let seen = self.0.get(&(binding.metadata.uid.clone(), binding.metadata.generation));
        Some(seen.map_or(available.last_transition_time, |&seen| seen.min(available.last_transition_time)))
    }
}

fn fresh<'a>(binding: &'a Binding, name: &str) -> Option<&'a Condition> {
    binding.status.conditions.fresh(name, binding.metadata.generation)
}

pub fn health(binding: &Binding, first: &FirstAvailable, period: SignedDuration, now: Timestamp) -> Health {
    // Stored times are rounded down to the second, and a period must not end early for that.
    let period = if period.is_zero() { period } else { period.saturating_add(SignedDuration::from_secs(1)) };
    let within_period = |since: Timestamp| {
        let end = since.checked_add(period).unwrap_or(Timestamp::MAX);
        (now < end).then_some(Health::Pending(Some(end)))
    };
    let is_false = |name| {
        fresh(binding, name).is_some_and(|is| is.status == Truth::False && !NOT_YET.contains(&&*is.reason))
    };
    if binding.holds(DIFF_REPORTED) {
        Health::DiffReported
    } else if binding.holds(AVAILABLE) {
        first.since(binding).and_then(within_period).unwrap_or(Health::Ready)
    } else if [OVERRIDDEN, WORK_SYNCHRONIZED, APPLIED, AVAILABLE, DIFF_REPORTED].into_iter().any(is_false) {
        // A workload that is starting reports what a broken one does, so only time tells them apart.
        let started = binding.status.conditions.get(ROLLOUT_STARTED);
        started.and_then(|started| within_period(started.last_transition_time)).unwrap_or(Health::Failed)
    } else {
        Health::Pending(None)
    }
}
