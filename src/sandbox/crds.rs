//! The CRDs that the sandbox installs: KubeFleet's own from a folder, or stand-ins generated from our types.
//!
//! The generated ones have KubeFleet's versions, types, enums and defaults. They have no CEL and no
//! bounds, so on them it is fleetgate that enforces the schema's rules.

use std::path::Path;

use anyhow::{Context, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::api::approval::ApprovalSpec;
use crate::api::binding::{BindingSpec, BindingStatus};
use crate::api::cluster::EvictionSpec;
use crate::api::condition::ConditionStatus;
use crate::api::kind::{Kind, STORAGE_VERSION, Scope};
use crate::api::placement::PlacementSpec;
use crate::api::run::{RunSpec, RunStatus};
use crate::api::strategy::StrategySpec;

pub fn load(folder: Option<&Path>) -> anyhow::Result<Vec<CustomResourceDefinition>> {
    let Some(folder) = folder else {
        let kinds = Kind::ALL
            .into_iter()
            .flat_map(|kind| kind.scopes().iter().map(move |&scope| generate(kind, scope)));
        return Ok(kinds.map(serde_json::from_value).collect::<Result<_, _>>()?);
    };
    let mut crds = Vec::new();
    for entry in
        folder.read_dir().with_context(|| format!("cannot read KUBEFLEET_CRDS ({})", folder.display()))?
    {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| {
            ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        }) {
            let read = || {
                anyhow::Ok(serde_saphyr::from_str_multiple::<Value, Vec<_>>(&std::fs::read_to_string(
                    &path,
                )?)?)
            };
            let documents = read().with_context(|| format!("cannot read {}", path.display()))?;
            for document in
                documents.into_iter().filter(|document| document["kind"] == "CustomResourceDefinition")
            {
                crds.push(
                    serde_json::from_value(document)
                        .with_context(|| format!("{} holds a malformed CRD", path.display()))?,
                );
            }
        }
    }
    ensure!(
        !crds.is_empty(),
        "KUBEFLEET_CRDS ({}) holds no CRD. Point it at KubeFleet's config/crd/bases",
        folder.display()
    );
    Ok(crds)
}

fn generate(kind: Kind, scope: Scope) -> Value {
    let versions = served_versions(kind, scope).iter().map(|&version| {
        let (spec, status) = schemas(kind, version);
        json!({
            "name": version,
            "served": true,
            "storage": version == STORAGE_VERSION,
            "subresources": {"status": {}},
            "additionalPrinterColumns": columns(kind),
            "schema": {"openAPIV3Schema": {"type": "object", "required": ["spec"], "properties": {"spec": spec, "status": status}}},
        })
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", kind.plural(scope), kind.group())},
        "spec": {
            "group": kind.group(),
            "scope": format!("{scope:?}"),
            "names": {"kind": kind.name(scope), "plural": kind.plural(scope), "shortNames": short_name(kind, scope).as_slice()},
            "versions": versions.collect::<Vec<_>>(),
        },
    })
}

fn served_versions(kind: Kind, scope: Scope) -> &'static [&'static str] {
    match (kind, scope) {
        (Kind::Run | Kind::Strategy | Kind::Approval, Scope::Cluster) => &["v1", STORAGE_VERSION, "v1alpha1"],
        (Kind::Binding | Kind::PolicySnapshot | Kind::ResourceSnapshot, Scope::Namespaced)
        | (Kind::Eviction, _) => &[STORAGE_VERSION],
        _ => &["v1", STORAGE_VERSION],
    }
}

fn short_name(kind: Kind, scope: Scope) -> Option<String> {
    let stem = match kind {
        Kind::Placement => "rp",
        Kind::Strategy => "sus",
        Kind::Run => "sur",
        Kind::Approval => "areq",
        Kind::Binding => "rb",
        Kind::PolicySnapshot => "sps",
        Kind::ResourceSnapshot => "rs",
        Kind::Eviction => "rpe",
        Kind::MemberCluster => "luster",
        Kind::OverrideSnapshot => return None,
    };
    Some(if scope == Scope::Cluster { format!("c{stem}") } else { stem.to_owned() })
}

fn columns(kind: Kind) -> Vec<Value> {
    let field = |name: &str, path: &str| json!({"name": name, "type": "string", "jsonPath": path});
    let condition = |name: &str| field(name, &format!(".status.conditions[?(@.type==\"{name}\")].status"));
    let mut columns = match kind {
        Kind::Run => vec![
            field("Placement", ".spec.placementName"),
            condition("Initialized"),
            condition("Progressing"),
            condition("Succeeded"),
        ],
        Kind::Approval => vec![
            field("Update-Run", ".spec.parentStageRollout"),
            field("Stage", ".spec.targetStage"),
            condition("Approved"),
        ],
        Kind::Binding => vec![
            field("State", ".spec.state"),
            field("Snapshot", ".spec.resourceSnapshotName"),
            condition("Available"),
        ],
        _ => Vec::new(),
    };
    columns.push(json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}));
    columns
}

/// Of the spec and the status. Older versions lack fields, and the API server prunes those on a write.
fn schemas(kind: Kind, version: &str) -> (Value, Value) {
    let anything = || json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let (mut spec, status) = match kind {
        Kind::Placement => (schema::<PlacementSpec>(), anything()),
        Kind::Strategy => (schema::<StrategySpec>(), anything()),
        Kind::Run => (schema::<RunSpec>(), schema::<RunStatus>()),
        Kind::Approval => (schema::<ApprovalSpec>(), schema::<ConditionStatus>()),
        Kind::Binding => (schema::<BindingSpec>(), schema::<BindingStatus>()),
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

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    make_structural(&mut schema);
    schema
}

/// CRDs take a subset of JSON Schema, and KubeFleet's default only scalars that say something.
fn make_structural(schema: &mut Value) {
    let Value::Object(schema) = schema else { return };
    schema.retain(|keyword, value| match keyword.as_str() {
        "$schema" | "title" | "description" => false,
        "default" => value.is_number() || value.as_str().is_some_and(|text| !text.is_empty()),
        _ => true,
    });
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("type", value @ Value::Array(_)) => *value = value[0].take(),
            ("enum", Value::Array(values)) => values.retain(|value| !value.is_null()),
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(make_structural),
            ("items" | "additionalProperties", value) => make_structural(value),
            _ => {}
        }
    }
}
