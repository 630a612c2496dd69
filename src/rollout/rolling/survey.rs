//! What each binding of a placement needs, and what besides the budget keeps it from that.

use std::collections::HashMap;

use super::Release;
use super::budget::{Need, Slot};
use super::health::Health;
use crate::api::binding::{Binding, BindingState, Overrides};
use crate::api::snapshot::master_name;
use crate::fleet::Fleet;
use crate::rollout::overrides;

pub(super) struct SurveyedBinding<'a> {
    pub binding: &'a Binding,
    pub slot: Slot,
    pub overrides: Overrides,
    /// Why the binding may not move whatever the budget.
    pub obstacle: Option<&'static str>,
}

impl<'a> SurveyedBinding<'a> {
    pub fn cluster(&self) -> &'a str {
        &self.binding.spec.target_cluster
    }
}

pub(super) fn survey<'a>(
    fleet: &'a Fleet,
    release: Option<&Release>,
    health: impl Fn(&Binding) -> Health,
) -> Vec<SurveyedBinding<'a>> {
    let snapshot = release.map(|release| master_name(&fleet.key.name, release.index));
    let mut per_cluster: HashMap<&str, usize> = HashMap::new();
    fleet
        .bindings
        .iter()
        .for_each(|binding| *per_cluster.entry(&binding.spec.target_cluster).or_default() += 1);
    let seat = |binding: &'a Binding| {
        let (spec, is_deleting) = (&binding.spec, binding.metadata.is_deleting());
        let member = fleet.clusters.get(&spec.target_cluster).filter(|member| !member.metadata.is_deleting());
        let overrides = release
            .zip(member)
            .map(|(release, member)| overrides::for_cluster(&release.overrides, &member.metadata.labels))
            .unwrap_or_default();
        let is_behind = snapshot
            .as_ref()
            .is_some_and(|snapshot| spec.resource_snapshot_name != *snapshot || *spec.overrides != overrides);
        let need = match spec.state {
            _ if is_deleting => Need::Nothing,
            BindingState::Unscheduled => Need::Remove,
            BindingState::Scheduled if is_behind => Need::Bind,
            BindingState::Bound if is_behind => Need::Update,
            _ => Need::Nothing,
        };
        let obstacle = match need {
            Need::Nothing | Need::Remove => None,
            _ if member.is_none() => Some("the cluster has left the fleet"),
            _ if per_cluster.get(&*spec.target_cluster) > Some(&1) => {
                Some("another binding of this placement is still on the cluster")
            }
            _ => None,
        };
        let has_workload = member.is_some() && !spec.resource_snapshot_name.is_empty();
        let slot = Slot {
            need: if obstacle.is_some() { Need::Nothing } else { need },
            health: has_workload.then(|| health(binding)),
            is_deleting,
        };
        SurveyedBinding { binding, slot, overrides, obstacle }
    };
    fleet.bindings.iter().map(seat).collect()
}
