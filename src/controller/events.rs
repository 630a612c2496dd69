//! Publishes Events for what stored objects show, whichever controller has written them.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::leader::{Controller, Leader};
use super::metrics::Share;
use crate::api::{ApplyStrategy, Key, Kind, Meta, StoredRun};
use crate::hub::events::{Events, NewEvent, Severity};
use crate::model::{Named, PlacementModel};
use crate::rollout::events::transitions::transitions;
use crate::rollout::rolling::out_of_sync;
use crate::text::counted;

/// An Event is named after its transition, so the API server refuses a second one while it keeps the first,
/// which is for an hour by default. A new leader can therefore make up for this long without repeating
/// anything.
const MAX_AGE: SignedDuration = SignedDuration::from_mins(30);

/// By placement, the ids and times of the recent transitions that this leader has published.
#[derive(Default)]
pub struct Announcer(HashMap<Key, HashMap<String, Timestamp>>);

impl Announcer {
    /// `earlier` is the placement's runs at the last call.
    pub fn announce(&mut self, events: &Events, model: &PlacementModel, earlier: &Named<StoredRun>) {
        let now = Timestamp::now();
        let is_recent = |time: Timestamp| now.duration_since(time) < MAX_AGE;
        let mut published = self.0.remove(&model.key).unwrap_or_default();
        published.retain(|_, time| is_recent(*time));
        let changed = model.runs.changed_since(earlier);
        for run in changed.filter(|run| run.metadata().last_write().is_some_and(is_recent)) {
            for transition in
                transitions(run, model).into_iter().filter(|transition| is_recent(transition.time))
            {
                if published.insert(transition.id.clone(), transition.time).is_none() {
                    let reason = &transition.reason;
                    let message = &transition.message;
                    tracing::info!(run = %run.metadata().key(), reason, detail = message);
                    let severity =
                        if transition.kind.is_trouble() { Severity::Warning } else { Severity::Normal };
                    let event = NewEvent::new(Kind::Run, run.metadata(), severity, reason, message);
                    events.publish(event.identified(&transition.id, transition.time));
                }
            }
        }
        if !published.is_empty() && !model.runs.is_empty() {
            self.0.insert(model.key.clone(), published);
        }
    }
}

#[derive(Default)]
pub struct ApplyStrategySync(HashMap<Key, SyncState>);

struct SyncState {
    /// The last strategy that every binding had.
    arrived: Option<ApplyStrategy>,
    _behind: Share,
}

impl ApplyStrategySync {
    pub fn placements(&self) -> impl Iterator<Item = Key> {
        self.0.keys().cloned()
    }

    pub fn observe(&mut self, controller: &Controller, model: &PlacementModel) {
        let earlier = self.0.remove(&model.key);
        let Some(placement) = model.placement().filter(|placement| !placement.metadata.is_deleting()) else {
            return;
        };
        let wanted = placement.spec.apply_strategy();
        let is_staged = placement.is_staged();
        // A binding that no run has reached yet applies nothing, and has nothing to catch up with.
        let behind = out_of_sync(placement, model)
            .filter(|binding| !is_staged || !binding.spec.resource_snapshot_name.is_empty())
            .count();
        let reached =
            model.bindings.iter().filter(|binding| binding.spec.apply_strategy == Some(wanted)).count();
        if behind == 0
            && reached > 0
            && earlier.as_ref().is_some_and(|earlier| earlier.arrived != Some(wanted))
        {
            let message =
                format!("apply strategy {:?} has reached {}", wanted.apply_type, counted(reached, "binding"));
            let meta = &placement.metadata;
            let reason = "ApplyStrategySynced";
            controller.events.publish(NewEvent::new(
                Kind::Placement,
                meta,
                Severity::Normal,
                reason,
                &message,
            ));
        }
        let arrived = if behind == 0 { Some(wanted) } else { earlier.and_then(|earlier| earlier.arrived) };
        self.0.insert(
            model.key.clone(),
            SyncState { arrived, _behind: controller.metrics.out_of_sync(is_staged, behind) },
        );
    }
}

impl Leader {
    /// For what the leader does that the stored run does not show.
    pub(super) fn record_event(&self, run: &Meta, severity: Severity, reason: &str, message: &str) {
        match severity {
            Severity::Normal => tracing::info!(run = %run.key(), reason, detail = message),
            Severity::Warning => tracing::warn!(run = %run.key(), reason, detail = message),
        }
        self.controller.events.publish(NewEvent::new(Kind::Run, run, severity, reason, message));
    }
}
