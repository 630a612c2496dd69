//! `ClusterResourceBinding` and `ResourceBinding`.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::{
    ApplyStrategy, Condition, Conditions, FleetObject, Kind, Object, Shared, Text, Truth,
    index_in_master_name,
};
use super::{Key, Meta};
use crate::text::both_ends;

pub const ROLLOUT_STARTED: &str = "RolloutStarted";
pub const OVERRIDDEN: &str = "Overridden";
pub const WORK_SYNCHRONIZED: &str = "WorkSynchronized";
pub const APPLIED: &str = "Applied";
pub const AVAILABLE: &str = "Available";
pub const DIFF_REPORTED: &str = "DiffReported";

/// The conditions that report on a binding's content, in the order that it passes them.
pub const OUTCOMES: [&str; 5] = [OVERRIDDEN, WORK_SYNCHRONIZED, APPLIED, AVAILABLE, DIFF_REPORTED];

/// How much of a placement's name, and of a cluster's, the scheduler puts into a binding's name.
pub const PLACEMENT_NAME_PREFIX: usize = 26;
pub const CLUSTER_NAME_PREFIX: usize = 27;

pub type Binding = Object<BindingSpec, BindingStatus>;

// With an `Arc`'s two counts, this fills one of the allocator's size classes. The next is 64 bytes larger.
const _: () = assert!(size_of::<Binding>() <= 304);

impl FleetObject for Binding {
    const KIND: Kind = Kind::Binding;

    fn placement_name(&self) -> Option<&str> {
        Some(self.metadata.parent_placement())
    }
}

impl Binding {
    pub fn is_unscheduled(&self) -> bool {
        self.spec.state == BindingState::Unscheduled
    }

    /// The scheduler wants this cluster, and the binding is not on its way out.
    pub fn is_selected(&self) -> bool {
        !self.is_unscheduled() && !self.metadata.is_deleting()
    }

    /// `None` until it is bound.
    pub fn snapshot_index(&self) -> Option<u64> {
        index_in_master_name(self.metadata.parent_placement(), &self.spec.resource_snapshot_name)
    }

    /// Whether the condition is true of the current spec.
    pub fn reports(&self, condition: &str) -> bool {
        self.status.conditions.is_fresh_and_true(condition, self.metadata.generation)
    }

    /// The member has reported success for the binding's current spec.
    pub fn is_done(&self) -> bool {
        self.reports(AVAILABLE) || self.reports(DIFF_REPORTED)
    }

    fn failing(&self, condition: &str) -> Option<&Condition> {
        let reported = self.status.conditions.fresh(condition, self.metadata.generation);
        // KubeFleet gives work in progress a failure's status and reason; only the message tells them apart.
        let is_in_progress = |reported: &Condition| {
            reported.reason.ends_with("InProgress") || reported.message.contains("has not yet completed")
        };
        reported.filter(|reported| reported.status == Truth::False && !is_in_progress(reported))
    }

    /// Why the current spec has not succeeded, in the member's own words where it has given any.
    pub fn trouble(&self) -> Option<String> {
        self.trouble_in_full().map(|text| both_ends(&text, 300))
    }

    /// Everything is applied, and something is not available yet. A workload that is starting looks like
    /// this.
    pub fn is_starting(&self) -> bool {
        OUTCOMES.into_iter().find(|name| self.failing(name).is_some()) == Some(AVAILABLE)
    }

    pub fn started_at(&self) -> Option<Timestamp> {
        Some(self.status.conditions.get(ROLLOUT_STARTED)?.last_transition_time())
    }

