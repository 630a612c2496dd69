//! What each binding of a placement needs, and what besides the budget keeps it from that.

use std::collections::HashMap;
use std::fmt;

use jiff::Timestamp;

use super::budget::{Move, Slot};
use super::health::Health;
use crate::api::{Binding, BindingState, Placement};
use crate::model::PlacementModel;
use crate::model::policy::freeze::Exempt;
use crate::text::quoted;

pub struct SurveyedBinding<'a> {
    pub binding: &'a Binding,
    pub slot: Slot,
    /// Why the binding may not move whatever the budget.
    pub hindrance: Option<Hindrance<'a>>,
    pub lacks_apply_strategy: bool,
    /// It is behind, and in maintenance. That holds up no other cluster.
    pub is_passed_over: bool,
}

#[derive(Clone, Copy)]
pub enum Hindrance<'a> {
    Left,
    Shared,
    /// With the policy that requires an approval before the cluster.
    Protected(&'a str),
    Frozen,
}

impl fmt::Display for Hindrance<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Left => f.write_str("the cluster has left the fleet"),
            Self::Shared => f.write_str("another binding of this placement is still on the cluster"),
            Self::Frozen => f.write_str("a policy freezes the cluster"),
            Self::Protected(policy) => {
                write!(f, "policy {} requires an approval before the cluster", quoted(policy))
            }
        }
    }
}

/// What the loop and a person's view each find out in their own way.
pub struct BindingFacts {
    pub is_member: bool,
    /// It lacks the latest snapshot, or the latest overrides.
    pub is_behind: bool,
    pub health: Health,
}

impl<'a> SurveyedBinding<'a> {
    pub fn cluster(&self) -> &'a str {
        &self.binding.spec.target_cluster
    }

    pub fn is_frozen(&self) -> bool {
        matches!(self.hindrance, Some(Hindrance::Frozen))
    }

    pub fn protector(&self) -> Option<&'a str> {
        if let Some(Hindrance::Protected(policy)) = self.hindrance { Some(policy) } else { None }
    }
}

pub fn survey<'a>(
    placement: &Placement,
    model: &'a PlacementModel,
    now: Timestamp,
    facts_of: impl Fn(&Binding) -> BindingFacts,
) -> Vec<SurveyedBinding<'a>> {
    let mut per_cluster: HashMap<&str, usize> = HashMap::new();
    for binding in model.bindings.iter() {
        *per_cluster.entry(&binding.spec.target_cluster).or_default() += 1;
    }
    let freezes = model.policy().freezes(&Exempt::default(), now);
    // A freeze of all clusters halts the update as a whole.
    let is_halted = freezes.of_all_clusters().is_some();
    let mut surveyed = Vec::new();
    for binding in model.bindings.iter() {
        let spec = &binding.spec;
        let is_deleting = binding.metadata.is_deleting();
        let BindingFacts { is_member, is_behind, health } = facts_of(binding);
        let is_in_maintenance = model.maintenance(&spec.target_cluster).is_some();
        let need = match spec.state {
            _ if is_deleting || is_in_maintenance => Move::Nothing,
            BindingState::Unscheduled => Move::Remove,
            BindingState::Scheduled if is_behind => Move::Bind,
            BindingState::Bound if is_behind => Move::Update,
            _ => Move::Nothing,
        };
        let is_shared = per_cluster.get(&*spec.target_cluster) > Some(&1);
        let has_workload = is_member && !is_in_maintenance && !spec.resource_snapshot_name.is_empty();
        let lacks_apply_strategy = !is_deleting
            && !is_in_maintenance
            && spec.apply_strategy != Some(placement.spec.apply_strategy());
        let would_touch =
            need == Move::Bind || (has_workload && (need != Move::Nothing || lacks_apply_strategy));
        let protector = || model.policy().protector(model.member(&spec.target_cluster)?);
        let hindrance = match need {
            _ if would_touch && let Some(policy) = protector() => Some(Hindrance::Protected(policy)),
            _ if (need != Move::Nothing || lacks_apply_strategy)
                && !is_halted
                && freezes.is_frozen(&spec.target_cluster) =>
            {
                Some(Hindrance::Frozen)
            }
            Move::Nothing | Move::Remove => None,
            _ if !is_member => Some(Hindrance::Left),
            _ if is_shared => Some(Hindrance::Shared),
            _ => None,
        };
        let need = if hindrance.is_some() { Move::Nothing } else { need };
        let slot = Slot {
            need,
            health: has_workload.then_some(health),
            is_deleting: is_deleting && !is_in_maintenance,
        };
        let is_passed_over = is_in_maintenance && is_behind;
        surveyed.push(SurveyedBinding { binding, slot, hindrance, lacks_apply_strategy, is_passed_over });
    }
    surveyed
}
