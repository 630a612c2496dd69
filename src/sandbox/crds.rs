//! The CRDs that the sandbox installs: KubeFleet's own from a folder, or stand-ins generated from our types.
//!
//! The generated ones have KubeFleet's versions, types, enums and defaults. They have no CEL and no
//! bounds, so on them it is fleetgate that enforces the schema's rules.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use crate::api::schema::{schemas, served_versions};
use crate::api::{Kind, STORAGE_VERSION, Scope};
use crate::hub::crd::{crd, policy_crd};

pub fn load(folder: Option<&Path>) -> Result<Vec<CustomResourceDefinition>> {
    let mut crds = vec![serde_json::from_value(policy_crd())?];
    let Some(folder) = folder else {
        for kind in Kind::ALL.into_iter().filter(|&kind| kind != Kind::RolloutPolicy) {
            for &scope in kind.scopes() {
                crds.push(serde_json::from_value(generate(kind, scope))?);
            }
        }
        return Ok(crds);
    };
    let variable = format!("KUBEFLEET_CRDS ({})", folder.display());
    for entry in folder.read_dir().with_context(|| format!("cannot read {variable}"))? {
        let path = entry?.path();
        let extension = path.extension().unwrap_or_default();
        if ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            crds.extend(read(&path).with_context(|| format!("cannot read {}", path.display()))?);
        }
    }
    ensure!(crds.len() > 1, "{variable} holds no CRD. Point it at KubeFleet's config/crd/bases");
    Ok(crds)
}

fn read(path: &Path) -> Result<Vec<CustomResourceDefinition>> {
    let mut documents: Vec<Value> = serde_saphyr::from_str_multiple(&std::fs::read_to_string(path)?)?;
    documents.retain(|document| document["kind"] == "CustomResourceDefinition");
    serde_json::from_value(documents.into()).context("it holds a malformed CRD")
}

fn generate(kind: Kind, scope: Scope) -> Value {
    let versions = served_versions(kind, scope).iter().map(|&version| {
        let (spec, status) = schemas(kind, scope, version);
        let properties = json!({kind.body(): spec, "status": status});
        json!({
            "name": version,
            "served": true,
            "storage": version == STORAGE_VERSION,
            "subresources": {"status": {}},
            "additionalPrinterColumns": columns(kind),
            "schema": {"openAPIV3Schema": {"type": "object", "required": [kind.body()], "properties": properties}},
        })
    });
    let mut generated = crd(kind, scope, &versions.into_iter().collect::<Vec<_>>());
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
        Kind::Budget => "rpdb",
        Kind::Override | Kind::OverrideSnapshot | Kind::Envelope | Kind::RolloutPolicy => return None,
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
            field("Strategy", ".spec.stagedRolloutStrategyName"),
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
