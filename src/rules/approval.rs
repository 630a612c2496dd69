//! Approval requests, and the `/status` write that approves one.

use super::policy::{self, votes};
use super::{Change, Context, Findings, Rule, actor};
use crate::api::{ACCEPTED, APPROVED, Approval, Kind, Run, RunState, Side, Truth, keys};
use crate::model::plan::DELETE_STAGE;
use crate::model::plan::progress::{NoStages, progress};
use crate::rollout::gates::{ApprovalGate, GateState, Gates};
use crate::rollout::requests::commands;
use crate::text::quoted;

const CONDITIONS: &str = "status.conditions";

pub fn check(change: &Change<Approval>, context: Context, out: &mut Findings) {
    let Some(new) = change.written() else { return };
    if is_of_newer_kubefleet(new, context) && change.old().is_none_or(|old| old.spec == new.spec) {
        return;
    }
    // The hub agent sends its create again on every pass, and reads the approval only after AlreadyExists.
    if change.old().is_none() && context.model.approvals.get(&new.metadata.name).is_some() {
        return;
    }
    out.add_changed(change.old(), new, check_identity);
    match change.old() {
        Some(old) if old.spec != new.spec => {
            let message = "a request stays with the run and stage that it was made for";
            out.add(Rule::ApprovalIdentity, "spec", message);
        }
        None if new.side().is_some() => {
            let is_near = |gates: &Gates, gate: ApprovalGate| {
                gate.record.has_asked() || gates.is_near(gate.stage, gate.side)
            };
            if let Err(fault) = run_at_gate(new, context, is_near) {
                let message = format!("{fault}. The run creates its own requests; approve one then");
                out.add(Rule::ApprovalEarly, "spec.targetStage", message);
            }
        }
        _ => {}
    }
}

fn check_identity(request: &Approval, out: &mut Findings) {
    let Some(side) = request.side() else {
        let run = &request.spec.run;
        let stage = &request.spec.stage;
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
fn run_at_gate<'a>(
    request: &Approval,
    context: Context<'a>,
    is_due: impl Fn(&Gates, ApprovalGate) -> bool,
) -> Result<&'a Run, String> {
    let name = quoted(&request.spec.run);
    let stage = quoted(&request.spec.stage);
    let run =
        context.model.stored_run(&request.spec.run).ok_or_else(|| format!("run {name} does not exist"))?;
    let run = run.full().ok_or_else(|| format!("run {name} has ended"))?;
    let gates = Gates::of(run, context.model, context.now);
    match gates.map(|gates| gates.gate_of(request).map(|gate| is_due(&gates, gate))) {
        Ok(Some(true)) => Ok(run),
        Ok(None) => Err(format!("run {name} has no such gate at stage {stage}")),
        Err(NoStages::Mismatch(_) | NoStages::Unreadable(_)) => {
            Err(format!("run {name} cannot go on, because {}", progress(run)))
        }
        _ if !run.is_open() => Err(format!("run {name} has ended")),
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
        let stop = commands::on_run_named("stop", &new.spec.run, &context.model.key);
        let message = format!(
            "the run has accepted this approval and gone on, so it cannot be withdrawn. Stop the run: {stop}"
        );
        return out.add(Rule::ApprovalWithdrawn, CONDITIONS, message);
    }
    let says_yes = (new.is_approved() && !old.opens_gate()) || new.adds_vote_to(old);
    let is_run_rejected = context.model.full_run(&new.spec.run).is_some_and(|run| run.rejection().is_some());
    let would_go_on = says_yes || (new.opens_gate() && !old.opens_gate());
    if (old.is_rejected() && !new.is_rejected()) || (would_go_on && is_run_rejected) {
        let message = format!("run {} was rejected, which is final. Create a new run", quoted(&new.spec.run));
        return out.add(Rule::RunRejected, CONDITIONS, message);
    }
    if new.is_rejected() && !old.is_rejected() {
        check_timing(new, context, out);
        votes::check_rejecter(new, context, out);
    }
    out.add_changed(Some(old), new, check_generation);
    // One for a later generation would come true when the request is deleted, which raises the generation.
    let accepted_at = |request: &Approval| {
        let accepted = request.status.conditions.get(ACCEPTED)?;
        (accepted.status == Truth::True).then_some(accepted.observed_generation)
    };
    let is_acceptance = accepted_at(new).is_some() && accepted_at(new) != accepted_at(old);
    if is_acceptance && !(new.is_approved() && new.is_accepted()) {
        let message = "ApprovalAccepted is the run controller's answer to Approved=True on the current \
                       generation. Set Approved only";
        out.add(Rule::ApprovalAcceptance, CONDITIONS, message);
    }
    if says_yes || (new.is_approved() && is_acceptance) {
        check_timing(new, context, out);
    }
    if says_yes {
        policy::check_approval(new, context, out);
        policy::check_pass(if context.is_own { new } else { old }, context, out);
    }
    policy::check_verdict(old, new, context, out);
    votes::check_stored(old, new, context, out);
    actor::check_answer(old, new, context.user, out);
}

fn check_generation(request: &Approval, out: &mut Findings) {
    let Some(approved) = request.status.conditions.get(APPROVED) else { return };
    if approved.status == Truth::True && !request.is_approved() {
        let written = match approved.observed_generation {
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

/// A gate before the delete stage, which is in no strategy that we know, and opens no other gate.
fn is_of_newer_kubefleet(request: &Approval, context: Context) -> bool {
    request.spec.stage == DELETE_STAGE
        && !context.settings.mode.drives_runs()
        && !names_a_stages_gate(request, context)
}

fn names_a_stages_gate(request: &Approval, context: Context) -> bool {
    let name = &request.metadata.name;
    let stages = context.model.full_run(&request.spec.run).into_iter().flat_map(|run| &run.status.stages);
    stages
        .flat_map(|it| it.before_tasks.iter().chain(&it.after_tasks))
        .any(|task| task.approval_request_name == *name)
}

fn check_timing(request: &Approval, context: Context, out: &mut Findings) {
    if is_of_newer_kubefleet(request, context) {
        return;
    }
    let is_reached =
        |gates: &Gates, gate: ApprovalGate| !matches!(gates.state(gate.stage, gate.gate), GateState::Ahead);
    let message = match run_at_gate(request, context, is_reached) {
        Err(fault) => format!("{fault}. An answer counts only once its stage asks for it"),
        Ok(run) if request.predates(&run.metadata) => format!(
            "this request was left by an earlier run of the same name. Delete it, and \
             approve the one that the run then makes: {}",
            commands::delete(Kind::Approval, &request.metadata.key())
        ),
        Ok(_) => return,
    };
    out.add(Rule::ApprovalEarly, CONDITIONS, message);
}
