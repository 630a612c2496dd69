//! Judges the checks at one open gate, each at the interval of its source, and writes what follows.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until};

use super::leader::{Leader, StepError};
use super::retry::Retry;
use crate::api::{Approval, Key, Kind, Run, Side, StageId, Verdict, query};
use crate::hub::events::Severity;
use crate::model::PlacementModel;
use crate::rollout::checks::gate::OpenGate;
use crate::rollout::checks::step::{self, open_gates};
use crate::rollout::checks::verdict::{Assessment, assess};
use crate::rollout::step::RunStop;
use crate::text::quoted;

/// With the backoff, these take about 20 s.
const TRIES: usize = 10;
const STALE_PAUSE: Duration = Duration::from_secs(1);

/// Another request, or other checks at it, make another gate.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct GateId {
    run_uid: String,
    request_uid: String,
    place: (StageId, Side),
    basis: String,
    checks: usize,
}

impl GateId {
    pub fn of(run: &Run, gate: &OpenGate) -> Self {
        let run_uid = run.metadata.uid.clone();
        let request_uid = gate.request.metadata.uid.clone();
        Self {
            run_uid,
            request_uid,
            place: (gate.stage.id, gate.side),
            basis: gate.checks.basis(),
            checks: gate.checks.0.len(),
        }
    }

    fn find<'a>(&self, model: &'a PlacementModel) -> Option<(&'a Run, OpenGate<'a>)> {
        open_gates(model).into_iter().find(|(run, gate)| Self::of(run, gate) == *self)
    }

    fn find_even_if_passed<'a>(&self, model: &'a PlacementModel) -> Option<(&'a Run, OpenGate<'a>)> {
        let run = model.full_runs().find(|run| run.metadata.uid == self.run_uid && run.is_open())?;
        OpenGate::at(run, model, self.place)
            .filter(|gate| Self::of(run, gate) == *self)
            .map(|gate| (run, gate))
    }
}

impl Leader {
    /// Returns once the gate is no longer open.
    pub(super) async fn keep_judging(&self, placement: &Key, id: &GateId) {
        let read_at = async |position, time| {
            sleep_until(time).await;
            let began = Instant::now();
            let (assessment, interval) = self.read_check(placement, id, position).await?;
            Some((position, assessment, began + interval))
        };
        let mut readings: FuturesUnordered<_> =
            (0..id.checks).map(|position| read_at(position, Instant::now())).collect();
        let mut latest = vec![None; id.checks];
        let mut gist = String::new();
        while let Some(Some((position, assessment, next))) = readings.next().await {
            // A new leader waits for every check before it speaks, but a failure waits for no slow source.
            let has_failed = assessment.verdict == Verdict::Failed;
            latest[position] = Some(assessment);
            if has_failed || latest.iter().all(Option::is_some) {
                let unread = || Assessment::waiting("its source has yet to answer".into());
                let assessments: Vec<_> = latest.iter().map(|it| it.clone().unwrap_or_else(unread)).collect();
                self.act_with_retries(placement, id, &assessments, &mut gist).await;
            }
            readings.push(read_at(position, next));
        }
    }

    /// With the time until the next reading. `None` if the gate is no longer open.
    async fn read_check(
        &self,
        placement: &Key,
        id: &GateId,
        position: usize,
    ) -> Option<(Assessment, Duration)> {
        let controller = &self.controller;
        // In guard mode a replica leads before it has the bindings.
        while !controller.cache.freshness.is_current() {
            sleep(STALE_PAUSE).await;
        }
        let model = controller.cache.model(placement);
        let (run, gate) = id.find(&model)?;
        let check = gate.checks.0.get(position)?.check;
        let interval = controller.endpoints.interval(&check.source);
        let window = controller.endpoints.window(check);
        let samples = match query::fill(&check.query, placement) {
            Ok(query) => {
                let answer =
                    controller.endpoints.query(&check.source, &query, window, model.clusters.clone()).await;
                answer.map_err(|fault| format!("source {} {fault}", quoted(&check.source)))
            }
            Err(fault) => Err(fault),
        };
        let assessment = match samples {
            Ok(samples) => assess(check, &step::subjects(run, &model), &samples),
            Err(cause) => Assessment::waiting(cause),
        };
        Some((assessment, interval.unsigned_abs()))
    }

    async fn act_with_retries(
        &self,
        placement: &Key,
        id: &GateId,
        assessments: &[Assessment],
        gist: &mut String,
    ) {
        let has_failed = assessments.iter().any(|assessment| assessment.verdict == Verdict::Failed);
        let mut retry = Retry::default();
        for _ in 0..TRIES {
            let model = self.controller.cache.model(placement);
            // A run that has slipped through while the failure was being found is stopped all the same.
            let found = if has_failed { id.find_even_if_passed(&model) } else { id.find(&model) };
            let Some((run, gate)) = found else { return };
            let Err(error) = self.act(run, &gate, &model, assessments, gist).await else { return };
            if let Some(later) = retry.after(Err(error), &self.controller, Kind::Run, &run.metadata) {
                sleep_until(later).await;
            }
        }
    }

    async fn act(
        &self,
        run: &Run,
        gate: &OpenGate<'_>,
        model: &PlacementModel,
        assessments: &[Assessment],
        gist: &mut String,
    ) -> Result<(), StepError> {
        let has_own_loop = self.controller.settings.mode.drives_runs();
        let step = step::step((run, gate), model, assessments, gist, has_own_loop, Timestamp::now());
        let mut holding = Ok(());
        if let Some((patch, reason)) = step.hold {
            holding = self.stop_run(&RunStop::new(run, patch)).await;
            if holding.is_ok() {
                self.record_event(&run.metadata, Severity::Warning, "HeldByCheck", &reason);
            }
        }
        if let Some(conditions) = &step.conditions {
            self.set_conditions::<Approval>(&gate.request.metadata, conditions).await?;
            *gist = step.gist;
        }
        holding
    }
}
