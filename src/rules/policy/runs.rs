//! Required gates and freezes, as they bear on runs, strategies and approvals.

use super::exemption::Exempting;
use super::{checks, votes};
use crate::api::keys::STARTED_BY;
use crate::api::{Approval, Run, Safeguard, Strategy};
use crate::model::PlacementModel;
use crate::rollout::gates::freeze;
use crate::rollout::requests::commands;
use crate::rules::fields::{STATE, STRATEGY};
use crate::rules::{Change, Context, Finding, Findings, Rule};
use crate::text::{listed_names, quoted};

const CONDITIONS: &str = "status.conditions";

pub fn ungated_ahead(run: &Run, model: &PlacementModel) -> Option<String> {
    model.run(run).ungated(run.status.current_stage()..).map(|ungated| ungated.to_string())
}

pub fn check_run(change: &Change<Run>, context: Context, out: &mut Findings) {
    let run = change.latest();
    let is_start = change.activated().is_some();
    for safeguard in Safeguard::BOTH {
        Exempting { safeguard, change, context }.check(out);
    }
    if (is_start || change.old().is_none())
        && let Some(fault) = ungated_ahead(run, context.model)
    {
        let message = format!("{fault}. Use a strategy with an Approval task before them");
        // A run that is not active yet is judged again when it is started.
        out.push(Finding::new(Rule::RequiredGate, STRATEGY, message).excused_if(!is_start));
    }
    if !is_start {
        return;
    }
    out.extend(unreadable_denial(STATE, "no run starts", context.model));
    if let Some(stored) = change.old() {
        checks::check_resumption(stored, run, context, out);
    }
    if let Some(message) = freeze_denial(run, change.old().is_some(), None, context) {
        out.add(Rule::Freeze, STATE, message);
    }
    if run.metadata.annotation(STARTED_BY).is_none()
        && let Some((policy, _)) =
            context.model.policy().approval_rules().find(|(_, rule)| !rule.allow_starter)
    {
        let message = format!(
            "policy {} needs to know who starts the run, and fleetgate's mutating webhook did not \
             record it. Try again",
            quoted(policy)
        );
        out.push(Finding::new(Rule::Approver, STATE, message).lifted_soon());
    }
}

pub fn unreadable_denial(field: &str, effect: &str, model: &PlacementModel) -> Option<Finding> {
    let it = model.policy().unreadable()?;
    let message =
        format!("policy {} {}, so {effect} under it. {}", quoted(it.policy), it.effect(), it.way_out());
    Some(Finding::new(Rule::RolloutPolicyUnreadable, field, message))
}

fn freeze_denial(
    run: &Run,
    is_stored: bool,
    approving: Option<&Approval>,
    context: Context,
) -> Option<String> {
    let frozen =
        freeze::of_run(run, approving, context.model, context.settings.mode.drives_runs(), context.now)?;
    let effect = match (approving, frozen.clusters.is_empty()) {
        (None, true) => "no run starts before then",
        (Some(_), true) => "no approval is given before then",
        (None, false) => {
            "KubeFleet's controller would not stop short of them. It takes an approval before them that is yet to be given"
        }
        (Some(_), false) => "no approval that lets the run reach them is given before then",
    };
    let policy =
        context.model.rollout_policies.get(frozen.policy_now).and_then(|policy| policy.spec.freeze.as_ref());
    let way_out = match policy.map(|freeze| &freeze.exempt_groups[..]) {
        None | Some([]) => "The policy lets nobody exempt a run".to_owned(),
        Some(groups) => {
            let how = if is_stored {
                commands::on_run("start", run) + " --exempt REASON"
            } else {
                "add --exempt REASON to fleetgate start or rollback".into()
            };
            format!("A member of {} can exempt one run: {how}", listed_names(groups))
        }
    };
    Some(format!("{frozen}, and {effect}. {way_out}"))
}

/// The strategy may have lost its gate since the run was admitted.
pub fn check_initial_status(new: &Run, model: &PlacementModel, out: &mut Findings) {
    if let Some(fault) = model.run(new).ungated(..) {
        out.add(Rule::RequiredGate, "status.stagesStatus", fault.to_string());
    }
}

/// A run freezes its strategy only when it is initialized, which may be long after it was admitted.
pub fn check_strategy(change: &Change<Strategy>, context: Context, out: &mut Findings) {
    let Some(new) = change.written() else { return };
    out.add_changed(change.old(), new, |strategy, out| {
        for mut model in context.other_placements.iter().cloned() {
            model.objects_mut().strategies.insert(strategy.clone());
            let is_about_to_plan =
                |run: &&Run| !run.is_initialized() && run.spec.strategy_name == strategy.metadata.name;
            for run in model.active_runs().filter(is_about_to_plan) {
                let Some(fault) = ungated_ahead(run, &model) else { continue };
                let message = format!(
                    "run {} is about to take its stages from this strategy, but {fault}. \
                     Keep an Approval task before them",
                    quoted(&run.metadata.name)
                );
                out.add(Rule::RequiredGate, "spec.stages", message);
            }
        }
    });
}

pub fn check_approval(request: &Approval, context: Context, out: &mut Findings) {
    let model = context.model;
    let Some(run) = model.full_run(&request.spec.run) else { return };
    out.extend(unreadable_denial(CONDITIONS, "no approval is given", model));
    if let Some(message) = freeze_denial(run, true, Some(request), context) {
        out.add(Rule::Freeze, CONDITIONS, message);
    }
    // The leader approves only where no policy names who may.
    if !(context.is_own && request.is_approved_by_checks()) {
        votes::check_approver(request, context, out);
    }
}
