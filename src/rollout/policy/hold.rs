//! KubeFleet's controller knows no policy, so the leader stops its runs for one, and starts them again.

use jiff::{SignedDuration, Timestamp};

use super::{approvals, freeze};
use crate::api::run::{POLICY_HOLD, Run};
use crate::fleet::Fleet;

/// A run is stopped this long before a window, so that its controller has heard of it in time.
const LEAD: SignedDuration = SignedDuration::from_secs(2);

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// With the text of the hold.
    Hold(String),
    Release,
    Wait(Option<Timestamp>),
}

/// Our own loop waits by itself, so with it only a hold from before is left to lift.
pub fn concerns(run: &Run, fleet: &Fleet, has_own_loop: bool) -> bool {
    let restrains = || {
        fleet.applicable_policies().any(|(_, policy)| policy.freeze.is_some() || policy.requires_approval())
    };
    run.is_held_by_policy() || (!has_own_loop && run.is_active() && restrains())
}

pub fn decide(run: &Run, fleet: &Fleet, now: Timestamp) -> Decision {
    let soon = now.checked_add(LEAD).unwrap_or(now);
    let frozen = [now, soon].into_iter().find_map(|time| freeze::frozen(fleet, Some(run), time));
    let cause = frozen.as_ref().map(ToString::to_string).or_else(|| approvals::ungated_ahead(run, fleet));
    match cause.map(|cause| format!("{POLICY_HOLD}{cause}")) {
        Some(hold) if run.is_active() || run.hold() != Some(&hold) => Decision::Hold(hold),
        Some(_) => Decision::Wait(frozen.map(|frozen| frozen.review_at)),
        None if run.is_active() => Decision::Wait(
            freeze::next_start(fleet, Some(run), soon).and_then(|start| start.checked_sub(LEAD).ok()),
        ),
        // An exempt run has been started meanwhile.
        None if fleet.active_runs().next().is_some() => Decision::Wait(None),
        None => Decision::Release,
    }
}
