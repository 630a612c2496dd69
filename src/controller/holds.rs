//! Stops runs on behalf of others: for a run that supersedes one, a rejection, or a policy.

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::leader::{Leader, StepError, instant_of};
use crate::api::{Hold, Kind, Meta, Run, StoredRun};
use crate::hub::Target;
use crate::hub::events::{NewEvent, Severity};
use crate::model::PlacementModel;
use crate::rollout::holds::{self, HoldDecision};
use crate::rules::Rule;
use crate::text::one_line;

/// Refusals of a resumption that may not come again, if only because replicas' clocks differ.
const PASSING: [Rule; 7] = [
    Rule::Check,
    Rule::RunConflict,
    Rule::RunClaimUndecided,
    Rule::HubUnreadable,
    Rule::Freeze,
    Rule::RolloutPolicyUnreadable,
    Rule::RunNotScheduled,
];

impl Leader {
    pub(super) async fn patch_run(&self, run: &Meta, patch: Value) -> Result<(), StepError> {
        self.patch::<StoredRun>(run, Target::Object, patch).await.map(drop)
    }

    /// `patch` stops the run and records why. If the hub will not store the record, the run stops without it.
    pub(super) async fn stop_run(&self, run: &Run, patch: Value) -> Result<(), StepError> {
        let bare = match (self.patch_run(&run.metadata, patch.clone()).await, run.stop_patch_without_hold()) {
            (Err(error), Some(bare)) if !error.is_lost_race() => bare,
            (outcome, _) => return outcome,
        };
        let stopped: StoredRun = self.patch(&run.metadata, Target::Object, bare).await?;
        // The first failure may have been a passing one.
        if let Err(error) = self.patch_run(stopped.metadata(), patch).await {
            let message =
                format!("the run is stopped, but has no hold, so only a person resumes it: {error}");
            self.record_event(run, Severity::Warning, "StoppedWithoutHold", &message);
        }
        Ok(())
    }

    /// Returns when to look again.
    pub(super) async fn apply_policy_hold(
        &self,
        run: &Run,
        model: &PlacementModel,
    ) -> Result<Option<Instant>, StepError> {
        match holds::decide(run, model, Timestamp::now()) {
            HoldDecision::LookAgain(wake) => return Ok(wake.map(instant_of)),
            HoldDecision::Hold(patch) => self.stop_run(run, patch).await?,
            HoldDecision::Lift => self.lift_hold(run).await?,
        }
        Ok(Some(Instant::now()))
    }

    /// A run that admission will not have back is left to a person, under a hold that says why.
    async fn lift_hold(&self, run: &Run) -> Result<(), StepError> {
        let error = match self.patch_run(&run.metadata, Run::start_patch()).await {
            Ok(()) => {
                self.record_event(
                    run,
                    Severity::Normal,
                    "ReleasedByPolicy",
                    "no policy holds the run any longer",
                );
                return Ok(());
            }
            Err(StepError::Hub(error)) => error,
            Err(other) => return Err(other),
        };
        let lasting =
            error.denials().into_iter().find(|it| it.rule.is_some_and(|rule| !PASSING.contains(&rule)));
        let cause = one_line(&lasting.ok_or(error)?.text, 500);
        let hold = Hold::NotResumed(&cause);
        self.patch_run(&run.metadata, run.stop_patch(hold)).await?;
        self.record_event(run, Severity::Warning, "NotResumed", &hold.to_string());
        Ok(())
    }

    /// For what the leader does that the stored run does not show.
    pub(super) fn record_event(&self, run: &Run, severity: Severity, reason: &str, message: &str) {
        match severity {
            Severity::Normal => tracing::info!(run = %run.metadata.key(), reason, detail = message),
            Severity::Warning => tracing::warn!(run = %run.metadata.key(), reason, detail = message),
        }
        self.controller.events.publish(NewEvent::new(Kind::Run, &run.metadata, severity, reason, message));
    }
}
