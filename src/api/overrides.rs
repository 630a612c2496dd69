//! Overrides and their snapshots: whom an override is for, not what it does.

use serde::Deserialize;
use serde_json::Value;

use super::{ClusterSelector, Object};

/// The spec is kept whole, to tell whether a snapshot is of it.
pub type Override = Object<Value>;
pub type OverrideSnapshot = Object<OverrideSnapshotSpec>;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct OverrideSnapshotSpec {
    pub override_spec: OverrideSpec,
    pub whole: Value,
}

impl TryFrom<Value> for OverrideSnapshotSpec {
    type Error = serde_json::Error;

    fn try_from(spec: Value) -> Result<Self, Self::Error> {
        let whole = spec["overrideSpec"].clone();
        Ok(Self { override_spec: OverrideSpec::deserialize(&whole)?, whole })
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OverrideSpec {
    pub placement: Option<PlacementReference>,
    #[serde(default, alias = "clusterResourceSelectors")]
    pub resource_selectors: Vec<ObjectName>,
    #[serde(default)]
    pub policy: OverridePolicy,
}

#[derive(Clone, Debug, Deserialize)]
pub struct PlacementReference {
    pub name: String,
    #[serde(default)]
    pub scope: PlacementScope,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum PlacementScope {
    #[default]
    Cluster,
    Namespaced,
}

/// An object, within whatever namespace is understood.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct ObjectName {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OverridePolicy {
    pub override_rules: Vec<OverrideRule>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OverrideRule {
    /// Absent matches no cluster; without terms it matches all.
    pub cluster_selector: Option<ClusterSelector>,
}
