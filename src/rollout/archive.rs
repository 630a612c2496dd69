//! Labels the runs that no decision needs any more, so that a long history slows nothing down.
//!
//! The label is the only thing by which the API server can leave them out of a list.

use jiff::Timestamp;

use super::old_runs::{dispensable, is_over, needed};
use super::step::{Step, Write};
use crate::api::keys::{ARCHIVED, LAST_RUN_NAMES};
use crate::api::{Placement, StoredRun};
use crate::model::{PlacementModel, proposal};

/// So many of the newest runs always stay, for people to look at.
const RECENT_RUNS: usize = 20;

pub fn step(model: &PlacementModel, now: Timestamp) -> Step {
    let mut step = Step::default();
    // The model has these among its runs because their label does not hold.
    for run in model.runs.iter().map(StoredRun::metadata) {
        if run.label(ARCHIVED).is_some() && !run.is_deleting() {
            step.writes.push(Write::SetArchived(run.clone(), false));
        }
    }
    let old = model.runs.len().saturating_sub(RECENT_RUNS);
    if old == 0
        || !step.writes.is_empty()
        || !model.placement().is_some_and(Placement::is_staged)
        || !are_names_noted(model)
    {
        return step;
    }

    let needed = needed(model);
    let mut follows_a_needed_run = false;
    let mut due = Vec::new();
    for run in model.history().by_creation().take(old) {
        if needed.contains(run.name()) {
            follows_a_needed_run = true;
        } else if is_at_rest(run, model) && (!follows_a_needed_run || is_discarded_build(run)) {
            due.push(run);
        }
    }
    for run in dispensable(due.into_iter(), model, now, &mut step) {
        step.writes.push(Write::SetArchived(run.metadata().clone(), true));
    }
    step
}

/// A command does not see archived runs, and must not give a new run the name of one.
fn are_names_noted(model: &PlacementModel) -> bool {
    let Some(names) = proposal::names_to_note(model) else { return true };
    model.resource_snapshots.iter().any(|it| it.metadata.annotation(LAST_RUN_NAMES) == Some(&names))
}

fn is_at_rest(run: &StoredRun, model: &PlacementModel) -> bool {
    let is_overtaken = || run.full().is_some_and(|run| model.history().is_overtaken(run));
    !run.metadata().is_deleting() && (is_over(run) || is_overtaken())
}

/// Between two releases, any other run may have a say in where a rollback goes.
fn is_discarded_build(run: &StoredRun) -> bool {
    run.is_superseded() && !run.has_succeeded() && !run.claims_rollback() && run.rejection().is_none()
}
