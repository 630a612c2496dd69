//! What the leader does next about a placement, in either mode. This only puts the decisions in order.

use super::auto_release::questions::Answers;
use super::mode::{Loops, Mode};
use super::rolling::{self, FirstSeen};
use super::step::{Clock, Need, Observations, RunStop, Step, Write};
use super::{archive, auto_release, holds, old_runs, staged};
use crate::api::keys::{CHANGE_DETECTED, LAST_RUN_NAMES, RUN_FINALIZER};
use crate::api::{ConditionKind, Hold, Meta, Placement, Run, RunState, StoredRun};
use crate::model::history::succession;
use crate::model::{PlacementModel, proposal};
use crate::release::freshness;
use crate::release::overrides::Release;

/// The parts of a placement are reconciled one at a time, so that a write which keeps failing holds up no other.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Run(&'a StoredRun, &'a Observations),
    /// Without a release nothing is bound or updated, and the rest goes on.
    RollingUpdate {
        release: Option<&'a Release>,
        first_seen: &'a FirstSeen,
    },
    /// What is noted on it for the next run.
    NewestSnapshot,
    /// The run that a change on the hub calls for, and the clusters that have to catch up.
    AutoRelease(&'a Answers),
    OldRuns,
    Archive,
}

pub fn reconcile(model: &PlacementModel, subject: Subject, mode: Mode, clock: Clock) -> Step {
    let Some(loops) = mode.running_loops() else { return Step::default() };
    match subject {
        Subject::Run(run, observed) => reconcile_run(model, run, observed, loops, clock),
        Subject::RollingUpdate { release, first_seen } => match rolled_placement(model, loops) {
            Some(placement) => rolling::step(placement, model, release, first_seen, clock.now),
            None => Step::default(),
        },
        Subject::NewestSnapshot => snapshot_notes(model, loops).map(Step::from).unwrap_or_default(),
        Subject::AutoRelease(_) | Subject::OldRuns if !loops.auto_release => Step::default(),
        Subject::AutoRelease(answers) => auto_release::step(model, answers, loops.staged, clock.now),
        Subject::OldRuns => old_runs::step(model, clock.now),
        Subject::Archive => archive::step(model, clock.now),
    }
}

fn reconcile_run(
    model: &PlacementModel,
    stored: &StoredRun,
    observed: &Observations,
    loops: Loops,
    clock: Clock,
) -> Step {
    let mut step = Step::default();
    if let Some(run) = stored.full() {
        match holds::for_successor_or_rejection(run, model) {
            Some(stop) if !observed.cannot_record_stop => return Write::StopRun(stop).into(),
            None if run.is_starting() => return start(run, model, observed, loops, clock),
            None if holds::policy_may_hold(run, model, loops.staged) => {
                step = holds::for_policy(run, model, clock.now)
            }
            _ => {}
        }
    }
    if step.changes_a_hold() || observed.awaits_need {
        return step;
    }
    if !loops.staged {
        // It may have been started past admission, or when admission could not read its content.
        return match stored
            .full()
            .filter(|run| is_under_way(run))
            .and_then(|run| judge_content(run, observed))
        {
            Some(judging) => Step { wake: step.wake, ..judging },
            None => step,
        };
    }
    if let Some(write) = finalizer_write(stored.metadata()) {
        return write.into();
    }
    let Some(run) = stored.full() else { return step };
    // Its content passed as it was initialized, but a run with the same changes may have been rejected since.
    if is_under_way(run)
        && model.history().withdrawals().iter().any(|withdrawal| withdrawal.rollback.is_none())
        && let Some(judging) = judge_content(run, observed)
    {
        return judging;
    }
    let mut next = staged::step(run, model, observed, clock);
    if let Some(time) = step.wake {
        next.wake_at(time);
    }
    next
}

