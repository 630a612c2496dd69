//! `MemberCluster`.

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
