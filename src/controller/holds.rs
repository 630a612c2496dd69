//! Stops runs on behalf of others: for a run that supersedes one, and for a policy.

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::worker::instant_of;
use super::{Failure, Leader};
use crate::api::kind::Kind;
use crate::api::run::Run;
use crate::fleet::Fleet;
use crate::hub::Target;
use crate::hub::events::{NewEvent, Severity};
use crate::rollout::policy::hold::{self, Decision};
use crate::rollout::succession;
use crate::rules::Rule;
use crate::text::one_line;

/// Refusals of a release that may not come again, if only because replicas' clocks differ.
const PASSING: [Rule; 4] = [Rule::RunConflict, Rule::RunClaimUndecided, Rule::Freeze, Rule::RunNotScheduled];

impl Leader {
    pub(super) async fn supersede(&self, old: &Run, new: &Run) -> Result<(), Failure> {
        let message = format!("run {} takes this run's place", new.metadata.name);
        self.change_run(
            old,
            succession::superseding_patch(old, new),
            (Severity::Normal, "Superseded"),
            &message,
        )
        .await
    }

    /// Returns when to look again.
    pub(super) async fn apply_policy_hold(
        &self,
        run: &Run,
        fleet: &Fleet,
    ) -> Result<Option<Instant>, Failure> {
        match hold::decide(run, fleet, Timestamp::now()) {
            Decision::Wait(wake) => return Ok(wake.map(instant_of)),
            Decision::Hold(hold) => {
                self.change_run(run, run.stop_patch(&hold), (Severity::Normal, "HeldByPolicy"), &hold).await?
            }
            Decision::Release => self.release_hold(run).await?,
        }
        Ok(Some(Instant::now()))
    }

    /// A run that admission will not have back is left to a person, under a hold that says why.
    async fn release_hold(&self, run: &Run) -> Result<(), Failure> {
        let outcome = self
            .change_run(
                run,
                Run::start_patch(),
                (Severity::Normal, "ReleasedByPolicy"),
                "no policy holds the run any longer",
            )
            .await;
        let Err(Failure::Hub(error)) = &outcome else { return outcome };
        let is_lasting = |cause: &String| {
            cause.ends_with(']') && !PASSING.iter().any(|rule| cause.ends_with(&format!("[{}]", rule.id())))
        };
        let Some(cause) = error.causes().into_iter().find(is_lasting) else { return outcome };
        let hold = one_line(&format!("not resumed: {cause}"), 500);
        self.change_run(run, run.stop_patch(&hold), (Severity::Warning, "NotResumed"), &hold).await
    }

    async fn change_run(
        &self,
        run: &Run,
        patch: Value,
        (severity, reason): (Severity, &str),
        message: &str,
    ) -> Result<(), Failure> {
        self.patch::<Run>(&run.metadata, Target::Object, patch).await?;
        tracing::info!(run = %run.metadata.key(), reason, detail = message);
        self.controller.events.publish(NewEvent::new(Kind::Run, &run.metadata, severity, reason, message));
        Ok(())
    }
}
