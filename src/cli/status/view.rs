//! What `status` shows. These types are its JSON output, so fields are only ever added.

use jiff::Timestamp;
use serde::Serialize;

use crate::api::kind::Kind;
use crate::api::meta::Meta;
use crate::api::rollout_policy::Exemption;
use crate::api::run::Run;
use crate::fleet::Fleet;
use crate::rollout::policy::freeze;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    pub kind: &'static str,
    pub name: String,
    pub namespace: Option<String>,
    pub placement: String,
    pub created: Option<Timestamp>,
    pub phase: Phase,
    /// What it is doing or waiting for, or how it ended.
    pub message: String,
    pub snapshot: Option<u64>,
    pub clusters: Counts,
    pub in_flight: Vec<String>,
    pub failing: Vec<Trouble>,
    pub next: Vec<Next>,
    /// The policies that bind the placement, as far as the user may read them.
    pub policies: Vec<String>,
    pub freeze: Option<FreezeView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunDetails>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolling: Option<RollingDetails>,
}

#[derive(Serialize)]
pub struct FreezeView {
    pub policy: String,
    pub window: String,
    pub until: Option<Timestamp>,
    pub message: String,
}

impl Rollout {
    pub fn note_policies(&mut self, fleet: &Fleet, run: Option<&Run>, now: Timestamp) {
        self.policies = fleet.applicable_policies().map(|(name, _)| name.into()).collect();
        self.freeze =
            freeze::frozen(fleet, run, now).filter(|_| run.is_none_or(Run::is_open)).map(|frozen| {
                FreezeView {
                    policy: frozen.policy.into(),
                    window: frozen.window.into(),
                    until: frozen.until,
                    message: frozen.to_string(),
                }
            });
    }

    pub fn new(kind: Kind, meta: &Meta, placement: &str, phase: Phase, message: String) -> Self {
        let key = meta.key();
        Self {
            kind: kind.name(key.scope()),
            name: key.name,
            namespace: key.namespace,
            placement: placement.into(),
            created: meta.creation_timestamp,
            phase,
            message,
            snapshot: None,
            clusters: Counts::default(),
            in_flight: Vec::new(),
            failing: Vec::new(),
            next: Vec::new(),
            policies: Vec::new(),
            freeze: None,
            run: None,
            rolling: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Phase {
    NotStarted,
    Initializing,
    Running,
    Waiting,
    Stuck,
    Stopping,
    Stopped,
    Superseded,
    Succeeded,
    Failed,
    Deleting,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub total: usize,
    pub done: usize,
    pub in_flight: usize,
    pub failing: usize,
    /// They left before their turn.
    pub skipped: usize,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.total += other.total;
        self.done += other.done;
        self.in_flight += other.in_flight;
        self.failing += other.failing;
        self.skipped += other.skipped;
    }
}

#[derive(Serialize)]
pub struct Trouble {
    pub cluster: String,
    pub cause: String,
}

#[derive(Serialize)]
pub struct Next {
    pub aim: &'static str,
    pub command: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunDetails {
    pub strategy: String,
    pub started_by: Option<String>,
    pub hold: Option<String>,
    pub follows: Option<String>,
    pub supersedes: Option<String>,
    pub exemptions: Vec<Exemption>,
    /// Whom the policies let approve at the gate where it waits.
    pub approvers: Vec<String>,
    pub fleet_changes: Option<String>,
    pub stages: Vec<StageView>,
    /// The last step, on the clusters that are no longer selected.
    pub emptying: Counts,
    /// The placement's other unfinished runs.
    pub beside: Vec<String>,
}

#[derive(Serialize)]
pub struct StageView {
    pub name: String,
    pub clusters: Counts,
    pub before: Vec<GateView>,
    pub after: Vec<GateView>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub enum GateView {
    Approval { state: GateState, request: String, approved_by: Option<String> },
    TimedWait { state: GateState, seconds: i64, until: Option<Timestamp> },
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum GateState {
    Ahead,
    Waiting,
    Passed,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RollingDetails {
    pub max_unavailable: usize,
    pub max_surge: usize,
    pub ready: usize,
    pub must_stay_ready: usize,
    pub to_remove: usize,
    pub apply_strategy: String,
    pub bindings: usize,
    pub bindings_out_of_sync: usize,
}
