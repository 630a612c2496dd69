//! A run as far as it has been read. Runs are large and pile up, so most are known only in summary.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::acts::{Rejection, Stop};
use super::hold::Hold;
use super::status::{ClusterStatus, INITIALIZED, SUCCEEDED, StageId, TaskStatus};
use super::{Run, RunState};
use crate::api::condition::{Conditions, Stamp, Truth};
use crate::api::keys::{ARCHIVED, AUTOMATIC};
use crate::api::kind::Kind;
use crate::api::meta::{FleetObject, HasMeta, Key, Meta};
use crate::api::placement::ApplyStrategy;
use crate::api::snapshot::parse_index;
use crate::api::strategy::Side;

/// Its methods are the questions that a summary can answer too. Any other takes [`StoredRun::full`].
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Run")]
pub enum StoredRun {
    Full(Run),
    Summary(RunSummary),
}

/// What the cache keeps of a run that has succeeded, or what a row of the API server's table says of any.
#[derive(Clone, Debug, PartialEq)]
pub struct RunSummary {
    /// Private, because most of its clusters are missing.
    outline: Run,
    override_snapshots: BTreeSet<Key>,
    /// A row has no state, snapshot, stages or times.
    is_row: bool,
}

/// What a run releases.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseId {
    /// `None` if that is not known.
    pub snapshot: Option<u64>,
    pub override_snapshots: BTreeSet<Key>,
}

/// A stage's record without its clusters.
pub struct StageOutline<'a> {
    pub id: StageId,
    pub name: &'a str,
    pub start_time: Option<Timestamp>,
    pub conditions: &'a Conditions,
    before_tasks: &'a [TaskStatus],
    after_tasks: &'a [TaskStatus],
}

impl<'a> StageOutline<'a> {
    pub fn tasks(&self, side: Side) -> &'a [TaskStatus] {
        match side {
            Side::Before => self.before_tasks,
            Side::After => self.after_tasks,
        }
    }
}

/// The columns of `kubectl get`. A condition is `None` unless it is True or False.
pub struct RunRow {
    pub metadata: Meta,
    pub placement: String,
    /// Empty if the CRD does not print it.
    pub strategy: String,
    pub initialized: Option<bool>,
    pub succeeded: Option<bool>,
}

impl From<RunRow> for StoredRun {
    fn from(row: RunRow) -> Self {
        let mut outline = Run { metadata: row.metadata, ..Run::default() };
        outline.spec.placement_name = row.placement;
        outline.spec.strategy_name = row.strategy;
        let stamp = Stamp { generation: 0, now: Timestamp::UNIX_EPOCH };
        for (name, verdict) in [(INITIALIZED, row.initialized), (SUCCEEDED, row.succeeded)] {
            if let Some(verdict) = verdict {
                let truth = if verdict { Truth::True } else { Truth::False };
                outline.status.conditions.set(stamp.condition(name, truth, "", ""));
            }
        }
        Self::Summary(RunSummary { outline, override_snapshots: BTreeSet::new(), is_row: true })
    }
}

impl From<Run> for StoredRun {
    fn from(run: Run) -> Self {
        Self::Full(run)
    }
}

impl From<Run> for Arc<StoredRun> {
    fn from(run: Run) -> Self {
        Self::new(run.into())
    }
}

impl StoredRun {
    /// Makes a run that has succeeded a summary. Of the clusters that it updated, only the exceptions stay.
    pub fn summarize_if_succeeded(&mut self) {
        let Self::Full(run) = self else { return };
        if !run.has_succeeded() {
            return;
        }
        let mut outline = std::mem::take(run);
        let override_snapshots = outline.status.override_snapshots();
        for stage in &mut outline.status.stages {
            stage.clusters = stage.clusters.iter().filter(|cluster| cluster.is_given_up()).cloned().collect();
        }
        *self = Self::Summary(RunSummary { outline, override_snapshots, is_row: false });
    }

    pub fn full(&self) -> Option<&Run> {
        match self {
            Self::Full(run) => Some(run),
            Self::Summary(_) => None,
        }
    }

    fn outline(&self) -> &Run {
        match self {
            Self::Full(run) | Self::Summary(RunSummary { outline: run, .. }) => run,
        }
    }

    fn is_row(&self) -> bool {
        matches!(self, Self::Summary(summary) if summary.is_row)
    }

    pub fn metadata(&self) -> &Meta {
        &self.outline().metadata
    }

    pub fn name(&self) -> &str {
        &self.metadata().name
    }

    pub fn created(&self) -> Option<Timestamp> {
        self.metadata().creation_timestamp
    }

    /// Empty if it is not known.
    pub fn strategy_name(&self) -> &str {
        &self.outline().spec.strategy_name
    }

