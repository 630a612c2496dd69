//! What each binding of a placement needs, and what besides the budget keeps it from that.

use std::collections::HashMap;

use super::budget::{Move, Slot};
use super::health::Health;
use crate::api::{Binding, BindingState};
use crate::fleet::Fleet;

pub struct SurveyedBinding<'a> {
    pub binding: &'a Binding,
    pub slot: Slot,
    /// Why the binding may not move whatever the budget.
    pub hindrance: Option<&'static str>,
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
}

pub fn survey(fleet: &Fleet, facts_of: impl Fn(&Binding) -> BindingFacts) -> Vec<SurveyedBinding<'_>> {
    let mut per_cluster: HashMap<&str, usize> = HashMap::new();
    for binding in fleet.bindings.iter() {
        *per_cluster.entry(&binding.spec.target_cluster).or_default() += 1;
    }
    let mut surveyed = Vec::new();
    for binding in fleet.bindings.iter() {
        let (spec, is_deleting) = (&binding.spec, binding.metadata.is_deleting());
        let BindingFacts { is_member, is_behind, health } = facts_of(binding);
        let need = match spec.state {
            _ if is_deleting => Move::Nothing,
            BindingState::Unscheduled => Move::Remove,
            BindingState::Scheduled if is_behind => Move::Bind,
            BindingState::Bound if is_behind => Move::Update,
            _ => Move::Nothing,
        };
        let is_shared = per_cluster.get(&*spec.target_cluster) > Some(&1);
        let hindrance = match need {
            Move::Nothing | Move::Remove => None,
            _ if !is_member => Some("the cluster has left the fleet"),
            _ if is_shared => Some("another binding of this placement is still on the cluster"),
            _ => None,
        };
        let has_workload = is_member && !spec.resource_snapshot_name.is_empty();
        let need = if hindrance.is_some() { Move::Nothing } else { need };
        let slot = Slot { need, health: has_workload.then_some(health), is_deleting };
        surveyed.push(SurveyedBinding { binding, slot, hindrance });
    }
    surveyed
}