    pub fn trouble_in_full(&self) -> Option<String> {
        let failing = OUTCOMES.into_iter().find_map(|name| self.failing(name))?;
        let objects = &self.status.failed_placements;
        if objects.is_empty() || ![APPLIED, AVAILABLE].contains(&&*failing.name) {
            return Some(failing.message.to_string());
        }
        Some(objects.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))
    }

    /// When the work generator gave up because it did not find the resource snapshot.
    pub fn missed_snapshot(&self) -> Option<Timestamp> {
        let failing = self.failing(OVERRIDDEN)?;
        failing.message.contains("resource snapshot is not found").then(|| failing.last_transition_time())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingSpec {
    #[schemars(with = "String")]
    pub state: BindingState,
    #[schemars(with = "String")]
    pub target_cluster: Text,
    #[schemars(with = "String")]
    pub scheduling_policy_snapshot_name: Text,
    pub cluster_decision: ClusterDecision,
    #[schemars(with = "String")]
    pub resource_snapshot_name: Text,
    #[serde(flatten)]
    pub overrides: Shared<Overrides>,
    #[serde(default, deserialize_with = "if_known", skip_serializing_if = "Option::is_none")]
    pub apply_strategy: Option<ApplyStrategy>,
}

/// A strategy from a newer KubeFleet only makes the binding out of sync. If it hid the binding, a run would
/// be planned, and succeed, without that cluster.
fn if_known<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<ApplyStrategy>, D::Error> {
    Ok(serde_json::from_str(Box::<RawValue>::deserialize(deserializer)?.get()).ok())
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum BindingState {
    #[default]
    Scheduled,
    Bound,
    Unscheduled,
    /// The CRDs have no enum here, so a stored binding may hold anything.
    #[serde(untagged)]
    Other(Text),
}

impl BindingState {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Scheduled => "Scheduled",
            Self::Bound => "Bound",
            Self::Unscheduled => "Unscheduled",
            Self::Other(text) => text,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterDecision {
    #[schemars(with = "String")]
    pub cluster_name: Text,
    pub selected: bool,
    #[schemars(with = "String")]
    pub reason: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_score: Option<Shared<ClusterScore>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterScore {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affinity_score: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_score: Option<i64>,
}

/// The override snapshots that apply to one cluster, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
pub struct Overrides {
    #[serde(default, rename = "clusterResourceOverrideSnapshots", skip_serializing_if = "Vec::is_empty")]
    pub cluster: Vec<String>,
    #[serde(default, rename = "resourceOverrideSnapshots", skip_serializing_if = "Vec::is_empty")]
    pub namespaced: Vec<NamespacedName>,
}

impl Overrides {
    pub fn has(&self, snapshot: &Meta) -> bool {
        match &snapshot.namespace {
            Some(namespace) => {
                self.namespaced.iter().any(|it| it.name == snapshot.name && it.namespace == *namespace)
            }
            None => self.cluster.contains(&snapshot.name),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = Key> {
        let cluster = self.cluster.iter().map(|name| Key { namespace: None, name: name.clone() });
        let key = |it: &NamespacedName| Key { namespace: Some(it.namespace.clone()), name: it.name.clone() };
        cluster.chain(self.namespaced.iter().map(key))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
pub struct NamespacedName {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BindingStatus {
    pub conditions: Conditions,
    pub failed_placements: Shared<Vec<FailedResource>>,
}

/// An object that the member could not apply, or that is not available there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct FailedResource {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub condition: ResourceCondition,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct ResourceCondition {
    pub message: String,
}

impl fmt::Display for FailedResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        // An error may quote the value that was refused, and this goes into notices and Events.
        let cause = if self.kind == "Secret" {
            "its binding's status has the cause"
        } else {
            &self.condition.message
        };
        write!(f, "{} {}{separator}{}: {cause}", self.kind, self.namespace, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_members_error_is_repeated_unless_it_is_about_a_secret() {
        let told = |kind: &str| {
            let condition = ResourceCondition { message: "invalid value hunter2".into() };
            FailedResource { kind: kind.into(), namespace: "shop".into(), name: "db".into(), condition }
                .to_string()
        };
        assert_eq!(told("ConfigMap"), "ConfigMap shop/db: invalid value hunter2");
        assert_eq!(told("Secret"), "Secret shop/db: its binding's status has the cause");
    }
}
