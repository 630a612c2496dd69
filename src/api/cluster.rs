//! `MemberCluster` and `ClusterResourcePlacementEviction`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FleetObject, Kind, Object};

pub type MemberCluster = Object<MemberClusterSpec>;

impl FleetObject for MemberCluster {
    const KIND: Kind = Kind::MemberCluster;
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct MemberClusterSpec {
    #[serde(default)]
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Taint {
    pub key: String,
    #[serde(default)]
    pub value: String,
}

pub type Eviction = Object<EvictionSpec>;

impl FleetObject for Eviction {
    const KIND: Kind = Kind::Eviction;

    fn placement_name(&self) -> Option<&str> {
        Some(&self.spec.placement_name)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EvictionSpec {
    pub placement_name: String,
    pub cluster_name: String,
}
