//! Policy snapshots and resource snapshots.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::names::sha256_hex;
use super::{ConditionStatus, FleetObject, HasMeta, Kind, Meta, Object, SchedulingPolicy, keys};

pub const SCHEDULED: &str = "Scheduled";

pub type PolicySnapshot = Object<PolicySnapshotSpec, ConditionStatus>;

impl FleetObject for PolicySnapshot {
    const KIND: Kind = Kind::PolicySnapshot;

    fn placement_name(&self) -> Option<&str> {
        Some(self.metadata.parent_placement())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicySnapshotSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<SchedulingPolicy>,
    pub policy_hash: String,
}

/// A resource snapshot without its content, which is large and may hold Secrets.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Stored")]
pub struct ResourceSnapshot {
    /// Without the two entries below, so that the cache can share its labels and annotations with others.
    pub metadata: Meta,
    placement: String,
    hash: String,
}

#[derive(Deserialize)]
struct Stored {
    metadata: Meta,
}

impl From<Stored> for ResourceSnapshot {
    fn from(Stored { metadata }: Stored) -> Self {
        metadata.into()
    }
}

impl From<Meta> for ResourceSnapshot {
    fn from(mut metadata: Meta) -> Self {
        let placement = metadata.labels.remove(keys::PARENT_PLACEMENT).unwrap_or_default();
        let hash = metadata.annotations.remove(keys::RESOURCE_HASH).unwrap_or_default();
        Self { metadata, placement, hash }
    }
}

impl HasMeta for ResourceSnapshot {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.metadata
    }
}

impl FleetObject for ResourceSnapshot {
    const KIND: Kind = Kind::ResourceSnapshot;

    fn placement_name(&self) -> Option<&str> {
        Some(&self.placement)
    }
}

impl ResourceSnapshot {
    pub fn index(&self) -> Option<u64> {
        parse_index(self.metadata.label(keys::RESOURCE_INDEX)?)
    }

    /// Only the master of a split snapshot has the hash.
    pub fn hash(&self) -> Option<&str> {
        Some(self.hash.as_str()).filter(|hash| !hash.is_empty())
    }

    /// Whether the master's hash is that of no object.
    pub fn is_empty(&self) -> bool {
        static NOTHING: LazyLock<String> = LazyLock::new(|| sha256_hex(br#"{"selectedResources":[]}"#));
        self.hash() == Some(&NOTHING)
    }

    /// How many objects the snapshot is split into, the master included.
    pub fn part_count(&self) -> usize {
        self.metadata.annotation(keys::NUMBER_OF_SNAPSHOTS).and_then(|count| count.parse().ok()).unwrap_or(1)
    }
}

/// Snapshots are looked up by the text of their index, so only the plain spelling of a number is one.
pub fn parse_index(text: &str) -> Option<u64> {
    let index: i64 = text.parse().ok()?;
    u64::try_from(index).ok().filter(|index| index.to_string() == text)
}

pub fn master_name(placement: &str, index: impl std::fmt::Display) -> String {
    format!("{placement}-{index}-snapshot")
}

/// Part 0 is the master.
pub fn part_name(placement: &str, index: u64, part: usize) -> String {
    part.checked_sub(1)
        .map_or_else(|| master_name(placement, index), |subindex| format!("{placement}-{index}-{subindex}"))
}

/// The index in `<placement>-<index>-snapshot`.
pub fn index_in_master_name(placement: &str, name: &str) -> Option<u64> {
    index_in_policy_name(placement, name.strip_suffix("-snapshot")?)
}

/// The index in `<placement>-<index>`.
pub fn index_in_policy_name(placement: &str, name: &str) -> Option<u64> {
    parse_index(name.strip_prefix(placement)?.strip_prefix('-')?)
}
