//! How the fleet has changed around a run whose policy tolerates that.

use std::collections::BTreeSet;

use super::obstacle::Obstacle;
use super::run_stages::RunStages;
use super::schedule::Schedule;
use super::{drift, policy};
use crate::api::Run;
use crate::fleet::PlacementModel;

#[derive(Default)]
pub struct Churn<'a> {
    /// Planned, not yet skipped, and out of the fleet or no longer selected.
    pub left: BTreeSet<&'a str>,
    /// Planned, and without a binding, which the scheduler may yet replace.
    pub unbound: Vec<&'a str>,
    pub joined: Vec<&'a str>,
    /// No longer matched by their own stage.
    pub relabelled: Vec<&'a str>,
}

/// What keeps our own loop from going on with `run`, and the changes that a policy lets it go on in spite of.
pub fn assess<'a>(
    run: &Run,
    stages: &RunStages<'a>,
    model: &'a PlacementModel,
) -> (Option<Obstacle>, Option<Churn<'a>>) {
    if !policy::tolerates_fleet_changes(model) {
        return (drift::check(run, stages, model).err(), None);
    }
    match drift::compare_placement(run, stages, model).map(|schedule| survey(stages, model, &schedule)) {
        Ok(churn) => (drift::unreplaced(&churn.unbound), Some(churn)),
        Err(obstacle) => (Some(obstacle), None),
    }
}

fn survey<'a>(stages: &RunStages<'a>, model: &'a PlacementModel, schedule: &Schedule<'a>) -> Churn<'a> {
    // Once the scheduler has all the clusters that it wants, it replaces no binding.
    let is_full = schedule.wanted.is_some_and(|wanted| model.selected_bindings().len() >= wanted);
    let mut unplanned = schedule.selected.clone();
    let mut churn = Churn::default();
    for stage in &stages.updates {
        let selector = stage.spec.and_then(|spec| spec.label_selector.as_ref());
        for record in stage.record.clusters.iter().filter(|record| !record.has_left()) {
            let name = record.cluster_name.as_str();
            let is_selected = unplanned.remove(name);
            match model.member(name) {
                _ if record.is_in_maintenance() => {}
                Some(member) if is_selected => {
                    if !selector.is_some_and(|selector| selector.matches(&member.metadata.labels)) {
                        churn.relabelled.push(name);
                    }
                }
                _ if record.has_failed() => {}
                Some(_) if !is_full && !schedule.unscheduled.contains(name) => churn.unbound.push(name),
                _ => _ = churn.left.insert(name),
            }
        }
    }
    churn.joined = unplanned.into_iter().filter(|name| model.member(name).is_some()).collect();
    churn
}
