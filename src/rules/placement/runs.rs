//! What a change to a placement does to its runs and bindings.

use std::collections::HashSet;

use crate::api::placement::Placement;
use crate::api::scheduling::SchedulingPolicy;
use crate::fleet::Fleet;
use crate::rollout::gates::progress;
use crate::rules::finding::Findings;
use crate::rules::{Rule, commands};
use crate::text::{counted, quoted};

const APPLY_STRATEGY: &str = "spec.strategy.applyStrategy";

pub fn check_update(old: &Placement, new: &Placement, fleet: &Fleet, out: &mut Findings) {
    let (is_staged, old, new) = (new.is_staged(), &old.spec, &new.spec);
    let apply_changed = old.apply_strategy() != new.apply_strategy();
    let policy_changed = old.policy.as_ref().map(SchedulingPolicy::canonical)
        != new.policy.as_ref().map(SchedulingPolicy::canonical);
    let policy_change = match old.policy {
        None => "adding a policy (even the default one)",
        Some(_) => "changing the scheduling policy",
    };
    for run in fleet.planned_runs() {
        // Going back to what the run froze is a repair.
        let leaves_run =
            apply_changed && run.status.applied_strategy.map(|s| s.defaulted()) != Some(new.apply_strategy());
        let edits = [
            (leaves_run, APPLY_STRATEGY, "changing the apply strategy"),
            (policy_changed, "spec.policy", policy_change),
        ];
        for (_, field, edit) in edits.into_iter().filter(|(changed, ..)| *changed) {
            let victim = format!("run {} ({})", quoted(&run.metadata.name), progress(run));
            if run.is_active() {
                let stop = commands::fleetgate("stop", &run.metadata.key());
                let message = format!(
                    "{edit} would abort {victim}. Wait for it, or stop it and release this change with a new run: {stop}"
                );
                out.add(Rule::EditDuringRun, field, message);
            } else {
                let message = format!(
                    "{edit} aborts {victim}, which is in state {:?}. Create a new run afterwards",
                    run.spec.state
                );
                out.add(Rule::EditAbortsRun, field, message);
            }
        }
    }
    if apply_changed && !is_staged {
        let reached = bound_clusters(fleet);
        if reached > 0 {
            let message = format!(
                "this reaches {} at once; maxUnavailable and maxSurge do not apply",
                counted(reached, "cluster")
            );
            out.add(Rule::ApplyStrategyReach, APPLY_STRATEGY, message);
        }
    }
}

pub fn check_delete(placement: &Placement, fleet: &Fleet, out: &mut Findings) {
    for run in fleet.active_runs().filter(|_| !placement.metadata.is_deleting()) {
        let message = format!(
            "run {} is still rolling out this placement ({}). Deleting it fails the run and empties {} at once",
            quoted(&run.metadata.name),
            progress(run),
            counted(bound_clusters(fleet), "cluster")
        );
        out.add(Rule::DeleteDuringRun, "metadata.name", message);
    }
}

fn bound_clusters(fleet: &Fleet) -> usize {
    let live = fleet.bindings.iter().filter(|binding| !binding.metadata.is_deleting());
    live.map(|binding| &binding.spec.target_cluster).collect::<HashSet<_>>().len()
}
