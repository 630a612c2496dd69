//! What the leader found when it tried each stored check. It names clusters, so unlike the settings it is kept on a
//! Lease that only the operator may read.

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::named;
use super::{Hub, Result};
use crate::api::keys::TRIALS;

const LEASE: &str = "fleetgate-checks";

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Trial {
    pub policy: String,
    pub check: String,
    /// The one whose names stood for the query's variables.
    pub placement: Option<String>,
    pub outcome: Outcome,
}

/// The lists are in words, and cut short.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Answered { members: usize, answering: usize, silent: String, ambiguous: String, strangers: String },
    Failed(String),
}

pub async fn write(hub: &Hub, namespace: &str, trials: &[Trial]) -> Result<()> {
    let stored = hub.read::<Lease>(Some(namespace), LEASE).await?;
    let mut lease = stored.unwrap_or(Lease { metadata: named(Some(namespace), LEASE), spec: None });
    lease.annotations_mut().insert(TRIALS.into(), serde_json::json!(trials).to_string());
    hub.write("record the trials of checks", &lease).await.map(drop)
}

pub async fn read(hub: &Hub) -> Result<Vec<Trial>> {
    let Some((namespace, _)) = super::settings::leaders_lease(hub).await else { return Ok(Vec::new()) };
    let lease = hub.read::<Lease>(Some(&namespace), LEASE).await?;
    Ok(lease.and_then(|it| serde_json::from_str(it.annotations().get(TRIALS)?).ok()).unwrap_or_default())
}
