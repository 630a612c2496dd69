//! The plan that a new run would freeze, or everything that stands in its way.

use super::obstacle::{Cause, Obstacle};
use super::schedule::Schedule;
use super::stages;
use crate::api::keys::ROLLING_UPDATE;
use crate::api::placement::{ApplyStrategy, Placement};
use crate::api::run::Run;
use crate::api::snapshot::parse_index;
use crate::api::strategy::StrategySpec;
use crate::fleet::Fleet;
use crate::text::{did_you_mean, listed, quoted};

pub struct Plan<'a> {
    pub schedule: Schedule<'a>,
    pub apply_strategy: ApplyStrategy,
    pub strategy: &'a StrategySpec,
    /// For each stage of the strategy, its clusters in order.
    pub stages: Vec<Vec<&'a str>>,
}

pub fn plan<'a>(run: &Run, fleet: &'a Fleet) -> Result<Plan<'a>, Vec<Obstacle>> {
    let scheduled = external_placement(fleet).and_then(|placement| {
        let schedule = Schedule::read(fleet)?;
        schedule.unfinished(placement).map_or(Ok((placement, schedule)), Err)
    });
    let (plan, mut obstacles) = match (scheduled, usable_strategy(run, fleet)) {
        (Ok((placement, schedule)), Ok(strategy)) => {
            match stages::assign(strategy, &schedule.selected, &fleet.clusters) {
                Ok(stages) => (
                    Some(Plan {
                        schedule,
                        apply_strategy: placement.spec.apply_strategy(),
                        strategy,
                        stages,
                    }),
                    Vec::new(),
                ),
                Err(obstacles) => (None, obstacles),
            }
        }
        (scheduled, strategy) => {
            (None, scheduled.err().into_iter().chain(strategy.err().into_iter().flatten()).collect())
        }
    };
    // Snapshots go with their placement, so without one there is nothing more to say.
    if fleet.placement().is_some() && !run.spec.resource_snapshot_index.is_empty() {
        obstacles.extend(snapshot_obstacle(&run.spec.resource_snapshot_index, fleet));
    }
    plan.filter(|_| obstacles.is_empty()).ok_or(obstacles)
}

pub fn external_placement(fleet: &Fleet) -> Result<&Placement, Obstacle> {
    let name = quoted(&fleet.key.name);
    match fleet.placement() {
        None => {
            let hint = did_you_mean(&fleet.key.name, fleet.placements.names());
            Err(Cause::PlacementMissing
                .because(format!("placement {name} does not exist{}{hint}", whereabouts(fleet))))
        }
        Some(placement) if placement.metadata.is_deleting() => {
            Err(Cause::PlacementMissing.because(format!("placement {name} is being deleted")))
        }
        Some(placement) if !placement.spec.is_external() => Err(Cause::NotExternal.because(format!(
            "placement {name} rolls itself out (strategy type RollingUpdate), so no run can move it. \
             Set its spec.strategy.type to External first"
        ))),
        Some(placement) if placement.is_rolled_by_annotation() => Err(Cause::NotExternal.because(format!(
            "placement {name} is rolled out under annotation {ROLLING_UPDATE}, and cannot be staged too. \
             Remove the annotation first"
        ))),
        Some(placement) => Ok(placement),
    }
}

fn whereabouts(fleet: &Fleet) -> String {
    fleet
        .key
        .namespace
        .as_ref()
        .map(|namespace| format!(" in namespace {}", quoted(namespace)))
        .unwrap_or_default()
}

fn usable_strategy<'a>(run: &Run, fleet: &'a Fleet) -> Result<&'a StrategySpec, Vec<Obstacle>> {
    let name = quoted(&run.spec.strategy_name);
    let Some(strategy) = fleet.strategies.get(&run.spec.strategy_name) else {
        let hint = did_you_mean(&run.spec.strategy_name, fleet.strategies.names());
        return Err(vec![
            Cause::StrategyMissing
                .because(format!("strategy {name} does not exist{}{hint}", whereabouts(fleet))),
        ]);
    };
    let faults = stages::strategy_faults(&strategy.spec);
    if faults.is_empty() {
        return Ok(&strategy.spec);
    }
    Err(faults
        .iter()
        .map(|fault| Cause::Strategy.because(format!("strategy {name} cannot be run: {fault}")))
        .collect())
}

/// Which snapshots a placement has, in words that no one takes for a count.
pub fn stored_snapshots(fleet: &Fleet) -> String {
    let masters = fleet.snapshot_masters();
    match masters.len() {
        0 => "it has none yet".into(),
        1 => format!("it has index {}", listed(masters.keys())),
        _ => format!("it has indexes {}", listed(masters.keys().rev())),
    }
}

pub fn snapshot_obstacle(index: &str, fleet: &Fleet) -> Option<Obstacle> {
    let masters = fleet.snapshot_masters();
    let Some(master) = parse_index(index).and_then(|index| masters.get(&index)) else {
        return Some(Cause::SnapshotMissing.because(format!(
            "placement {} has no resource snapshot {} ({}). \
             Name one that exists, or leave the index out to release what is on the hub now",
            quoted(&fleet.key.name),
            quoted(index),
            stored_snapshots(fleet)
        )));
    };
    let stored = fleet.resource_snapshots.iter().filter(|part| part.index() == master.index()).count();
    (stored < master.part_count()).then(|| {
        let parts = master.part_count();
        Cause::SnapshotIncomplete
            .because(format!("only {stored} of the {parts} parts of resource snapshot {index} are stored"))
    })
}
