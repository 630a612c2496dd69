//! Drives the runs or the rolling update of one placement. It sleeps until a watch or one of its own timers
//! wakes it.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow::Break;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::leader::{Controller, Leader, MAX_SLEEP, StepError, instant_of};
use super::live_reads::LiveRead;
use super::retry::Retry;
use super::rivalry::RivalState;
use super::roller::Roller;
use crate::api::{ConditionKind, Key, Kind, Meta, Placement, Run, RunState, RunStatus};
use crate::model::PlacementModel;
use crate::model::history::succession;
use crate::model::plan::progress::NoStages;
use crate::rollout::holds;
use crate::rollout::staged::{self, Clock, Need, Observations};

/// A status is dear to write, and bindings are the record of what is in flight.
const STATUS_EVERY: Duration = Duration::from_secs(1);
/// Stopped runs pile up. After a pass over them the next waits this many times as long as that one took.
const REST_PER_PASS: u32 = 20;
const MAX_REST: Duration = Duration::from_secs(30);
/// Nothing tells a worker when the cache has become current.
const STALE_PAUSE: Duration = Duration::from_secs(1);

/// The fleet to step on, and what has been observed with it.
type Fetched = Result<(PlacementModel, Observations), StepError>;

pub struct Worker {
    leader: Arc<Leader>,
    placement: Key,
    /// By run uid.
    runs: HashMap<String, RunMemory>,
    /// With the uid of the placement that it is for.
    roller: Option<(String, Roller)>,
    /// At most one status write, which the next clusters do not wait for.
    status_write: JoinSet<()>,
    /// What steps need, with their run. It is fetched beside the worker, so it never holds up a stop.
    fetches: JoinSet<(Meta, Fetched)>,
    /// The run whose release is being resolved. Two at once could prune each other's snapshot.
    resolving: Option<String>,
    /// Another run waits for its turn to resolve.
    has_turned_one_away: bool,
    /// No run that is at rest is stepped before this.
    rest_until: Instant,
    marking: Retry,
}

#[derive(Default)]
struct RunMemory {
    status_written: Option<Instant>,
    retry: Retry,
    rival: RivalState,
    is_fetching: bool,
    /// Something happened during the fetch, which what is fetched may be too old to show.
    missed_a_change: bool,
    /// In guard mode: what the run releases has been judged, or is being judged.
    is_judged: bool,
}

impl Controller {
    pub(super) fn has_work(&self, model: &PlacementModel) -> bool {
        !self.due_runs(model).is_empty()
            || self.missing_marks(model).is_some()
            || model.placement().is_some_and(|placement| self.loops().rolls(placement))
    }

    /// Each with whether it is at rest: a step can only find that its plan no longer holds.
    fn due_runs<'a>(&self, model: &'a PlacementModel) -> Vec<(&'a Meta, bool)> {
        let Some(loops) = self.settings.mode.running_loops() else { return Vec::new() };
        let superseded = succession::with_successor(model);
        let mut due = Vec::new();
        for run in model.full_runs() {
            if superseded.contains(&*run.metadata.uid)
                || model.run(run).unrecorded_rejection().is_some()
                || holds::concerns(run, model, loops.staged)
                || (!loops.staged && is_under_way(run))
            {
                due.push((&run.metadata, false));
            } else if loops.staged && staged::needs_attention(run) {
                due.push((&run.metadata, has_come_to_a_stop(run)));
            }
        }
        due
    }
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

impl Worker {
    pub fn new(leader: Arc<Leader>, placement: Key) -> Self {
        let status_write = JoinSet::new();
        let fetches = JoinSet::new();
        Self {
            leader,
            placement,
            runs: HashMap::new(),
            roller: None,
            status_write,
            fetches,
            resolving: None,
            has_turned_one_away: false,
            rest_until: Instant::now(),
            marking: Retry::default(),
        }
    }

    pub async fn run(mut self, wake: Arc<Notify>) {
        let leader = Arc::clone(&self.leader);
        let controller = &leader.controller;
        let mut alarm = Instant::now();
        loop {
            let changed =
                self.roller.as_mut().map(|(_, roller)| roller.tracker.changed(controller, &self.placement));
            let fetched = tokio::select! {
                Some(()) = OptionFuture::from(changed) => None,
                () = wake.notified() => None,
                () = sleep_until(alarm) => None,
                Some(_) = self.status_write.join_next() => None,
                Some(ended) = self.fetches.join_next() => Some(ended),
            };
            let next = match fetched {
                Some(Ok((run, fetched))) => self.resume(&run, fetched).await,
                Some(Err(error)) => std::panic::resume_unwind(error.into_panic()),
                None if self.fetches.is_empty()
                    && !controller.has_work(&controller.cache.model(&self.placement)) =>
                {
                    return;
                }
                None => {
                    alarm = Instant::now() + MAX_SLEEP;
                    self.reconcile_all().await
                }
            };
            alarm = alarm.min(next.unwrap_or(alarm));
        }
    }

