//! What the policies that bind a placement come to together. The strictest setting wins.

pub mod approvals;
pub mod freeze;

use jiff::SignedDuration;

use super::PlacementModel;
use super::history::is_rollback;
use crate::api::{FaultKind, FleetChanges, HealthRules, Key, Kind, PolicyFault, Run};

fn health_rules(model: &PlacementModel) -> impl Iterator<Item = (&str, &HealthRules)> {
    model.applicable_policies().filter_map(|(name, policy)| Some((name, policy.health.as_ref()?)))
}

/// With the policy that sets it.
pub fn cluster_deadline(model: &PlacementModel) -> Option<(SignedDuration, &str)> {
    health_rules(model)
        .filter_map(|(name, health)| Some((health.cluster_deadline.as_ref()?.signed()?, name)))
        .min()
}

/// For a stage of this many clusters. A policy that counts failures and sets no budget allows none.
pub fn failure_budget(run: &Run, model: &PlacementModel, clusters: usize) -> usize {
    // One dead cluster must not keep a bad version on all the others.
    if is_rollback(run, model) {
        return clusters;
    }
    let budgets = health_rules(model).filter_map(|(_, health)| match &health.failure_budget {
        Some(budget) => Some(budget.at_most_of(clusters)),
        None => (health.cluster_deadline.is_some() || health.watch_finished_clusters).then_some(0),
    });
    budgets.min().unwrap_or(0)
}

/// A policy that has finished clusters watched.
pub fn watcher(model: &PlacementModel) -> Option<&str> {
    health_rules(model).find(|(_, health)| health.watch_finished_clusters).map(|(name, _)| name)
}

pub fn tolerates_fleet_changes(model: &PlacementModel) -> bool {
    model.applicable_policies().filter_map(|(_, policy)| policy.fleet_changes).min()
        == Some(FleetChanges::Tolerate)
}

pub fn rolls_back_failed_runs(model: &PlacementModel) -> bool {
    model.applicable_policies().any(|(_, policy)| policy.rolls_back_failed_runs())
}

pub struct Unreadable<'a> {
    pub policy: &'a str,
    first: &'a PolicyFault,
}

impl Unreadable<'_> {
    /// The rest of a sentence about the policy.
    pub fn effect(&self) -> String {
        format!("cannot be understood ({})", self.first.fault)
    }

    pub fn way_out(&self) -> String {
        let repair = match self.first.kind {
            FaultKind::Undecodable => "Upgrade fleetgate, or repair",
            FaultKind::Selector | FaultKind::Malformed => "Repair",
        };
        let policy = Key::default().sibling(self.policy).kubectl_args(Kind::RolloutPolicy);
        format!("{repair} or delete the policy: kubectl edit {policy}")
    }
}

/// No exemption counts, since the policy may not allow it.
pub fn unreadable(model: &PlacementModel) -> Option<Unreadable<'_>> {
    model
        .applicable_policies()
        .find_map(|(policy, spec)| Some(Unreadable { policy, first: spec.faults.first()? }))
}
