//! What a person asks of a run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::fault::Fault;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunSpec {
    pub placement_name: String,
    #[serde(rename = "stagedRolloutStrategyName")]
    pub strategy_name: String,
    /// Absent and empty are the same: the hub agent writes the one as the other.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub resource_snapshot_index: String,
    #[serde(default)]
    pub state: RunState,
    /// A state that is not known is taken for `Run`, since clusters may move in it.
    #[serde(skip)]
    pub fault: Option<Box<Fault>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum RunState {
    #[default]
    Initialize,
    Run,
    Stop,
}
