//! Publishes the transitions of runs as Events, whichever controller drives them.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::api::{Key, Kind, Run};
use crate::fleet::{Named, PlacementModel};
use crate::hub::events::{Events, NewEvent, Severity};
use crate::rollout::transitions::transitions;

/// An Event is named after its transition, so the API server refuses a second one while it keeps the first,
/// which is for an hour by default. A new leader can therefore make up for this long without repeating
/// anything.
const MAX_AGE: SignedDuration = SignedDuration::from_mins(30);

/// By placement, the ids and times of the recent transitions that this leader has published.
#[derive(Default)]
pub struct Announcer(HashMap<Key, HashMap<String, Timestamp>>);

impl Announcer {
    /// `earlier` is the placement's runs at the last call.
    pub fn announce(&mut self, events: &Events, model: &PlacementModel, earlier: &Named<Run>) {
        let now = Timestamp::now();
        let is_recent = |time: Timestamp| now.duration_since(time) < MAX_AGE;
        let mut published = self.0.remove(&model.key).unwrap_or_default();
        published.retain(|_, time| is_recent(*time));
        let changed = model.runs.changed_since(earlier);
        for run in changed.filter(|run| run.metadata.last_write().is_some_and(is_recent)) {
            for transition in transitions(run).into_iter().filter(|transition| is_recent(transition.time)) {
                if published.insert(transition.id.clone(), transition.time).is_none() {
                    let reason = &transition.reason;
                    let message = &transition.message;
                    tracing::info!(run = %run.metadata.key(), reason, detail = message);
                    let severity =
                        if transition.kind.is_trouble() { Severity::Warning } else { Severity::Normal };
                    let event = NewEvent::new(Kind::Run, &run.metadata, severity, reason, message);
                    events.publish(event.identified(&transition.id, transition.time));
                }
            }
        }
        if !published.is_empty() && !model.runs.is_empty() {
            self.0.insert(model.key.clone(), published);
        }
    }
}
