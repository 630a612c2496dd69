//! The leader states its mode, rule levels and endpoints on its Lease, so that commands can predict its verdicts.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::Hub;
use super::permissions::{LEADER_LEASE, WEBHOOK_CONFIGURATION};
use crate::api::keys::SETTINGS;
use crate::content::Envelopes;
use crate::release::freshness::SnapshotInterval;
use crate::rollout::mode::{Loops, Mode};
use crate::rules::{EndpointNames, Level, Settings};

pub const USUAL_NAMESPACE: &str = "fleet-gate";

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Stated {
    #[serde(default)]
    mode: StatedMode,
    loops: Loops,
    rules: BTreeMap<String, Level>,
    envelope_overrides: Option<Envelopes>,
    endpoints: Option<EndpointReport>,
    snapshot_interval_seconds: Option<u16>,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum StatedMode {
    Observe,
    #[default]
    Enforce,
    Restoring,
}

/// The leader's sources and sinks by name. Anyone may be able to read this, so it has no address.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EndpointReport {
    pub sources: BTreeMap<String, Health>,
    pub sinks: BTreeMap<String, Health>,
    pub is_file_faulty: bool,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub enum Health {
    Untried,
    Usable,
    /// With the rest of a sentence about the source or sink.
    Failing(String),
}

pub fn statement(settings: &Settings, endpoints: EndpointReport) -> String {
    let mode = match settings.mode {
        Mode::Observe => StatedMode::Observe,
        Mode::Enforce(_) => StatedMode::Enforce,
        Mode::Restore(_) => StatedMode::Restoring,
    };
    let rules = settings.levels.iter().map(|(rule, level)| (rule.id().to_owned(), *level)).collect();
    let loops = settings.mode.loops();
    let envelope_overrides = settings.envelopes;
    let endpoints = Some(endpoints);
    let snapshot_interval_seconds = settings.snapshot_interval.0.as_secs().try_into().ok();
    serde_json::json!(Stated { mode, loops, rules, envelope_overrides, endpoints, snapshot_interval_seconds })
        .to_string()
}

/// `None` if no leader has stated any, or the user may not read them.
pub async fn read(hub: &Hub) -> Option<Settings> {
    let Stated { mode, loops, rules, envelope_overrides, endpoints, snapshot_interval_seconds } =
        stated(hub).await?;
    let mode = match mode {
        StatedMode::Observe => Mode::Observe,
        StatedMode::Enforce => Mode::Enforce(loops),
        StatedMode::Restoring => Mode::Restore(loops),
    };
    let levels = rules.iter().filter_map(|(id, level)| Some((id.parse().ok()?, *level))).collect();
    let endpoints = endpoints.map(|it| EndpointNames {
        sources: it.sources.into_keys().collect(),
        sinks: it.sinks.into_keys().collect(),
    });
    let snapshot_interval = snapshot_interval_seconds
        .map(|seconds| SnapshotInterval(SignedDuration::from_secs(seconds.into())))
        .unwrap_or_default();
    Some(Settings { mode, levels, envelopes: envelope_overrides, endpoints, snapshot_interval })
}

pub async fn read_endpoints(hub: &Hub) -> Option<EndpointReport> {
    stated(hub).await?.endpoints
}

async fn stated(hub: &Hub) -> Option<Stated> {
    serde_json::from_str(leaders_lease(hub).await?.1.annotations().get(SETTINGS)?).ok()
}

/// With its namespace.
pub(super) async fn leaders_lease(hub: &Hub) -> Option<(String, Lease)> {
    let lease_in = async |namespace: &str| {
        Some((namespace.to_owned(), hub.read::<Lease>(Some(namespace), LEADER_LEASE).await.ok()??))
    };
    if let Some(found) = lease_in(USUAL_NAMESPACE).await {
        return Some(found);
    }
    let hooks =
        hub.read::<ValidatingWebhookConfiguration>(None, WEBHOOK_CONFIGURATION).await.ok()??.webhooks?;
    lease_in(&hooks.into_iter().find_map(|hook| hook.client_config.service)?.namespace).await
}
