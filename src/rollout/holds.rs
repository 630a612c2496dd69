//! KubeFleet's controller knows no policy, so the leader stops its runs for one, and starts them again.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::gates::policy_wait;
use crate::api::keys::REJECTED;
use crate::api::{Hold, Rejection, Run};
use crate::model::PlacementModel;
use crate::model::policy::freeze::Exempt;

/// A run is stopped this long before a window, so that its controller has heard of it in time.
const LEAD: SignedDuration = SignedDuration::from_secs(2);

pub enum HoldDecision {
    /// With the merge patch that stops and holds the run.
    Hold(Value),
    Lift,
    LookAgain(Option<Timestamp>),
}

/// Our own loop waits by itself, so with it only a hold from before is left to lift.
pub fn concerns(run: &Run, model: &PlacementModel, has_own_loop: bool) -> bool {
    let policy = model.policy();
    run.is_held_by_policy()
        || (!has_own_loop && run.is_active() && (policy.has_freeze() || policy.requires_approval()))
}

pub fn decide(run: &Run, model: &PlacementModel, now: Timestamp) -> HoldDecision {
    let soon = now.checked_add(LEAD).unwrap_or(now);
    let wait_at = |time| policy_wait(run, model, time, run.status.current_stage()..);
    if let Some(wait) = wait_at(now).or_else(|| wait_at(soon)) {
        let (policy, effect) = wait.cause();
        let hold = Hold::Policy { policy, effect: &effect };
        if run.is_active() || run.hold() != Some(hold) {
            return HoldDecision::Hold(run.stop_patch(hold));
        }
        HoldDecision::LookAgain(wait.review_at())
    } else if run.is_active() {
        let next_freeze = model.policy().next_freeze(&Exempt::of(run), soon);
        HoldDecision::LookAgain(next_freeze.and_then(|start| start.checked_sub(LEAD).ok()))
    } else if model.active_runs().next().is_some() {
        // An exempt run was started during the freeze, and this one has to wait for it.
        HoldDecision::LookAgain(None)
    } else {
        HoldDecision::Lift
    }
}

/// Stops and holds the run. The rejection is copied onto it, because a request that is deleted is made again.
pub fn rejecting_patch(run: &Run, rejection: &Rejection) -> Value {
    let mut patch = run.stop_patch(Hold::Manual(&rejection.to_string()));
    patch["metadata"]["annotations"][REJECTED] = json!(rejection).to_string().into();
    patch
}
