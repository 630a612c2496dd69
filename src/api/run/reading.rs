//! Reads a stored run whatever it holds. One from a newer KubeFleet must still count, show and stop.

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::spec::{RunSpec, RunState};
use super::status::RunStatus;
use crate::api::condition::Conditions;
use crate::api::fault::decode_part;

pub(super) fn spec<'de, D: Deserializer<'de>>(deserializer: D) -> Result<RunSpec, D::Error> {
    let raw = Box::<RawValue>::deserialize(deserializer)?;
    Ok(decode_part(raw.get(), "spec").unwrap_or_else(|fault| {
        let spec = loose(&raw);
        RunSpec {
            placement_name: text(&spec["placementName"]),
            strategy_name: text(&spec["stagedRolloutStrategyName"]),
            resource_snapshot_index: text(&spec["resourceSnapshotIndex"]),
            state: RunState::deserialize(&spec["state"]).unwrap_or(RunState::Run),
            fault: Some(fault.into()),
        }
    }))
}

pub(super) fn status<'de, D: Deserializer<'de>>(deserializer: D) -> Result<RunStatus, D::Error> {
    let raw = Box::<RawValue>::deserialize(deserializer)?;
    Ok(decode_part(raw.get(), "status").unwrap_or_else(|fault| {
        let status = loose(&raw);
        RunStatus {
            resource_snapshot_index_used: text(&status["resourceSnapshotIndexUsed"]),
            conditions: Conditions::deserialize(&status["conditions"]).unwrap_or_default(),
            fault: Some(fault.into()),
            ..RunStatus::default()
        }
    }))
}

fn loose(raw: &RawValue) -> Value {
    serde_json::from_str(raw.get()).unwrap_or_default()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
