//! How far a run has come, as far as stored objects show.
//!
//! A run controller acts first and writes the run's status afterwards, so each question here also
//! accepts the evidence that the controller itself acted on.

use super::drift::is_on_target;
use crate::api::approval::Approval;
use crate::api::run::{
    ClusterStatus, REQUEST_APPROVED, REQUEST_CREATED, Run, RunState, StageStatus, TaskStatus,
};
use crate::api::strategy::Side;
use crate::fleet::Fleet;
use crate::text::{counted, one_line};

/// One approval task of a run.
pub struct Gate<'a> {
    run: &'a Run,
    position: usize,
    stage: &'a StageStatus,
    side: Side,
    task: &'a TaskStatus,
}

impl<'a> Gate<'a> {
    pub fn of(run: &'a Run, request: &Approval) -> Option<Self> {
        let side = request.side()?;
        run.status.stages.iter().enumerate().find_map(|(position, stage)| {
            let task =
                stage.approval(side).filter(|task| task.approval_request_name == request.metadata.name)?;
            Some(Self { run, position, stage, side, task })
        })
    }

    pub fn place(&self) -> (usize, Side) {
        (self.position, self.side)
    }

    pub fn was_asked(&self) -> bool {
        self.task.conditions.is_true(REQUEST_CREATED) || self.task.conditions.is_true(REQUEST_APPROVED)
    }

    fn is_in_current_stage(&self) -> bool {
        self.run.spec.state == RunState::Run && self.run.status.current_stage() == self.position
    }

    /// Whether the controller may be about to ask.
    pub fn is_near(&self) -> bool {
        let started = || self.stage.clusters.iter().all(ClusterStatus::has_started);
        self.was_asked() || (self.is_in_current_stage() && (self.side == Side::Before || started()))
    }

    /// Whether everything that the approver is to judge has happened.
    pub fn is_reached(&self, fleet: &Fleet) -> bool {
        self.was_asked() || (self.is_near() && (self.side == Side::Before || self.clusters_are_done(fleet)))
    }

    fn clusters_are_done(&self, fleet: &Fleet) -> bool {
        let (bindings, snapshot) = (fleet.selected_bindings(), self.run.snapshot_name());
        self.stage.clusters.iter().all(|cluster| {
            let binding = bindings.get(cluster.cluster_name.as_str());
            cluster.has_succeeded()
                || binding.is_some_and(|binding| {
                    is_on_target(self.run, &snapshot, cluster, binding) && binding.is_done()
                })
        })
    }
}

/// Made for an earlier run of the same name.
pub fn is_leftover(request: &Approval, run: &Run) -> bool {
    request.metadata.creation_timestamp < run.metadata.creation_timestamp
}

/// The request that `run` has made at its current stage, while nobody has approved it.
pub fn open_request<'a>(run: &Run, fleet: &'a Fleet) -> Option<&'a Approval> {
    let stage = run.status.stages.get(run.status.current_stage()).filter(|_| run.is_open())?;
    let tasks = Side::BOTH.into_iter().filter_map(|side| stage.approval(side));
    tasks
        .filter(|task| !task.conditions.is_true(REQUEST_APPROVED))
        .filter_map(|task| fleet.approvals.get(&task.approval_request_name))
        .find(|request| !request.opens_gate() && !is_leftover(request, run))
}

/// Whether a stored request opens this task's gate for this run.
pub fn is_approved_for(run: &Run, fleet: &Fleet, task: &TaskStatus) -> bool {
    let request = fleet.approvals.get(&task.approval_request_name);
    request.is_some_and(|request| request.opens_gate() && !is_leftover(request, run))
}

/// The run's record of `cluster`, if earlier stages and the approval before its own are behind the run.
pub fn reached_cluster<'a>(run: &'a Run, fleet: &Fleet, cluster: &str) -> Option<&'a ClusterStatus> {
    run.status.stages.iter().take(run.status.current_stage() + 1).find_map(|stage| {
        let record = stage.clusters.iter().find(|record| record.cluster_name == cluster)?;
        let approved = stage.approval(Side::Before).is_none_or(|task| {
            task.conditions.is_true(REQUEST_APPROVED) || is_approved_for(run, fleet, task)
        });
        approved.then_some(record)
    })
}

/// Where a run stands, in a few words: "stage canary, 3 of 12 clusters".
pub fn progress(run: &Run) -> String {
    let status = &run.status;
    match status.stages.get(status.current_stage()) {
        _ if !run.is_initialized() => "not initialized yet".into(),
        None => "delete stage".into(),
        Some(stage) => {
            let name = one_line(&stage.stage_name, 63);
            format!(
                "stage {name}, {} of {}",
                stage.finished_clusters(),
                counted(stage.clusters.len(), "cluster")
            )
        }
    }
}
