//! The simulated fleet: stand-ins for KubeFleet's scheduler and for the member clusters.
//!
//! They write as the hub agent, and make the writes that it makes. Nothing is applied anywhere.

mod agents;
mod behaviour;
mod members;
pub mod monitoring;
mod scheduler;
mod simulation;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::sync::broadcast::Receiver;
use tokio::time::{Instant, timeout_at};

pub use agents::stand_in_for_members;

use crate::api::{Key, MemberCluster};
use crate::hub::cache::{Cache, Touched};
use crate::hub::discovery::Discovery;
use crate::hub::watch::Watches;
use crate::hub::{Hub, Result};
use members::Members;
use simulation::{PARALLEL_WRITES, RETRY_AFTER, Simulation, is_simulated};

/// A sixth of the clusters are `env=staging`, a quarter `env=canary`, and the rest `env=prod`.
pub async fn join_clusters(admin: &Hub, count: usize) -> Result<()> {
    let staging = count.div_ceil(6);
    let canary = count / 4;
    let sizes = [("staging", staging), ("canary", canary), ("prod", count - staging - canary)];
    let clusters = sizes.into_iter().flat_map(|(env, size)| (1..=size).map(move |number| (env, number)));
    let joins = stream::iter(clusters).map(|(env, number)| async move {
        let name = format!("{env}-{number}");
        let region = ["west", "east"][number % 2];
        let body = json!({
            "metadata": {"labels": {"env": env, "region": region, "order": number.to_string()}},
            "spec": {"identity": {"kind": "ServiceAccount", "name": name, "namespace": "fleet-system"}},
        });
        admin.create::<MemberCluster>(&Key::parse(&name), body).await.map(drop)
    });
    joins.buffer_unordered(PARALLEL_WRITES).try_collect().await
}

pub async fn simulate(hub: Hub, takes_snapshots: bool) {
    let cache = Arc::new(Cache::default());
    let changes = cache.subscribe();
    let watches = Watches::start(&hub, &cache);
    watches.until_current(&[]).await;
    let simulation = Simulation { discovery: Discovery::new(hub.clone()), hub, cache };
    if takes_snapshots {
        tokio::join!(respond(&simulation, changes), scheduler::keep_taking_snapshots(&simulation));
    } else {
        respond(&simulation, changes).await;
    }
}

async fn respond(simulation: &Simulation, mut changes: Receiver<Touched>) {
    let mut members = Members::default();
    let mut alarms: HashMap<Key, Instant> = HashMap::new();
    let mut due: BTreeSet<_> = simulation.every_placement().into_iter().collect();
    loop {
        for key in std::mem::take(&mut due) {
            let wait = step(simulation, &key, &mut members).await.unwrap_or(Some(RETRY_AFTER));
            alarms.extend(wait.map(|wait| (key, Instant::now() + wait)));
        }
        let alarm = alarms.values().min().copied().unwrap_or(Instant::now() + Duration::from_secs(3600));
        // Waits for one change, and then takes those that are queued behind it.
        while let Ok(touched) = timeout_at(alarm, changes.recv()).await {
            match touched {
                Ok(Touched::Placement(key)) => due.extend([key]),
                _ => due.extend(simulation.every_placement()),
            }
            if changes.is_empty() {
                break;
            }
        }
        due.extend(alarms.extract_if(|_, at| *at <= Instant::now()).map(|(key, _)| key));
    }
}

/// Returns how long until there is more to do without any change.
async fn step(sim: &Simulation, key: &Key, members: &mut Members) -> Result<Option<Duration>> {
    let model = sim.cache.model(key);
    if !model.placement().is_none_or(is_simulated) {
        return Ok(None);
    }
    scheduler::schedule(sim, &model).await?;
    members.report(sim, &sim.cache.model(key)).await
}
