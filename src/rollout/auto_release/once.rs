//! The same decision for `fleetgate start --latest`, which starts the run itself and catches no cluster up.

use jiff::Timestamp;

use super::has_cluster_to_empty;
use super::turn::{self, Turn};
use crate::api::parse_index;
use crate::model::PlacementModel;
use crate::text::quoted;

pub enum Latest {
    /// With the snapshot, unless it is for what the hub has now.
    Start(Option<u64>),
    Nothing(&'static str),
    NotNow(String),
}

/// `differs` says whether the hub would give a cluster something other than the newest run does.
pub fn decide(
    model: &PlacementModel,
    strategy: &str,
    differs: bool,
    has_own_loop: bool,
    now: Timestamp,
) -> Latest {
    let has_fleet_changed = has_cluster_to_empty(model) || !model.latecomers(strategy).is_empty();
    match turn::of(model, strategy, has_own_loop, now) {
        Turn::Paused(message) => Latest::NotNow(message),
        Turn::Wait { message, .. } if differs => Latest::NotNow(message),
        Turn::Repeat { run, .. } if run.claims_rollback() => Latest::NotNow(format!(
            "rollback {} did not finish. Roll back again first",
            quoted(&run.metadata.name)
        )),
        Turn::Repeat { run, keeps_content, .. } => {
            Latest::Start(parse_index(run.snapshot_index()).filter(|_| keeps_content))
        }
        Turn::Free { .. } if differs => Latest::Start(None),
        Turn::Free { has_failed: true } => Latest::Nothing(
            "the hub has nothing but what the newest run has failed with, or was rejected for",
        ),
        Turn::Free { .. } if has_fleet_changed && model.history().going_on().next().is_none() => {
            Latest::Start(None)
        }
        Turn::Free { .. } | Turn::Wait { .. } => Latest::Nothing("the newest run has all that the hub has"),
    }
}
