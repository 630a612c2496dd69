//! The versions and structural schemas of the kinds, derived from our types.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::approval::ApprovalSpec;
use super::binding::{BindingSpec, BindingStatus};
use super::cluster::EvictionSpec;
use super::condition::ConditionStatus;
use super::kind::{Kind, STORAGE_VERSION, Scope};
use super::placement::PlacementSpec;
use super::rollout_policy::RolloutPolicySpec;
use super::run::{RunSpec, RunStatus};
use super::strategy::StrategySpec;

pub fn served_versions(kind: Kind, scope: Scope) -> &'static [&'static str] {
    match (kind, scope) {
        (Kind::Run | Kind::Strategy | Kind::Approval, Scope::Cluster) => &["v1", STORAGE_VERSION, "v1alpha1"],
        (Kind::Binding | Kind::PolicySnapshot | Kind::ResourceSnapshot, Scope::Namespaced) => {
            &[STORAGE_VERSION]
        }
        (Kind::Eviction, _) => &[STORAGE_VERSION, "v1alpha1"],
        (Kind::RolloutPolicy, _) => &["v1alpha1"],
        _ => &["v1", STORAGE_VERSION],
    }
}

/// Of the spec and the status. Older versions lack fields, and the API server prunes those on a write.
pub fn schemas(kind: Kind, version: &str) -> (Value, Value) {
    let anything = || json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let (mut spec, status) = match kind {
        Kind::Placement => (schema::<PlacementSpec>(), anything()),
        Kind::Strategy => (schema::<StrategySpec>(), anything()),
        Kind::Run => (schema::<RunSpec>(), schema::<RunStatus>()),
        Kind::Approval => (schema::<ApprovalSpec>(), schema::<ConditionStatus>()),
        Kind::Binding => (schema::<BindingSpec>(), schema::<BindingStatus>()),
        Kind::RolloutPolicy => (described::<RolloutPolicySpec>(true), anything()),
        Kind::Eviction => (schema::<EvictionSpec>(), anything()),
        Kind::PolicySnapshot | Kind::ResourceSnapshot | Kind::OverrideSnapshot | Kind::MemberCluster => {
            (anything(), anything())
        }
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

/// The one CRD that is ours. Its bounds are admission's, which can say more than a schema.
#[cfg(any(test, feature = "sandbox"))]
pub fn policy_crd() -> Value {
    let (kind, scope) = (Kind::RolloutPolicy, Scope::Cluster);
    let object = json!({"type": "object", "required": ["spec"], "properties": {"spec": schemas(kind, kind.version()).0}});
    let version = json!({"name": kind.version(), "served": true, "storage": true, "schema": {"openAPIV3Schema": object}});
    crd(kind, scope, &[version])
}

#[cfg(any(test, feature = "sandbox"))]
pub fn crd(kind: Kind, scope: Scope, versions: &[Value]) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", kind.plural(scope), kind.group())},
        "spec": {
            "group": kind.group(),
            "scope": format!("{scope:?}"),
            "names": {"kind": kind.name(scope), "plural": kind.plural(scope)},
            "versions": versions,
        },
    })
}

fn schema<T: JsonSchema>() -> Value {
    described::<T>(false)
}

fn described<T: JsonSchema>(has_descriptions: bool) -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    make_structural(&mut schema, has_descriptions);
    schema
}

/// CRDs take a subset of JSON Schema, and KubeFleet's default only scalars that say something.
fn make_structural(schema: &mut Value, has_descriptions: bool) {
    let Value::Object(schema) = schema else { return };
    schema.retain(|keyword, value| match keyword.as_str() {
        "$schema" | "title" => false,
        "description" => has_descriptions,
        "default" => value.is_number() || value.as_str().is_some_and(|text| !text.is_empty()),
        _ => true,
    });
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("type", value @ Value::Array(_)) => *value = value[0].take(),
            ("enum", Value::Array(values)) => values.retain(|value| !value.is_null()),
            ("properties", Value::Object(properties)) => {
                properties.values_mut().for_each(|inner| make_structural(inner, has_descriptions))
            }
            ("items" | "additionalProperties", value) => make_structural(value, has_descriptions),
            ("description", Value::String(text)) => *text = text.replace('\n', " "),
            _ => {}
        }
    }
}
