//! Whether the fleet still matches the plan that a run froze, and the changes that a policy tolerates.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::obstacle::{Cause, Obstacle};
use super::progress::RunStages;
use super::schedule::Schedule;
use super::{external_placement, stages};
use crate::api::{BindingState, INITIALIZED, Run, Side, Waiver};
use crate::model::PlacementModel;
use crate::model::deployed::Targets;
use crate::model::history::succession;
use crate::text::{listed_names, quoted};

/// Between the API servers of one hub.
pub const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(2);

/// What keeps `run` from going on. A cause that does not pass aborts it.
pub fn check(run: &Run, stages: &RunStages, model: &PlacementModel) -> Result<(), Obstacle> {
    let schedule = compare_placement(run, stages, model)?;
    let planned: BTreeSet<&str> = stages.clusters().map(|cluster| cluster.cluster_name.as_str()).collect();
    compare_clusters(stages, model, &schedule, &planned)?;
    compare_stages(run, stages, model, &planned)?;
    unreplaced(&planned.difference(&schedule.selected).copied().collect::<Vec<_>>()).map_or(Ok(()), Err)
}

fn outdated(message: String) -> Obstacle {
    Cause::Outdated.because(message)
}

/// The schedule, if the placement still asks for what it did when the run was initialized.
pub(super) fn compare_placement<'a>(
    run: &Run,
    stages: &RunStages,
    model: &'a PlacementModel,
) -> Result<Schedule<'a>, Obstacle> {
    let status = &run.status;
    let placement = external_placement(model).map_err(|obstacle| outdated(obstacle.message))?;
    // A new placement numbers its snapshots anew, so the run would release content that nobody approved.
    // A restore creates both again, and the run last.
    let initialized = status.conditions.get(INITIALIZED).map(|it| it.last_transition_time());
    if let Some((created, planned)) =
        placement.metadata.creation_timestamp.zip(run.metadata.creation_timestamp.max(initialized))
        && created.duration_since(planned) > CLOCK_SKEW
    {
        return Err(outdated(format!("placement {} was deleted and created again", quoted(&model.key.name))));
    }
    let changed = |what: &str| {
        outdated(format!(
            "the {what} of placement {} changed after the run was initialized",
            quoted(&model.key.name)
        ))
    };
    if status.applied_strategy.map(|strategy| strategy.defaulted()) != Some(placement.spec.apply_strategy()) {
        return Err(changed("apply strategy"));
    }
    let schedule = Schedule::read(model)?;
    if schedule.policy_index != status.policy_snapshot_index_used {
        return Err(changed("scheduling policy"));
    }
    if schedule.wanted.is_some_and(|wanted| wanted != stages.clusters().count()) {
        return Err(changed("number of clusters"));
    }
    Ok(schedule)
}

pub(super) fn unreplaced(clusters: &[&str]) -> Option<Obstacle> {
    let message =
        || format!("the scheduler has not replaced the deleted binding of {}", listed_names(clusters));
    (!clusters.is_empty()).then(|| Cause::NotScheduled.because(message()))
}

fn compare_clusters(
    stages: &RunStages,
    model: &PlacementModel,
    schedule: &Schedule,
    planned: &BTreeSet<&str>,
) -> Result<(), Obstacle> {
    let joined: Vec<_> = schedule.selected.difference(planned).collect();
    if !joined.is_empty() {
        return Err(outdated(format!(
            "the placement now also selects {}, which the run's plan lacks",
            listed_names(joined)
        )));
    }
    let to_empty: BTreeSet<&str> = stages.delete.record.cluster_names().collect();
    let dropped: BTreeSet<&str> = model
        .bindings
        .iter()
        .filter(|binding| binding.is_unscheduled() && !binding.metadata.is_deleting())
        .map(|binding| binding.spec.target_cluster.as_str())
        .filter(|cluster| !to_empty.contains(cluster))
        .collect();
    if dropped.is_empty() {
        return Ok(());
    }
    Err(outdated(format!("the placement no longer selects {}", listed_names(dropped))))
}

