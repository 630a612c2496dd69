//! `ClusterResourcePlacement` and `ResourcePlacement`.

use std::fmt;
use std::sync::LazyLock;

use super::catalog::is_reserved_namespace;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{FleetObject, Key, Kind, LabelSelector, Labels, Meta, Object, SchedulingPolicy, Skipped, keys};
use crate::text::{did_you_mean, one_line, quoted};

pub type Placement = Object<PlacementSpec>;

impl FleetObject for Placement {
    const KIND: Kind = Kind::Placement;
}

impl Placement {
    /// It asks that its deletion leave the objects on their clusters. No controller of KubeFleet reads that.
    pub fn abandons(&self) -> bool {
        self.spec.strategy.delete_strategy.is_some_and(|it| it.propagation_policy == Propagation::Abandon)
    }

    /// One with these selectors, and the defaults for the rest.
    pub fn selecting(Key { namespace, name }: Key, resource_selectors: Vec<ResourceSelector>) -> Self {
        let spec = PlacementSpec {
            resource_selectors,
            policy: None,
            strategy: RolloutStrategy::default(),
            revision_history_limit: default_history_limit(),
            status_reporting_scope: ReportingScope::default(),
        };
        Self { metadata: Meta { namespace, name, ..Meta::default() }, spec, status: Skipped {} }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlacementSpec {
    pub resource_selectors: Vec<ResourceSelector>,
    /// Absent schedules as `PickAll`, but hashes differently from any explicit policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<SchedulingPolicy>,
    #[serde(default)]
    pub strategy: RolloutStrategy,
    #[serde(default = "default_history_limit")]
    pub revision_history_limit: i64,
    #[serde(default)]
    pub status_reporting_scope: ReportingScope,
}

fn default_history_limit() -> i64 {
    10
}

impl PlacementSpec {
    /// How many releases are kept.
    pub fn history_limit(&self) -> usize {
        usize::try_from(self.revision_history_limit).unwrap_or(1).max(1)
    }

    pub fn is_external(&self) -> bool {
        self.strategy.rollout_type == RolloutType::External
    }

    pub fn effective_policy(&self) -> &SchedulingPolicy {
        static PICK_ALL: LazyLock<SchedulingPolicy> = LazyLock::new(SchedulingPolicy::default);
        self.policy.as_ref().unwrap_or(&PICK_ALL)
    }

    pub fn schedules_like(&self, other: &Self) -> bool {
        self.effective_policy().canonical() == other.effective_policy().canonical()
    }

    /// The apply strategy as the hub agent's controllers compare it.
    pub fn apply_strategy(&self) -> ApplyStrategy {
        self.strategy.apply_strategy.defaulted()
    }

    /// The Namespace selector under which the other selectors may name namespaced kinds.
    pub fn selector_mode_namespace(&self) -> Option<&ResourceSelector> {
        self.resource_selectors.iter().find(|selector| selector.is_selector_mode())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum ReportingScope {
    #[default]
    ClusterScopeOnly,
    NamespaceAccessible,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceSelector {
    pub group: String,
    pub version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
    #[serde(default)]
    pub selection_scope: SelectionScope,
}

impl ResourceSelector {
    pub fn is_namespace(&self) -> bool {
        self.group.is_empty() && self.version == "v1" && self.kind == "Namespace"
    }

    /// Whether it takes an object of its kind that has this name and these labels.
    pub fn takes(&self, name: &str, labels: &Labels) -> bool {
        match self.name.as_str() {
            "" => self.label_selector.as_ref().is_none_or(|selector| selector.matches(labels)),
            own => own == name,
        }
    }

    pub fn is_selector_mode(&self) -> bool {
        self.is_namespace() && self.selection_scope == SelectionScope::NamespaceWithResourceSelectors
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[expect(clippy::enum_variant_names, reason = "these are the names on the wire")]
pub enum SelectionScope {
    NamespaceOnly,
    #[default]
    NamespaceWithResources,
    NamespaceWithResourceSelectors,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutStrategy {
    #[serde(rename = "type")]
    pub rollout_type: RolloutType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolling_update: Option<RollingUpdate>,
    pub apply_strategy: ApplyStrategy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_strategy: Option<DeleteStrategy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report_back_strategy: Option<ReportBackStrategy>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum RolloutType {
    #[default]
    RollingUpdate,
    External,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    pub max_unavailable: IntOrPercent,
    pub max_surge: IntOrPercent,
    pub unavailable_period_seconds: i64,
}

impl Default for RollingUpdate {
    fn default() -> Self {
        let quarter = IntOrPercent::Text("25%".into());
        Self { max_unavailable: quarter.clone(), max_surge: quarter, unavailable_period_seconds: 60 }
    }
}

/// A count or a percentage, as written. Stored objects may hold text that is neither.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a whole number or a percentage such as \"25%\"")]
pub enum IntOrPercent {
    Int(i64),
    Text(String),
}

impl IntOrPercent {
    /// A percentage rounds down, and what is unreadable is 0.
    pub fn at_most_of(&self, total: usize) -> usize {
        match self {
            Self::Int(count) => usize::try_from(*count).unwrap_or(0),
            Self::Text(_) => total * usize::from(self.percent().unwrap_or(0)) / 100,
        }
    }

    /// The number before `%`, if this is a percentage from 0 to 100.
    pub fn percent(&self) -> Option<u8> {
        let Self::Text(text) = self else { return None };
        let digits = text.strip_suffix('%').filter(|digits| digits.len() <= 2 || *digits == "100")?;
        if digits.starts_with('+') { None } else { digits.parse().ok() }
    }
}

impl fmt::Display for IntOrPercent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(count) => count.fmt(f),
            Self::Text(text) => f.write_str(&quoted(text)),
        }
    }
}

impl JsonSchema for IntOrPercent {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "IntOrPercent".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"x-kubernetes-int-or-string": true})
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ApplyStrategy {
    #[serde(rename = "type")]
    pub apply_type: ApplyType,
    pub comparison_option: Comparison,
    pub when_to_apply: WhenToApply,
    pub when_to_take_over: WhenToTakeOver,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_co_ownership: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_side_apply_config: Option<ServerSideConfig>,
}

impl ApplyStrategy {
    /// With the one default that depends on another field, which no CRD can fill in.
    pub fn defaulted(mut self) -> Self {
        if self.apply_type == ApplyType::ServerSideApply {
            self.server_side_apply_config.get_or_insert_default();
        }
        self
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum ApplyType {
    #[default]
    ClientSideApply,
    ServerSideApply,
    ReportDiff,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Comparison {
    #[default]
    PartialComparison,
    FullComparison,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum WhenToApply {
    #[default]
    Always,
    IfNotDrifted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum WhenToTakeOver {
    #[default]
    Always,
    IfNoDiff,
    Never,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct ServerSideConfig {
    #[serde(default)]
    pub force: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeleteStrategy {
    #[serde(default)]
    pub propagation_policy: Propagation,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Propagation {
    Abandon,
    #[default]
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ReportBackStrategy {
    #[serde(default, rename = "type")]
    pub report_type: ReportBackType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<ReportBackDestination>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum ReportBackType {
    #[default]
    Disabled,
    Mirror,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum ReportBackDestination {
    OriginalResource,
    #[serde(rename = "WorkAPI")]
    WorkApi,
}

const FIELDS: [&str; 3] = ["maxUnavailable", "maxSurge", "unavailablePeriodSeconds"];

impl Placement {
    pub fn is_rolled_by_annotation(&self) -> bool {
        self.spec.is_external() && self.metadata.annotation(keys::ROLLING_UPDATE).is_some()
    }

    /// Only runs move its clusters.
    pub fn is_staged(&self) -> bool {
        self.spec.is_external() && !self.is_rolled_by_annotation()
    }

    /// The error completes a sentence about the annotation.
    pub fn rolling_update(&self) -> Result<RollingUpdate, String> {
        let text = match self.metadata.annotation(keys::ROLLING_UPDATE) {
            Some(text) if self.spec.is_external() => text,
            _ => return Ok(self.spec.strategy.rolling_update.clone().unwrap_or_default()),
        };
        let fields: Map<String, Value> = serde_json::from_str(text).map_err(|error| {
            format!("is no JSON object ({}). Write {{}} for the defaults", one_line(&error.to_string(), 200))
        })?;
        if let Some(unknown) = fields.keys().find(|name| !FIELDS.contains(&name.as_str())) {
            return Err(format!("has no field {}{}", quoted(unknown), did_you_mean(unknown, FIELDS)));
        }
        serde_path_to_error::deserialize(Value::Object(fields))
            .map_err(|error| format!("has a bad {}", one_line(&error.to_string(), 200)))
    }
}

impl PlacementSpec {
    /// `None` for `PickAll`.
    pub fn wanted_clusters(&self) -> Option<usize> {
        self.policy.as_ref()?.wanted_clusters()
    }
}

impl IntOrPercent {
    /// As a rolling limit: a percentage rounds up, and what is unreadable is 0.
    pub fn of(&self, total: usize) -> usize {
        match self {
            Self::Int(count) => usize::try_from(*count).unwrap_or(0),
            Self::Text(_) => total.saturating_mul(self.percent().unwrap_or(0).into()).div_ceil(100),
        }
    }
}

impl Placement {
    /// Why edits of its objects are not rolled out.
    pub fn unwatched(&self) -> Option<String> {
        let namespace = self
            .metadata
            .namespace
            .as_deref()
            .filter(|it| is_reserved_namespace(it) && !self.spec.is_external())?;
        Some(format!(
            "KubeFleet does not watch namespace {}, so later edits of the objects are not released",
            quoted(namespace)
        ))
    }
}
