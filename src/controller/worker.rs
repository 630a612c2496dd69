//! Drives the runs or the rolling update of one placement. It sleeps until a watch or one of its own timers wakes it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::live_reads::Need;
use super::retry::Retry;
use super::rivalry::RivalState;
use super::roller::Roller;
use super::{Failure, Leader};
use crate::api::kind::Kind;
use crate::api::meta::{Key, Meta};
use crate::api::placement::Placement;
use crate::api::run::{Run, RunStatus};
use crate::fleet::Fleet;
use crate::rollout::staged::{self, Step, Write};
use crate::rollout::succession;

/// A status is dear to write, and bindings are the record of what is in flight.
const STATUS_EVERY: Duration = Duration::from_secs(1);
/// A timer is set again this often, because a long sleep drifts from the wall clock.
const MAX_SLEEP: Duration = Duration::from_secs(600);

pub struct Worker {
    leader: Arc<Leader>,
    placement: Key,
    /// By run uid.
    runs: HashMap<String, Pace>,
    /// With the uid of the placement that it is for.
    roller: Option<(String, Roller)>,
    /// At most one status write, which the next clusters do not wait for.
    background: JoinSet<()>,
}

#[derive(Default)]
struct Pace {
    status_written: Option<Instant>,
    retry: Retry,
    standing: RivalState,
}

impl Worker {
    pub fn new(leader: Arc<Leader>, placement: Key) -> Self {
        Self { leader, placement, runs: HashMap::new(), roller: None, background: JoinSet::new() }
    }

    pub async fn run(mut self, wake: Arc<Notify>) {
        loop {
            let leader = Arc::clone(&self.leader);
            let due = leader.controller.due_runs(&leader.controller.cache.fleet(&self.placement));
            let rolled = leader.controller.cache.get::<Placement>(&self.placement);
            let rolled = rolled.filter(|placement| leader.controller.rolls(placement));
            if due.is_empty() && rolled.is_none() {
                return;
            }
            let mut paces = std::mem::take(&mut self.runs);
            let mut alarm = Instant::now() + MAX_SLEEP;
            for run in &due {
                let mut pace = paces.remove(&run.uid).unwrap_or_default();
                alarm = self.attend(run, &mut pace).await.map_or(alarm, |next| next.min(alarm));
                self.runs.insert(run.uid.clone(), pace);
            }
            self.roller
                .take_if(|(uid, _)| rolled.as_ref().is_none_or(|placement| placement.metadata.uid != *uid));
            if let Some(placement) = rolled {
                let (_, roller) =
                    self.roller.get_or_insert_with(|| (placement.metadata.uid.clone(), Roller::new(&leader)));
                alarm = roller.attend(&leader, &placement).await.map_or(alarm, |next| next.min(alarm));
            }
            let source_changed = self
                .roller
                .as_mut()
                .map(|(_, roller)| roller.source.changed(&leader.controller, &self.placement));
            tokio::select! {
                Some(()) = OptionFuture::from(source_changed) => {}
                () = wake.notified() => {}
                () = sleep_until(alarm) => {}
                Some(_) = self.background.join_next() => {}
            }
        }
    }

    /// Returns when to look at the run again, if nothing changes before.
    async fn attend(&mut self, run: &Meta, pace: &mut Pace) -> Option<Instant> {
        if let Some(later) = pace.retry.pause() {
            return Some(later);
        }
        let outcome = self.tend(&run.key(), pace).await;
        pace.retry.after(outcome, &self.leader.controller, (Kind::Run, run))
    }

    async fn tend(&mut self, key: &Key, pace: &mut Pace) -> Result<Option<Instant>, Failure> {
        let leader = Arc::clone(&self.leader);
        let fleet = leader.controller.cache.fleet(&self.placement);
        let Some(run) = fleet.runs.get(&key.name) else { return Ok(None) };
        if let Some(new) = succession::successor(run, &fleet) {
            return leader.supersede(run, new).await.map(|()| Some(Instant::now()));
        }
        let hold = if leader.controller.holds_for_policy(run, &fleet) {
            leader.apply_policy_hold(run, &fleet).await?
        } else {
            None
        };
        drop(fleet);
        let step = if leader.controller.loops().staged { self.take_step(key, pace).await? } else { None };
        Ok(hold.into_iter().chain(step).min())
    }

    async fn take_step(&mut self, key: &Key, pace: &mut Pace) -> Result<Option<Instant>, Failure> {
        let leader = Arc::clone(&self.leader);
        let controller = &leader.controller;
        let mut fleet = controller.cache.fleet(&self.placement);
        let step_of = |fleet: &Fleet| {
            fleet
                .runs
                .get(&key.name)
                .map(|run| staged::step(run, fleet, controller.clock()))
                .unwrap_or_default()
        };
        let mut step = step_of(&fleet);
        let Some(cached) = fleet.runs.get(&key.name) else { return Ok(None) };
        if let Some(wait) = leader.stand_down(cached, &step, &mut pace.standing) {
            return Ok(wait);
        }
        // A write that is still on its way would make this step's conditional status write fail.
        if step.is_milestone && self.background.join_next().await.is_some() {
            return Ok(Some(Instant::now()));
        }
        if step.needs_live_fleet {
            fleet =
                leader.live_reads.read(controller, &self.placement, Need::Fleet(key.name.clone())).await?;
            step = step_of(&fleet);
        }
        let Some(run) = fleet.runs.get(&key.name) else { return Ok(None) };
        let mut delay = None;
        if step.writes == [Write::Initialize] {
            let release = leader.release(run, &fleet).await;
            delay = release
                .as_ref()
                .err()
                .filter(|obstacle| obstacle.cause.will_pass())
                .map(|obstacle| obstacle.message.clone());
            step = staged::initialize(run, &fleet, release, controller.clock());
        }
        let Step { writes, status, is_milestone, wake, .. } = step;
        let written = leader.perform(run, &writes).await;
        let status_due = match status {
            Some(status) => self.write_status(run, status, is_milestone, pace).await?,
            None => None,
        };
        written?;
        match delay {
            Some(message) => Err(Failure::NotYet(message)),
            None => Ok(status_due.into_iter().chain(wake.map(instant_of)).min()),
        }
    }

    /// Returns when to try again, if it is too soon for a status that is no milestone.
    async fn write_status(
        &mut self,
        run: &Run,
        status: RunStatus,
        is_milestone: bool,
        pace: &mut Pace,
    ) -> Result<Option<Instant>, Failure> {
        let allowed = pace.status_written.map_or_else(Instant::now, |at| at + STATUS_EVERY);
        if is_milestone {
            self.leader.write_status(run, status).await?;
        } else if allowed > Instant::now() || !self.background.is_empty() {
            return Ok(Some(allowed).filter(|_| self.background.is_empty()));
        } else {
            let (leader, run) = (Arc::clone(&self.leader), run.clone());
            self.background.spawn(async move {
                if let Err(error) = leader.write_status(&run, status).await {
                    tracing::debug!(run = %run.metadata.key(), %error, "the status is left for the next step");
                }
            });
        }
        pace.status_written = Some(Instant::now());
        Ok(None)
    }
}

pub(super) fn instant_of(time: Timestamp) -> Instant {
    Instant::now()
        + Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default().min(MAX_SLEEP)
}
