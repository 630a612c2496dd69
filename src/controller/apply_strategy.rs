//! Says when a placement's apply strategy has reached all its bindings, whichever controller brings it.

use std::collections::HashMap;

use super::leader::Controller;
use super::metrics::Share;
use crate::api::{ApplyStrategy, Key, Kind};
use crate::fleet::PlacementModel;
use crate::hub::events::{NewEvent, Severity};
use crate::rollout::rolling::out_of_sync;
use crate::text::counted;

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