    /// This and the functions below return when to look again, if nothing changes before.
    async fn reconcile_all(&mut self) -> Option<Instant> {
        let model = self.leader.controller.cache.model(&self.placement);
        let due = self.leader.controller.due_runs(&model);
        let uids: HashSet<&str> = due.iter().map(|(run, _)| run.uid.as_str()).collect();
        self.runs.retain(|uid, memory| memory.is_fetching || uids.contains(uid.as_str()));
        let (resting, moving): (Vec<_>, Vec<_>) = due.into_iter().partition(|(_, is_at_rest)| *is_at_rest);
        let mut times = Vec::new();
        for (run, _) in moving {
            times.extend(self.reconcile_with_backoff(run, None).await);
        }
        let began = Instant::now();
        if began >= self.rest_until {
            for (run, _) in resting {
                times.extend(self.reconcile_with_backoff(run, None).await);
            }
            self.rest_until = Instant::now() + (began.elapsed() * REST_PER_PASS).min(MAX_REST);
        } else if !resting.is_empty() {
            times.push(self.rest_until);
        }
        if self.resolving.is_none() {
            let model = self.leader.controller.cache.model(&self.placement);
            times.extend(self.leader.mark_snapshot(&model, &mut self.marking).await);
        }
        times.into_iter().chain(self.roll().await).min()
    }

    /// Takes up the step that waited for `fetched`.
    async fn resume(&mut self, run: &Meta, fetched: Fetched) -> Option<Instant> {
        let memory = self.runs.get_mut(&run.uid)?;
        memory.is_fetching = false;
        let missed_a_change = std::mem::take(&mut memory.missed_a_change);
        let was_resolving = self.resolving.take_if(|uid| *uid == run.uid).is_some();
        let mut next = self.reconcile_with_backoff(run, Some(fetched)).await;
        if missed_a_change {
            next = self.reconcile_with_backoff(run, None).await.into_iter().chain(next).min();
        }
        if was_resolving && std::mem::take(&mut self.has_turned_one_away) {
            Some(Instant::now())
        } else {
            next
        }
    }

    async fn roll(&mut self) -> Option<Instant> {
        let controller = &self.leader.controller;
        let placement =
            controller.cache.get::<Placement>(&self.placement).filter(|it| controller.loops().rolls(it));
        self.roller.take_if(|(uid, _)| placement.as_ref().is_none_or(|it| it.metadata.uid != *uid));
        let placement = placement?;
        if !controller.cache.freshness.is_current() {
            return Some(Instant::now() + STALE_PAUSE);
        }
        let (_, roller) =
            self.roller.get_or_insert_with(|| (placement.metadata.uid.clone(), Roller::new(&self.leader)));
        roller.reconcile_with_backoff(&self.leader, &placement).await
    }

    async fn reconcile_with_backoff(&mut self, run: &Meta, fetched: Option<Fetched>) -> Option<Instant> {
        let mut memory = self.runs.remove(&run.uid).unwrap_or_default();
        memory.missed_a_change |= memory.is_fetching;
        let next = match memory.retry.pause() {
            Some(later) => Some(later),
            None => match self.reconcile_run(&run.name, &mut memory, fetched).await {
                // Whether this attempt succeeds is not known yet, so the backoff stays as it is.
                Ok(next) if memory.is_fetching => next,
                outcome => memory.retry.after(outcome, &self.leader.controller, (Kind::Run, run)),
            },
        };
        self.runs.insert(run.uid.clone(), memory);
        next
    }

