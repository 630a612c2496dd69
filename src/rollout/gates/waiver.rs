//! The approvals and timed waits that a rollback passes without waiting, under our own loop.

use super::Gates;
use crate::api::{Override, Run, Side, Stage, StageId, Task, TaskType, Waiver, parse_index};
use crate::model::PlacementModel;
use crate::model::plan::Plan;
use crate::release::content::ReleaseContent;
use crate::rollout::checks::gate::Checks;

pub fn at(gates: &Gates, model: &PlacementModel, gate: (StageId, Side), task: TaskType) -> Option<Waiver> {
    let run = gates.run;
    if run.spec.resource_snapshot_index.is_empty() {
        return None;
    }
    let rollback = model.run(run).rollback();
    let changes_nothing = gates.stages.behind(gate).all(|stage| {
        stage.record.clusters.iter().all(|cluster| {
            cluster.is_skipped()
                || model.maintenance(&cluster.cluster_name).is_some()
                || (stage.id != StageId::Delete && gates.targets().on_target(cluster).is_some())
        })
    });
    if changes_nothing && rollback.is_proven() {
        return Some(Waiver::NoClusterChanges);
    }
    (rollback.only_restores() && is_allowed(run, &model.run(run).plan()?, model, gate, task))
        .then_some(Waiver::PolicySkipsGates)
}

/// One policy cannot waive another's approval or check.
fn is_allowed(run: &Run, plan: &Plan, model: &PlacementModel, gate: (StageId, Side), task: TaskType) -> bool {
    let policy = model.policy();
    if !policy.lets_restores_skip_gates() {
        return false;
    }
    let skips = |name: &str| policy.only(name).lets_restores_skip_gates();
    task != TaskType::Approval
        || (policy.covering(plan, gate).iter().all(|(name, _)| skips(name))
            && Checks::at(run, plan, model, gate).binding().all(|check| skips(check.policy)))
}

/// The clusters of a plan whose bindings a run that is yet to be created would change.
pub fn clusters_to_change<'a>(
    run: &Run,
    plan: &Plan<'a>,
    overrides: &[&Override],
    model: &PlacementModel,
) -> Vec<(StageId, &'a str)> {
    let deployed = model.deployed();
    let stays = |cluster: &str| {
        let Some(member) = model.member(cluster) else { return false };
        let applying = overrides.iter().filter(|it| it.applies_to(&member.metadata.labels));
        deployed.already_has(cluster, parse_index(run.snapshot_index()), applying.map(|it| it.metadata.key()))
    };
    let clusters =
        plan.stages.iter().flat_map(|stage| stage.clusters.iter().map(|cluster| (stage.id, *cluster)));
    clusters.filter(|(_, cluster)| model.maintenance(cluster).is_none() && !stays(cluster)).collect()
}

/// A task, and why the run will not wait there.
pub type Expected<'a> = (&'a Stage, Side, &'a Task, Option<Waiver>);

/// For a rollback that is yet to be created.
pub fn forecast<'a>(
    run: &'a Run,
    release: &ReleaseContent,
    model: &'a PlacementModel,
) -> Option<Vec<Expected<'a>>> {
    let plan = model.run(run).plan()?;
    let last_change = clusters_to_change(run, &plan, &release.overrides, model).pop().map(|(stage, _)| stage);
    let rollback = model.run(run).rollback();
    let mut tasks = Vec::new();
    for (stage, spec) in plan.updates() {
        for side in Side::BOTH {
            let guards =
                last_change > Some(stage.id) || (last_change == Some(stage.id) && side == Side::Before);
            tasks.extend(spec.tasks(side).iter().map(|task| {
                let is_skipped = rollback.only_restores()
                    && is_allowed(run, &plan, model, (stage.id, side), task.task_type);
                let waiver = if guards || !rollback.is_proven() {
                    is_skipped.then_some(Waiver::PolicySkipsGates)
                } else {
                    Some(Waiver::NoClusterChanges)
                };
                (spec, side, task, waiver)
            }));
        }
    }
    Some(tasks)
}
