//! The staged step: from a placement's fleet and the time, what each of its runs should do next.
//!
//! A step keeps nothing between calls. Its status records only what the fleet already shows, never what its
//! own writes will bring about, so those may fail, repeat or be cut short by a crash. Three rules make
//! it safe on a stale fleet:
//!
//! - a stage's bindings are written only once the stored status says that the stage has started;
//! - only the first `maxConcurrency` unfinished clusters start, and stale data shows fewer finished, not more;
//! - a step that freezes a plan, or says that a run has ended, stopped or is blocked, asks to be worked out again on a live fleet.

mod clusters;
mod conditions;
mod delete_stage;
mod execute;
mod failure_budget;
mod initialize;
pub mod milestones;
mod restraint;
#[cfg(test)]
mod simulation;
mod tasks;
mod write;

use jiff::{SignedDuration, Timestamp};

pub use conditions::{BLOCKED, CLUSTERS_FAILED, FLEET_CHANGED};
pub use initialize::{Release, initialize};
pub use write::{Write, rollout_started};

use super::gates::progress;
use super::{churn, plan, size, succession};
use crate::api::condition::Stamp;
use crate::api::keys::RUN_FINALIZER;
use crate::api::run::{PROGRESSING, Run, RunState, RunStatus};
use crate::api::shared::Text;
use crate::fleet::Fleet;
use crate::text::quoted;
use conditions::{Block, ConditionKind};

#[derive(Clone, Copy)]
pub struct Clock {
    pub now: Timestamp,
    /// How long a cluster may take before its run says that it is stuck.
    pub stuck_after: SignedDuration,
}

#[derive(Debug, Default)]
pub struct Step {
    /// Independent of each other and of the status.
    pub writes: Vec<Write>,
    /// The run's status, if it should change.
    pub status: Option<RunStatus>,
    /// The status changes by more than the progress of single clusters, and should be written at once.
    pub is_milestone: bool,
    /// Act on this step only if the fleet was read live.
    pub needs_live_fleet: bool,
    /// When there is more to do, even if nothing changes.
    pub wake: Option<Timestamp>,
}

/// Whether [`step`] can have anything to do for this run.
pub fn needs_attention(run: &Run) -> bool {
    run.is_open() || run.metadata.finalizer_patch(RUN_FINALIZER, !run.metadata.is_deleting()).is_some()
}

pub fn step(run: &Run, fleet: &Fleet, clock: Clock) -> Step {
    let is_deleting = run.metadata.is_deleting();
    if run.metadata.finalizer_patch(RUN_FINALIZER, !is_deleting).is_some() {
        return Step {
            writes: vec![if is_deleting { Write::ReleaseRun } else { Write::AddFinalizer }],
            ..Step::default()
        };
    }
    // A superseded run does nothing until the leader has stopped it.
    if !run.is_open() || succession::successor(run, fleet).is_some() {
        return Step::default();
    }
    let mut draft = StepBuilder::new(run, fleet, clock);
    let rival = rival_that_goes_first(run, fleet).map(|first| {
        let name = quoted(&first.metadata.name);
        (
            Block::AnotherRun,
            format!(
                "run {name} is active on the same placement ({}). This one waits until that ends or stops",
                progress(first)
            ),
        )
    });
    if run.is_initialized() {
        draft.advance(rival);
    } else {
        draft.prepare(rival);
    }
    draft.finish()
}

/// Of runs that were stored active while admission was off, the one under way goes first, else the oldest.
fn rival_that_goes_first<'a>(run: &'a Run, fleet: &'a Fleet) -> Option<&'a Run> {
    let is_under_way = |run: &Run| {
        let conditions = &run.status.conditions;
        run.is_initialized()
            && conditions
                .get(PROGRESSING)
                .is_some_and(|progressing| !conditions::is_stop_reason(&progressing.reason))
            && conditions.get(BLOCKED).is_none_or(|blocked| blocked.reason != Block::AnotherRun.reason())
    };
    let rank = |run: &'a Run| (!is_under_way(run), run.metadata.creation_timestamp, &run.metadata.name);
    let rivals = fleet.active_runs().filter(|other| !succession::may_run_beside(run, other, true));
    rivals.min_by_key(|other| rank(other)).filter(|first| run.is_active() && rank(first) < rank(run))
}

/// A step in the making.
struct StepBuilder<'a> {
    run: &'a Run,
    fleet: &'a Fleet,
    stamp: Stamp,
    stuck_after: SignedDuration,
    status: RunStatus,
    /// What the stages have run into.
    block: Option<(Block, String)>,
    step: Step,
}

impl<'a> StepBuilder<'a> {
    fn new(run: &'a Run, fleet: &'a Fleet, clock: Clock) -> Self {
        let stamp = Stamp { generation: run.metadata.generation, now: clock.now };
        let mut status = run.status.clone();
        conditions::restamp(&mut status, stamp.generation);
        Self { run, fleet, stamp, stuck_after: clock.stuck_after, status, block: None, step: Step::default() }
    }

