//! What an operator would have installed on the hub: CRDs, namespaces and RBAC.

use anyhow::ensure;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;

use super::control_plane::{DRIVERS, User};
use super::process::Children;
use crate::hub::discovery::Discovery;
use crate::hub::permissions::{self, Duties};
use crate::hub::{Hub, named};
use crate::rollout::mode::{Loops, RollingScope};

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

/// fleetgate gets the rules that the chart gives it, from the same table, and the right to register itself.
async fn grant(admin: &Hub) -> anyhow::Result<()> {
    let guard = Duties { registers: true, keeps_secret: true, publishes_ca: true, ..Duties::default() };
    let role_ref = |kind: &str, name: &str| RoleRef {
        api_group: "rbac.authorization.k8s.io".into(),
        kind: kind.into(),
        name: name.into(),
    };
    let subject = |kind: &str, name: &str| {
        Some(vec![Subject { kind: kind.into(), name: name.into(), ..Subject::default() }])
    };
    let everything = PolicyRule {
        api_groups: Some(vec!["*".into()]),
        resources: Some(vec!["*".into()]),
        verbs: vec!["*".into()],
        ..PolicyRule::default()
    };
    let (client, action, fleetgate) =
        (admin.client(), "set up RBAC", subject("User", User::Fleetgate.name()));
    for (name, rules, subjects) in [
        ("sandbox-fleetgate", permissions::rules(guard, None, false), fleetgate.clone()),
        (
            "sandbox-fleetgate-loop",
            permissions::rules(
                Duties { loops: Loops { staged: true, rolling: Some(RollingScope::All) }, ..guard },
                Some(guard),
                false,
            ),
            subject("Group", DRIVERS),
        ),
        ("sandbox-hub-agent", vec![everything], subject("User", User::HubAgent.name())),
    ] {
        admin
            .save(
                action,
                &Api::all(client.clone()),
                &ClusterRole { metadata: named(name), rules: Some(rules), aggregation_rule: None },
            )
            .await?;
        let binding =
            ClusterRoleBinding { metadata: named(name), role_ref: role_ref("ClusterRole", name), subjects };
        admin.save(action, &Api::all(client.clone()), &binding).await?;
    }
    let (name, rules) = ("sandbox-fleetgate", Some(permissions::rules(guard, None, true)));
    admin
        .save(
            action,
            &Api::namespaced(client.clone(), FLEETGATE_NAMESPACE),
            &Role { metadata: named(name), rules },
        )
        .await?;
    let binding =
        RoleBinding { metadata: named(name), role_ref: role_ref("Role", name), subjects: fleetgate };
    admin.save(action, &Api::namespaced(client, FLEETGATE_NAMESPACE), &binding).await?;
    Ok(())
}
