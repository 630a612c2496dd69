//! When to try again after a step has failed.

use std::time::Duration;

use backon::ExponentialBackoff;
use tokio::time::Instant;

use super::leader::{Controller, StepError};
use crate::api::{Kind, Meta};
use crate::hub::doubling;
use crate::hub::events::{NewEvent, Severity};

const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A change to the placement's objects may cure an error, so it is acted on after this long at most.
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(1);
const FAILURES_BEFORE_EVENT: u32 = 5;

pub struct Retry {
    pauses: ExponentialBackoff,
    failures: u32,
    not_before: Option<Instant>,
}

impl Default for Retry {
    fn default() -> Self {
        Self { pauses: doubling(FIRST_BACKOFF, MAX_BACKOFF), failures: 0, not_before: None }
    }
}

impl Retry {
    /// `Some` while it is too soon for another step.
    pub fn pause(&self) -> Option<Instant> {
        self.not_before.filter(|&later| later > Instant::now())
    }

    /// Turns the outcome of a step on `object` into when to look again.
    pub fn after(
        &mut self,
        outcome: Result<Option<Instant>, StepError>,
        controller: &Controller,
        kind: Kind,
        object: &Meta,
    ) -> Option<Instant> {
        controller.metrics.count_step(outcome.is_ok());
        let error = match outcome {
            Ok(next) => {
                *self = Self::default();
                return next;
            }
            Err(error) => error,
        };
        let retry = Instant::now() + self.pauses.next().unwrap_or(MAX_BACKOFF);
        self.failures += 1;
        if !error.is_lost_race() {
            let key = object.key();
            let message = error.to_string();
            tracing::warn!(kind = kind.name(key.scope()), object = %key, error = ?message, "will retry");
            self.not_before = Some(retry.min(Instant::now() + MAX_RETRY_PAUSE));
            if self.failures > FAILURES_BEFORE_EVENT {
                let event = NewEvent::new(kind, object, Severity::Warning, "StepFailed", &message);
                controller.events.publish_warning(event);
            }
        }
        Some(retry)
    }
}