fn compare_stages(
    run: &Run,
    frozen: &RunStages,
    model: &PlacementModel,
    planned: &BTreeSet<&str>,
) -> Result<(), Obstacle> {
    let Some(strategy) = &run.status.frozen_strategy else { return Ok(()) };
    let assigned = stages::assign(strategy, planned, &model.clusters).map_err(|obstacles| {
        outdated(obstacles.into_iter().map(|obstacle| obstacle.message).collect::<Vec<_>>().join("; "))
    })?;
    for (stage, clusters) in frozen.updates.iter().zip(assigned) {
        if !stage.record.cluster_names().eq(clusters) {
            let name = quoted(&stage.record.stage_name);
            return Err(outdated(format!("cluster labels changed the members or the order of stage {name}")));
        }
    }
    Ok(())
}

/// Clusters that `run` has started and that something other than a follower has since bound to other content.
/// Passing a gate because the clusters behind it would not change counts as starting them.
pub fn moved_clusters<'a>(run: &Run, stages: &RunStages<'a>, targets: &Targets) -> Vec<&'a str> {
    let mut moved = Vec::new();
    let mut is_unguarded = false;
    for stage in &stages.updates {
        let is_waived =
            |side| stage.tasks(side).any(|(_, task)| task.waiver() == Some(Waiver::NoClusterChanges));
        is_unguarded |= is_waived(Side::Before);
        for cluster in stage.record.clusters.iter().filter(|it| is_unguarded || it.has_started()) {
            if let Some(binding) = targets.selected(cluster)
                && !cluster.is_skipped()
                && binding.spec.state == BindingState::Bound
                && targets.on_target(cluster).is_none()
                && !succession::is_bound_by_follower(run, binding)
            {
                moved.push(cluster.cluster_name.as_str());
            }
        }
        is_unguarded |= is_waived(Side::After);
    }
    moved
}

#[derive(Default)]
pub struct Churn<'a> {
    /// Planned, not yet skipped, and out of the fleet or no longer selected.
    pub left: BTreeSet<&'a str>,
    /// Planned, and without a binding, which the scheduler may yet replace.
    pub unbound: Vec<&'a str>,
    pub joined: Vec<&'a str>,
    /// No longer matched by their own stage.
    pub relabelled: Vec<&'a str>,
}

/// What keeps our own loop from going on with `run`, and the changes that a policy lets it go on in spite of.
pub fn assess<'a>(
    run: &Run,
    stages: &RunStages<'a>,
    model: &'a PlacementModel,
) -> (Option<Obstacle>, Option<Churn<'a>>) {
    if !model.policy().tolerates_fleet_changes() {
        return (check(run, stages, model).err(), None);
    }
    match compare_placement(run, stages, model).map(|schedule| survey(stages, model, &schedule)) {
        Ok(churn) => (unreplaced(&churn.unbound), Some(churn)),
        Err(obstacle) => (Some(obstacle), None),
    }
}

fn survey<'a>(stages: &RunStages<'a>, model: &'a PlacementModel, schedule: &Schedule<'a>) -> Churn<'a> {
    // Once the scheduler has all the clusters that it wants, it replaces no binding.
    let is_full = schedule.wanted.is_some_and(|wanted| model.deployed().selected().len() >= wanted);
    let mut unplanned = schedule.selected.clone();
    let mut churn = Churn::default();
    for stage in &stages.updates {
        let selector = stage.spec.and_then(|spec| spec.label_selector.as_ref());
        for record in stage.record.clusters.iter().filter(|record| !record.has_left()) {
            let name = record.cluster_name.as_str();
            let is_selected = unplanned.remove(name);
            if record.is_in_maintenance() {
                continue;
            }
            match model.member(name) {
                Some(member) if is_selected => {
                    if !selector.is_some_and(|selector| selector.matches(&member.metadata.labels)) {
                        churn.relabelled.push(name);
                    }
                }
                _ if record.has_failed() => {}
                Some(_) if !is_full && !schedule.unscheduled.contains(name) => churn.unbound.push(name),
                _ => _ = churn.left.insert(name),
            }
        }
    }
    churn.joined = unplanned.into_iter().filter(|name| model.member(name).is_some()).collect();
    churn
}
