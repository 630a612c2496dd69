//! What the policies that bind a placement come to together. The strictest setting wins.

pub mod approvals;
pub mod freeze;
pub mod hold;

use jiff::SignedDuration;

use crate::api::rollout_policy::{FleetChanges, HealthRules};
use crate::fleet::Fleet;

fn health_rules(fleet: &Fleet) -> impl Iterator<Item = (&str, &HealthRules)> {
    fleet.binding_policies().filter_map(|(name, policy)| Some((name, policy.health.as_ref()?)))
}

/// With the policy that sets it.
pub fn cluster_deadline(fleet: &Fleet) -> Option<(SignedDuration, &str)> {
    health_rules(fleet)
        .filter_map(|(name, health)| Some((health.cluster_deadline.as_ref()?.signed()?, name)))
        .min()
}

/// For a stage of this many clusters.
pub fn failure_budget(fleet: &Fleet, clusters: usize) -> usize {
    let budgets = health_rules(fleet).filter_map(|(_, health)| health.failure_budget.as_ref());
    budgets.map(|budget| budget.at_most_of(clusters)).min().unwrap_or(0)
}

/// A policy that has finished clusters watched.
pub fn watcher(fleet: &Fleet) -> Option<&str> {
    health_rules(fleet).find(|(_, health)| health.watch_finished_clusters).map(|(name, _)| name)
}

pub fn tolerates_fleet_changes(fleet: &Fleet) -> bool {
    fleet.binding_policies().filter_map(|(_, policy)| policy.fleet_changes).min()
        == Some(FleetChanges::Tolerate)
}
