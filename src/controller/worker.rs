//! Drives the runs or the rolling update of one placement. It sleeps until a watch or one of its own timers
//! wakes it.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow::Break;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::leader::{Leader, MAX_SLEEP, StepError, instant_of};
use super::live_reads::LiveRead;
use super::retry::Retry;
use super::rivalry::RivalState;
use super::roller::Roller;
use crate::api::keys::{REJECTED, STATUS_ERROR};
use crate::api::{Key, Kind, Meta, Placement, Run, RunState, RunStatus};
use crate::model::PlacementModel;
use crate::model::plan::obstacle::Obstacle;
use crate::model::plan::progress::NoStages;
use crate::release::overrides::Release;
use crate::rollout::reconcile::{DueRun, Subject, due_runs, has_work};
use crate::rollout::step::{Need, Observations, Step, Write};

/// A status is dear to write, and bindings are the record of what is in flight.
const STATUS_EVERY: Duration = Duration::from_secs(1);
/// Stopped runs pile up. After a pass over them the next waits this many times as long as that one took.
const REST_PER_PASS: u32 = 20;
const MAX_REST: Duration = Duration::from_secs(30);
/// Nothing tells a worker when the cache has become current.
const STALE_PAUSE: Duration = Duration::from_secs(1);

/// A live read of the placement, and the run's release if that was the need.
struct Fetched {
    model: PlacementModel,
    release: Option<Result<Release, Obstacle>>,
}

/// To a need.
#[expect(clippy::large_enum_variant, reason = "each is moved once, and a box would only add noise")]
enum Answer {
    Read(Result<Fetched, StepError>),
    ContentVerdict(Result<(), String>),
}

pub struct Worker {
    leader: Arc<Leader>,
    placement: Key,
    /// By run uid.
    runs: HashMap<String, RunMemory>,
    /// With the uid of the placement that it is for.
    roller: Option<(String, Roller)>,
    /// At most one status write, which the next clusters do not wait for. It gives the run's uid if it fails.
    status_write: JoinSet<Option<String>>,
    /// The uids of the runs whose last status could not be stored.
    unrecorded: HashSet<String>,
    /// What steps need, with their run. It is fetched beside the worker, so it never holds up a stop.
    fetches: JoinSet<(Meta, Answer)>,
    /// The run whose release is being resolved. Two at once could prune each other's snapshot.
    resolving: Option<String>,
    /// Another run waits for its turn to resolve.
    has_turned_one_away: bool,
    /// No run that is at rest is stepped before this.
    rest_until: Instant,
    annotating: Retry,
}

