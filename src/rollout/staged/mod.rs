//! The staged step: from a placement's model and the time, what each of its runs should do next.
//!
//! A step keeps nothing between calls. Its status records only what the model already shows, never what its
//! own writes will bring about, so those may fail, repeat or be cut short by a crash. Three rules make
//! it safe on a stale model:
//!
//! - a stage's bindings are written only once the stored status says that the stage has started;
//! - only the first `maxConcurrency` unfinished clusters start, and stale data shows fewer finished, not
//!   more;
//! - a step that cannot be taken back is given out only for a model that was read live.

mod advance;
mod builder;
mod changes;
mod clusters;
mod failure_budget;
mod initialize;
#[cfg(test)]
mod simulation;
mod tasks;

use super::gates::Gates;
use super::gates::wait::Wait;
use super::step::{Clock, Need, Observations, Step};
use crate::api::{ConditionKind, FailureCause, PROGRESSING, Run, RunState};
use crate::model::PlacementModel;
use crate::model::history::succession;
use crate::model::plan::progress::NoStages;
use crate::model::plan::size;
use builder::StepBuilder;

pub fn step(run: &Run, model: &PlacementModel, observed: &Observations, clock: Clock) -> Step {
    // A superseded run does nothing until the leader has stopped it.
    if !run.is_open() || (run.spec.state != RunState::Stop && succession::successor(run, model).is_some()) {
        return Step::default();
    }
    let rival = rival_that_goes_first(run, model).map(Wait::Rival);
    let mut builder = StepBuilder::new(run, model, clock);
    match Gates::of(run, model, clock.now) {
        Ok(gates) => builder.advance(&gates, rival),
        Err(NoStages::NotInitialized) => builder.initialize(rival, observed.release.as_ref()),
        Err(NoStages::Unreadable(_)) => return Step::default(),
        Err(mismatch) => builder.fail(FailureCause::StatusMismatch, &mismatch.to_string()),
    }
    let StepBuilder { mut status, mut step, .. } = builder;
    if !observed.is_live && changes::needs_live_read(run, model, &status, &step) {
        return Step { need: Some(Need::LiveRead), ..Step::default() };
    }
    size::bound_messages(&mut status);
    if status != run.status && step.need.is_none() {
        step.is_milestone = changes::is_milestone(&run.status, &status);
        step.status = Some(status);
    }
    step
}

/// Of runs that were stored active while admission was off, the one under way goes first, else the oldest.
/// This is not `History`'s order, which depends on which runs are active, and so could let both or neither go.
fn rival_that_goes_first<'a>(run: &'a Run, model: &'a PlacementModel) -> Option<&'a Run> {
    let is_under_way = |run: &Run| {
        let conditions = &run.status.conditions;
        let halted =
            [ConditionKind::RUN_STOPPING, ConditionKind::RUN_STOPPED, ConditionKind::BLOCKED_BY_RIVAL];
        run.is_initialized()
            && conditions.get(PROGRESSING).is_some()
            && !halted.iter().any(|it| it.is_in(conditions))
    };
    let rank = |run: &'a Run| (!is_under_way(run), run.metadata.creation_timestamp, &run.metadata.name);
    let rivals = model.active_runs().filter(|other| !succession::may_run_beside(run, other, true));
    rivals.min_by_key(|other| rank(other)).filter(|first| run.is_active() && rank(first) < rank(run))
}
