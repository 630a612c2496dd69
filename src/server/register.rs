//! What `--register-url` puts on the hub in place of the chart.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::flowcontrol::v1::{FlowSchema, FlowSchemaSpec};
use kube::ResourceExt;
use serde_json::json;

use crate::hub::permissions::WEBHOOK_CONFIGURATION;
use crate::hub::{self, BuiltIn, Hub};
use crate::webhook::registration::Registration;
use crate::webhook::tls::Keeper;

/// Without this, AKS adds a namespace selector to every hook, and a namespace's label could switch them off.
const AKS_OPT_OUT: &str = "admissions.enforcer/disabled";
/// Replicas that start together race to write the same objects.
const ATTEMPTS: usize = 8;

pub async fn register(
    hub: &Hub,
    keeper: &mut Keeper,
    registration: &Registration,
    namespace: &str,
) -> anyhow::Result<()> {
    keeper.register(registration).await?;
    amend::<MutatingWebhookConfiguration>(hub, opt_out_on_aks).await?;
    amend::<ValidatingWebhookConfiguration>(hub, opt_out_on_aks).await?;
    let spec = leases_first(&registration.own_user, namespace)?;
    // It matters only on an overloaded hub, so the permission for it is optional.
    if let Err(error) = amend(hub, |schema: &mut FlowSchema| schema.spec = Some(spec.clone())).await {
        tracing::warn!(%error, "our Leases get no priority on a busy hub");
    }
    Ok(())
}

fn opt_out_on_aks(configuration: &mut impl ResourceExt) {
    configuration.annotations_mut().insert(AKS_OPT_OUT.into(), "true".into());
}

/// Puts the leader's Lease and the claims in the queue that Kubernetes' own leaders use.
fn leases_first(user: &str, namespace: &str) -> serde_json::Result<FlowSchemaSpec> {
    let leases = json!({
        "apiGroups": ["coordination.k8s.io"],
        "resources": ["leases"],
        "namespaces": [namespace],
        "verbs": ["get", "create", "update"],
    });
    serde_json::from_value(json!({
        "priorityLevelConfiguration": {"name": "leader-election"},
        "matchingPrecedence": 250,
        "distinguisherMethod": {"type": "ByUser"},
        "rules": [{"subjects": [{"kind": "User", "user": {"name": user}}], "resourceRules": [leases]}],
    }))
}

/// Edits or creates our one object of a cluster-scoped kind.
async fn amend<K: BuiltIn + Clone + Default + PartialEq>(
    hub: &Hub,
    edit: impl Fn(&mut K),
) -> hub::Result<()> {
    let attempt = async || {
        let stored = hub.read::<K>(None, WEBHOOK_CONFIGURATION).await?;
        let mut wanted = stored.clone().unwrap_or_default();
        wanted.meta_mut().name = Some(WEBHOOK_CONFIGURATION.into());
        edit(&mut wanted);
        if stored.as_ref() != Some(&wanted) {
            hub.write(&format!("write our {}", K::kind(&())), &wanted).await?;
        }
        Ok::<_, hub::Error>(())
    };
    for _ in 1..ATTEMPTS {
        match attempt().await {
            Err(error) if error.is_lost_race() => {}
            outcome => return outcome,
        }
    }
    attempt().await
}
