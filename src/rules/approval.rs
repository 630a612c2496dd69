//! Approval requests, and the `/status` write that approves one.

use super::finding::Findings;
use super::{Change, Context, Rule, actor, commands, policy};
use crate::api::approval::{ACCEPTED, APPROVED, Approval};
use crate::api::condition::Truth;
use crate::api::keys;
use crate::api::kind::Kind;
use crate::api::run::{Run, RunState};
use crate::api::strategy::Side;
use crate::fleet::Fleet;
use crate::rollout::gates::{Gate, is_leftover, progress};
use crate::text::quoted;

const CONDITIONS: &str = "status.conditions";

pub fn check(change: &Change<Approval>, context: Context, out: &mut Findings) {
    let Some(new) = change.written() else { return };
    // The hub agent sends its create again on every pass, and reads the approval only after AlreadyExists.
    if change.old().is_none() && context.fleet.approvals.get(&new.metadata.name).is_some() {
        return;
    }
    out.add_changed(change.old(), new, check_identity);
    match change.old() {
        Some(old) if old.spec != new.spec => {
            out.add(
                Rule::ApprovalIdentity,
                "spec",
                "a request stays with the run and stage that it was made for",
            );
        }
        None if new.side().is_some() => {
            if let Err(fault) = gate_of(new, context.fleet, |gate| gate.is_near()) {
                out.add(
                    Rule::ApprovalEarly,
                    "spec.targetStage",
                    format!("{fault}. The run creates its own requests; approve one then"),
                );
            }
        }
        _ => {}
    }
}

fn check_identity(request: &Approval, out: &mut Findings) {
    let Some(side) = request.side() else {
        let (run, stage) = (&request.spec.run, &request.spec.stage);
        let names = Side::BOTH.map(|side| quoted(&side.request_name(run, stage)));
        let message = format!(
            "a run looks only for {}, so it would never see this request. Let it create its own",
            names.join(" or ")
        );
        return out.add(Rule::ApprovalIdentity, "metadata.name", message);
    };
    let expected = [
        (keys::TARGET_RUN, &*request.spec.run),
        (keys::TARGET_STAGE, &*request.spec.stage),
        (keys::TASK_TYPE, side.label()),
    ];
    for (key, value) in expected.into_iter().filter(|(key, value)| request.metadata.label(key) != Some(value))
    {
        let message =
            format!("label {key} must be {}, or the request is not cleaned up with its run", quoted(value));
        out.add(Rule::ApprovalIdentity, "metadata.labels", message);
    }
}

/// The run that `request` belongs to, if its gate passes `is_due`.
fn gate_of<'a>(
    request: &Approval,
    fleet: &'a Fleet,
    is_due: impl Fn(&Gate) -> bool,
) -> Result<&'a Run, String> {
    let (name, stage) = (quoted(&request.spec.run), quoted(&request.spec.stage));
    let run = fleet.runs.get(&request.spec.run).ok_or_else(|| format!("run {name} does not exist"))?;
    match Gate::of(run, request) {
        Some(gate) if is_due(&gate) => Ok(run),
        None if run.is_initialized() => Err(format!("run {name} has no such gate at stage {stage}")),
        _ if run.spec.state != RunState::Run => {
            Err(format!("run {name} is in state {:?}, and has not asked", run.spec.state))
        }
        _ => Err(format!(
            "run {name} has not reached this gate of stage {stage} (it is at: {})",
            progress(run)
        )),
    }
}

pub fn check_status(change: &Change<Approval>, context: Context, out: &mut Findings) {
    let Change::Update { old, new } = change else { return };
    if old.is_accepted() && (!new.is_accepted() || (old.is_approved() && !new.is_approved())) {
        let stop = commands::fleetgate("stop", &new.run_key());
        let message = format!(
            "the run has accepted this approval and gone on, so it cannot be withdrawn. Stop the run: {stop}"
        );
        return out.add(Rule::ApprovalWithdrawn, CONDITIONS, message);
    }
    out.add_changed(Some(old), new, check_generation);
    // One for a later generation would come true when the request is deleted, which raises the generation.
    let accepted_at = |request: &Approval| {
        request
            .status
            .conditions
            .get(ACCEPTED)
            .filter(|c| c.status == Truth::True)
            .map(|c| c.observed_generation)
    };
    let is_acceptance = accepted_at(new).is_some() && accepted_at(new) != accepted_at(old);
    if is_acceptance && !(new.is_approved() && new.is_accepted()) {
        let message = "ApprovalAccepted is the run controller's answer to Approved=True on the current generation. Set Approved only";
        out.add(Rule::ApprovalAcceptance, CONDITIONS, message);
    }
    if new.is_approved() && (is_acceptance || !old.opens_gate()) {
        check_timing(new, context.fleet, out);
    }
    if new.is_approved() && !old.opens_gate() {
        policy::check_approval(new, context, out);
    }
    actor::check_approver(old, new, context.user, out);
}

fn check_generation(request: &Approval, out: &mut Findings) {
    if request.status.conditions.is_true(APPROVED) && !request.is_approved() {
        let written = match request
            .status
            .conditions
            .get(APPROVED)
            .map_or(0, |approved| approved.observed_generation)
        {
            0 => "no observedGeneration".into(),
            generation => format!("observedGeneration {generation}"),
        };
        let message = format!(
            "KubeFleet silently ignores Approved with {written}. Set observedGeneration to {}",
            request.metadata.generation
        );
        out.add(Rule::ApprovalGeneration, CONDITIONS, message);
    }
}

fn check_timing(request: &Approval, fleet: &Fleet, out: &mut Findings) {
    let message = match gate_of(request, fleet, |gate| gate.is_reached(fleet)) {
        Err(fault) => format!("{fault}. An approval counts only once its stage asks for it"),
        Ok(run) if is_leftover(request, run) => format!(
            "this request was left by an earlier run of the same name. Delete it, and approve the one that the run then makes: {}",
            commands::delete(Kind::Approval, &request.metadata.key())
        ),
        Ok(_) => return,
    };
    out.add(Rule::ApprovalEarly, CONDITIONS, message);
}
