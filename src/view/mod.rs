//! What a person is shown of a rollout: one model for every form of output.

mod impact;
mod model;
mod placement;
mod run;

use jiff::Timestamp;

pub use impact::{Impact, OutcomeKind, OutcomeView, impact_of, unreleased, yaml};
pub use model::*;
pub use run::of_run;

use crate::fleet::PartialFleet;

/// The current run and every other that could still move, or else the placement itself, which comes last.
pub fn rollouts(partial: &PartialFleet, now: Timestamp) -> Vec<Rollout> {
    let fleet = partial.seen();
    let current = fleet.current_release().map(|run| &run.metadata.name);
    let mut rollouts = Vec::new();
    for run in fleet.runs_by_age() {
        if run.is_in_play() || current == Some(&run.metadata.name) {
            rollouts.push(of_run(run, partial, now));
        }
    }
    if let (None, Some(placement)) = (current, fleet.placement()) {
        rollouts.push(placement::of_placement(placement, partial, now));
    }
    rollouts
}
