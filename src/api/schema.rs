//! The versions and structural schemas of the kinds, derived from our types.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::{
    ApprovalSpec, BindingSpec, BindingStatus, BudgetSpec, ConditionStatus, EvictionSpec, Kind, OverrideSpec,
    PlacementSpec, ResourceSelector, RolloutPolicySpec, RunSpec, RunStatus, STORAGE_VERSION, Scope,
    StrategySpec,
};

pub fn served_versions(kind: Kind, scope: Scope) -> &'static [&'static str] {
    match (kind, scope) {
        (Kind::Run | Kind::Strategy | Kind::Approval, Scope::Cluster) => &["v1", STORAGE_VERSION, "v1alpha1"],
        (Kind::Binding | Kind::PolicySnapshot | Kind::ResourceSnapshot, Scope::Namespaced) => {
            &[STORAGE_VERSION]
        }
        (Kind::Override | Kind::OverrideSnapshot, _) => &["v1", STORAGE_VERSION, "v1alpha1"],
        (Kind::Envelope, _) => &[STORAGE_VERSION],
        (Kind::Budget | Kind::Eviction, _) => &[STORAGE_VERSION, "v1alpha1"],
        (Kind::RolloutPolicy, _) => &["v1alpha1"],
        _ => &["v1", STORAGE_VERSION],
    }
}

/// Of the body and the status. Older versions lack fields, and the API server prunes those on a write.
pub fn schemas(kind: Kind, scope: Scope, version: &str) -> (Value, Value) {
    let anything = || json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let (mut spec, status) = match kind {
        Kind::Placement => (schema::<PlacementSpec>(), anything()),
        Kind::Strategy => (schema::<StrategySpec>(), anything()),
        Kind::Run => (schema::<RunSpec>(), schema::<RunStatus>()),
        Kind::Approval => (schema::<ApprovalSpec>(), schema::<ConditionStatus>()),
        Kind::Binding => (schema::<BindingSpec>(), schema::<BindingStatus>()),
        Kind::RolloutPolicy => (schema::<RolloutPolicySpec>(), anything()),
        Kind::Eviction => (schema::<EvictionSpec>(), anything()),
        Kind::Budget => (schema::<BudgetSpec>(), anything()),
        Kind::Override => (override_schema(scope), anything()),
        Kind::Envelope => (json!({"type": "object", "additionalProperties": anything()}), anything()),
        _ => (anything(), anything()),
    };
    let (parent, lacking): (&str, &[&str]) = match (kind, version) {
        (Kind::Placement, "v1") => {
            ("/properties/strategy/properties", &["deleteStrategy", "reportBackStrategy"])
        }
        (Kind::Strategy, "v1alpha1") => {
            ("/properties/stages/items/properties", &["beforeStageTasks", "maxConcurrency"])
        }
        (Kind::Run, "v1alpha1") => ("/properties", &["state"]),
        _ => ("", &[]),
    };
    if let Some(Value::Object(properties)) = spec.pointer_mut(parent) {
        properties.retain(|name, _| !lacking.contains(&name.as_str()));
    }
    (spec, status)
}

/// The two scopes name and shape their selectors differently.
fn override_schema(scope: Scope) -> Value {
    let selectors = match scope {
        Scope::Cluster => {
            json!({"resourceSelectors": null, "clusterResourceSelectors": schema::<Vec<ResourceSelector>>()})
        }
        Scope::Namespaced => {
            json!({"resourceSelectors": {"items": {"required": ["group", "version", "kind", "name"]}}})
        }
    };
    let required =
        ["policy", if scope == Scope::Cluster { "clusterResourceSelectors" } else { "resourceSelectors" }];
    let mut spec = schema::<OverrideSpec>();
    json_patch::merge(&mut spec, &json!({"properties": selectors, "required": required}));
    spec
}

/// Without descriptions, since the comments on KubeFleet's types are not written for users.
fn schema<T: JsonSchema>() -> Value {
    let undescribed = RecursiveTransform(|schema: &mut Schema| drop(schema.remove("description")));
    schema_under::<T>(SchemaSettings::openapi3().with_transform(undescribed))
}

pub fn schema_under<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    settings.inline_subschemas = true;
    let generator = settings.with_transform(RecursiveTransform(tidy)).into_generator();
    generator.into_root_schema_for::<T>().to_value()
}

/// As in KubeFleet's CRDs, a null is pruned and not stored, and only a number or a text has a default.
fn tidy(schema: &mut Schema) {
    schema.ensure_object().retain(|keyword, value| {
        match (keyword.as_str(), value) {
            ("$schema" | "title" | "nullable", _) => return false,
            ("additionalProperties", Value::Bool(false)) => return false,
            ("default", value) => return value.is_number() || (value.is_string() && value != ""),
            ("enum", Value::Array(values)) => values.retain(|value| !value.is_null()),
            ("description", Value::String(text)) => *text = text.replace('\n', " "),
            _ => {}
        }
        true
    });
}