fn start(run: &Run, model: &PlacementModel, observed: &Observations, loops: Loops, clock: Clock) -> Step {
    // Our own loop judges a run's content as it initializes it.
    if !loops.staged {
        if !run.is_initialized() || run.fault().is_some() || observed.awaits_need {
            return Step::default();
        }
        let step = judge_content(run, observed).unwrap_or_else(|| holds::for_policy(run, model, clock.now));
        if step.need.is_some() || step.changes_a_hold() {
            return step;
        }
    }
    Write::LiftHold(run.metadata.clone()).into()
}

/// `None` once the run's content has passed.
fn judge_content(run: &Run, observed: &Observations) -> Option<Step> {
    match &observed.content_verdict {
        None => Some(Step { need: Some(Need::ContentVerdict), ..Step::default() }),
        Some(Err(cause)) => {
            Some(Write::StopRun(RunStop::new(run, run.stop_patch(Hold::Content(cause)))).into())
        }
        Some(Ok(())) => None,
    }
}

/// A run that [`reconcile`] may have something to do about.
pub struct DueRun<'a> {
    pub run: &'a Meta,
    /// It has stopped, and a step can only find that its plan no longer holds.
    pub is_at_rest: bool,
}

pub fn due_runs(model: &PlacementModel, mode: Mode) -> Vec<DueRun<'_>> {
    let Some(loops) = mode.running_loops() else { return Vec::new() };
    let superseded = succession::with_successor(model);
    let is_pressing = |run: &Run| {
        superseded.contains(&*run.metadata.uid)
            || run.is_starting()
            || model.run(run).unrecorded_rejection().is_some()
            || holds::policy_may_hold(run, model, loops.staged)
            || (!loops.staged && is_under_way(run))
    };
    let mut due = Vec::new();
    for stored in model.runs.iter() {
        let run = stored.metadata();
        if stored.full().is_some_and(is_pressing) {
            due.push(DueRun { run, is_at_rest: false });
        } else if loops.staged && (stored.is_open() || finalizer_write(run).is_some()) {
            due.push(DueRun { run, is_at_rest: stored.full().is_some_and(has_come_to_a_stop) });
        }
    }
    due
}

pub fn has_work(model: &PlacementModel, mode: Mode) -> bool {
    let Some(loops) = mode.running_loops() else { return false };
    !due_runs(model, mode).is_empty()
        || snapshot_notes(model, loops).is_some()
        || rolled_placement(model, loops).is_some()
}

fn rolled_placement(model: &PlacementModel, loops: Loops) -> Option<&Placement> {
    model.placement().filter(|placement| loops.rolls(placement))
}

fn is_under_way(run: &Run) -> bool {
    run.is_active() && run.is_initialized() && run.fault().is_none()
}

fn has_come_to_a_stop(run: &Run) -> bool {
    let stopped = ConditionKind::RUN_STOPPED.find(&run.status.conditions);
    run.spec.state == RunState::Stop
        && run.is_open()
        && stopped.is_some_and(|stopped| stopped.observed_generation == run.metadata.generation)
}

/// The finalizer keeps a deleted run until its approval requests are gone.
fn finalizer_write(run: &Meta) -> Option<Write> {
    let patch = run.finalizer_patch(RUN_FINALIZER, !run.is_deleting())?;
    Some(if run.is_deleting() { Write::CleanUpRun(run.clone()) } else { Write::PatchRun(run.clone(), patch) })
}

fn snapshot_notes(model: &PlacementModel, loops: Loops) -> Option<Write> {
    model.placement().filter(|it| it.is_staged() && !it.metadata.is_deleting())?;
    let newest = &model.snapshot_masters().pop_last()?.1.metadata;
    let mut notes = Vec::new();
    if !loops.staged {
        notes.push((CHANGE_DETECTED, freshness::LONG_AGO.to_owned()));
    }
    if let Some(names) = proposal::names_to_note(model) {
        notes.push((LAST_RUN_NAMES, names));
    }
    notes.retain(|(key, value)| newest.annotation(key) != Some(value));
    (!notes.is_empty()).then(|| Write::AnnotateSnapshot(newest.clone(), notes))
}
