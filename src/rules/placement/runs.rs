//! What a change to a placement does to its runs and bindings.

use std::collections::HashSet;

use crate::api::{Placement, Run, SchedulingPolicy};
use crate::model::PlacementModel;
use crate::model::plan::progress::progress;
use crate::rollout::requests::commands;
use crate::rules::Rule;
use crate::rules::finding::Findings;
use crate::text::{counted, quoted};

const APPLY_STRATEGY: &str = "spec.strategy.applyStrategy";

pub fn check_update(old: &Placement, new: &Placement, model: &PlacementModel, out: &mut Findings) {
    let apply_changed = old.spec.apply_strategy() != new.spec.apply_strategy();
    let policy = |placement: &Placement| placement.spec.policy.as_ref().map(SchedulingPolicy::canonical);
    let policy_change = match old.spec.policy {
        None => "adding a policy (even the default one)",
        Some(_) => "changing the scheduling policy",
    };
    for run in model.planned_runs() {
        // Going back to what the run froze is a repair.
        let frozen = run.status.applied_strategy.map(|strategy| strategy.defaulted());
        if apply_changed && frozen != Some(new.spec.apply_strategy()) {
            report_abort(run, new, APPLY_STRATEGY, "changing the apply strategy", out);
        }
        if policy(old) != policy(new) {
            report_abort(run, new, "spec.policy", policy_change, out);
        }
    }
    if apply_changed && !new.is_staged() && bound_clusters(model) > 0 {
        let clusters = counted(bound_clusters(model), "cluster");
        let message = format!("this reaches {clusters} at once; maxUnavailable and maxSurge do not apply");
        out.add(Rule::ApplyStrategyReach, APPLY_STRATEGY, message);
    }
}

fn report_abort(run: &Run, placement: &Placement, field: &str, edit: &str, out: &mut Findings) {
    let victim = format!("run {} ({})", quoted(&run.metadata.name), progress(run));
    if placement.auto_release().is_some() {
        // A run nearly always waits at a gate there, so a refusal would keep the edit out for good.
        if run.is_in_play() {
            out.add(
                Rule::EditAbortsRun,
                field,
                format!("{edit} aborts {victim}, and a new run takes its place"),
            );
        }
    } else if run.is_active() {
        let stop = commands::on_run("stop", run);
        let message = format!(
            "{edit} would abort {victim}. Wait for it, or stop it and release this change with a new run: \
             {stop}"
        );
        out.add(Rule::EditDuringRun, field, message);
    } else {
        let state = run.spec.state;
        let message =
            format!("{edit} aborts {victim}, which is in state {state:?}. Create a new run afterwards");
        out.add(Rule::EditAbortsRun, field, message);
    }
}

pub fn check_delete(placement: &Placement, model: &PlacementModel, out: &mut Findings) {
    if placement.metadata.is_deleting() {
        return;
    }
    for run in model.active_runs() {
        let message = format!(
            "run {} is still rolling out this placement ({}). Deleting it fails the run and empties {} \
             at once",
            quoted(&run.metadata.name),
            progress(run),
            counted(bound_clusters(model), "cluster")
        );
        out.add(Rule::DeleteDuringRun, "metadata.name", message);
    }
}

fn bound_clusters(model: &PlacementModel) -> usize {
    let live = model.bindings.iter().filter(|binding| !binding.metadata.is_deleting());
    live.map(|binding| &binding.spec.target_cluster).collect::<HashSet<_>>().len()
}
