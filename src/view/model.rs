//! These types are the JSON output of `status`, so fields are only ever added.

use jiff::Timestamp;
use serde::Serialize;

use super::checks::ChecksView;
use crate::api::{Exemption, FailureCause, Kind, Meta, Rejection, Run, Unreleased, Waiver};
use crate::content::ContentCache;
use crate::model::policy::freeze::{Exempt, Frozen};
use crate::model::run::Attention;
use crate::model::{PartialModel, PlacementModel, Unread};
use crate::rollout::gates::freeze;
use crate::rollout::gates::wait::PolicyWait;
use crate::rollout::rolling::StallReason;
use crate::rules::Settings;

/// What a view is made with, besides the placement's model.
#[derive(Clone, Copy)]
pub struct ViewContext<'a> {
    pub now: Timestamp,
    /// The server's, to tell what it would admit.
    pub settings: &'a Settings,
    pub content: &'a ContentCache,
}

#[derive(Default, Serialize)]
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
    /// If not, the counts are zero for want of data.
    pub clusters_known: bool,
    pub is_rolling: bool,
    pub in_flight: Vec<String>,
    /// The same clusters, with how they are doing.
    pub underway: Vec<Underway>,
    pub failing: Vec<Trouble>,
    /// Members that have stopped sending heartbeats, since the last one.
    pub silent: Vec<Underway>,
    /// With the reason for it.
    pub maintenance: Vec<Trouble>,
    /// Clusters that lack the release of their stage, with what becomes of them.
    pub behind: Vec<Trouble>,
    /// Clusters that are no longer selected, and keep what they have until a run empties them.
    pub deselected: Vec<String>,
    #[serde(rename = "placementDeleted")]
    pub is_placement_deleted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_release: Option<AutoReleaseView>,
    pub next: Vec<Next>,
    /// Why a command that would help is not among those.
    pub obstacles: Vec<String>,
    /// The policies that bind the placement, as far as the user may read them.
    pub policies: Vec<String>,
    pub freeze: Option<FreezeView>,
    /// Why a policy that may bind the placement cannot be understood.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_fault: Option<String>,
    /// What the hub has that no run has released. Only `status` of one staged placement or run looks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreleased: Option<String>,
    /// What this view would have needed and could not read. It leaves out whatever rests on these.
    pub unread: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunDetails>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolling: Option<RollingDetails>,
    #[serde(skip)]
    pub attention: Option<Attention>,
}

#[derive(Serialize)]
pub struct AutoReleaseView {
    pub strategy: String,
    /// Why a change is not starting.
    pub unreleased: Option<Unreleased>,
}

#[derive(Serialize)]
pub struct FreezeView {
    pub policy: String,
    pub window: String,
    pub until: Option<Timestamp>,
    /// Those that are frozen, unless all are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<String>,
    pub message: String,
    #[serde(skip)]
    pub bars_approval: bool,
}

impl Rollout {
    /// Of a run, or with none, of the placement that `meta` belongs to.
    pub(super) fn new(meta: &Meta, run: Option<&Run>, partial: &PartialModel, now: Timestamp) -> Self {
        let model = partial.seen();
        let key = meta.key();
        let is_bound = run.is_none_or(Run::is_open) && model.policy().has_freeze();
        let frozen = if is_bound { freeze_of(run, model, now) } else { None };
        let mut view = Self {
            kind: if run.is_some() { Kind::Run } else { Kind::Placement }.name(key.scope()),
            name: key.name,
            namespace: key.namespace,
            placement: model.key.name.clone(),
            created: meta.creation_timestamp,
            policies: model.policy().each().map(|(name, _)| name.into()).collect(),
            freeze: frozen.map(|frozen| FreezeView {
                policy: frozen.policy.into(),
                window: frozen.window.into(),
                until: frozen.until,
                message: frozen.to_string(),
                bars_approval: frozen.clusters.is_empty(),
                clusters: frozen.clusters,
            }),
            policy_fault: model.policy().unreadable().map(|it| PolicyWait::Unreadable(it).to_string()),
            clusters_known: true,
            ..Self::default()
        };
        view.has_all(partial, Kind::RolloutPolicy);
        view.has_all(partial, Kind::MemberCluster);
        let selected = model.bindings.iter().filter(|binding| !binding.metadata.is_deleting());
        for member in selected.filter_map(|binding| model.member(&binding.spec.target_cluster)) {
            let cluster = || member.metadata.name.clone();
            if let Some(reason) = member.maintenance() {
                view.maintenance.push(Trouble { cluster: cluster(), cause: reason.into() });
            } else if let since @ Some(_) = member.silent_since(now) {
                view.silent.push(Underway { cluster: cluster(), since, waiting_for: None });
            }
        }
        view
    }

