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
    let old: Vec<_> = model.history().by_creation().take(old).collect();
    let first_needed = old.iter().position(|run| needed.contains(run.name())).unwrap_or(old.len());
    let (before, between) = old.split_at(first_needed);

    // A gap would let a rollback take an older release for the one before, so these go strictly in order.
    let before = || before.iter().copied().filter(|run| is_at_rest(run, model));
    let in_order = before().zip(dispensable(before(), model, now, &mut step));
    let mut due: Vec<_> =
        in_order.take_while(|(next, run)| next.name() == run.name()).map(|(_, run)| run).collect();
    if due.is_empty() {
        let builds = between
            .iter()
            .copied()
            .filter(|run| is_discarded_build(run) && is_at_rest(run, model) && !needed.contains(run.name()));
        due = dispensable(builds, model, now, &mut step);
    }
    step.writes.extend(due.into_iter().map(|run| Write::SetArchived(run.metadata().clone(), true)));
    step
}

/// A command does not see archived runs, and must not give a new run the name of one.
fn are_names_noted(model: &PlacementModel) -> bool {
    let Some(names) = proposal::names_to_note(model) else { return true };
    model.resource_snapshots.iter().any(|it| it.metadata.annotation(LAST_RUN_NAMES) == Some(&names))
}

fn is_at_rest(run: &StoredRun, model: &PlacementModel) -> bool {
    let is_overtaken = || run.full().is_some_and(|run| model.history().is_overtaken(run));
    // The name of any other run is not noted.
    let has_begun = run.is_initialized() || run.is_finished();
    has_begun && !run.is_going_on() && !run.metadata().is_deleting() && (is_over(run) || is_overtaken())
}

/// Between two releases, any other run may have a say in where a rollback goes.
fn is_discarded_build(run: &StoredRun) -> bool {
    run.is_superseded() && !run.has_succeeded() && !run.claims_rollback() && run.rejection().is_none()
}
