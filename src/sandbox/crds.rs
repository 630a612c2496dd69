//! The CRDs that the sandbox installs: KubeFleet's own from a folder, or stand-ins generated from our types.
//!
//! The generated ones have KubeFleet's versions, types, enums and defaults. They have no CEL and no
//! bounds, so on them it is fleetgate that enforces the schema's rules.

use std::path::Path;

use anyhow::{Context, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use crate::api::kind::{Kind, STORAGE_VERSION, Scope};
use crate::api::schema::{crd, policy_crd, schemas, served_versions};

pub fn load(folder: Option<&Path>) -> anyhow::Result<Vec<CustomResourceDefinition>> {
    Ok([of_kubefleet(folder)?, vec![serde_json::from_value(policy_crd())?]].concat())
}

fn of_kubefleet(folder: Option<&Path>) -> anyhow::Result<Vec<CustomResourceDefinition>> {
    let Some(folder) = folder else {
        let kinds = Kind::ALL
            .into_iter()
            .filter(|&kind| kind != Kind::RolloutPolicy)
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
    let mut generated = crd(kind, scope, &Vec::from_iter(versions));
    generated["spec"]["names"]["shortNames"] = json!(short_name(kind, scope).as_slice());
    generated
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
        Kind::OverrideSnapshot | Kind::RolloutPolicy => return None,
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
