//! Performs one placement's steps of release on change. It sleeps until a change or a timer wakes it.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until};

use super::answering::{Answerer, LOOK_AGAIN, Reading, Turns};
use super::basis::Basis;
use super::quiet::{Inbox, Source};
use crate::api::{Key, Kind, Meta, UnreleasedReason};
use crate::controller::leader::{Leader, MAX_SLEEP, StepError, instant_of};
use crate::controller::live_reads::LiveRead;
use crate::controller::metrics::Series;
use crate::controller::retry::Retry;
use crate::hub::events::{NewEvent, Severity};
use crate::model::PlacementModel;
use crate::rollout::auto_release::questions::{Answers, Question};
use crate::rollout::reconcile::Subject;
use crate::rollout::step::Write;
use crate::rules::Trait;

/// Bindings change all the time while a run moves.
const REST: Duration = Duration::from_millis(200);

/// A failure that would pass on a healthy hub is shown once it has lasted this long.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Releaser<'a> {
    leader: &'a Leader,
    key: &'a Key,
    inbox: &'a Inbox,
    known: Answerer<'a>,
    basis: Basis,
    failing_since: Option<Instant>,
    old_runs_due: Option<Instant>,
    shown_refusal: Option<Series>,
}

impl<'a> Releaser<'a> {
    pub fn new(leader: &'a Leader, key: &'a Key, inbox: &'a Inbox, turns: &'a Turns) -> Self {
        Self {
            leader,
            key,
            inbox,
            known: Answerer::new(leader, turns),
            basis: Basis::default(),
            failing_since: None,
            old_runs_due: None,
            shown_refusal: None,
        }
    }

    pub async fn run(mut self) {
        let controller = &*self.leader.controller;
        let mut retry = Retry::default();
        loop {
            let model = controller.cache.model(self.key);
            self.show_refusal(&model);
            let mut next = retry
                .pause()
                .or((!controller.cache.freshness.is_current()).then(|| Instant::now() + REST * 5));
            if let Some(placement) = model.placement().filter(|_| next.is_none()) {
                // Boxed, so that an idle placement costs little memory.
                let outcome = Box::pin(self.reconcile(&model, &placement.metadata)).await;
                let quiet_at = self.inbox.quiet_at(controller.quiet_period);
                let outcome = outcome.map(|wake| {
                    [wake, quiet_at, self.known.look_again, self.old_runs_due].into_iter().flatten().min()
                });
                next = retry.after(outcome, controller, Kind::Placement, &placement.metadata);
            }
            drop(model);
            let woken = async {
                sleep(REST).await;
                self.inbox.woken().await;
            };
            tokio::select! {
                () = sleep_until(next.unwrap_or_else(|| Instant::now() + MAX_SLEEP)) => {}
                () = woken => {}
            }
        }
    }

    fn show_refusal(&mut self, model: &PlacementModel) {
        let automatic = model.placement().filter(|it| it.auto_release().is_some());
        let unreleased = automatic.and_then(|it| it.auto_release_state().unreleased);
        if unreleased.is_none_or(|it| it.reason != UnreleasedReason::Refused) {
            self.shown_refusal = None;
        } else if self.shown_refusal.is_none() {
            self.shown_refusal = Some(self.leader.controller.metrics.refused_change(self.key));
        }
    }

    async fn reconcile(
        &mut self,
        model: &PlacementModel,
        placement: &Meta,
    ) -> Result<Option<Instant>, StepError> {
        let was_cut_short = self.forget_what_is_outdated(model);
        let outcome = self.release(model.clone(), was_cut_short).await;
        self.known.answers.snapshot.take_if(|answer| answer.is_ok());
        self.known.answers.is_live = false;
        match &outcome {
            Err(error) if !error.is_lost_race() => self.note_failure(error),
            Ok(_) if self.known.look_again.is_none() => self.failing_since = None,
            _ => {}
        }
        let deleted = self.delete_old_runs(model, placement).await;
        outcome.and_then(|wake| deleted.map(|()| wake))
    }

