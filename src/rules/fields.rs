//! The fields of a run that findings point at.

pub const PLACEMENT: &str = "spec.placementName";
pub const STRATEGY: &str = "spec.stagedRolloutStrategyName";
pub const INDEX: &str = "spec.resourceSnapshotIndex";
pub const STATE: &str = "spec.state";

pub fn annotation(key: &str) -> String {
    format!("metadata.annotations[{key}]")
}
