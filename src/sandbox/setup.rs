//! What an operator would have installed on the hub: CRDs, namespaces and RBAC.

use anyhow::ensure;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;

use super::control_plane::User;
use super::process::Children;
use crate::hub::access::{self, Duties};
use crate::hub::discovery::Discovery;
use crate::hub::{Hub, named};

pub const FLEETGATE_NAMESPACE: &str = "fleet-gate";

pub async fn prepare(
    admin: &Hub,
    crds: &[CustomResourceDefinition],
    children: &mut Children,
) -> anyhow::Result<()> {
    for name in [FLEETGATE_NAMESPACE, "fleet-system"] {
        admin
            .save(
                "create a namespace",
                &Api::all(admin.client()),
                &Namespace { metadata: named(name), ..Namespace::default() },
            )
            .await?;
    }
    grant(admin).await?;
    install_crds(admin, crds, children).await
}

pub async fn install_crds(
    admin: &Hub,
    crds: &[CustomResourceDefinition],
    children: &mut Children,
) -> anyhow::Result<()> {
    let api = Api::all(admin.client());
    try_join_all(crds.iter().map(|crd| admin.save("install a CRD", &api, crd))).await?;
    let discovery = Discovery::new(admin.clone());
    let are_served = async || {
        let catalog = discovery.refresh().await?;
        for crd in crds {
            ensure!(
                catalog.versions(&crd.spec.group, &crd.spec.names.kind).next().is_some(),
                "{} is not served",
                crd.spec.names.kind
            );
        }
        Ok(())
    };
    children.wait_for("the CRDs", are_served).await
}

/// fleetgate gets exactly the permissions that it says it needs.
async fn grant(admin: &Hub) -> anyhow::Result<()> {
    let rules = |is_local| {
        let needed = access::permissions(Duties { registers: true, drives_runs: true })
            .into_iter()
            .filter(|needed| needed.is_local == is_local);
        let rule = |needed: access::Permission| PolicyRule {
            api_groups: Some(vec![needed.group.into()]),
            resources: Some(needed.resources),
            verbs: needed.verbs.iter().map(|&verb| verb.into()).collect(),
            resource_names: needed.name.map(|name| vec![name.into()]),
            non_resource_urls: None,
        };
        Some(needed.map(rule).collect())
    };
    let role_ref = |kind: &str, name: &str| RoleRef {
        api_group: "rbac.authorization.k8s.io".into(),
        kind: kind.into(),
        name: name.into(),
    };
    let subjects = |user: User| {
        Some(vec![Subject { kind: "User".into(), name: user.name().into(), ..Subject::default() }])
    };
    let (client, action, metadata) = (admin.client(), "set up RBAC", named("fleetgate"));

    let role = ClusterRole { metadata: metadata.clone(), rules: rules(false), aggregation_rule: None };
    admin.save(action, &Api::all(client.clone()), &role).await?;
    for (name, role, user) in
        [("fleetgate", "fleetgate", User::Fleetgate), ("hub-agent", "cluster-admin", User::HubAgent)]
    {
        let binding = ClusterRoleBinding {
            metadata: named(name),
            role_ref: role_ref("ClusterRole", role),
            subjects: subjects(user),
        };
        admin.save(action, &Api::all(client.clone()), &binding).await?;
    }
    let role = Role { metadata: metadata.clone(), rules: rules(true) };
    admin.save(action, &Api::namespaced(client.clone(), FLEETGATE_NAMESPACE), &role).await?;
    let binding = RoleBinding {
        metadata,
        role_ref: role_ref("Role", "fleetgate"),
        subjects: subjects(User::Fleetgate),
    };
    admin.save(action, &Api::namespaced(client, FLEETGATE_NAMESPACE), &binding).await?;
    Ok(())
}
