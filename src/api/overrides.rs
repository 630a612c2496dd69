//! `ClusterResourceOverride` and `ResourceOverride`, and their snapshots.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::keys::PARENT_OVERRIDE;
use super::{
    ClusterSelector, ClusterTerm, FleetObject, HasMeta, Key, Kind, LabelSelector, Labels, Manifest, Meta,
    Object,
};

/// An override, or a snapshot of one under the snapshot's metadata.
pub type Override = Object<OverrideSpec>;

impl FleetObject for Override {
    const KIND: Kind = Kind::Override;
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OverrideSnapshotSpec {
    pub override_spec: OverrideSpec,
}

/// An override snapshot without its rules.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct OverrideSnapshotMeta {
    pub metadata: Meta,
}

impl HasMeta for OverrideSnapshotMeta {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.metadata
    }
}

impl FleetObject for OverrideSnapshotMeta {
    const KIND: Kind = Kind::OverrideSnapshot;
}

impl Override {
    /// The name and namespace of the override itself, also for a snapshot.
    pub fn own_key(&self) -> Key {
        self.metadata.key().sibling(self.metadata.label(PARENT_OVERRIDE).unwrap_or(&self.metadata.name))
    }

    pub fn rules(&self) -> &[OverrideRule] {
        &self.spec.policy.override_rules
    }

    /// `None` if it is for every placement that has its objects.
    pub fn named_placement(&self) -> Option<Key> {
        let PlacementReference { name, scope } = self.spec.placement.as_ref()?;
        Some(match scope {
            PlacementScope::Namespaced => self.metadata.key().sibling(name),
            PlacementScope::Cluster => Key::parse(name),
        })
    }

    /// KubeFleet's run controller looks for overrides by the placement's bare name, and so misses these.
    pub fn is_missed_by_kubefleets_runs(&self) -> bool {
        self.named_placement().is_some_and(|named| named.namespace.is_some())
    }

    pub fn is_for(&self, placement: &Key) -> bool {
        self.named_placement().is_none_or(|named| named == *placement)
    }

    /// Whether `selector`, one of this override's, takes the object.
    /// A cluster override reaches a namespaced object only through its Namespace.
    pub fn takes(&self, selector: &OverrideSelector, object: &Manifest) -> bool {
        match (self.metadata.namespace.as_deref().unwrap_or_default(), object.namespace()) {
            ("", namespace) if !namespace.is_empty() => selector.is_namespace() && selector.name == namespace,
            (own, namespace) => {
                selector.name == object.name()
                    && own == namespace
                    && selector.kind == object.kind()
                    && (&*selector.group, &*selector.version) == object.group_and_version()
            }
        }
    }

    /// Whether one of its rules is for a cluster with these labels.
    pub fn applies_to(&self, labels: &Labels) -> bool {
        self.rules().iter().any(|rule| rule.matches(labels))
    }

    pub fn reaches(&self, object: &Manifest) -> bool {
        self.spec.resource_selectors.iter().any(|selector| self.takes(selector, object))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverrideSpec {
    pub placement: Option<PlacementReference>,
    #[serde(alias = "clusterResourceSelectors")]
    pub resource_selectors: Vec<OverrideSelector>,
    pub policy: OverridePolicy,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct PlacementReference {
    pub name: String,
    #[serde(default)]
    pub scope: PlacementScope,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum PlacementScope {
    #[default]
    Cluster,
    Namespaced,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverrideSelector {
    pub group: String,
    pub version: String,
    pub kind: String,
    #[serde(default)]
    pub name: String,
    /// The schema of a cluster override has it, and KubeFleet does not support it.
    #[schemars(skip)]
    pub label_selector: Option<LabelSelector>,
}

impl OverrideSelector {
    pub fn is_namespace(&self) -> bool {
        self.group.is_empty() && self.version == "v1" && self.kind == "Namespace"
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverridePolicy {
    pub override_rules: Vec<OverrideRule>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverrideRule {
    /// Absent matches no cluster; without terms it matches all.
    pub cluster_selector: Option<ClusterSelector>,
    #[serde(default)]
    pub override_type: OverrideType,
    #[serde(default, rename = "jsonPatchOverrides")]
    pub patches: Vec<JsonPatch>,
}

impl OverrideRule {
    pub fn terms(&self) -> &[ClusterTerm] {
        self.cluster_selector.as_ref().map_or(&[], |selector| &selector.cluster_selector_terms)
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        let matches = |term: &ClusterTerm| term.label_selector.as_ref().is_some_and(|it| it.matches(labels));
        self.cluster_selector.is_some() && (self.terms().is_empty() || self.terms().iter().any(matches))
    }

    /// What makes Kubernetes refuse its label selectors.
    pub fn selector_faults(&self) -> impl Iterator<Item = String> {
        self.terms().iter().flat_map(|term| &term.label_selector).flat_map(LabelSelector::faults)
    }
}

// `Unknown` is from a newer KubeFleet. Such an override is still released, and only cannot be rendered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum OverrideType {
    #[default]
    #[serde(rename = "JSONPatch")]
    JsonPatch,
    Delete,
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct JsonPatch {
    pub op: PatchOp,
    pub path: String,
    /// Absent and null are the same to KubeFleet.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub value: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PatchOp {
    Add,
    Remove,
    Replace,
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

impl PatchOp {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Remove => "remove",
            Self::Replace => "replace",
            Self::Unknown => "patch",
        }
    }
}
