//! The leader states its mode and rule levels on its Lease, so that commands can predict its verdicts.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::Hub;
use super::permissions::{LEADER_LEASE, WEBHOOK_CONFIGURATION};
use crate::api::keys::SETTINGS;
use crate::content::Envelopes;
use crate::rollout::mode::{Loops, Mode};
use crate::rules::{Level, Settings};

pub const USUAL_NAMESPACE: &str = "fleet-gate";

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Stated {
    /// A leader of an earlier version keeps the annotation without meaning it.
    holder: String,
    loops: Loops,
    rules: BTreeMap<String, Level>,
    envelope_overrides: Option<Envelopes>,
}

pub fn statement(settings: &Settings, holder: &str) -> String {
    let rules = settings.levels.iter().map(|(rule, level)| (rule.id().to_owned(), *level)).collect();
    let (loops, envelope_overrides) = (settings.mode.loops(), settings.envelopes);
    serde_json::json!(Stated { holder: holder.into(), loops, rules, envelope_overrides }).to_string()
}

/// `None` if no leader has stated any, or the user may not read them.
pub async fn read(hub: &Hub) -> Option<Settings> {
    let lease_in = async |namespace: &str| hub.read::<Lease>(Some(namespace), LEADER_LEASE).await.ok()?;
    let lease = match lease_in(USUAL_NAMESPACE).await {
        Some(lease) => lease,
        None => {
            let hooks = hub
                .read::<ValidatingWebhookConfiguration>(None, WEBHOOK_CONFIGURATION)
                .await
                .ok()??
                .webhooks?;
            lease_in(&hooks.into_iter().find_map(|hook| hook.client_config.service)?.namespace).await?
        }
    };
    let stated: Stated = serde_json::from_str(lease.annotations().get(SETTINGS)?).ok()?;
    let holder = lease.spec?.holder_identity.unwrap_or_default();
    let levels = stated.rules.iter().filter_map(|(id, level)| Some((id.parse().ok()?, *level))).collect();
    let settings =
        Settings { mode: Mode::Enforce(stated.loops), levels, envelopes: stated.envelope_overrides };
    (holder.is_empty() || holder == stated.holder).then_some(settings)
}
