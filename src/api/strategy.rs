//! `ClusterStagedUpdateStrategy` and `StagedUpdateStrategy`.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::duration::WaitTime;
use super::{FleetObject, IntOrPercent, Kind, LabelSelector, Object};
use crate::text::listed_names;

pub type Strategy = Object<StrategySpec>;

impl FleetObject for Strategy {
    const KIND: Kind = Kind::Strategy;
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct StrategySpec {
    pub stages: Vec<Stage>,
    #[serde(flatten, skip_serializing)]
    #[schemars(skip)]
    pub unknown: UnknownFields,
}

/// Those that a newer KubeFleet has added.
pub type UnknownFields = BTreeMap<String, Value>;

impl StrategySpec {
    /// Why our loop must not run it: such a field may be a gate, which the loop would pass unasked.
    pub fn beyond_our_loop(&self) -> Option<String> {
        let all = self.stages.iter().map(|stage| &stage.unknown).chain([&self.unknown]).flatten();
        let names = listed_names(all.filter(|(_, value)| !value.is_null()).map(|(name, _)| name));
        (!names.is_empty()).then(|| format!("the strategy has field {names}, which this fleetgate does not know and would ignore. Remove it, or upgrade fleetgate"))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    pub name: String,
    /// Absent matches no cluster; empty matches all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sorting_label_key: Option<String>,
    #[serde(default = "one_at_a_time")]
    pub max_concurrency: IntOrPercent,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub before_stage_tasks: Vec<Task>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after_stage_tasks: Vec<Task>,
    #[serde(flatten, skip_serializing)]
    #[schemars(skip)]
    pub unknown: UnknownFields,
}

fn one_at_a_time() -> IntOrPercent {
    IntOrPercent::Int(1)
}

impl Stage {
    pub fn tasks(&self, side: Side) -> &[Task] {
        match side {
            Side::Before => &self.before_stage_tasks,
            Side::After => &self.after_stage_tasks,
        }
    }

    pub fn has_approval(&self, side: Side) -> bool {
        self.tasks(side).iter().any(|task| task.task_type == TaskType::Approval)
    }

    /// How many of `clusters` may be in flight. A percentage rounds down, but never to none.
    pub fn concurrency(&self, clusters: usize) -> usize {
        self.max_concurrency.at_most_of(clusters).max(1)
    }

    pub fn has_tasks(&self) -> bool {
        Side::BOTH.into_iter().any(|side| !self.tasks(side).is_empty())
    }
}

/// Which end of a stage a task stands at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Side {
    Before,
    After,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Before, Self::After];

    pub fn word(self) -> &'static str {
        match self {
            Self::Before => "before",
            Self::After => "after",
        }
    }

    /// The value of an approval request's task type label.
    pub fn label(self) -> &'static str {
        match self {
            Self::Before => "beforeStage",
            Self::After => "afterStage",
        }
    }

    pub fn request_name(self, run: &str, stage: &str) -> String {
        format!("{run}-{}-{stage}", self.word())
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    #[serde(rename = "type")]
    pub task_type: TaskType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_time: Option<WaitTime>,
}

impl Task {
    /// Zero if there is no readable `waitTime`.
    pub fn wait(&self) -> SignedDuration {
        self.wait_time.as_ref().and_then(WaitTime::signed).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum TaskType {
    TimedWait,
    Approval,
}
