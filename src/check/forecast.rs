//! The schedule of a placement that the scheduler has not seen, where it follows from the clusters alone.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};

use jiff::Timestamp;

use crate::api::{
    Binding, BindingState, PlacementType, PolicySnapshot, SCHEDULED, SchedulingPolicy, Stamp, Truth, keys,
};
use crate::model::{PlacementModel, PlacementObjects};

/// The clusters that the placement's policy could select; all of them if the placement is unknown.
pub fn eligible(model: &PlacementModel) -> BTreeSet<&str> {
    let policy = model.placement().map(|placement| placement.spec.effective_policy());
    let admitted = model.clusters.iter().filter(|cluster| {
        !cluster.metadata.is_deleting() && policy.as_ref().is_none_or(|policy| policy.admits(cluster))
    });
    admitted.map(|cluster| cluster.metadata.name.as_str()).collect()
}

/// It does not if that takes a choice, or properties that members report.
pub fn follows_from_policy(model: &PlacementModel) -> bool {
    let policy = model.placement().map(|placement| placement.spec.effective_policy());
    policy.is_some_and(|policy| policy.placement_type != PlacementType::PickN && !policy.reads_properties())
}

/// Recent forecasts for placements without bindings. Many share a policy, and each takes a binding per cluster.
#[derive(Default)]
pub struct Forecasts(RefCell<VecDeque<(SchedulingPolicy, PlacementModel)>>);

const FORECASTS_KEPT: usize = 32;

impl Forecasts {
    /// The model once its policy is scheduled.
    pub fn of_policy(&self, model: &PlacementModel) -> Option<PlacementModel> {
        if !follows_from_policy(model) {
            return None;
        }
        let policy = model.placement()?.spec.effective_policy();
        if !model.bindings.is_empty() {
            return Some(scheduled(model, &eligible(model)));
        }
        let mut kept = self.0.borrow_mut();
        if let Some((_, like)) =
            kept.iter().find(|(its, like)| its == policy && like.clusters.is_same(&model.clusters))
        {
            let policy_snapshots = like.policy_snapshots.clone();
            let bindings = like.bindings.clone();
            return Some(PlacementModel::from(PlacementObjects {
                policy_snapshots,
                bindings,
                ..PlacementObjects::clone(model)
            }));
        }
        let forecast = scheduled(model, &eligible(model));
        kept.push_front((policy.clone(), forecast.clone()));
        kept.truncate(FORECASTS_KEPT);
        Some(forecast)
    }
}

/// The model as its bindings show it, as far as their clusters are known.
pub fn from_bindings(model: &PlacementModel) -> PlacementModel {
    let selected = model
        .deployed()
        .selected()
        .map(|(cluster, _)| cluster)
        .filter(|name| model.clusters.get(name).is_some());
    scheduled(model, &selected.collect())
}

/// Writes what the scheduler would, so that the planner needs no second way in.
fn scheduled(model: &PlacementModel, selected: &BTreeSet<&str>) -> PlacementModel {
    let mut snapshot = PolicySnapshot::default();
    *snapshot.metadata.labels = [(keys::IS_LATEST_SNAPSHOT, "true"), (keys::POLICY_INDEX, "0")]
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .into();
    let stamp = Stamp { generation: 0, now: Timestamp::UNIX_EPOCH };
    snapshot.status.conditions.set(stamp.condition(SCHEDULED, Truth::True, "Forecast", ""));

    let mut bindings = Vec::new();
    let mut unbound = selected.clone();
    for mut binding in model.bindings.iter().filter(|binding| !binding.metadata.is_deleting()).cloned() {
        let is_kept = unbound.remove(binding.spec.target_cluster.as_str());
        binding.spec.state = if is_kept { BindingState::Bound } else { BindingState::Unscheduled };
        binding.spec.scheduling_policy_snapshot_name = snapshot.metadata.name.as_str().into();
        bindings.push(binding);
    }
    for cluster in unbound {
        let mut binding = Binding::default();
        binding.metadata.name = format!("forecast/{cluster}");
        binding.spec.target_cluster = cluster.into();
        bindings.push(binding);
    }
    let policy_snapshots = [snapshot].into_iter().collect();
    PlacementModel::from(PlacementObjects {
        policy_snapshots,
        bindings: bindings.into_iter().collect(),
        ..PlacementObjects::clone(model)
    })
}
