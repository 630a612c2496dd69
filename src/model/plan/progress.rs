//! A run's frozen strategy joined with its status. Whatever reads a run's clusters or gates goes through
//! this.

use jiff::Timestamp;

use crate::api::{ClusterStatus, Fault, Run, Side, Stage, StageId, StageStatus, Task, TaskStatus, TaskType};
use crate::text::{counted, one_line, quoted};

pub struct RunStages<'a> {
    pub updates: Vec<RunStage<'a>>,
    pub delete: RunStage<'a>,
}

#[derive(Clone, Copy)]
pub struct RunStage<'a> {
    pub id: StageId,
    /// The delete stage is in no strategy.
    pub spec: Option<&'a Stage>,
    pub record: &'a StageStatus,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NoStages {
    #[error("not initialized yet")]
    NotInitialized,
    #[error("the run's status does not match its frozen strategy: {0}")]
    Mismatch(String),
    #[error("this fleetgate cannot read the run ({0})")]
    Unreadable(Fault),
}

impl<'a> RunStages<'a> {
    pub fn of(run: &'a Run) -> Result<Self, NoStages> {
        let status = &run.status;
        if let Some(fault) = run.fault() {
            return Err(NoStages::Unreadable(fault.clone()));
        }
        if !run.is_initialized() {
            return Err(NoStages::NotInitialized);
        }

        let (Some(strategy), Some(delete)) = (&status.frozen_strategy, &status.delete_stage) else {
            return Err(NoStages::Mismatch("it lacks that strategy, or the delete stage".into()));
        };
        if strategy.stages.len() != status.stages.len() {
            let recorded = counted(status.stages.len(), "stage");
            return Err(NoStages::Mismatch(format!("it records {recorded} of {}", strategy.stages.len())));
        }
        let mut updates = Vec::new();
        for (spec, (id, record)) in strategy.stages.iter().zip(status.records()) {
            if !is_record_of(spec, record, &run.metadata.name) {
                let name = quoted(&spec.name);
                return Err(NoStages::Mismatch(format!(
                    "its record of stage {name} has another name or other tasks"
                )));
            }
            updates.push(RunStage { id, spec: Some(spec), record });
        }
        Ok(Self { updates, delete: RunStage { id: StageId::Delete, spec: None, record: delete } })
    }

    pub fn all(&self) -> impl Iterator<Item = RunStage<'a>> {
        self.updates.iter().copied().chain([self.delete])
    }

    /// The first unfinished stage.
    pub fn current(&self) -> RunStage<'a> {
        self.all().find(|stage| !stage.record.has_succeeded()).unwrap_or(self.delete)
    }

    /// The stages whose clusters come after this gate.
    pub fn behind(&self, (id, side): (StageId, Side)) -> impl Iterator<Item = RunStage<'a>> {
        self.all().filter(move |stage| stage.id > id || (stage.id == id && side == Side::Before))
    }

    /// Every cluster that the run updates.
    pub fn clusters(&self) -> impl Iterator<Item = &'a ClusterStatus> {
        self.updates.iter().flat_map(|stage| &stage.record.clusters)
    }
}

fn is_record_of(spec: &Stage, record: &StageStatus, run: &str) -> bool {
    let has_tasks = |side: Side| {
        let is_misnamed = |task: &TaskStatus| {
            task.task_type == TaskType::Approval
                && task.approval_request_name != side.request_name(run, &spec.name)
        };
        let recorded = record.tasks(side).iter().map(|task| task.task_type);
        recorded.eq(spec.tasks(side).iter().map(|task| task.task_type))
            && !record.tasks(side).iter().any(is_misnamed)
    };
    spec.name == record.stage_name && Side::BOTH.into_iter().all(has_tasks)
}

impl<'a> RunStage<'a> {
    pub fn tasks(self, side: Side) -> impl Iterator<Item = (&'a Task, &'a TaskStatus)> {
        self.spec.into_iter().flat_map(move |spec| spec.tasks(side)).zip(self.record.tasks(side))
    }

    /// A timed wait counts from when the stage's last cluster finished, which a stop does not change.
    pub fn end_of_wait(self, task: &Task) -> Option<Timestamp> {
        let since = if self.record.is_settled() { self.record.last_finish()? } else { return None };
        Some(since.checked_add(task.wait()).unwrap_or(Timestamp::MAX))
    }

    /// "stage canary, 3 of 12 clusters".
    pub fn progress(self) -> String {
        let done = format!(
            "{} of {}",
            self.record.finished_clusters(),
            counted(self.record.clusters.len(), "cluster")
        );
        match self.id {
            StageId::Update(_) => format!("stage {}, {done}", one_line(&self.record.stage_name, 63)),
            StageId::Delete => format!("delete stage, {done}"),
        }
    }
}

/// Where a run stands, in a few words.
pub fn progress(run: &Run) -> String {
    RunStages::of(run).map_or_else(|cause| cause.to_string(), |stages| stages.current().progress())
}

pub fn updates_cluster(run: &Run, name: &str) -> bool {
    RunStages::of(run).is_ok_and(|stages| stages.clusters().any(|cluster| cluster.cluster_name == name))
}
