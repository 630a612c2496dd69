//! Stopping, resuming, approving and rejecting.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::commands;
use super::refusal::Refusal;
use crate::api::keys::{CHECK_EXEMPTION, CONFIRM_REMOVAL, CONFIRM_ROLLED_BACK, FREEZE_EXEMPTION, NOTE};
use crate::api::{APPROVED, AS_VOTE, Approval, Hold, Kind, Run, Safeguard, Stamp, Truth};
use crate::model::plan::progress::progress;
use crate::model::{PartialModel, PlacementModel, Unread};
use crate::rollout::gates::Gates;
use crate::text::{listed, quoted};

/// The run that was named, or every run of the placement that is active or held by a policy, oldest first.
pub fn runs_meant<'a>(model: &'a PartialModel, named: Option<&'a Run>) -> Result<Vec<&'a Run>, Refusal> {
    if let Some(run) = named {
        return Ok(vec![run]);
    }
    Ok(model.with_all(&[Kind::Run])?.history().going_on().collect())
}

pub fn runs_to_stop<'a>(model: &'a PartialModel, named: Option<&'a Run>) -> Result<Vec<&'a Run>, Refusal> {
    let runs = runs_meant(model, named)?;
    if let Some(ended) = runs.iter().find(|run| !run.is_open()) {
        let message = format!(
            "run {} has already ended. For what its clusters have now:",
            quoted(&ended.metadata.name)
        );
        return Err(Refusal::offering(message, commands::on_placement("history", model.seen())));
    }
    if runs.is_empty() && model.seen().placement().is_some_and(|placement| !placement.is_staged()) {
        return Err(Refusal::from(format!(
            "placement {} has a rolling update, which cannot be stopped. Revert the change on the hub, \
             and that rolls out in its place",
            quoted(&model.key().name)
        )));
    }
    Ok(runs)
}

/// What a person says with a start.
#[derive(Clone, Default)]
pub struct Reasons {
    pub exemption: Option<String>,
    pub check_exemption: Option<String>,
    pub removal: Option<String>,
    pub rolled_back: Option<String>,
    pub note: Option<String>,
}

impl Reasons {
    pub fn annotations(&self) -> BTreeMap<&'static str, String> {
        let given = [
            (FREEZE_EXEMPTION, &self.exemption),
            (CHECK_EXEMPTION, &self.check_exemption),
            (CONFIRM_REMOVAL, &self.removal),
            (CONFIRM_ROLLED_BACK, &self.rolled_back),
            (NOTE, &self.note),
        ];
        given.into_iter().filter_map(|(key, reason)| Some((key, reason.clone()?))).collect()
    }
}

/// The merge patch that lifts the hold and makes the run active.
pub fn resume_patch(run: &Run, model: &PlacementModel, reasons: &Reasons) -> Result<Value, Refusal> {
    if !run.is_open() {
        let message = format!("run {} has already ended. To create a new one:", quoted(&run.metadata.name));

        return Err(Refusal::offering(message, commands::start(model, &run.spec.strategy_name)));
    }
    let mut patch = Run::start_patch();
    for (key, reason) in reasons.annotations() {
        patch["metadata"]["annotations"][key] = json!(reason);
    }
    for safeguard in Safeguard::BOTH.into_iter().filter(|it| reasons.annotations().contains_key(it.request()))
    {
        patch["metadata"]["annotations"][safeguard.record()] = Value::Null;
    }
    Ok(patch)
}