#[derive(Default)]
struct RunMemory {
    status_written: Option<Instant>,
    retry: Retry,
    rival: RivalState,
    is_fetching: bool,
    /// Something happened during the fetch, which what is fetched may be too old to show.
    missed_a_change: bool,
    content_verdict: Option<Result<(), String>>,
    /// How many runs had been rejected when that was asked for. One more calls for a new verdict.
    rejections: usize,
    /// When to try again to record why the run is stopped.
    retry_record_at: Option<Instant>,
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
            unrecorded: HashSet::new(),
            fetches,
            resolving: None,
            has_turned_one_away: false,
            rest_until: Instant::now(),
            annotating: Retry::default(),
        }
    }

    pub async fn run(mut self, wake: Arc<Notify>) {
        let leader = Arc::clone(&self.leader);
        let controller = &leader.controller;
        let mut alarm = Instant::now();
        loop {
            let changed =
                self.roller.as_mut().map(|(_, roller)| roller.tracker.changed(controller, &self.placement));
            let answer = tokio::select! {
                Some(()) = OptionFuture::from(changed) => None,
                () = wake.notified() => None,
                () = sleep_until(alarm) => None,
                Some(written) = self.status_write.join_next() => {
                    self.unrecorded.extend(written.ok().flatten());
                    None
                }
                Some(ended) = self.fetches.join_next() => Some(ended),
            };
            let next = match answer {
                Some(Ok((run, answer))) => self.resume(&run, answer).await,
                Some(Err(error)) => std::panic::resume_unwind(error.into_panic()),
                None if self.fetches.is_empty()
                    && !has_work(&controller.cache.model(&self.placement), controller.settings.mode) =>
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
        let due = due_runs(&model, self.leader.controller.settings.mode);
        let uids: HashSet<&str> = due.iter().map(|due| due.run.uid.as_str()).collect();
        self.runs.retain(|uid, memory| memory.is_fetching || uids.contains(uid.as_str()));
        let (resting, moving): (Vec<_>, Vec<_>) = due.into_iter().partition(|due| due.is_at_rest);
        let mut times = Vec::new();
        for DueRun { run, .. } in moving {
            times.extend(self.reconcile_with_backoff(run, None).await);
        }
        let began = Instant::now();
        if began >= self.rest_until {
            for DueRun { run, .. } in resting {
                times.extend(self.reconcile_with_backoff(run, None).await);
            }
            self.rest_until = Instant::now() + (began.elapsed() * REST_PER_PASS).min(MAX_REST);
        } else if !resting.is_empty() {
            times.push(self.rest_until);
        }
        if self.resolving.is_none() {
            times.extend(self.annotate_snapshot().await);
        }
        times.into_iter().chain(self.roll().await).min()
    }

    /// Takes up the step that waited for this answer.
    async fn resume(&mut self, run: &Meta, answer: Answer) -> Option<Instant> {
        let memory = self.runs.get_mut(&run.uid)?;
        memory.is_fetching = false;
        let missed_a_change = std::mem::take(&mut memory.missed_a_change);
        let read = match answer {
            Answer::Read(read) => Some(read),
            Answer::ContentVerdict(verdict) => {
                memory.content_verdict = Some(verdict);
                None
            }
        };
        let was_resolving = self.resolving.take_if(|uid| *uid == run.uid).is_some();
        let mut next = self.reconcile_with_backoff(run, read).await;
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

    async fn reconcile_with_backoff(
        &mut self,
        run: &Meta,
        answer: Option<Result<Fetched, StepError>>,
    ) -> Option<Instant> {
        let mut memory = self.runs.remove(&run.uid).unwrap_or_default();
        memory.missed_a_change |= memory.is_fetching;
        let next = match memory.retry.pause() {
            Some(later) => Some(later),
            None => match self.reconcile_run(&run.name, &mut memory, answer).await {
                // Whether this attempt succeeds is not known yet, so the backoff stays as it is.
                Ok(next) if memory.is_fetching => next,
                outcome => memory.retry.after(outcome, &self.leader.controller, Kind::Run, run),
            },
        };
        self.runs.insert(run.uid.clone(), memory);
        next
    }

    async fn reconcile_run(
        &mut self,
        name: &str,
        memory: &mut RunMemory,
        answer: Option<Result<Fetched, StepError>>,
    ) -> Result<Option<Instant>, StepError> {
        let leader = Arc::clone(&self.leader);
        // A stop is decided on the cache, which may know of it sooner than what was fetched.
        let mut model = leader.controller.cache.model(&self.placement);
        let rejections =
            model.runs.iter().filter(|run| run.metadata().annotation(REJECTED).is_some()).count();
        if !memory.is_fetching && std::mem::replace(&mut memory.rejections, rejections) < rejections {
            memory.content_verdict = None;
        }
        let mut observed = Observations {
            awaits_need: memory.is_fetching || answer.is_some(),
            content_verdict: memory.content_verdict.clone(),
            cannot_record_stop: memory.retry_record_at.is_some_and(|time| time > Instant::now()),
            ..Observations::default()
        };
        let Some(run) = model.runs.get(name) else { return Ok(None) };
        let mut step = leader.controller.reconcile(&model, Subject::Run(run, &observed));
        if !step.changes_a_hold()
            && let Some(Fetched { model: live, release }) = answer.transpose()?
        {
            model = live;
            observed = Observations { awaits_need: false, is_live: true, release, ..observed };
            let Some(run) = model.runs.get(name) else { return Ok(None) };
            step = leader.controller.reconcile(&model, Subject::Run(run, &observed));
        }

        let Some(run) = model.runs.get(name) else { return Ok(None) };
        let wake = step.wake.map(instant_of);
        let next = match run.full() {
            Some(run) if step.changes_a_hold() => self.change_hold(run, &step, memory).await?,
            _ if observed.awaits_need => None,
            Some(run) => self.advance(run, &model, step, memory).await?,
            None => leader.execute_all(Kind::Run, run.metadata(), &step.writes).await.map(|()| None)?,
        };
        // No watch tells us when this has passed.
        if let Some(Err(obstacle)) = observed.release
            && obstacle.cause.will_pass()
        {
            return Err(StepError::NotYet(obstacle.message));
        }
        let record_due = memory.retry_record_at.filter(|_| observed.cannot_record_stop);
        Ok([next, wake, record_due].into_iter().flatten().min())
    }

    async fn change_hold(
        &self,
        run: &Run,
        step: &Step,
        memory: &mut RunMemory,
    ) -> Result<Option<Instant>, StepError> {
        let only_records = run.spec.state == RunState::Stop && !run.is_held_by_policy();
        match self.leader.execute_all(Kind::Run, &run.metadata, &step.writes).await {
            // With no room for the record, our loop still has to bring the run to a stop.
            Err(error) if only_records && self.leader.controller.loops().staged && !error.is_lost_race() => {
                memory.retry_record_at = Some(Instant::now() + MAX_REST);
            }
            outcome => outcome?,
        }
        // Whoever lifts the hold may have mended or confirmed what it was for.
        memory.content_verdict.take_if(|verdict| verdict.is_err());
        Ok(Some(Instant::now()))
    }

    async fn advance(
        &mut self,
        run: &Run,
        model: &PlacementModel,
        step: Step,
        memory: &mut RunMemory,
    ) -> Result<Option<Instant>, StepError> {
        let leader = Arc::clone(&self.leader);
        if leader.controller.loops().staged {
            if let Some(fault) = run.fault().filter(|_| run.is_open()) {
                return Err(StepError::NotYet(NoStages::Unreadable(fault.clone()).to_string()));
            }
            if let Break(next) = memory.rival.yield_to_rival(&leader, run, &step) {
                return Ok(next);
            }
        } else if !leader.controller.cache.freshness.is_current() {
            return Ok(Some(Instant::now() + STALE_PAUSE));
        }
        // A write that is still on its way would make this step's conditional status write fail.
        if (step.is_milestone || step.need.is_some())
            && let Some(written) = self.status_write.join_next().await
        {
            self.unrecorded.extend(written.ok().flatten());
            return Ok(Some(Instant::now()));
        }
        if let Some(need) = step.need {
            self.start_fetch(need, run, model, memory);
            return Ok(None);
        }
        if self.unrecorded.contains(&run.metadata.uid) || run.metadata.annotation(STATUS_ERROR).is_some() {
            leader.catch_up_status(run, step.status).await?;
            self.unrecorded.remove(&run.metadata.uid);
            return Ok(Some(Instant::now()));
        }
        let written = leader.execute_all(Kind::Run, &run.metadata, &step.writes).await;
        let status_due = match step.status {
            Some(status) => self.write_status(run, status, step.is_milestone, memory).await?,
            None => None,
        };
        written.map(|()| status_due)
    }

    fn start_fetch(&mut self, need: Need, run: &Run, model: &PlacementModel, memory: &mut RunMemory) {
        if need == Need::Release
            && *self.resolving.get_or_insert(run.metadata.uid.clone()) != run.metadata.uid
        {
            self.has_turned_one_away = true;
            return;
        }
        memory.is_fetching = true;

        let leader = Arc::clone(&self.leader);
        let run = run.clone();
        let model = model.clone();
        self.fetches.spawn(async move { (run.metadata.clone(), leader.fetch(need, &run, model).await) });
    }

    async fn annotate_snapshot(&mut self) -> Option<Instant> {
        let controller = &self.leader.controller;
        let step = controller.reconcile(&controller.cache.model(&self.placement), Subject::NewestSnapshot);
        let Some(Write::AnnotateSnapshot(snapshot, _)) = step.writes.first() else { return None };
        if let Some(later) = self.annotating.pause() {
            return Some(later);
        }
        let outcome = self.leader.execute_all(Kind::ResourceSnapshot, snapshot, &step.writes).await;
        self.annotating.after(outcome.map(|()| None), controller, Kind::ResourceSnapshot, snapshot)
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
            let written = self.leader.write_status(run, status).await;
            if written.as_ref().is_err_and(|error| !error.is_lost_race()) {
                self.unrecorded.insert(run.metadata.uid.clone());
            }
            written?;
        } else if !self.status_write.is_empty() {
            return Ok(None);
        } else if allowed > Instant::now() {
            return Ok(Some(allowed));
        } else {
            let leader = Arc::clone(&self.leader);
            let run = run.clone();
            self.status_write.spawn(async move {
                let error = leader.write_status(&run, status).await.err()?;
                tracing::debug!(run = %run.metadata.key(), %error, "the status is left for the next step");
                (!error.is_lost_race()).then_some(run.metadata.uid)
            });
        }
        memory.status_written = Some(Instant::now());
        Ok(None)
    }
}

impl Leader {
    async fn fetch(&self, need: Need, run: &Run, model: PlacementModel) -> Answer {
        match need {
            Need::LiveRead => {
                let model = self.read_live(&model.key, LiveRead::Model(run.metadata.name.clone())).await;
                Answer::Read(model.map(|model| Fetched { model, release: None }))
            }
            // A step asks for a release only on a live read, which is kept to go with it.
            Need::Release => {
                Answer::Read(Ok(Fetched { release: Some(self.release_for(run, &model).await), model }))
            }
            Need::ContentVerdict => Answer::ContentVerdict(self.content_verdict(run).await),
        }
    }
}