    async fn reconcile_run(
        &mut self,
        name: &str,
        memory: &mut RunMemory,
        fetched: Option<Fetched>,
    ) -> Result<Option<Instant>, StepError> {
        let leader = Arc::clone(&self.leader);
        let drives_runs = leader.controller.loops().staged;
        let model = leader.controller.cache.model(&self.placement);
        let Some(run) = model.full_run(name) else { return Ok(None) };
        let mut next = None;
        let superseding =
            succession::successor(run, &model).map(|new| succession::superseding_patch(run, new));
        let rejecting = || model.run(run).unrecorded_rejection().map(|it| holds::rejecting_patch(run, &it));
        if let Some(patch) = superseding.or_else(rejecting) {
            match leader.stop_run(run, patch).await {
                // With no room for the record, it still has to come to a stop.
                Err(error) if drives_runs && run.spec.state == RunState::Stop && !error.is_lost_race() => {
                    next = Some(Instant::now() + MAX_REST);
                }
                outcome => return outcome.map(|()| Some(Instant::now())),
            }
        } else if holds::concerns(run, &model, drives_runs) {
            next = leader.apply_policy_hold(run, &model).await?;
        }
        if memory.is_fetching {
            return Ok(next);
        }
        if !drives_runs {
            if !leader.controller.cache.freshness.is_current() {
                return Ok(next.into_iter().chain([Instant::now() + STALE_PAUSE]).min());
            }
            if is_under_way(run) && !std::mem::replace(&mut memory.is_judged, true) {
                memory.is_fetching = true;
                let run = run.clone();
                let model = model.clone();
                self.fetches.spawn(async move {
                    leader.hold_if_harmful(&run).await;
                    (run.metadata, Ok((model, Observations::default())))
                });
            }
            return Ok(next);
        }
        let (model, observed) = fetched.unwrap_or(Ok((model, Observations::default())))?;
        Ok(self.run_staged_step(name, memory, &model, &observed).await?.into_iter().chain(next).min())
    }

    async fn run_staged_step(
        &mut self,
        name: &str,
        memory: &mut RunMemory,
        model: &PlacementModel,
        observed: &Observations,
    ) -> Result<Option<Instant>, StepError> {
        let leader = Arc::clone(&self.leader);
        let Some(run) = model.full_run(name) else { return Ok(None) };
        if let Some(fault) = run.fault().filter(|_| run.is_open()) {
            return Err(StepError::NotYet(NoStages::Unreadable(fault.clone()).to_string()));
        }
        let clock = Clock { now: Timestamp::now(), stuck_after: leader.controller.stuck_after };
        let step = staged::step(run, model, observed, clock);
        if let Break(next) = memory.rival.yield_to_rival(&leader, run, &step) {
            return Ok(next);
        }
        // A write that is still on its way would make this step's conditional status write fail.
        if (step.is_milestone || step.need.is_some()) && self.status_write.join_next().await.is_some() {
            return Ok(Some(Instant::now()));
        }
        if let Some(need) = step.need {
            if need == Need::Release
                && *self.resolving.get_or_insert(run.metadata.uid.clone()) != run.metadata.uid
            {
                self.has_turned_one_away = true;
                return Ok(None);
            }
            memory.is_fetching = true;
            let run = run.clone();
            let model = model.clone();
            self.fetches.spawn(async move { (run.metadata.clone(), leader.fetch(need, &run, model).await) });
            return Ok(None);
        }
        let written = leader.perform(run, &step.writes).await;
        let status_due = match step.status {
            Some(status) => self.write_status(run, status, step.is_milestone, memory).await?,
            None => None,
        };
        written?;
        match &observed.release {
            // No watch tells us when this has passed.
            Some(Err(obstacle)) if obstacle.cause.will_pass() => {
                Err(StepError::NotYet(obstacle.message.clone()))
            }
            _ => Ok(status_due.into_iter().chain(step.wake.map(instant_of)).min()),
        }
    }

    async fn write_status(
        &mut self,
        run: &Run,
        status: RunStatus,
        is_milestone: bool,
        memory: &mut RunMemory,
    ) -> Result<Option<Instant>, StepError> {
        let allowed = memory.status_written.map_or_else(Instant::now, |at| at + STATUS_EVERY);
        if is_milestone {
            self.leader.write_status(run, status).await?;
        } else if !self.status_write.is_empty() {
            return Ok(None);
        } else if allowed > Instant::now() {
            return Ok(Some(allowed));
        } else {
            let leader = Arc::clone(&self.leader);
            let run = run.clone();
            self.status_write.spawn(async move {
                if let Err(error) = leader.write_status(&run, status).await {
                    tracing::debug!(run = %run.metadata.key(), %error, "the status is left for the next step");
                }
            });
        }
        memory.status_written = Some(Instant::now());
        Ok(None)
    }
}

impl Leader {
    /// A step asks for a release only on a live fleet, which is kept to go with it.
    async fn fetch(&self, need: Need, run: &Run, model: PlacementModel) -> Fetched {
        let (model, release) = match need {
            Need::LiveRead => {
                (self.read_live(&model.key, LiveRead::Model(run.metadata.name.clone())).await?, None)
            }
            Need::Release => (model.clone(), Some(self.release_for(run, &model).await)),
        };
        Ok((model, Observations { is_live: true, release }))
    }
}
