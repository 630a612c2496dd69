//! What a person is shown of a rollout: one model for every form of output.

mod auto_release;
mod checks;
mod cluster;
mod comparisons;
mod fleet;
mod history;
mod impact;
mod model;
mod next;
pub mod notice;
mod outcome;
mod overview;
mod placement;
mod run;
mod state;
mod summary;
mod words;

pub use checks::ChecksView;
pub use cluster::{ClusterState, ClusterView};
pub use comparisons::{beyond, briefing, impact_of, impact_since, release_of, unreleased};
pub use history::{AuditEntry, Release, audit_trail, history, impacts_in_turn, releases};
pub use impact::Impact;
pub use model::*;
pub use outcome::{OutcomeKind, OutcomeView, yaml};
pub use overview::{BrokenMember, broken_members};
pub use placement::{Holding, holdings};
pub use run::{clusters_of_run, of_run};
pub use state::{Concern, Mood, State};
pub use words::{GateTone, KEEPS_RELEASE, age, by_cause, capitalized};

use crate::api::{Placement, Run, StoredRun};
use crate::model::PartialModel;

/// The current run and every other that could still move, or else the placement itself, which comes last.
pub fn rollouts(partial: &PartialModel, view_context: ViewContext) -> Vec<Rollout> {
    each_rollout(
        partial,
        |run| of_run(run, partial, view_context),
        |it| placement::of_placement(it, partial, view_context),
    )
}

/// The same with no suggested commands, each of which takes planning a run to judge.
pub fn rollouts_without_advice(partial: &PartialModel, view_context: ViewContext) -> Vec<Rollout> {
    let of_run = |run: &Run| run::without_advice(run, partial, view_context);
    each_rollout(partial, of_run, |it| placement::without_advice(it, partial, view_context))
}

fn each_rollout(
    partial: &PartialModel,
    of_run: impl Fn(&Run) -> Rollout,
    of_placement: impl Fn(&Placement) -> Rollout,
) -> Vec<Rollout> {
    let model = partial.seen();
    let current = model.history().current_release().map(StoredRun::name);
    let mut rollouts = Vec::new();
    for run in model.history().full_by_creation() {
        if (run.is_in_play() && !model.history().is_overtaken(run)) || current == Some(&*run.metadata.name) {
            rollouts.push(of_run(run));
        }
    }
    if let (None, Some(placement)) = (current, model.placement()) {
        rollouts.push(of_placement(placement));
    }
    rollouts
}
