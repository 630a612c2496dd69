//! In guard mode a run without an index gets its content only after admission, so the leader judges it.

use std::time::Duration;

use super::leader::{Controller, Leader, StepError};
use crate::api::{Hold, Run};
use crate::content::ContentCache;
use crate::hub::doubling;
use crate::hub::events::Severity;
use crate::release::content::ReleaseContent;
use crate::rollout::step::RunStop;
use crate::rules::release::refusal;
use crate::text::one_line;

/// With a pause that doubles, these take about half a minute.
const TRIES: u32 = 9;
const FIRST_PAUSE: Duration = Duration::from_millis(100);

impl Leader {
    /// It has its own retries, because the worker's backoff would also delay a stop for a freeze.
    pub(super) async fn hold_if_harmful(&self, run: &Run) {
        for (tried, pause) in (1..=TRIES).zip(doubling(FIRST_PAUSE, Duration::MAX)) {
            match self.try_to_hold(run).await {
                Ok(()) => return,
                Err(error) if tried == TRIES => {
                    let message = format!("the run goes on, and what it releases was not checked: {error}");
                    self.record_event(&run.metadata, Severity::Warning, "ContentUnchecked", &message);
                }
                Err(_) => tokio::time::sleep(pause).await,
            }
        }
    }

    async fn try_to_hold(&self, run: &Run) -> Result<(), StepError> {
        let Controller { hub, cache, settings, .. } = &*self.controller;
        let key = run.metadata.key();
        let model = cache.model(&key.sibling(&run.spec.placement_name));
        let judge = |content: &ContentCache| {
            ReleaseContent::of_run(run, &model, content)
                .map(|release| refusal(&release, Some(run), &model, settings))
        };
        let cause = self
            .controller
            .with_content(judge)
            .await
            .map_err(|cause| StepError::NotYet(cause.to_string()))?;
        let Some(cause) = cause else { return Ok(()) };

        // KubeFleet's controller is writing the run's status meanwhile.
        let stored = hub.get::<Run>(&key).await?;
        if let Some(stored) = stored.filter(|it| it.metadata.uid == run.metadata.uid && it.is_active()) {
            let reason = one_line(&cause, 1000);
            self.stop_run(&RunStop::new(&stored, stored.stop_patch(Hold::Content(&reason)))).await?;
            self.record_event(&run.metadata, Severity::Warning, "HeldForContent", &reason);
        }
        Ok(())
    }
}
