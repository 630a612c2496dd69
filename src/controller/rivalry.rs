//! Noticing that another controller writes a run, and leaving the run to it.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::Leader;
use crate::api::kind::Kind;
use crate::api::run::Run;
use crate::fleet::Named;
use crate::hub::cache::Cache;
use crate::hub::events::{NewEvent, Severity};
use crate::rollout::staged::Step;
use crate::text::quoted;

/// When others last wrote each run before this term began. Such a run is being handed over, not fought over.
pub struct Rivalry(HashMap<String, Timestamp>);

#[derive(Default)]
pub struct RivalState {
    /// The other controller's latest write that we know of.
    seen: Option<Timestamp>,
    is_down: bool,
    /// Since when there has been work to do that the other controller has not done.
    neglected_since: Option<Instant>,
}

impl Rivalry {
    pub fn from_now(cache: &Cache) -> Self {
        let all = cache.all::<Run>();
        let runs = all.values().flat_map(Named::iter);
        Self(runs.filter_map(|run| Some((run.metadata.uid.clone(), run.last_rival_write()?.1))).collect())
    }
}

impl Leader {
    /// `Some` while the run is another controller's, with when to look again.
    pub(super) fn stand_down(
        &self,
        run: &Run,
        step: &Step,
        standing: &mut RivalState,
    ) -> Option<Option<Instant>> {
        let controller = &self.controller;
        let known = standing.seen.or_else(|| self.rivalry.0.get(&run.metadata.uid).copied());
        let tell = |severity, reason, message: String| {
            tracing::warn!(run = %run.metadata.key(), "{message}");
            controller.events.publish(NewEvent::new(Kind::Run, &run.metadata, severity, reason, &message));
        };
        if let Some((rival, time)) =
            run.last_rival_write().filter(|(_, time)| Some(*time) > known && run.is_open())
        {
            if !standing.is_down {
                controller.metrics.count_stand_down();
                let message = format!(
                    "another controller ({}) is writing this run, so fleetgate stands down. Start the hub agent with \
                     --enable-staged-update-run-apis=false, or fleetgate without --loops staged",
                    quoted(rival)
                );
                tell(Severity::Warning, "AnotherController", message);
            }
            *standing = RivalState { seen: Some(time), is_down: true, neglected_since: None };
        }
        // Whoever gets there first may clean up after a deleted run.
        if !standing.is_down || !run.is_open() {
            return None;
        }
        let has_work = step.is_milestone || !step.writes.is_empty();
        standing.neglected_since = has_work.then(|| standing.neglected_since.unwrap_or_else(Instant::now));
        let patience = Duration::try_from(controller.stuck_after).unwrap_or_default();
        match standing.neglected_since {
            Some(since) if since.elapsed() >= patience => {
                standing.is_down = false;
                tell(
                    Severity::Normal,
                    "TakingOver",
                    format!("the other controller has left this run alone for {:#}", controller.stuck_after),
                );
                None
            }
            since => Some(since.map(|since| since + patience)),
        }
    }
}
