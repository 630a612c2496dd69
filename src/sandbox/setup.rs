//! What an operator would have installed on the hub: CRDs, namespaces and RBAC.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::control_plane::{DRIVERS, GUARD, HUB_AGENT, RELEASERS};
use super::process::Children;
use crate::hub::discovery::Discovery;
use crate::hub::permissions::{self, Duties};
use crate::hub::{BuiltIn, Hub};
use crate::rollout::mode::{Loops, RollingScope};

pub const FLEETGATE_NAMESPACE: &str = "fleet-gate";

pub async fn prepare(admin: &Hub, crds: &[CustomResourceDefinition], children: &mut Children) -> Result<()> {
    for name in [FLEETGATE_NAMESPACE, "fleet-system"] {
        create::<Namespace>(admin, json!({"metadata": {"name": name}})).await?;
    }
    grant(admin).await?;
    install_crds(admin, crds, children).await
}

pub async fn install_crds(
    admin: &Hub,
    crds: &[CustomResourceDefinition],
    children: &mut Children,
) -> Result<()> {
    try_join_all(crds.iter().map(|crd| admin.write("install a CRD", crd))).await?;
    let discovery = Discovery::new(admin.clone());
    let are_served = async || {
        let catalog = discovery.refresh().await?;
        for crd in crds {
            let kind = &crd.spec.names.kind;
            ensure!(catalog.versions(&crd.spec.group, kind).next().is_some(), "{kind} is not served");
        }
        Ok(())
    };
    children.wait_for("the CRDs", are_served).await
}

/// fleetgate gets the rules that the chart gives it, from the same table, and the right to register itself.
async fn grant(admin: &Hub) -> Result<()> {
    let guard = Duties {
        registers: true,
        keeps_secret: true,
        publishes_ca: true,
        has_endpoints: true,
        ..Duties::default()
    };
    let drive = Duties {
        loops: Loops { staged: true, rolling: Some(RollingScope::All), auto_release: false },
        rolls_back: true,
        ..guard
    };
    let releasing = Duties { loops: Loops { auto_release: true, ..Loops::default() }, ..guard };
    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let flow_schemas = json!([{
        "apiGroups": ["flowcontrol.apiserver.k8s.io"],
        "resources": ["flowschemas"],
        "verbs": ["get", "create", "update"],
    }]);
    let fleetgate = json!({"kind": "User", "name": GUARD.name});
    let drivers = json!({"kind": "Group", "name": DRIVERS});
    let releasers = json!({"kind": "Group", "name": RELEASERS});
    let hub_agent = json!({"kind": "User", "name": HUB_AGENT.name});
    let everyone = json!({"kind": "Group", "name": "system:authenticated"});
    let settings = json!([{
        "apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get"],
        "resourceNames": [permissions::LEADER_LEASE],
    }]);
    let binding = |metadata: &Value, kind: &str, subject: &Value| {
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": metadata["name"]});
        json!({"metadata": metadata, "roleRef": role, "subjects": [subject]})
    };
    for (name, rules, subject) in [
        ("sandbox-fleetgate", json!(permissions::rules(guard, None, false)), &fleetgate),
        ("sandbox-fleetgate-loop", json!(permissions::rules(drive, Some(guard), false)), &drivers),
        ("sandbox-fleetgate-auto", json!(permissions::rules(releasing, Some(guard), false)), &releasers),
        ("sandbox-fleetgate-flow-schema", flow_schemas, &fleetgate),
        ("sandbox-fleetgate-settings", settings, &everyone),
        ("sandbox-hub-agent", everything, &hub_agent),
    ] {
        let metadata = json!({"name": name});
        create::<ClusterRole>(admin, json!({"metadata": metadata, "rules": rules})).await?;
        create::<ClusterRoleBinding>(admin, binding(&metadata, "ClusterRole", subject)).await?;
    }
    let metadata = json!({"name": "sandbox-fleetgate", "namespace": FLEETGATE_NAMESPACE});
    let rules = permissions::rules(guard, None, true);
    create::<Role>(admin, json!({"metadata": metadata, "rules": rules})).await?;
    create::<RoleBinding>(admin, binding(&metadata, "Role", &fleetgate)).await
}

pub async fn create<K: BuiltIn>(admin: &Hub, manifest: Value) -> Result<()> {
    admin.write::<K>(&format!("create a {}", K::kind(&())), &serde_json::from_value(manifest)?).await?;
    Ok(())
}
