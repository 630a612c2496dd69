//! A rejected approval request ends its run. The leader copies the rejection onto the run, because a request
//! that is deleted is made again.

use serde_json::{Value, json};

use super::PlacementModel;
use crate::api::keys::{REJECTED, RUN_UID};
use crate::api::{APPROVED, Approval, Hold, Rejection, Run, Side, TaskType};
use crate::text::one_line;

pub fn of(run: &Run, model: &PlacementModel) -> Option<Rejection> {
    run.rejection().or_else(|| unrecorded(run, model))
}

pub fn unrecorded(run: &Run, model: &PlacementModel) -> Option<Rejection> {
    if !run.is_open() || run.metadata.annotation(REJECTED).is_some() {
        return None;
    }
    let stage = run.status.stages.iter().find(|stage| !stage.has_succeeded())?;
    let tasks = Side::BOTH.into_iter().filter_map(|side| stage.task(side, TaskType::Approval));
    let mut requests = tasks
        .filter(|task| !task.has_passed())
        .filter_map(|task| model.approvals.get(&task.approval_request_name));
    let is_own = |request: &Approval| {
        !request.predates(&run.metadata)
            && request.metadata.annotation(RUN_UID).is_none_or(|uid| uid == run.metadata.uid)
    };
    let request = requests.find(|request| request.is_rejected() && is_own(request))?;
    let answer = request.status.conditions.get(APPROVED)?;
    Some(Rejection {
        user: request.rejecter().map(Into::into),
        stage: stage.stage_name.clone(),
        reason: one_line(&answer.message, 500),
        time: answer.last_transition_time(),
    })
}

/// Stops and holds the run, and records why.
pub fn patch(run: &Run, rejection: &Rejection) -> Value {
    let mut patch = run.stop_patch(Hold::Manual(&rejection.to_string()));
    patch["metadata"]["annotations"][REJECTED] = json!(rejection).to_string().into();
    patch
}
