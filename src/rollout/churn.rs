//! How the fleet has changed around a run whose policy tolerates that.

use std::collections::BTreeSet;

use super::obstacle::Obstacle;
use super::schedule::Schedule;
use super::{drift, policy};
use crate::api::run::Run;
use crate::fleet::Fleet;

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

/// What keeps our own loop from going on with `run`. A cause that does not pass aborts it.
pub fn obstacle(run: &Run, fleet: &Fleet) -> Option<Obstacle> {
    assess(run, fleet).0
}

/// The obstacle, and if a policy tolerates changes and the placement itself is unchanged, those changes.
pub fn assess<'a>(run: &'a Run, fleet: &'a Fleet) -> (Option<Obstacle>, Option<Churn<'a>>) {
    if !policy::tolerates_fleet_changes(fleet) {
        return (drift::obstacle(run, fleet), None);
    }
    match drift::compare_placement(run, fleet).map(|schedule| survey(run, fleet, &schedule)) {
        Ok(churn) => (drift::unreplaced(&churn.unbound), Some(churn)),
        Err(obstacle) => (Some(obstacle), None),
    }
}

fn survey<'a>(run: &'a Run, fleet: &'a Fleet, schedule: &Schedule<'a>) -> Churn<'a> {
    let (mut churn, status) = (Churn::default(), &run.status);
    // Once the scheduler has all the clusters that it wants, it replaces no binding.
    let is_full = schedule.wanted.is_some_and(|wanted| fleet.selected_bindings().len() >= wanted);
    let mut joined = schedule.selected.clone();
    let stages = status.frozen_strategy.iter().flat_map(|strategy| &strategy.stages);
    for (stage, records) in stages.zip(&status.stages) {
        for record in records.clusters.iter().filter(|record| !record.is_skipped()) {
            let name = record.cluster_name.as_str();
            let member = fleet.clusters.get(name).filter(|member| !member.metadata.is_deleting());
            match (member, joined.remove(name)) {
                (Some(member), true) => {
                    let fits = stage
                        .label_selector
                        .as_ref()
                        .is_some_and(|selector| selector.matches(&member.metadata.labels));
                    churn.relabelled.extend((!fits).then_some(name));
                }
                _ if record.has_failed() => {}
                (Some(_), false) if !is_full && !schedule.unscheduled.contains(name) => {
                    churn.unbound.push(name)
                }
                _ => _ = churn.left.insert(name),
            }
        }
    }
    churn.joined = joined
        .into_iter()
        .filter(|name| fleet.clusters.get(name).is_some_and(|member| !member.metadata.is_deleting()))
        .collect();
    churn
}