    fn finish(self) -> Step {
        let Self { run, mut status, mut step, .. } = self;
        size::bound_messages(&mut status);
        if status != run.status {
            step.is_milestone = milestones::differ(&run.status, &status);
            step.status = Some(status);
        }
        step
    }

    fn mark(&mut self, mark: ConditionKind, message: impl Into<Text>) {
        mark.set(&mut self.status.conditions, self.stamp, message);
    }

    /// Whether `wait` has passed since a stored time. If not, the step wakes when it has.
    fn has_waited(&mut self, since: Timestamp, wait: SignedDuration) -> bool {
        // Stored times are cut to whole seconds, and a wait must never end early.
        self.has_reached(
            since.checked_add(wait.saturating_add(SignedDuration::from_secs(1))).unwrap_or(Timestamp::MAX),
        )
    }

    fn has_reached(&mut self, end: Timestamp) -> bool {
        if end > self.stamp.now {
            self.step.wake = Some(self.step.wake.map_or(end, |earlier| earlier.min(end)));
        }
        end <= self.stamp.now
    }

    fn set_block(&mut self, block: Option<&(Block, String)>) {
        let conditions = &mut self.status.conditions;
        // A new reason is a new wait.
        if conditions.get(BLOCKED).map(|old| old.reason.as_str()) != block.map(|(block, _)| block.reason()) {
            conditions.remove(BLOCKED);
            self.step.needs_live_fleet |= matches!(block, Some((Block::Scheduling, _)));
        }
        if let Some((block, message)) = block {
            block.mark().set(conditions, self.stamp, message);
        }
    }

    fn prepare(&mut self, rival: Option<(Block, String)>) {
        // The run ahead takes its snapshot first, so that this one's is not the older.
        let unplanned = succession::runs_ahead(self.run, self.fleet).find(|ahead| !ahead.is_initialized());
        let block = rival.or_else(|| {
            unplanned
                .filter(|ahead| !ahead.is_active())
                .map(|ahead| (Block::RunAhead, succession::wait_behind(ahead)))
        });
        self.set_block(block.as_ref());
        // A restored run must not snapshot a hub that is only half restored.
        let held = self
            .run
            .hold()
            .filter(|_| !self.run.is_active())
            .map(|hold| format!("the run is held: {}", quoted(hold)));
        if let Some(message) =
            held.or(block.map(|(_, message)| message)).or(unplanned.map(succession::wait_behind))
        {
            return self.wait_to_initialize(message);
        }
        match plan::plan(self.run, self.fleet) {
            Ok(_) => {
                self.step.needs_live_fleet = true;
                self.step.writes.push(Write::Initialize);
                // The status comes with the release, in one write.
                self.status = self.run.status.clone();
            }
            Err(obstacles) => self.cannot_initialize(&obstacles),
        }
    }

    fn advance(&mut self, rival: Option<(Block, String)>) {
        let (obstacle, mut churn) = churn::assess(self.run, self.fleet);
        let scheduling = match obstacle {
            Some(obstacle) if !obstacle.cause.will_pass() => return self.abort(obstacle.message),
            obstacle => obstacle.map(|obstacle| (Block::Scheduling, obstacle.message)),
        };
        let block = rival.or(scheduling);
        if block.is_some() {
            self.set_block(block.as_ref());
        }
        if let Some((Block::Scheduling, message)) = &block {
            let blocked = self.status.conditions.get(BLOCKED);
            let is_overdue = self.has_waited(
                blocked.map_or(self.stamp.now, |blocked| blocked.last_transition_time()),
                self.stuck_after,
            );
            match churn.as_mut().filter(|_| is_overdue) {
                Some(churn) => churn.left.extend(churn.unbound.drain(..)),
                None if is_overdue => {
                    return self.abort(format!("{message}, after waiting {:#}", self.stuck_after));
                }
                None => {}
            }
        }
        if let Some(churn) = &churn {
            self.skip(&churn.left);
            self.report_churn(churn);
            // The next step goes on from the stored skip.
            if !churn.left.is_empty() {
                return;
            }
        }
        match (self.run.spec.state, &block) {
            (RunState::Initialize, _) => {}
            (RunState::Stop, _) => self.stop(),
            (RunState::Run, Some((_, message))) => self.mark(ConditionKind::RUN_WAITING, message),
            (RunState::Run, None) => self.execute(),
        }
        if block.is_none() {
            let found = self.block.take();
            self.set_block(found.as_ref());
        }
    }

    fn abort(&mut self, cause: String) {
        self.step = Step { needs_live_fleet: true, ..Step::default() };
        self.status.conditions.remove(BLOCKED);
        let message = format!("{cause}. Nothing is rolled back; create a new run");
        self.mark(ConditionKind::RUN_ABORTED, &message);
        self.mark(ConditionKind::RUN_FAILED, message);
    }
}
