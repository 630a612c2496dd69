//! The simulated fleet: stand-ins for KubeFleet's scheduler and for the member clusters.
//!
//! They write as the hub agent, and make the writes that it makes. Nothing is applied anywhere.

mod agents;
mod behaviour;
mod members;
mod scheduler;
mod snapshots;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::TryRecvError;
use tokio::time::Instant;

pub use agents::stand_in_for_members;

use crate::api::binding::Binding;
use crate::api::cluster::MemberCluster;
use crate::api::meta::Key;
use crate::api::placement::Placement;
use crate::hub::cache::{Cache, Touched};
use crate::hub::discovery::Discovery;
use crate::hub::watch::Watches;
use crate::hub::{Error, Hub};

/// A placement with this label set to "false" is left alone, for driving by hand.
const SIMULATE: &str = "sandbox.fleetgate.dev/simulate";
const RETRY_AFTER: Duration = Duration::from_millis(200);
const PARALLEL_WRITES: usize = 8;

/// A sixth of the clusters are `env=staging`, a quarter `env=canary`, and the rest `env=prod`.
pub async fn join_clusters(admin: &Hub, count: usize) -> Result<(), Error> {
    let (staging, canary) = (count.div_ceil(6), count / 4);
    let sizes = [("staging", staging), ("canary", canary), ("prod", count - staging - canary)];
    let clusters = sizes.into_iter().flat_map(|(env, size)| (1..=size).map(move |number| (env, number)));
    let joins = stream::iter(clusters).map(|(env, number)| async move {
        let name = format!("{env}-{number}");
        let body = json!({
            "metadata": {"labels": {"env": env, "region": (["west", "east"][number % 2]), "order": number.to_string()}},
            "spec": {"identity": {"kind": "ServiceAccount", "name": name, "namespace": "fleet-system"}},
        });
        admin.create::<MemberCluster>(&Key::parse(&name), body).await.map(drop)
    });
    joins.buffer_unordered(PARALLEL_WRITES).try_collect().await
}

struct Simulation {
    hub: Hub,
    cache: Arc<Cache>,
    discovery: Discovery,
}

pub async fn simulate(hub: Hub, takes_snapshots: bool) {
    let cache = Arc::new(Cache::default());
    let changes = cache.subscribe();
    let watches = Watches::start(&hub, &cache);
    watches.synced().await;
    let simulation = Simulation { discovery: Discovery::new(hub.clone()), hub, cache };
    tokio::join!(
        respond(&simulation, changes),
        OptionFuture::from(takes_snapshots.then(|| snapshots::keep_taking(&simulation)))
    );
}

fn is_simulated(placement: &Placement) -> bool {
    placement.metadata.label(SIMULATE) != Some("false")
}

async fn respond(simulation: &Simulation, mut changes: Receiver<Touched>) {
    let mut members = members::Members::default();
    let mut alarms: HashMap<Key, Instant> = HashMap::new();
    let mut first = Ok(Touched::Everything);
    loop {
        let mut due: BTreeSet<Key> =
            alarms.extract_if(|_, at| *at <= Instant::now()).map(|(key, _)| key).collect();
        let queued = std::iter::once(first).chain(std::iter::repeat_with(|| changes.try_recv()));
        for touched in
            queued.take_while(|touched| !matches!(touched, Err(TryRecvError::Empty | TryRecvError::Closed)))
        {
            match touched {
                Ok(Touched::Placement(key)) => due.extend([key]),
                _ => due.extend(simulation.every_placement()),
            }
        }
        for key in due {
            let wait = simulation.step(&key, &mut members).await.unwrap_or(Some(RETRY_AFTER));
            alarms.extend(wait.map(|wait| (key, Instant::now() + wait)));
        }
        let alarm =
            alarms.values().min().copied().unwrap_or_else(|| Instant::now() + Duration::from_secs(3600));
        first = match tokio::time::timeout_at(alarm, changes.recv()).await {
            Ok(touched) => Ok(touched.unwrap_or(Touched::Everything)),
            Err(_) => Err(TryRecvError::Empty),
        };
    }
}

impl Simulation {
    fn every_placement(&self) -> Vec<Key> {
        let stored = self.cache.keys::<Placement>().into_iter();
        stored.chain(self.cache.placements_with(|binding: &Binding| binding.metadata.is_deleting())).collect()
    }

    /// Returns how long until there is more to do without any change.
    async fn step(&self, key: &Key, members: &mut members::Members) -> Result<Option<Duration>, Error> {
        let fleet = self.cache.fleet(key);
        if !fleet.placement().is_none_or(is_simulated) {
            return Ok(None);
        }
        scheduler::schedule(self, &fleet).await?;
        members.report(self, &self.cache.fleet(key)).await
    }
}
