//! `ClusterResourcePlacementEviction` and `ClusterResourcePlacementDisruptionBudget`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FleetObject, IntOrPercent, Kind, Object};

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

/// It is for the placement of its own name.
pub type Budget = Object<BudgetSpec>;

impl FleetObject for Budget {
    const KIND: Kind = Kind::Budget;

    fn placement_name(&self) -> Option<&str> {
        Some(&self.metadata.name)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BudgetSpec {
    pub max_unavailable: Option<IntOrPercent>,
    pub min_available: Option<IntOrPercent>,
}
