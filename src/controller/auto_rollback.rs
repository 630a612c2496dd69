//! Answers a failure that a policy wants rolled back: with a new run, or with the reason why there is none.

use jiff::Timestamp;
use serde_json::json;
use tokio::time::sleep_until;

use super::leader::{Leader, StepError};
use super::live_reads::LiveRead;
use super::retry::Retry;
use crate::api::keys::NOT_ROLLED_BACK;
use crate::api::{Key, Kind, Run, StoredRun};
use crate::hub::events::Severity;
use crate::model::PartialModel;
use crate::rollout::requests::auto_rollback::{self, Failure};
use crate::rules::Trait;
use crate::text::one_line;

enum RollbackError {
    /// With the reason why the run is not rolled back.
    Final(String),
    Passing(StepError),
}

impl Leader {
    /// Returns once the placement has no such failure left.
    pub(super) async fn answer_failures(&self, placement: &Key) {
        let mut retry = Retry::default();
        loop {
            let cached = self.controller.cache.model(placement);
            let Some(Failure { run, .. }) = auto_rollback::due(&cached, Timestamp::now()) else { return };
            let outcome = self.answer(placement, run).await.map(|()| None);
            if let Some(later) = retry.after(outcome, &self.controller, Kind::Run, &run.metadata) {
                sleep_until(later).await;
            }
        }
    }

    async fn answer(&self, placement: &Key, run: &Run) -> Result<(), StepError> {
        let live = self.read_live(placement, LiveRead::Model(run.metadata.name.clone())).await?;
        let live = PartialModel::new(live, Kind::ALL.into());
        let failure = auto_rollback::due(live.seen(), Timestamp::now()).ok_or(StepError::Overtaken)?;
        match self.roll_back(&failure, &live).await {
            Ok(name) => {
                self.record_event(
                    &failure.run.metadata,
                    Severity::Warning,
                    "RollingBack",
                    &format!("run {name} rolls this run back"),
                );
            }
            Err(RollbackError::Passing(error)) => return Err(error),
            Err(RollbackError::Final(cause)) => {
                let cause = one_line(&cause, 1000);
                self.patch_run(
                    &failure.run.metadata,
                    json!({"metadata": {"annotations": {NOT_ROLLED_BACK: cause}}}),
                )
                .await?;
                self.record_event(&failure.run.metadata, Severity::Warning, "NotRolledBack", &cause);
            }
        }
        Ok(())
    }

    /// Returns the name of the new run.
    async fn roll_back(&self, failure: &Failure<'_>, live: &PartialModel) -> Result<String, RollbackError> {
        let new = failure.rollback(live, self.controller.loops()).map_err(RollbackError::Final)?;
        let release = match self.release_for(&new.proposed.run(), live.seen()).await {
            Ok(release) => release,
            Err(obstacle) if obstacle.cause.will_pass() => {
                return Err(RollbackError::Passing(StepError::NotYet(obstacle.message)));
            }
            Err(obstacle) => return Err(RollbackError::Final(obstacle.message)),
        };
        if let Some(excess) = failure.excess(&new.proposed.run(), &release.overrides, live.seen()) {
            return Err(RollbackError::Final(excess));
        }
        // A person who has resumed the run meanwhile has taken it over.
        if self.has_changed_since(&failure.run.metadata) {
            return Err(RollbackError::Passing(StepError::Overtaken));
        }
        let _permit = self.permit().await.map_err(RollbackError::Passing)?;
        let error =
            match self.controller.hub.create::<StoredRun>(&new.proposed.key, new.proposed.body()).await {
                Ok(stored) => {
                    self.controller.cache.written(stored);
                    return Ok(new.proposed.key.name);
                }
                Err(error) => error,
            };
        let denials = error.denials();
        Err(match denials.iter().find(|it| it.rule.is_none_or(|rule| !rule.is(Trait::Transient))) {
            Some(lasting) => RollbackError::Final(format!("the hub refused the rollback: {}", lasting.text)),
            None if error.is_forbidden() && denials.is_empty() => RollbackError::Final(
                "fleetgate may not create runs. The chart's value autoRollback lets it".into(),
            ),
            None => RollbackError::Passing(error.into()),
        })
    }
}
