//! The approvals and timed waits that a rollback passes without waiting, under our own loop.

use std::collections::HashSet;

use super::Gates;
use crate::api::{
    LabelSelector, Override, RESTORES_RELEASE, Run, Side, Stage, StageId, Task, TaskType, Waiver, parse_index,
};
use crate::model::history::is_rollback;
use crate::model::plan::Plan;
use crate::model::{PlacementModel, restore};
use crate::release::content::ReleaseContent;
use crate::rollout::checks::gate::Checks;
use crate::text::{listed_names, quoted};

pub fn at(gates: &Gates, model: &PlacementModel, gate: (StageId, Side), task: TaskType) -> Option<Waiver> {
    let run = gates.run;
    if run.spec.resource_snapshot_index.is_empty() {
        return None;
    }
    let changes_nothing = gates.stages.behind(gate).all(|stage| {
        stage.record.clusters.iter().all(|cluster| {
            cluster.is_skipped()
                || model.maintenance(&cluster.cluster_name).is_some()
                || (stage.id != StageId::Delete && gates.targets().on_target(cluster).is_some())
        })
    });
    if changes_nothing && is_rollback(run, model) {
        return Some(Waiver::NoClusterChanges);
    }
    let is_restore = run.status.conditions.is_true(RESTORES_RELEASE);
    (is_restore && is_allowed(run, &model.run(run).plan()?, model, gate, task))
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
    let bindings = model.selected_bindings();
    let strategy = model.placement().map(|it| it.spec.apply_strategy());
    let stays = |cluster: &str| {
        let (Some(binding), Some(member)) = (bindings.get(cluster), model.member(cluster)) else {
            return false;
        };
        let applies = |it: &&&Override| it.rules().iter().any(|rule| rule.matches(&member.metadata.labels));
        binding.snapshot_index() == parse_index(run.snapshot_index())
            && binding.spec.apply_strategy == strategy
            && binding.spec.overrides.keys().eq(overrides.iter().filter(applies).map(|it| it.metadata.key()))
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
    let goes_back = is_rollback(run, model);
    let is_pure = only_restores(run, model);
    let mut tasks = Vec::new();
    for (stage, spec) in plan.updates() {
        for side in Side::BOTH {
            let guards =
                last_change > Some(stage.id) || (last_change == Some(stage.id) && side == Side::Before);
            tasks.extend(spec.tasks(side).iter().map(|task| {
                let is_skipped = is_pure && is_allowed(run, &plan, model, (stage.id, side), task.task_type);
                let waiver = if guards || !goes_back {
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

/// What a run that is yet to be initialized would do besides restoring `origin`. Nobody has approved that.
pub fn excess(plan: &Plan, origin: &Run, model: &PlacementModel) -> Option<String> {
    let name = quoted(&origin.metadata.name);
    let applied = origin.status.applied_strategy.map(|strategy| strategy.defaulted());
    if applied != model.placement().map(|placement| placement.spec.apply_strategy()) {
        return Some(format!("the apply strategy has changed since run {name}"));
    }
    let stages = &origin.status.stages;
    let started = stages.iter().flat_map(|stage| &stage.clusters).filter(|cluster| cluster.has_started());
    let reached: HashSet<&str> = started.map(|cluster| cluster.cluster_name.as_str()).collect();
    // A release has had a policy's approval only if it came to clusters that the policy protects, and not
    // because it left them as they were.
    let mut tasks = stages.iter().flat_map(|stage| stage.before_tasks.iter().chain(&stage.after_tasks));
    let was_asked = !tasks.any(|task| task.waiver() == Some(Waiver::NoClusterChanges));
    let is_met = |selector: &LabelSelector| {
        let mut members = reached.iter().filter_map(|name| model.clusters.get(name));
        was_asked && members.any(|member| selector.matches(&member.metadata.labels))
    };
    let protections = model.policy().protections().map(|protection| protection.selector);
    let unmet: Vec<_> = protections.filter(|selector| !is_met(selector)).collect();
    let bindings = model.selected_bindings();
    let is_like_those_reached = |cluster: &str| {
        let labels = model.clusters.get(cluster).map(|member| &member.metadata.labels);
        bindings.get(cluster).is_some_and(|binding| binding.snapshot_index().is_some())
            && labels.is_some_and(|labels| !unmet.iter().any(|selector| selector.matches(labels)))
    };
    for stage in &plan.stages {
        if stage.id == StageId::Delete && !stage.clusters.is_empty() {
            return Some(format!("it also empties {}", listed_names(&stage.clusters)));
        }
        let mut others = stage
            .clusters
            .iter()
            .filter(|it| !reached.contains(*it) && !is_like_those_reached(it))
            .peekable();
        if others.peek().is_some() {
            return Some(format!("it also goes to {}, which run {name} did not", listed_names(others)));
        }
    }
    None
}

/// Whether a run that is yet to be initialized would do nothing but restore a release.
pub fn only_restores(run: &Run, model: &PlacementModel) -> bool {
    let Ok(Some(origin)) = restore::origin(run, model) else { return false };
    model.run(run).plan().is_some_and(|plan| excess(&plan, origin, model).is_none())
}
