//! In guard mode a run without an index gets its content only after admission, so the leader judges it.

use std::time::Duration;

use super::leader::{Controller, Leader, StepError};
use crate::api::{Hold, Run};
use crate::content::ContentCache;
use crate::hub::content::{self, Reader};
use crate::hub::events::Severity;
use crate::release::content::ReleaseContent;
use crate::rollout::step::RunStop;
use crate::rules::release::refusal;
use crate::text::one_line;

/// With a pause that doubles, these take about half a minute.
const TRIES: u32 = 9;
const FIRST_PAUSE: Duration = Duration::from_millis(50);

impl Leader {
    /// It has its own retries, because the worker's backoff would also delay a stop for a freeze.
    pub(super) async fn hold_if_harmful(&self, run: &Run) {
        for tried in 1..=TRIES {
            match self.try_to_hold(run).await {
                Ok(()) => return,
                Err(error) if tried == TRIES => {
                    let message = format!("the run goes on, and what it releases was not checked: {error}");
                    self.record_event(&run.metadata, Severity::Warning, "ContentUnchecked", &message);
                }
                Err(_) => tokio::time::sleep(FIRST_PAUSE * 2u32.pow(tried)).await,
            }
        }
    }

    async fn try_to_hold(&self, run: &Run) -> Result<(), StepError> {
        let Controller { hub, cache, discovery, settings, .. } = &*self.controller;
        let reader = Reader { hub, discovery, filter: None };
        let mut content = ContentCache::default();
        let key = run.metadata.key();
        let model = cache.model(&key.sibling(&run.spec.placement_name));
        let cause = loop {
            let cause = ReleaseContent::of_run(run, &model, &content)
                .map(|it| refusal(&it, Some(run), &model, settings));
            if !content::fetch_pending(&mut content, |need| reader.fetch(need)).await {
                break cause.map_err(|gap| StepError::NotYet(gap.to_string()))?;
            }
        };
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
