//! What checks ask of approvals and of a run that is resumed, and who may write their verdict.

use crate::api::{Approval, Run, Verdict};
use crate::rollout::checks::gate::{Checks, LastGate, is_judged};
use crate::rollout::gates::Gates;
use crate::rollout::requests::commands;
use crate::rules::fields::STATE;
use crate::rules::{Context, Findings, Rule};
use crate::text::{listed_names, one_line};

const CONDITIONS: &str = "status.conditions";

/// A merge patch that leaves the verdict out removes it, which opens nothing.
pub fn check_verdict(old: &Approval, new: &Approval, context: Context, out: &mut Findings) {
    let mut pairs = std::iter::zip(old.verdict_conditions(), new.verdict_conditions());
    if !context.is_own && pairs.any(|(stored, written)| written.is_some() && written != stored) {
        let names = Approval::VERDICT_CONDITIONS.join(" and ");
        let message =
            format!("only fleetgate writes {names}. Leave them as they are stored, or leave them out");
        out.add(Rule::CheckVerdictForged, CONDITIONS, message);
    }
}

/// `request` has the verdict that counts.
pub fn check_pass(request: &Approval, context: Context, out: &mut Findings) {
    let model = context.model;
    let Some(run) = model.full_run(&request.spec.run) else { return };
    let gate = Gates::of(run, model, context.now).ok().and_then(|gates| gates.gate_of(request));
    let Some((gate, plan)) = gate.zip(model.run(run).plan()) else { return };
    let checks = Checks::at(run, &plan, model, (gate.stage.id, gate.side));
    let judged = if is_judged(run, model) { Some(request) } else { None };
    if let Some(unpassed) = checks.unpassed(&request.spec.stage, judged, context.now) {
        let advice = advice(run, &checks, judged, context);
        out.add(Rule::Check, CONDITIONS, format!("{unpassed} before an approval. {advice}"));
    }
}

/// A stored run that already has its approval would go on at once. `run` is as it is being written.
pub fn check_resumption(stored: &Run, run: &Run, context: Context, out: &mut Findings) {
    let Some(mut gate) = LastGate::of(run, context.model).filter(|gate| gate.is_approved) else { return };
    gate.request.take_if(|_| !is_judged(stored, context.model));
    if let Some(unpassed) = gate.unpassed(context.now) {
        let advice = advice(run, &gate.checks, gate.request, context);
        out.add(Rule::Check, STATE, format!("{unpassed} before the approved run goes on. {advice}"));
    }
}

fn advice(run: &Run, checks: &Checks, request: Option<&Approval>, context: Context) -> String {
    let state = match request.map(|request| checks.fresh_judgement(request, context.now)) {
        Some(Some(judgement)) => {
            let evidence = one_line(judgement.evidence.lines().next().unwrap_or_default(), 500);
            let watch = commands::on_run("status", run) + " --watch";
            match judgement.verdict {
                Verdict::Failed => format!(
                    "It has failed: {evidence}. To go back: {}. To wait for a pass: {watch}",
                    commands::rollback_from(context.model, &run.metadata.name)
                ),
                _ => format!("It is waiting: {evidence}. To wait for a pass: {watch}"),
            }
        }
        Some(None) => "It has no recent verdict. If none comes within a minute, run fleetgate doctor".into(),
        None => "Its approval request is gone, or a later run has taken its place. Create a new run".into(),
    };
    let groups = listed_names(checks.binding().flat_map(|it| &it.check.exempt_groups));
    if groups.is_empty() {
        return state;
    }
    let start = commands::on_run("start", run);
    format!("{state}; or a member of {groups} can exempt the run: {start} --exempt-checks REASON")
}
