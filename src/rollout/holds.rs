//! The runs that the leader stops on behalf of others: for a successor, a rejection, or a policy.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::gates::wait::PolicyWait;
use super::gates::{freeze, policy_wait};
use super::step::{RunStop, Step, Write};
use crate::api::keys::{REJECTED, SUPERSEDED_BY};
use crate::api::{Hold, Meta, Rejection, Run};
use crate::model::PlacementModel;
use crate::model::history::succession;
use crate::model::policy::freeze::Exempt;

/// A run is stopped this long before a window, so that its controller has heard of it in time.
const LEAD: SignedDuration = SignedDuration::from_secs(2);

pub fn for_successor_or_rejection(run: &Run, model: &PlacementModel) -> Option<RunStop> {
    let patch = match succession::successor(run, model) {
        Some(new) => superseding_patch(run, new),
        None => rejecting_patch(run, &model.run(run).unrecorded_rejection()?),
    };
    Some(RunStop::new(run, patch))
}

/// One write stops the old run and notes that this was done, so that it is done once.
fn superseding_patch(old: &Run, new: &Meta) -> Value {
    let mut patch = if old.is_open() { old.stop_patch(Hold::Superseded(&new.name)) } else { json!({}) };
    let uids: Vec<&str> = old.metadata.annotation_list(SUPERSEDED_BY).chain([&*new.uid]).collect();
    json_patch::merge(&mut patch, &json!({"metadata": {"annotations": {SUPERSEDED_BY: uids.join(",")}}}));
    patch
}

/// Stops and holds the run. The rejection is copied onto it, because a request that is deleted is made again.
fn rejecting_patch(run: &Run, rejection: &Rejection) -> Value {
    let mut patch = run.stop_patch(Hold::Manual(&rejection.to_string()));
    patch["metadata"]["annotations"][REJECTED] = json!(rejection).to_string().into();
    patch
}

/// KubeFleet's controller knows no policy, so the leader stops its runs for one, and starts them again. Our own
/// loop waits by itself, so with it only a hold from before is left to lift.
pub fn policy_may_hold(run: &Run, model: &PlacementModel, has_own_loop: bool) -> bool {
    let policy = model.policy();
    run.is_held_by_policy()
        || (!has_own_loop && run.is_active() && (policy.has_freeze() || policy.requires_approval()))
}

pub fn for_policy(run: &Run, model: &PlacementModel, now: Timestamp) -> Step {
    let soon = now.checked_add(LEAD).unwrap_or(now);
    let wait_at = |time| {
        let frozen = || freeze::of_run(run, None, model, false, time).map(PolicyWait::Freeze);
        policy_wait(run, model, time, run.status.current_stage()..).or_else(frozen)
    };
    if let Some(wait) = wait_at(now).or_else(|| wait_at(soon)) {
        let (policy, effect) = wait.cause();
        let hold = Hold::Policy { policy, effect: &effect };
        if run.is_active() || run.hold() != Some(hold) {
            return Write::StopRun(RunStop::new(run, run.stop_patch(hold))).into();
        }
        Step { wake: wait.review_at(), ..Step::default() }
    } else if run.is_active() {
        let next_freeze = model.policy().freezes(&Exempt::of(run), soon).next_start();
        Step { wake: next_freeze.and_then(|start| start.checked_sub(LEAD).ok()), ..Step::default() }
    } else if model.active_runs().next().is_some() {
        // An exempt run was started during the freeze, and this one has to wait for it.
        Step::default()
    } else {
        Write::LiftHold(run.metadata.clone()).into()
    }
}
