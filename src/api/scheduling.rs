//! A placement's scheduling policy.
//!
//! Lists are optional where the CRD forbids a field by its presence, even when empty.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LabelSelector, MemberCluster, Taint};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SchedulingPolicy {
    pub placement_type: PlacementType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_names: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number_of_clusters: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Affinity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_spread_constraints: Option<Vec<SpreadConstraint>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerations: Option<Vec<Toleration>>,
}

impl SchedulingPolicy {
    pub fn cluster_names(&self) -> &[String] {
        self.cluster_names.as_deref().unwrap_or_default()
    }

    pub fn tolerations(&self) -> &[Toleration] {
        self.tolerations.as_deref().unwrap_or_default()
    }

    fn cluster_affinity(&self) -> Option<&ClusterAffinity> {
        self.affinity.as_ref()?.cluster_affinity.as_ref()
    }

    pub fn required_terms(&self) -> &[ClusterTerm] {
        let required = self.cluster_affinity().and_then(|affinity| affinity.required.as_ref());
        required.map_or(&[], |selector| &selector.cluster_selector_terms)
    }

    pub fn preferences(&self) -> &[Preference] {
        self.cluster_affinity().map_or(&[], |affinity| &affinity.preferred)
    }

    /// Without empty lists, which the hub agent drops when it writes or hashes a policy.
    pub fn canonical(&self) -> Self {
        let mut policy = self.clone();
        policy.cluster_names.take_if(|list| list.is_empty());
        policy.topology_spread_constraints.take_if(|list| list.is_empty());
        policy.tolerations.take_if(|list| list.is_empty());
        policy
    }

    /// As a policy snapshot holds it. The count is an annotation there, so that scaling makes no new one.
    pub fn without_count(&self) -> Self {
        Self { number_of_clusters: None, ..self.canonical() }
    }

    pub fn wanted_clusters(&self) -> Option<usize> {
        match self.placement_type {
            PlacementType::PickAll => None,
            PlacementType::PickN => self.number_of_clusters?.try_into().ok(),
            PlacementType::PickFixed => Some(self.cluster_names().len()),
        }
    }

    /// Whether it filters by what members report, which only the scheduler looks at.
    pub fn reads_properties(&self) -> bool {
        self.required_terms().iter().any(|term| term.property_selector.is_some())
    }

    /// Whether labels, taints and names let the scheduler pick `cluster`. Properties are not looked at.
    pub fn admits(&self, cluster: &MemberCluster) -> bool {
        if self.placement_type == PlacementType::PickFixed {
            return self.cluster_names().contains(&cluster.metadata.name);
        }
        let terms = self.required_terms();
        let matches = |term: &ClusterTerm| {
            term.label_selector.as_ref().is_none_or(|s| s.matches(&cluster.metadata.labels))
        };
        let tolerated = |taint| self.tolerations().iter().any(|toleration| toleration.tolerates(taint));
        (terms.is_empty() || terms.iter().any(matches)) && cluster.spec.taints.iter().all(tolerated)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum PlacementType {
    #[default]
    PickAll,
    PickN,
    PickFixed,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Affinity {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_affinity: Option<ClusterAffinity>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ClusterAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required: Option<ClusterSelector>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preferred: Vec<Preference>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSelector {
    pub cluster_selector_terms: Vec<ClusterTerm>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Preference {
    pub weight: i64,
    pub preference: ClusterTerm,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterTerm {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub property_selector: Option<PropertySelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub property_sorter: Option<PropertySorter>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PropertySelector {
    pub match_expressions: Vec<PropertyRequirement>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct PropertyRequirement {
    pub name: String,
    /// The CRDs have no enum here, so a stored object may hold anything.
    pub operator: String,
    pub values: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PropertySorter {
    pub name: String,
    pub sort_order: SortOrder,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum SortOrder {
    Ascending,
    Descending,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpreadConstraint {
    pub topology_key: String,
    #[serde(default = "default_skew")]
    pub max_skew: i64,
    #[serde(default)]
    pub when_unsatisfiable: WhenUnsatisfiable,
}

fn default_skew() -> i64 {
    1
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum WhenUnsatisfiable {
    #[default]
    DoNotSchedule,
    ScheduleAnyway,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Toleration {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub key: String,
    pub operator: TolerationOperator,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<TaintEffect>,
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        match self.operator {
            TolerationOperator::Exists => self.key.is_empty() || self.key == taint.key,
            TolerationOperator::Equal => self.key == taint.key && self.value == taint.value,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
pub enum TolerationOperator {
    #[default]
    Equal,
    Exists,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
pub enum TaintEffect {
    NoSchedule,
}
