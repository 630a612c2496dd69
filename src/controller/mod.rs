//! What only the leader does: it wakes per placement, asks `rollout` what to do, and does it.

mod arrival;
mod holds;
mod live_reads;
mod metrics;
mod release;
mod retry;
mod rivalry;
mod roller;
mod source;
mod worker;
mod writes;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Notify, Semaphore, broadcast};
use tokio::task::{self, JoinSet};

pub use metrics::Metrics;

use crate::api::meta::{Key, Meta};
use crate::api::placement::Placement;
use crate::api::run::Run;
use crate::fleet::Fleet;
use crate::hub::cache::{Cache, Touched};
use crate::hub::claims::Claims;
use crate::hub::discovery::Discovery;
use crate::hub::events::Events;
use crate::hub::leader::Term;
use crate::hub::object_changes::{self, ObjectChange};
use crate::hub::{self, Hub};
use crate::rollout::mode::{Loops, Mode};
use crate::rollout::policy::hold;
use crate::rollout::snapshot::Filter;
use crate::rollout::staged::{self, Clock};
use crate::rollout::succession;
use arrival::ApplyStrategySync;
use live_reads::LiveReads;
use rivalry::Rivalry;
use worker::Worker;

const CLEAN_UP_EVERY: Duration = Duration::from_secs(60);
/// Across all placements. Permits are handed out in order, so a large run cannot starve a small one.
const WRITES_IN_FLIGHT: usize = 32;

pub struct Controller {
    pub hub: Hub,
    pub cache: Arc<Cache>,
    pub discovery: Arc<Discovery>,
    pub claims: Arc<Claims>,
    pub events: Arc<Events>,
    pub metrics: Metrics,
    pub mode: Mode,
    /// How long changes to selected objects are gathered into one snapshot.
    pub snapshot_delay: Duration,
    pub stuck_after: SignedDuration,
    pub filter: Filter,
}

/// The controller during one term as leader.
struct Leader {
    controller: Arc<Controller>,
    term: Term,
    permits: Semaphore,
    live_reads: LiveReads,
    rivalry: Rivalry,
    object_changes: broadcast::Sender<ObjectChange>,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Hub(#[from] hub::Error),
    #[error("the run changed, or this replica no longer leads")]
    Overtaken,
    #[error("{0}")]
    NotYet(String),
}

impl Failure {
    /// The watch brings whatever we lost to, so this is no cause for alarm.
    fn is_lost_race(&self) -> bool {
        match self {
            Self::Hub(error) => error.is_lost_race(),
            Self::Overtaken => true,
            Self::NotYet(_) => false,
        }
    }
}

impl Controller {
    pub async fn lead(self: Arc<Self>, term: Term) {
        let _leading = self.metrics.lead();
        let leader = Arc::new(Leader {
            controller: Arc::clone(&self),
            term,
            permits: Semaphore::new(WRITES_IN_FLIGHT),
            live_reads: LiveReads::default(),
            rivalry: Rivalry::from_now(&self.cache),
            object_changes: broadcast::channel(1024).0,
        });
        let sources = async {
            if self.loops().rolling.is_some() {
                object_changes::send(&self.hub, || self.source_kinds(), &leader.object_changes).await;
            }
        };
        tokio::join!(self.clean_up_claims(), dispatch(Arc::clone(&leader)), sources);
    }

    fn loops(&self) -> Loops {
        self.mode.running_loops().unwrap_or_default()
    }

    fn due_runs(&self, fleet: &Fleet) -> Vec<Meta> {
        let is_due = |run: &&Run| {
            (self.loops().staged && staged::needs_attention(run))
                || (self.mode.running_loops().is_some() && succession::successor(run, fleet).is_some())
                || self.holds_for_policy(run, fleet)
        };
        fleet.runs.iter().filter(is_due).map(|run| run.metadata.clone()).collect()
    }

    fn holds_for_policy(&self, run: &Run, fleet: &Fleet) -> bool {
        self.mode.running_loops().is_some() && hold::concerns(run, fleet, self.loops().staged)
    }

    fn rolls(&self, placement: &Placement) -> bool {
        self.loops().rolls(placement)
    }

    /// With those that only a run names.
    fn every_placement(&self) -> Vec<Key> {
        let stored = self.cache.keys::<Placement>().into_iter();
        stored.chain(self.cache.placements_with(|_: &Run| true)).collect()
    }

    async fn clean_up_claims(&self) {
        loop {
            if let Err(error) = self.claims.clean_up().await {
                tracing::warn!(%error, "leaving old claims for the next round");
            }
            tokio::time::sleep(CLEAN_UP_EVERY).await;
        }
    }

    fn clock(&self) -> Clock {
        Clock { now: Timestamp::now(), stuck_after: self.stuck_after }
    }
}

/// Keeps one worker for each placement that has something going on, so that its runs and its rolling update cannot race.
async fn dispatch(leader: Arc<Leader>) {
    let controller @ Controller { cache, metrics, .. } = &*leader.controller;
    let mut changes = cache.subscribe();
    let mut workers: HashMap<Key, (task::Id, Arc<Notify>)> = HashMap::new();
    let mut tasks = JoinSet::new();
    let (mut due, mut arrivals) =
        (HashSet::<Key>::from_iter(controller.every_placement()), ApplyStrategySync::default());
    loop {
        for key in due.drain() {
            let fleet = cache.fleet(&key);
            arrivals.observe(controller, &fleet);
            if controller.loops().staged {
                metrics.show_runs(&fleet);
            }
            if let Some((_, wake)) = workers.get(&key) {
                wake.notify_one();
            } else if !controller.due_runs(&fleet).is_empty()
                || fleet.placement().is_some_and(|placement| controller.rolls(placement))
            {
                let wake = Arc::new(Notify::new());
                let task = tasks.spawn(Worker::new(Arc::clone(&leader), key.clone()).run(Arc::clone(&wake)));
                workers.insert(key, (task.id(), wake));
            }
        }
        tokio::select! {
            touched = changes.recv() => {
                // A burst of changes comes to one look at each placement. Whoever lags has missed changes of every kind.
                let queued = (0..changes.len()).map(|_| changes.try_recv().ok());
                let (mut wakes_workers, mut wakes_all) = (false, false);
                for touched in [touched.ok()].into_iter().chain(queued) {
                    match touched {
                        Some(Touched::Placement(key)) => _ = due.insert(key),
                        Some(Touched::Everything) => wakes_workers = true,
                        Some(Touched::Policy) | None => wakes_all = true,
                    }
                }
                due.extend(workers.keys().filter(|_| wakes_workers).cloned());
                if wakes_all {
                    due.extend(controller.every_placement().into_iter().chain(metrics.placements()).chain(arrivals.placements()));
                }
            }
            // A change may have come in as the worker was leaving.
            Some(ended) = tasks.join_next_with_id() => {
                let id = ended.map_or_else(|error| error.id(), |(id, ())| id);
                due.extend(workers.extract_if(|_, (task, _)| *task == id).map(|(key, _)| key));
            }
        }
    }
}
