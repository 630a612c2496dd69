//! `ClusterStagedUpdateRun` and `StagedUpdateRun`.

mod acts;
mod conditions;
mod hold;
mod status;
mod stored;
mod withdrawal;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub use acts::{Exemption, GivenApproval, Rejection, Safeguard, Stop};
pub use conditions::{
    BLOCKED, CLUSTERS_FAILED, ConditionKind, FLEET_CHANGED, FailureCause, RESTORES_RELEASE, ROLLS_BACK,
};
pub use hold::{Hold, POLICY_HOLD_TAG, STARTING_HOLD};
pub use status::*;
pub use stored::{ReleaseId, RunRow, StageOutline, StoredRun};
pub use withdrawal::{ApplyChange, Withdrawal, Withdrawn};

use super::condition::Conditions;
use super::decoding::{Fault, decode_part};
use super::keys;
use super::kind::Kind;
use super::meta::{FleetObject, HasMeta, Meta};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Run {
    #[serde(default)]
    pub metadata: Meta,
    #[serde(deserialize_with = "read_spec")]
    pub spec: RunSpec,
    #[serde(default, deserialize_with = "read_status")]
    pub status: RunStatus,
}

impl HasMeta for Run {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.metadata
    }
}

impl FleetObject for Run {
    const KIND: Kind = Kind::Run;

    fn placement_name(&self) -> Option<&str> {
        Some(&self.spec.placement_name)
    }
}

// A run's own conditions are read at any generation: a change of `state` revives nothing.
impl Run {
    /// What this version cannot understand of the run. It counts and can be stopped, but nothing is written
    /// into its status.
    pub fn fault(&self) -> Option<&Fault> {
        self.spec.fault.as_deref().or(self.status.fault.as_deref())
    }

    pub fn is_initialized(&self) -> bool {
        self.status.conditions.is_true(INITIALIZED)
    }

    /// Succeeded, failed, or failed to initialize.
    pub fn is_finished(&self) -> bool {
        let conditions = &self.status.conditions;
        conditions.verdict(SUCCEEDED).is_some() || conditions.verdict(INITIALIZED) == Some(false)
    }

    /// Neither finished nor deleting, so it can still move clusters.
    pub fn is_open(&self) -> bool {
        !self.is_finished() && !self.metadata.is_deleting()
    }

    /// It has the placement, and another run may not start beside it.
    pub fn is_active(&self) -> bool {
        (self.spec.state == RunState::Run && self.is_open()) || self.is_starting()
    }

    /// Admitted to start, and kept out of state `Run` until the leader has judged its content.
    pub fn is_starting(&self) -> bool {
        self.spec.state != RunState::Run && self.is_open() && self.hold() == Some(Hold::Starting)
    }

    pub fn has_succeeded(&self) -> bool {
        self.status.conditions.is_true(SUCCEEDED)
    }

    pub fn failure(&self) -> Option<FailureCause> {
        FailureCause::of(&self.status.conditions)
    }

