//! Whether the fleet still matches the plan that an initialized run froze.

use std::collections::BTreeSet;

use super::obstacle::{Cause, Obstacle};
use super::plan::external_placement;
use super::schedule::Schedule;
use super::{stages, succession};
use crate::api::binding::{Binding, BindingState};
use crate::api::run::{ClusterStatus, Run};
use crate::fleet::Fleet;
use crate::text::{listed_names, quoted};

/// What keeps `run` from going on. A cause that does not pass aborts it.
pub fn obstacle(run: &Run, fleet: &Fleet) -> Option<Obstacle> {
    compare(run, fleet).err()
}

fn outdated(message: String) -> Obstacle {
    Cause::Outdated.because(message)
}

/// The schedule, if the placement still asks for what it did when the run was initialized.
pub(super) fn compare_placement<'a>(run: &Run, fleet: &'a Fleet) -> Result<Schedule<'a>, Obstacle> {
    let status = &run.status;
    let placement = external_placement(fleet).map_err(|obstacle| outdated(obstacle.message))?;
    let changed = |what: &str| {
        outdated(format!(
            "the {what} of placement {} changed after the run was initialized",
            quoted(&fleet.key.name)
        ))
    };
    if status.applied_strategy.map(|strategy| strategy.defaulted()) != Some(placement.spec.apply_strategy()) {
        return Err(changed("apply strategy"));
    }
    let schedule = Schedule::read(fleet)?;
    if schedule.policy_index != status.policy_snapshot_index_used {
        return Err(changed("scheduling policy"));
    }
    if schedule.wanted.is_some_and(|wanted| wanted != status.clusters().count()) {
        return Err(changed("number of clusters"));
    }
    Ok(schedule)
}

fn compare(run: &Run, fleet: &Fleet) -> Result<(), Obstacle> {
    let schedule = compare_placement(run, fleet)?;
    let planned: BTreeSet<&str> =
        run.status.clusters().map(|cluster| cluster.cluster_name.as_str()).collect();
    compare_clusters(run, fleet, &schedule, &planned)?;
    compare_stages(run, fleet, &planned)?;
    unreplaced(&Vec::from_iter(planned.difference(&schedule.selected).copied())).map_or(Ok(()), Err)
}

pub(super) fn unreplaced(clusters: &[&str]) -> Option<Obstacle> {
    let message =
        || format!("the scheduler has not replaced the deleted binding of {}", listed_names(clusters));
    (!clusters.is_empty()).then(|| Cause::NotScheduled.because(message()))
}

fn compare_clusters(
    run: &Run,
    fleet: &Fleet,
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
    let to_empty: BTreeSet<&str> =
        run.status.delete_stage.iter().flat_map(|stage| stage.cluster_names()).collect();
    let dropped: BTreeSet<&str> = fleet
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

fn compare_stages(run: &Run, fleet: &Fleet, planned: &BTreeSet<&str>) -> Result<(), Obstacle> {
    let status = &run.status;
    let strategy =
        status.frozen_strategy.as_ref().filter(|strategy| strategy.stages.len() == status.stages.len());
    let strategy =
        strategy.ok_or_else(|| outdated("the run's status does not match its frozen strategy".into()))?;
    let assigned = stages::assign(strategy, planned, &fleet.clusters).map_err(|obstacles| {
        outdated(obstacles.into_iter().map(|obstacle| obstacle.message).collect::<Vec<_>>().join("; "))
    })?;
    match status
        .stages
        .iter()
        .zip(assigned)
        .find(|(stage, now)| !stage.cluster_names().eq(now.iter().copied()))
    {
        None => Ok(()),
        Some((stage, _)) => Err(outdated(format!(
            "cluster labels changed the members or the order of stage {}",
            quoted(&stage.stage_name)
        ))),
    }
}

/// Whether `binding` is bound to exactly what `run` releases to its cluster.
pub fn is_on_target(run: &Run, snapshot: &str, cluster: &ClusterStatus, binding: &Binding) -> bool {
    let spec = &binding.spec;
    spec.state == BindingState::Bound
        && spec.resource_snapshot_name == snapshot
        && *spec.overrides == cluster.overrides
        && spec.apply_strategy == run.status.applied_strategy
}

/// Clusters that `run` has started and that something other than a follower has since bound to other content.
pub fn moved_clusters<'a>(run: &'a Run, fleet: &Fleet) -> Vec<&'a str> {
    let (bindings, snapshot) = (fleet.selected_bindings(), run.snapshot_name());
    let moved = run.status.clusters().filter(|cluster| {
        cluster.has_started()
            && !cluster.is_skipped()
            && bindings.get(cluster.cluster_name.as_str()).is_some_and(|binding| {
                binding.spec.state == BindingState::Bound
                    && !is_on_target(run, &snapshot, cluster, binding)
                    && !succession::is_bound_by_follower(run, binding)
            })
    });
    moved.map(|cluster| cluster.cluster_name.as_str()).collect()
}