/// The one request at which a run waits, at `stage` if that is given. `verb` is the command that asks.
pub fn request_to_approve<'a>(
    model: &'a PartialModel,
    named: Option<&'a Run>,
    verb: &str,
    stage: Option<&str>,
    now: Timestamp,
) -> Result<(&'a Run, &'a Approval), Refusal> {
    let runs = runs_meant(model, named)?;
    let unread = |Unread(requests)| Refusal {
        lacks_permission: true,
        ..format!("you may not read {requests}").into()
    };
    let model = model.with_all(&[Kind::Approval]).map_err(unread)?;
    let open = runs.iter().filter_map(|&run| Some((run, Gates::of(run, model, now).ok()?.open_request()?.1)));
    let open: Vec<_> =
        open.filter(|(_, request)| stage.is_none_or(|stage| stage == request.spec.stage)).collect();
    match open[..] {
        [(run, request)]
            if named.is_none()
                && runs.last().is_some_and(|newest| newest.metadata.uid != run.metadata.uid) =>
        {
            let message = format!(
                "run {} waits for an approval, and is not the placement's newest, which status shows. If you mean it:",
                quoted(&run.metadata.name)
            );
            Err(Refusal::offering(message, commands::answer(verb, run, &request.spec.stage)))
        }
        [found] => Ok(found),
        [] if runs.is_empty() => {
            Err(format!("placement {} has no active run", quoted(&model.key.name)).into())
        }
        [] => {
            let at = stage.map(|stage| format!(" at stage {}", quoted(stage))).unwrap_or_default();
            let whereabouts = runs.iter().map(|run| {
                let place = if let Some(rejection) = model.run(run).rejection() {
                    format!("was {rejection}")
                } else if run.is_open() {
                    format!("has not asked ({})", progress(run))
                } else if let Some(Hold::Superseded(new)) = run.hold() {
                    format!("was superseded by {}", quoted(new))
                } else {
                    "has ended".into()
                };
                format!("run {} {place}", quoted(&run.metadata.name))
            });
            Err(format!("nothing waits for an approval{at}: {}", listed(whereabouts)).into())
        }
        _ => Err(Refusal {
            commands: open
                .iter()
                .map(|(run, request)| commands::answer(verb, run, &request.spec.stage))
                .collect(),
            .."several runs wait for an approval. Choose one:".to_owned().into()
        }),
    }
}

/// Refuses an approval that would lead nowhere.
pub fn check_approvable(run: &Run, partial: &PartialModel, may_be_ours: bool) -> Result<(), Refusal> {
    let model = partial.seen();
    let name = quoted(&run.metadata.name);
    if run.is_superseded() && !run.is_active() {
        let by = match run.hold() {
            Some(Hold::Superseded(new)) => format!(" by {}", quoted(new)),
            _ => String::new(),
        };
        let message = format!("run {name} has been superseded{by}. For the current run:");
        return Err(Refusal::offering(message, commands::on_placement("status", model)));
    }
    if partial.has_all(Kind::Placement) && model.placement().is_none() {
        return Err(format!("the placement of run {name} has been deleted").into());
    }
    match outdated(run, partial, may_be_ours) {
        Some(cause) => Err(Refusal::offering(
            format!("run {name} has to abort, because {cause}. To replace it:"),
            replacement(run, model),
        )),
        None => Ok(()),
    }
}

/// Why the run has to abort, as far as the user can tell. KubeFleet's controller finds out only once it is approved.
pub fn outdated(run: &Run, partial: &PartialModel, may_be_ours: bool) -> Option<String> {
    let model = partial
        .with_all(&[Kind::Placement, Kind::Binding, Kind::PolicySnapshot, Kind::MemberCluster])
        .ok()?;

    if may_be_ours && !partial.has_all(Kind::RolloutPolicy) {
        return None;
    }
    model.run(run).outdated(may_be_ours)
}

/// The command for a new run in this one's place.
pub fn replacement(run: &Run, model: &PlacementModel) -> String {
    match run.claims_rollback() {
        true => commands::on_placement("rollback", model),
        false => commands::start(model, &run.spec.strategy_name) + " --supersede",
    }
}

pub fn answer_patch(request: &Approval, approves: bool, note: &str, now: Timestamp) -> Value {
    let rejected = format!("{}Rejected", Kind::Approval.name(request.metadata.key().scope()));
    let (status, reason) = if approves { (Truth::True, AS_VOTE) } else { (Truth::False, &*rejected) };
    let stamp = Stamp { generation: request.metadata.generation, now };
    let mut conditions = request.status.conditions.clone();
    conditions.set(stamp.condition(APPROVED, status, reason, note));
    json!({"status": {"conditions": conditions}})
}