    pub fn hold(&self) -> Option<Hold<'_>> {
        self.metadata.annotation(keys::HOLD).map(Hold::parse)
    }

    pub fn is_held_by_policy(&self) -> bool {
        self.spec.state != RunState::Run && self.is_open() && self.hold().is_some_and(Hold::is_for_policy)
    }

    /// Active, or certain to become so again by itself.
    pub fn is_active_or_policy_held(&self) -> bool {
        self.is_active() || self.is_held_by_policy()
    }

    pub fn exemptions(&self) -> Vec<Exemption> {
        Safeguard::BOTH.map(|safeguard| self.exemptions_from(safeguard)).concat()
    }

    pub fn exemptions_from(&self, safeguard: Safeguard) -> Vec<Exemption> {
        self.metadata.record(safeguard.record()).unwrap_or_default()
    }

    pub fn is_exempt_from_check(&self, policy: &str, check: &str) -> bool {
        let exemptions = self.exemptions_from(Safeguard::Check);
        exemptions.iter().any(|it| it.policy == policy && it.check.as_deref() == Some(check))
    }

    pub fn rejection(&self) -> Option<Rejection> {
        self.metadata.record(keys::REJECTED)
    }

    pub fn stops(&self) -> Vec<Stop> {
        self.metadata.record(keys::STOPS).unwrap_or_default()
    }

    /// The record of the last stops, with one more.
    pub fn stops_with(&self, stop: Stop) -> String {
        const KEPT: usize = 10;
        let mut stops = self.stops();
        stops.push(stop);
        json!(stops[stops.len().saturating_sub(KEPT)..]).to_string()
    }

    /// The record of stops with the last one ended, if that is still open.
    pub fn stops_resumed(&self, user: &str, now: Timestamp) -> Option<String> {
        let mut stops = self.stops();
        let Stop { user, time, .. } = Stop::new(user, None, now);
        stops.last_mut().filter(|stop| stop.resumed.is_none())?.resumed = Some(acts::Resume { user, time });
        Some(json!(stops).to_string())
    }

    /// It is marked as a rollback, which anyone can do and so proves nothing.
    pub fn claims_rollback(&self) -> bool {
        [keys::ROLLBACK, keys::RESTORES, keys::WITHDRAWS]
            .iter()
            .any(|key| self.metadata.annotation(key).is_some())
    }

    /// It has entered a stage, and so may have changed a cluster.
    pub fn has_moved(&self) -> bool {
        self.has_succeeded() || self.status.stages.iter().any(|stage| stage.start_time.is_some())
    }

    /// The merge patch that lifts the hold and makes the run active.
    pub fn start_patch() -> Value {
        json!({"metadata": {"annotations": {keys::HOLD: null}}, "spec": {"state": RunState::Run}})
    }

    /// Open, and neither rejected nor replaced by another run.
    pub fn is_in_play(&self) -> bool {
        self.is_open() && !self.is_superseded() && self.metadata.annotation(keys::REJECTED).is_none()
    }

    pub fn is_superseded(&self) -> bool {
        matches!(self.hold(), Some(Hold::Superseded(_)))
            || (self.is_finished() && self.metadata.annotation(keys::SUPERSEDED_BY).is_some())
    }

    /// The merge patch that stops and holds the run. The CRD lets no run go from `Initialize` to `Stop`.
    pub fn stop_patch(&self, hold: Hold) -> Value {
        let state = if self.spec.state == RunState::Run { RunState::Stop } else { self.spec.state };
        json!({"metadata": {"annotations": {keys::HOLD: hold.to_string()}}, "spec": {"state": state}})
    }

    /// For when [`Self::stop_patch`] is refused: a run with 256 KiB of annotations has no room for a hold.
    /// `None` if there is nothing to stop.
    pub fn stop_patch_without_hold(&self) -> Option<Value> {
        (self.spec.state == RunState::Run).then(|| json!({"spec": {"state": RunState::Stop}}))
    }

    /// The index of the resource snapshot that this run releases; empty until that is known.
    pub fn snapshot_index(&self) -> &str {
        match self.status.resource_snapshot_index_used.as_str() {
            "" => &self.spec.resource_snapshot_index,
            used => used,
        }
    }

    pub fn snapshot_name(&self) -> String {
        super::snapshot::master_name(&self.spec.placement_name, self.snapshot_index())
    }
}

/// How a run stands to an earlier one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Follows,
    Supersedes,
}

impl Link {
    pub const BOTH: [Self; 2] = [Self::Follows, Self::Supersedes];

    /// The annotation in which a user names the earlier run.
    pub fn request(self) -> &'static str {
        match self {
            Self::Follows => keys::FOLLOWS,
            Self::Supersedes => keys::SUPERSEDES,
        }
    }

    /// The annotation in which admission pins that name to a uid.
    pub fn record(self) -> &'static str {
        match self {
            Self::Follows => keys::FOLLOWS_UIDS,
            Self::Supersedes => keys::SUPERSEDES_UID,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunSpec {
    pub placement_name: String,
    #[serde(rename = "stagedRolloutStrategyName")]
    pub strategy_name: String,
    /// Absent and empty are the same: the hub agent writes the one as the other.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub resource_snapshot_index: String,
    #[serde(default)]
    pub state: RunState,
    /// A state that is not known is taken for `Run`, since clusters may move in it.
    #[serde(skip)]
    pub fault: Option<Box<Fault>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum RunState {
    #[default]
    Initialize,
    Run,
    Stop,
}

/// Reads a stored run whatever it holds. One from a newer KubeFleet must still count, show and stop.
fn read_spec<'de, D: Deserializer<'de>>(deserializer: D) -> Result<RunSpec, D::Error> {
    let raw = Box::<RawValue>::deserialize(deserializer)?;
    Ok(decode_part(raw.get(), "spec").unwrap_or_else(|fault| {
        let spec = loose(&raw);
        RunSpec {
            placement_name: text(&spec["placementName"]),
            strategy_name: text(&spec["stagedRolloutStrategyName"]),
            resource_snapshot_index: text(&spec["resourceSnapshotIndex"]),
            state: RunState::deserialize(&spec["state"]).unwrap_or(RunState::Run),
            fault: Some(fault.into()),
        }
    }))
}

fn read_status<'de, D: Deserializer<'de>>(deserializer: D) -> Result<RunStatus, D::Error> {
    let raw = Box::<RawValue>::deserialize(deserializer)?;
    Ok(decode_part(raw.get(), "status").unwrap_or_else(|fault| {
        let status = loose(&raw);
        RunStatus {
            resource_snapshot_index_used: text(&status["resourceSnapshotIndexUsed"]),
            conditions: Conditions::deserialize(&status["conditions"]).unwrap_or_default(),
            fault: Some(fault.into()),
            ..RunStatus::default()
        }
    }))
}

fn loose(raw: &RawValue) -> Value {
    serde_json::from_str(raw.get()).unwrap_or_default()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