    fn note_failure(&mut self, error: &StepError) {
        if self.failing_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            self.known.answers.comparison = Some(Err(error.to_string()));
            self.known.look_again = Some(Instant::now() + PATIENCE);
        }
    }

    /// Returns whether a burst has just been cut short.
    fn forget_what_is_outdated(&mut self, model: &PlacementModel) -> bool {
        let quiet_period = self.leader.controller.quiet_period;
        let before = std::mem::replace(&mut self.basis, Basis::of(model, Timestamp::now()));
        if before.fleet != self.basis.fleet {
            self.inbox.note(Source::Setting, Instant::now());
            self.known.answers.overrides.clear();
        }
        if before.selectors != self.basis.selectors {
            self.known.objects_hash = None;
        }
        if before.baseline != self.basis.baseline {
            self.known.answers.comparison = None;
        }
        if before.rules != self.basis.rules {
            self.known.answers.snapshot = None;
        }
        if before.runs != self.basis.runs {
            self.old_runs_due = Some(Instant::now());
        }
        let burst = self.inbox.take_if_over(quiet_period, Instant::now());
        if burst.is_some() || self.known.look_again.is_some_and(|time| time <= Instant::now()) {
            self.known.answers = Answers::default();
            self.known.look_again = None;
        }
        if let Some((source @ (Source::Unknown | Source::Object), _)) = burst {
            self.known.objects_hash = None;
            self.known.has_seen_change |= source == Source::Object;
        }
        self.known.answers.is_settling = self.inbox.quiet_at(quiet_period).is_some();
        burst.is_some_and(|(_, was_cut_short)| was_cut_short)
    }

    async fn release(
        &mut self,
        mut model: PlacementModel,
        was_cut_short: bool,
    ) -> Result<Option<Instant>, StepError> {
        let controller = &self.leader.controller;
        let mut reading = Reading::default();
        let step = loop {
            let mut step = controller.reconcile(&model, Subject::AutoRelease(&self.known.answers));
            // A stop is recorded even while the content cannot be read.
            if step.question.is_some() && !self.known.answers.is_live && !step.writes.is_empty() {
                self.write(&step.writes, &model).await?;
                model = controller.cache.model(self.key);
            }
            match step.question.take() {
                None => break step,
                Some(Question::LiveRead) => {
                    let newest = model.history().baseline().map(|it| it.record.name).unwrap_or_default();
                    model = self.leader.read_live(self.key, LiveRead::Model(newest)).await?;
                    // The answers are for what the cache had.
                    if !Basis::of(&model, Timestamp::now()).agrees_with(self.basis) {
                        return Err(StepError::Overtaken);
                    }
                    self.known.answers.is_live = true;
                }
                Some(Question::Comparison) => self.known.compare(&model, &mut reading).await?,
                Some(Question::Snapshot(run)) => self.known.prepare(*run, &model, &mut reading).await?,
                Some(Question::Overrides) => self.known.choose_overrides(&model, &mut reading).await?,
            }
            // What was read may be half of the next commit.
            self.known.answers.is_settling |=
                !was_cut_short && self.inbox.quiet_at(controller.quiet_period).is_some();
        };
        self.write(&step.writes, &model).await?;
        Ok(step.wake.map(instant_of))
    }

    async fn write(&mut self, writes: &[Write], model: &PlacementModel) -> Result<(), StepError> {
        let Some(placement) = model.placement().filter(|_| !writes.is_empty()) else { return Ok(()) };
        // The record says what has come of the others.
        let (records, others): (Vec<_>, Vec<_>) =
            writes.iter().cloned().partition(|it| matches!(it, Write::PatchPlacement(..)));
        if let Err(error) = self.leader.execute_all(Kind::Placement, &placement.metadata, &others).await {
            if let StepError::Hub(refusal) = &error
                && !refusal.is_outage()
                && let Some(lasting) = refusal
                    .denials()
                    .into_iter()
                    .find(|it| it.rule.is_none_or(|rule| !rule.is(Trait::Transient)))
            {
                self.known.answers.snapshot = Some(Err((UnreleasedReason::Refused, lasting.text)));
                self.known.look_again = Some(Instant::now() + LOOK_AGAIN);
            }
            return Err(error);
        }
        self.leader.execute_all(Kind::Placement, &placement.metadata, &records).await?;
        // The next comparison records the labels that a cluster has caught up with.
        if others.iter().any(|it| matches!(it, Write::Bind(..))) {
            self.known.answers.comparison = None;
        }
        self.announce(&others, model);
        Ok(())
    }

    fn announce(&self, written: &[Write], before: &PlacementModel) {
        let Some(placement) = before.placement() else { return };
        let controller = &self.leader.controller;
        let publish = |severity, reason: &str, message: &str| {
            tracing::info!(placement = %self.key, reason, detail = message);
            controller.events.publish(NewEvent::new(
                Kind::Placement,
                &placement.metadata,
                severity,
                reason,
                message,
            ));
        };
        for write in written {
            match write {
                Write::CreateRun(run) => {
                    publish(Severity::Normal, "RunCreated", &format!("created run {}", run.key.name))
                }
                Write::Bind(binding, _, mover) if let Some(binding) = before.bindings.get(&binding.name) => {
                    publish(
                        Severity::Normal,
                        "CatchingUp",
                        &format!("cluster {} is {}", binding.spec.target_cluster, mover.message()),
                    );
                }
                _ => {}
            }
        }
        let was = placement.auto_release_state().unreleased.map(|it| (it.reason, it.since));
        let is =
            controller.cache.model(self.key).placement().and_then(|it| it.auto_release_state().unreleased);
        if let Some(new) = is.filter(|it| it.reason.is_announced() && was != Some((it.reason, it.since))) {
            publish(Severity::Warning, "NotReleased", &new.message);
        }
    }

    async fn delete_old_runs(&mut self, model: &PlacementModel, placement: &Meta) -> Result<(), StepError> {
        if self.old_runs_due.is_none_or(|due| due > Instant::now()) {
            return Ok(());
        }
        let step = self.leader.controller.reconcile(model, Subject::OldRuns);
        self.leader.execute_all(Kind::Placement, placement, &step.writes).await?;
        self.old_runs_due = step.wake.map(instant_of);
        Ok(())
    }
}