    pub(super) fn add_in_flight(&mut self, cluster: Underway) {
        self.in_flight.push(cluster.cluster.clone());
        self.underway.push(cluster);
    }

    /// A person can approve now.
    pub fn is_at_gate(&self) -> bool {
        let stages = self.run.iter().flat_map(|run| &run.stages);
        let mut tasks = stages.flat_map(|stage| stage.before.iter().chain(&stage.after));
        tasks.any(|task| matches!(task, TaskView::Approval { state: TaskState::Waiting, .. }))
            && self.blocking_checks().is_none()
    }

    pub fn blocking_checks(&self) -> Option<&ChecksView> {
        self.run.as_ref()?.checks.iter().find(|checks| checks.is_blocking)
    }

    /// Whether every object of the kind was read. If not, the view says so.
    pub(super) fn has_all(&mut self, partial: &PartialModel, kind: Kind) -> bool {
        let Err(Unread(plural)) = partial.with_all(&[kind]) else { return true };
        self.unread.push(plural);
        false
    }
}

fn freeze_of<'a>(run: Option<&Run>, model: &'a PlacementModel, now: Timestamp) -> Option<Frozen<'a>> {
    let freezes = model.policy().freezes(&run.map(Exempt::of).unwrap_or_default(), now);
    let clusters = match run {
        Some(run) => freeze::clusters_ahead(run, model),
        None => model.bindings.iter().map(|binding| binding.spec.target_cluster.as_str()).collect(),
    };
    freezes.of_all_clusters().or_else(|| freezes.of_each(&clusters))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub enum Phase {
    NotStarted,
    Initializing,
    Running,
    Waiting,
    Stuck,
    Stopping,
    Stopped,
    Superseded,
    Rejected,
    Succeeded,
    Failed,
    Deleting,
    /// What would tell could not be read.
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub total: usize,
    pub done: usize,
    pub in_flight: usize,
    pub failing: usize,
    /// They left before their turn, or are in maintenance.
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
#[serde(rename_all = "camelCase")]
pub struct Underway {
    pub cluster: String,
    pub since: Option<Timestamp>,
    /// What is not available yet, in the member's words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
}

#[derive(Serialize)]
pub struct Next {
    pub aim: &'static str,
    pub command: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunDetails {
    pub strategy: String,
    pub created_by: Option<String>,
    pub started_by: Option<String>,
    pub note: Option<String>,
    /// What it changes, as the leader recorded that when it began.
    pub changes: Option<String>,
    /// Why it has to abort as soon as it goes on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outdated: Option<String>,
    #[serde(skip)]
    pub is_automatic_rollback: bool,
    /// The run whose release it brings back.
    pub restores: Option<String>,
    pub rejection: Option<Rejection>,
    pub hold: Option<String>,
    pub held_by_policy: bool,
    pub failure: Option<FailureCause>,
    pub follows: Option<String>,
    pub supersedes: Option<String>,
    pub exemptions: Vec<Exemption>,
    /// Whom the policies let approve at the gate where it waits.
    pub approvers: Vec<String>,
    /// Who has voted there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub votes: Vec<String>,
    /// Who else has to, once somebody has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub still_needed: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<ChecksView>,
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
    pub before: Vec<TaskView>,
    pub after: Vec<TaskView>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub enum TaskView {
    Approval {
        state: TaskState,
        request: String,
        approved_by: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        votes: Vec<String>,
        waiver: Option<Waiver>,
    },
    TimedWait {
        state: TaskState,
        seconds: i64,
        until: Option<Timestamp>,
        waiver: Option<Waiver>,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum TaskState {
    Ahead,
    Waiting,
    Passed,
    Failed,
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
    pub stall: Option<StallReason>,
}

impl Rollout {
    /// A policy's hold and a rejection's are left out, because the message already tells them.
    pub fn own_hold(&self) -> Option<&str> {
        self.run.as_ref().filter(|run| !run.held_by_policy && run.rejection.is_none())?.hold.as_deref()
    }

    pub fn outdated(&self) -> Option<&str> {
        self.run.as_ref()?.outdated.as_deref()
    }

    pub fn is_barred_by_freeze(&self) -> bool {
        self.freeze.as_ref().is_some_and(|freeze| freeze.bars_approval)
    }

    pub fn can_be_approved(&self) -> bool {
        self.is_at_gate()
            && !self.is_barred_by_freeze()
            && self.policy_fault.is_none()
            && !matches!(self.phase, Phase::Superseded | Phase::Deleting)
            && self.outdated().is_none()
    }
}
