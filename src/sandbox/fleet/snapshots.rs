//! A stand-in for the hub agent's resource snapshots of `RollingUpdate` placements. It polls.

use std::time::Duration;

use super::simulation::{Simulation, is_simulated};
use crate::api::Placement;
use crate::fleet::PlacementModel;
use crate::hub::selection::selected_objects;
use crate::hub::snapshots;
use crate::rollout::obstacle::Obstacle;
use crate::rollout::snapshot::{Content, Filter, Selection, record};

const EVERY: Duration = Duration::from_secs(2);

pub async fn keep_taking(sim: &Simulation) {
    loop {
        tokio::time::sleep(EVERY).await;
        for model in sim.every_placement().iter().map(|key| sim.cache.model(key)) {
            let Some(placement) = model.placement() else { continue };
            if !placement.spec.is_external() && !placement.metadata.is_deleting() && is_simulated(placement) {
                // Whatever fails is tried again in the next round.
                let _ = take(sim, placement, &model).await;
            }
        }
    }
}

pub async fn content(sim: &Simulation, placement: &Placement) -> Result<Content, Obstacle> {
    let selection = Selection { catalog: &*sim.discovery.refresh().await?, filter: &Filter::default() };
    Content::new(selected_objects(&sim.hub, &selection, placement).await?)
}

async fn take(sim: &Simulation, placement: &Placement, model: &PlacementModel) -> Result<(), Obstacle> {
    for write in record(&content(sim, placement).await?, placement, model).1 {
        snapshots::write(&sim.hub, &sim.cache, &model.key, write).await?;
    }
    Ok(())
}
