//! Noticing that another controller writes a run, and leaving the run to it.

use std::ops::ControlFlow::{self, Break, Continue};

use jiff::Timestamp;
use tokio::time::Instant;

use super::leader::Leader;
use crate::api::Run;
use crate::hub::events::Severity;
use crate::rollout::step::Step;
use crate::text::quoted;

#[derive(Default)]
pub struct RivalState {
    /// The other controller's latest write that we know of.
    seen: Option<Timestamp>,
    stands_down: bool,
    /// Since when there has been work to do that the other controller has not done.
    neglected_since: Option<Instant>,
}

impl RivalState {
    /// Breaks while the run is another controller's, with when to look again.
    pub fn yield_to_rival(
        &mut self,
        leader: &Leader,
        run: &Run,
        step: &Step,
    ) -> ControlFlow<Option<Instant>> {
        // Whoever gets there first may clean up after a deleted run.
        if !run.is_open() {
            return Continue(());
        }
        let known = self.seen.or_else(|| leader.earlier_rival_writes.get(&run.metadata.uid).copied());
        if let Some((rival, time)) = run.last_rival_write()
            && Some(time) > known
        {
            if !self.stands_down {
                leader.controller.metrics.count_stand_down();
                let message = format!(
                    "another controller ({}) is writing this run, so fleetgate stands down. \
                     Start the hub agent with --enable-staged-update-run-apis=false, \
                     or fleetgate without --loops staged",
                    quoted(rival)
                );
                leader.record_event(&run.metadata, Severity::Warning, "AnotherController", &message);
            }
            *self = Self { seen: Some(time), stands_down: true, neglected_since: None };
        }
        if !self.stands_down {
            return Continue(());
        }
        if !step.is_milestone && step.writes.is_empty() && step.need.is_none() {
            self.neglected_since = None;
            return Break(None);
        }
        let patience = leader.controller.stuck_after;
        let deadline = *self.neglected_since.get_or_insert_with(Instant::now) + patience.unsigned_abs();
        if Instant::now() < deadline {
            return Break(Some(deadline));
        }
        self.stands_down = false;
        let message = format!("the other controller has left this run alone for {patience:#}");
        leader.record_event(&run.metadata, Severity::Normal, "TakingOver", &message);
        Continue(())
    }
}
