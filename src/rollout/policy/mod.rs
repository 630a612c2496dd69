//! What the policies that bind a placement come to together. The strictest setting wins.

pub mod approvals;
pub mod freeze;
pub mod hold;

use jiff::SignedDuration;

use crate::api::rollout_policy::{FleetChanges, HealthRules};
use crate::api::run::Run;
use crate::api::snapshot::parse_index;
use crate::fleet::Fleet;

fn health_rules(fleet: &Fleet) -> impl Iterator<Item = (&str, &HealthRules)> {
    fleet.applicable_policies().filter_map(|(name, policy)| Some((name, policy.health.as_ref()?)))
}

/// With the policy that sets it.
pub fn cluster_deadline(fleet: &Fleet) -> Option<(SignedDuration, &str)> {
    health_rules(fleet)
        .filter_map(|(name, health)| Some((health.cluster_deadline.as_ref()?.signed()?, name)))
        .min()
}

/// For a stage of this many clusters. A policy that counts failures and sets no budget allows none.
pub fn failure_budget(run: &Run, fleet: &Fleet, clusters: usize) -> usize {
    if is_rollback(run, fleet) {
        return clusters;
    }
    let budgets = health_rules(fleet).filter_map(|(_, health)| match &health.failure_budget {
        Some(budget) => Some(budget.at_most_of(clusters)),
        None => (health.cluster_deadline.is_some() || health.watch_finished_clusters).then_some(0),
    });
    budgets.min().unwrap_or(0)
}

/// One dead cluster must not keep a bad version on all the others. So a run has no budget to exceed if it
/// goes back from a newer snapshot to one that has been released with success.
fn is_rollback(run: &Run, fleet: &Fleet) -> bool {
    let Some(index) = parse_index(&run.spec.resource_snapshot_index) else { return false };
    let others = || {
        fleet.runs.iter().filter(|other| other.is_initialized() && other.metadata.name != run.metadata.name)
    };
    others().any(|other| other.has_succeeded() && parse_index(other.snapshot_index()) == Some(index))
        && others().any(|other| parse_index(other.snapshot_index()) > Some(index))
}

/// A policy that has finished clusters watched.
pub fn watcher(fleet: &Fleet) -> Option<&str> {
    health_rules(fleet).find(|(_, health)| health.watch_finished_clusters).map(|(name, _)| name)
}

pub fn tolerates_fleet_changes(fleet: &Fleet) -> bool {
    fleet.applicable_policies().filter_map(|(_, policy)| policy.fleet_changes).min()
        == Some(FleetChanges::Tolerate)
}
