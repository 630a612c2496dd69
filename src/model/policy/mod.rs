//! What the policies that bind a placement come to together. The strictest setting wins.

pub mod approvals;
pub mod freeze;
pub mod tally;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::named::Named;
use super::placement::PlacementModel;
use crate::api::{
    FaultKind, FleetChanges, HealthRules, Key, Kind, MemberCluster, PolicyFault, RolloutPolicy,
    RolloutPolicySpec,
};

#[derive(Clone, Copy)]
pub struct Policy<'a> {
    policies: &'a [Arc<RolloutPolicy>],
    /// Policies protect clusters by their labels.
    clusters: &'a Named<MemberCluster>,
}

impl PlacementModel {
    pub fn policy(&self) -> Policy<'_> {
        Policy { policies: self.binding_policies(), clusters: &self.clusters }
    }
}

impl<'a> Policy<'a> {
    /// Each policy that binds the placement, with its name.
    pub fn each(self) -> impl Iterator<Item = (&'a str, &'a RolloutPolicySpec)> {
        self.policies.iter().map(|policy| (policy.metadata.name.as_str(), &policy.spec))
    }

    /// What one of the policies would ask if it were the only one.
    pub fn only(self, name: &str) -> Self {
        let policy = self.policies.iter().find(|policy| policy.metadata.name == name);
        Self { policies: policy.map_or(&[], std::slice::from_ref), ..self }
    }

    /// When any of the policies was last written.
    pub fn last_edit(self) -> Option<Timestamp> {
        self.policies.iter().filter_map(|policy| policy.metadata.last_write()).max()
    }

    /// A policy that cannot be understood may ask anything, so nothing moves under it. No exemption counts,
    /// since the policy may not allow it.
    pub fn unreadable(self) -> Option<Unreadable<'a>> {
        self.each().find_map(|(policy, spec)| Some(Unreadable { policy, first: spec.faults.first()? }))
    }

    pub fn requires_approval(self) -> bool {
        self.each().any(|(_, spec)| spec.requires_approval())
    }

    pub fn has_checks(self) -> bool {
        self.each().any(|(_, spec)| !spec.checks.is_empty())
    }

    pub fn has_freeze(self) -> bool {
        self.each().any(|(_, spec)| spec.freeze.is_some())
    }

    pub fn freezes_some_clusters(self) -> bool {
        self.each().any(|(_, spec)| spec.freeze.as_ref().is_some_and(|freeze| freeze.clusters.is_some()))
    }

    /// The longest that any policy names for this kind of run.
    pub fn retention(self, has_succeeded: bool) -> Option<SignedDuration> {
        let retentions = self.each().filter_map(|(_, spec)| spec.retention.as_ref());
        retentions
            .filter_map(|it| if has_succeeded { &it.succeeded } else { &it.superseded }.as_ref()?.parse())
            .max()
    }

    /// A policy under which one person could both make a change and approve its automatic run, although the
    /// policy wants two.
    pub fn needs_known_starter(self) -> Option<&'a str> {
        self.approval_rules()
            .find(|(_, entry)| !entry.allow_starter && entry.count() < 2)
            .map(|(policy, _)| policy)
    }

    pub fn notifies(self) -> bool {
        self.each().any(|(_, spec)| !spec.notify.is_empty())
    }

    fn health_rules(self) -> impl Iterator<Item = (&'a str, &'a HealthRules)> {
        self.each().filter_map(|(name, spec)| Some((name, spec.health.as_ref()?)))
    }

    /// With the policy that sets it.
    pub fn cluster_deadline(self) -> Option<(SignedDuration, &'a str)> {
        self.health_rules()
            .filter_map(|(name, health)| Some((health.cluster_deadline.as_ref()?.signed()?, name)))
            .min()
    }

    /// For a stage of this many clusters. A policy that counts failures and sets no budget allows none.
    pub(super) fn failure_budget(self, clusters: usize) -> usize {
        let budgets = self.health_rules().filter_map(|(_, health)| match &health.failure_budget {
            Some(budget) => Some(budget.at_most_of(clusters)),
            None if health.cluster_deadline.is_some() || health.watch_finished_clusters => Some(0),
            None => None,
        });
        budgets.min().unwrap_or(0)
    }

    /// The name of a policy that has finished clusters watched.
    pub fn watcher(self) -> Option<&'a str> {
        self.health_rules().find(|(_, health)| health.watch_finished_clusters).map(|(name, _)| name)
    }

    pub fn tolerates_fleet_changes(self) -> bool {
        self.each().filter_map(|(_, spec)| spec.fleet_changes).min() == Some(FleetChanges::Tolerate)
    }

    pub fn rolls_back_failed_runs(self) -> bool {
        self.each().any(|(_, spec)| spec.rolls_back_failed_runs())
    }

    /// Whether a run that only restores a release may skip gates. Some policy must say so, and none otherwise.
    pub fn lets_restores_skip_gates(self) -> bool {
        let mut rules = self.each().filter_map(|(_, spec)| spec.rollback.as_ref()).peekable();
        rules.peek().is_some() && rules.all(|rollback| rollback.skip_gates)
    }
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