    /// Active, or stopped with its plan made and free to be resumed.
    pub fn may_move_clusters(&self) -> bool {
        self.full().is_some_and(|run| run.is_active() || (run.is_initialized() && run.is_in_play()))
    }

    /// `None` for a row.
    pub fn state(&self) -> Option<RunState> {
        (!self.is_row()).then_some(self.outline().spec.state)
    }

    /// Those of a row say only whether they are true.
    pub fn conditions(&self) -> &Conditions {
        &self.outline().status.conditions
    }

    /// When the condition last changed. `None` for a row.
    pub fn time_of(&self, condition: &str) -> Option<Timestamp> {
        if self.is_row() { None } else { Some(self.conditions().get(condition)?.last_transition_time()) }
    }

    pub fn is_initialized(&self) -> bool {
        self.outline().is_initialized()
    }

    pub fn is_finished(&self) -> bool {
        self.outline().is_finished()
    }

    pub fn is_open(&self) -> bool {
        self.outline().is_open()
    }

    /// Active, or held by a policy that will let it go on. A summary never counts.
    pub fn is_going_on(&self) -> bool {
        self.full().is_some_and(Run::is_active_or_policy_held)
    }

    pub fn has_succeeded(&self) -> bool {
        self.outline().has_succeeded()
    }

    /// Of a row, that is known only if it has succeeded.
    pub fn has_moved(&self) -> bool {
        self.outline().has_moved()
    }

    pub fn is_superseded(&self) -> bool {
        self.outline().is_superseded()
    }

    pub fn claims_rollback(&self) -> bool {
        self.outline().claims_rollback()
    }

    pub fn is_automatic(&self) -> bool {
        self.metadata().annotation(AUTOMATIC).is_some()
    }

    /// By a person, or by a restore. It stays so if the run aborts afterwards.
    pub fn is_stopped_by_person(&self) -> bool {
        let run = self.outline();
        let is_stopped = match run.hold() {
            Some(hold) => matches!(hold, Hold::Manual(_)),
            None => run.spec.state == RunState::Stop,
        };
        is_stopped && !run.has_succeeded() && !run.is_active() && run.rejection().is_none()
    }

    /// Not a run that has only been prepared.
    pub fn was_started(&self) -> bool {
        self.state() != Some(RunState::Initialize) || self.outline().hold().is_some()
    }

    pub fn rejection(&self) -> Option<Rejection> {
        self.outline().rejection()
    }

    pub fn stops(&self) -> Vec<Stop> {
        self.outline().stops()
    }

    pub fn snapshot(&self) -> Option<u64> {
        parse_index(self.outline().snapshot_index())
    }

    pub fn snapshot_name(&self) -> String {
        self.outline().snapshot_name()
    }

    pub fn override_snapshots(&self) -> BTreeSet<Key> {
        match self {
            Self::Full(run) => run.status.override_snapshots(),
            Self::Summary(summary) => summary.override_snapshots.clone(),
        }
    }

    pub fn release(&self) -> ReleaseId {
        ReleaseId { snapshot: self.snapshot(), override_snapshots: self.override_snapshots() }
    }

    pub fn applied_strategy(&self) -> Option<ApplyStrategy> {
        self.outline().status.applied_strategy
    }

    /// The clusters that it was to update, and that failed or were skipped.
    pub fn clusters_given_up(&self) -> impl Iterator<Item = &ClusterStatus> {
        self.outline().status.updated_clusters().filter(|cluster| cluster.is_given_up())
    }

    pub fn clusters_to_empty(&self) -> &[ClusterStatus] {
        self.outline().status.delete_stage.as_ref().map_or(&[], |stage| &stage.clusters)
    }

    pub fn stage_outlines(&self) -> impl Iterator<Item = StageOutline<'_>> {
        self.outline().status.records().map(|(id, stage)| StageOutline {
            id,
            name: &stage.stage_name,
            start_time: stage.start_time,
            conditions: &stage.conditions,
            before_tasks: &stage.before_tasks,
            after_tasks: &stage.after_tasks,
        })
    }
}

impl HasMeta for StoredRun {
    fn meta(&self) -> &Meta {
        self.metadata()
    }

    fn meta_mut(&mut self) -> &mut Meta {
        match self {
            Self::Full(run) | Self::Summary(RunSummary { outline: run, .. }) => &mut run.metadata,
        }
    }
}

impl FleetObject for StoredRun {
    const KIND: Kind = Kind::Run;

    fn placement_name(&self) -> Option<&str> {
        self.outline().placement_name()
    }

    /// The label hides no run that has been resumed past admission, or that has to be cleaned up.
    fn is_archived(&self) -> bool {
        let run = self.outline();
        run.metadata.label(ARCHIVED) == Some(&run.metadata.uid)
            && !run.is_active_or_policy_held()
            && !run.metadata.is_deleting()
    }
}
