//! What a step amounts to. This is read off the step, so no part of it can forget to ask for a live read.

use std::collections::HashSet;

use crate::api::{ConditionKind, Conditions, INITIALIZED, REQUEST_APPROVED, Run, RunStatus, SUCCEEDED};
use crate::model::PlacementModel;
use crate::model::plan::progress::RunStages;
use crate::rollout::step::{Step, Write};

/// The conditions of the run, its stages and their tasks.
fn outline(status: &RunStatus) -> impl Iterator<Item = &Conditions> {
    let stages = status.records().flat_map(|(_, stage)| {
        let tasks = stage.before_tasks.iter().chain(&stage.after_tasks);
        tasks.map(|task| &task.conditions).chain([&stage.conditions])
    });
    stages.chain([&status.conditions])
}

fn started_stages(status: &RunStatus) -> usize {
    status.records().filter(|(_, stage)| stage.start_time.is_some()).count()
}

fn waivers(status: &RunStatus) -> usize {
    let tasks = status.stages.iter().flat_map(|stage| stage.before_tasks.iter().chain(&stage.after_tasks));
    tasks.filter(|task| task.waiver().is_some()).count()
}

fn given_up_clusters(status: &RunStatus) -> usize {
    status.records().flat_map(|(_, stage)| &stage.clusters).filter(|cluster| cluster.is_given_up()).count()
}

/// Whether the two differ by more than messages and the progress of single clusters.
pub fn is_milestone(old: &RunStatus, new: &RunStatus) -> bool {
    fn gist(status: &RunStatus) -> impl Iterator<Item = (&str, &str, i64)> {
        let conditions = outline(status).flat_map(|conditions| &conditions.0);
        conditions.map(|it| (it.name.as_str(), it.reason.as_str(), it.observed_generation))
    }
    !gist(old).eq(gist(new))
        || started_stages(old) != started_stages(new)
        || given_up_clusters(old) != given_up_clusters(new)
}

/// Whether the step does something that cannot be taken back, and that a lagging cache could have made wrong.
pub fn needs_live_read(run: &Run, model: &PlacementModel, new: &RunStatus, step: &Step) -> bool {
    let old = &run.status;
    let is_decided = |name| old.conditions.verdict(name) != new.conditions.verdict(name);
    let begins = |kind: ConditionKind| kind.is_in(&new.conditions) && !kind.is_in(&old.conditions);
    let approvals = |status| outline(status).filter(|task| task.is_true(REQUEST_APPROVED)).count();
    step.need.is_some()
        || is_decided(INITIALIZED)
        || is_decided(SUCCEEDED)
        || begins(ConditionKind::RUN_STOPPED)
        || begins(ConditionKind::BLOCKED_BY_SCHEDULER)
        || given_up_clusters(old) != given_up_clusters(new)
        // The cache may still show a request that was approved in advance, and that the run has since
        // replaced.
        || approvals(old) != approvals(new) || waivers(old) != waivers(new)
        || (started_stages(old) != started_stages(new) && model.policy().watcher().is_some())
        || rebinds_finished_cluster(run, model, step)
}

/// A follower that the cache does not show may have given such a cluster a newer version.
fn rebinds_finished_cluster(run: &Run, model: &PlacementModel, step: &Step) -> bool {
    let mut bound = HashSet::new();
    for write in &step.writes {
        if let Write::Bind(meta, ..) = write {
            bound.extend(model.bindings.get(&meta.name).map(|binding| binding.spec.target_cluster.as_str()));
        }
    }
    RunStages::of(run).is_ok_and(|stages| {
        stages.clusters().any(|cluster| cluster.has_succeeded() && bound.contains(&*cluster.cluster_name))
    })
}
