//! In guard mode a run without an index gets its content only after admission, so the leader judges it.

use std::time::Duration;

use backon::Retryable;

use super::leader::{Controller, Leader};
use crate::api::Run;
use crate::content::{ContentCache, Unavailable};
use crate::hub::doubling;
use crate::hub::events::Severity;
use crate::release::content::ReleaseContent;
use crate::rules::release::refusal;
use crate::text::one_line;

/// With a pause that doubles, these take about half a minute.
const RETRIES: usize = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(100);

const MAX_CAUSE: usize = 1000;

impl Leader {
    /// An error is why the run must not go on. This has its own retries, because the worker's backoff would
    /// also delay a stop for a freeze.
    pub(super) async fn content_verdict(&self, run: &Run) -> Result<(), String> {
        let pauses = doubling(FIRST_PAUSE, Duration::MAX).take(RETRIES);
        let failure = match (|| self.refusal_of(run)).retry(pauses).sleep(tokio::time::sleep).await {
            Ok(None) => return Ok(()),
            Ok(Some(cause)) => return Err(one_line(&cause, MAX_CAUSE)),
            Err(failure) => failure,
        };
        if run.is_starting() {
            return Err(one_line(&format!("it could not be checked: {failure}"), MAX_CAUSE));
        }
        let message = format!("the run goes on, and what it releases was not checked: {failure}");
        self.record_event(&run.metadata, Severity::Warning, "ContentUnchecked", &message);
        Ok(())
    }

    async fn refusal_of(&self, run: &Run) -> Result<Option<String>, Unavailable> {
        let Controller { cache, settings, .. } = &*self.controller;
        let model = cache.model(&run.metadata.key().sibling(&run.spec.placement_name));
        let judge = |content: &ContentCache| {
            let release = ReleaseContent::of_run(run, &model, content)?;
            refusal(&release, run, &model, content, settings)
        };
        self.controller.with_content(judge).await
    }
}
