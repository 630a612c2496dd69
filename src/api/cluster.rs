//! `MemberCluster`.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{FleetObject, Kind, Object, any_optional_time, keys};

const DEFAULT_HEARTBEAT_SECONDS: u16 = 60;
const MISSED_HEARTBEATS: i64 = 3;
/// A restart of the agent is no outage, however short its period.
const SHORTEST_SILENCE: SignedDuration = SignedDuration::from_mins(1);

pub type MemberCluster = Object<MemberClusterSpec, MemberClusterStatus>;

impl FleetObject for MemberCluster {
    const KIND: Kind = Kind::MemberCluster;
}

impl MemberCluster {
    /// The reason, which may be empty.
    pub fn maintenance(&self) -> Option<&str> {
        self.metadata.annotation(keys::MAINTENANCE)
    }

    /// `kubectl fleet draincluster` sets this taint before it evicts.
    pub fn is_cordoned(&self) -> bool {
        self.spec.taints.iter().any(|taint| taint.key == "cordon-key")
    }

    /// The last heartbeat, if the member has sent any and then stopped.
    pub fn silent_since(&self, now: Timestamp) -> Option<Timestamp> {
        let last =
            self.status.agent_status.iter().find(|agent| agent.name == "MemberAgent")?.last_heartbeat?;
        let period = i64::from(self.spec.heartbeat_period_seconds.unwrap_or(DEFAULT_HEARTBEAT_SECONDS));
        let patience = SignedDuration::from_secs(period * MISSED_HEARTBEATS).max(SHORTEST_SILENCE);
        (now.duration_since(last) > patience).then_some(last)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemberClusterSpec {
    pub taints: Vec<Taint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    heartbeat_period_seconds: Option<u16>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemberClusterStatus {
    agent_status: Vec<AgentStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct AgentStatus {
    #[serde(rename = "type")]
    name: String,
    #[serde(rename = "lastReceivedHeartbeat", deserialize_with = "any_optional_time")]
    last_heartbeat: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Taint {
    pub key: String,
    #[serde(default)]
    pub value: String,
}
