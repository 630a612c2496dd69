//! What only the leader does: it wakes per placement, asks `rollout` what to do, and does it.

pub mod auto_rollback;
mod checker;
mod content_verdict;
mod courier;
pub mod events;
pub mod executor;
mod keeper;
mod leader;
mod live_reads;
mod metrics;
pub mod notices;
mod release;
mod release_tracker;
mod releaser;
mod retry;
mod rivalry;
mod roller;
mod side_jobs;
mod trials;
mod worker;

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

pub use leader::Controller;
pub use metrics::Metrics;

use crate::api::{Key, Kind, Placement, ResourceSnapshot, StoredRun};
use crate::hub::cache::Touched;
use crate::hub::leader::Term;
use crate::hub::object_changes;
use crate::model::Named;
use crate::rollout::reconcile::has_work;
use events::{Announcer, ApplyStrategySync};
use keeper::Keeper;
use leader::{Leader, PAUSE_AFTER_PANIC};
use metrics::Series;
use notices::Notifier;
use releaser::Releasers;
use side_jobs::SideJobs;
use worker::Worker;

const CLEAN_UP_EVERY: Duration = Duration::from_secs(60);
const RETRY_FULL_QUEUES_EVERY: Duration = Duration::from_secs(5);

impl Controller {
    pub async fn lead(self: Arc<Self>, term: Term) {
        let _leading = self.metrics.lead();
        let leader = Arc::new(Leader::new(Arc::clone(&self), term));
        let keeper = Keeper::default();
        let sources = async {
            if self.loops().rolling.is_some() || self.loops().auto_release {
                object_changes::send(&self.hub, || self.source_kinds(), &leader.object_changes).await;
            }
        };
        tokio::join!(
            self.clean_up_claims(),
            dispatch(Arc::clone(&leader), &keeper),
            sources,
            keeper.keep(&leader),
            self.keep_trying_checks(),
            self.endpoints.keep_probing()
        );
    }

    /// The kinds that a replica can lead without. KubeFleet's runs go on while a long list is read, so their
    /// holds must too. Our own staged loop stands still meanwhile, and is better left to another replica.
    pub fn kinds_spared(&self) -> &'static [Kind] {
        const NOT_FOR_HOLDS: [Kind; 4] =
            [Kind::Binding, Kind::Approval, Kind::PolicySnapshot, Kind::ResourceSnapshot];
        if self.loops().staged { &[] } else { &NOT_FOR_HOLDS }
    }

    /// The stored placements, and those that a run or a kept snapshot names although they do not exist.
    fn every_placement(&self) -> Vec<Key> {
        let stored = self.cache.keys::<Placement>().into_iter();
        let with_runs = self.cache.placements_with(|_: &StoredRun| true);
        stored
            .chain(with_runs)
            .chain(self.cache.placements_with(|it: &ResourceSnapshot| it.metadata.is_kept()))
            .collect()
    }

    async fn clean_up_claims(&self) {
        loop {
            if let Err(error) = self.claims.clean_up().await {
                tracing::warn!(%error, "leaving old claims for the next round");
            }
            tokio::time::sleep(CLEAN_UP_EVERY).await;
        }
    }
}

/// Keeps one worker for each placement that has work, so that its runs and its rolling update cannot race.
async fn dispatch(leader: Arc<Leader>, keeper: &Keeper) {
    let controller @ Controller { cache, metrics, .. } = &*leader.controller;
    let mut changes = cache.subscribe();
    let mut workers: HashMap<Key, Arc<Notify>> = HashMap::new();
    let mut tasks = JoinSet::new();
    let mut due: HashSet<Key> = controller.every_placement().into_iter().collect();
    let mut apply_strategies = ApplyStrategySync::default();
    let mut announcer = Announcer::default();
    let mut runs_seen: HashMap<Key, (Named<StoredRun>, Vec<Series>)> = HashMap::new();
    let mut side_jobs = SideJobs::default();
    let mut notifier = Notifier::default();
    let mut releasers = Releasers::new(&leader);
    let mut queues_may_have_room = tokio::time::interval(RETRY_FULL_QUEUES_EVERY);
    queues_may_have_room.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let is_enforcing = controller.settings.mode.running_loops().is_some();
    loop {
        for key in due.drain() {
            let model = cache.model(&key);
            if cache.freshness.is_current() {
                apply_strategies.observe(controller, &model);
            }
            keeper.observe(&model);
            // Most changes are to bindings, and a placement may have thousands of runs.
            let (earlier, mut attention) = runs_seen.remove(&key).unwrap_or_default();
            if !model.runs.is_same(&earlier) {
                metrics.show_attention(&model, &mut attention);
                if is_enforcing {
                    keeper.observe_runs(&model, &earlier);
                    announcer.announce(&controller.events, &model, &earlier);
                }
                if controller.loops().staged {
                    metrics.show_runs(&model);
                }
            }
            if !model.runs.is_empty() {
                runs_seen.insert(key.clone(), (model.runs.clone(), attention));
            }
            if is_enforcing {
                side_jobs.start_for(&leader, &model);
                notifier.observe(&leader, &model);
                releasers.observe(&model);
            }
            if let Some(wake) = workers.get(&key) {
                wake.notify_one();
            } else if has_work(&model, controller.settings.mode) {
                let wake = Arc::new(Notify::new());
                tasks.spawn(supervise(Arc::clone(&leader), key.clone(), Arc::clone(&wake)));
                workers.insert(key, wake);
            }
        }
        tokio::select! {
            touched = changes.recv() => {
                // A burst of changes comes to one look at each placement. `None` is missed changes.
                let queued = (0..changes.len()).map(|_| changes.try_recv().ok());
                let mut wakes_workers = false;
                let mut wakes_all = false;
                for touched in [touched.ok()].into_iter().chain(queued) {
                    match touched {
                        Some(Touched::Placement(key)) => _ = due.insert(key),
                        Some(Touched::Everything) => wakes_workers = true,
                        Some(Touched::Policy) | None => wakes_all = true,
                    }
                }
                if wakes_workers {
                    due.extend(workers.keys().cloned());
                    releasers.wake_all();
                }
                if wakes_all {
                    due.extend(controller.every_placement());
                    due.extend(metrics.placements().into_iter().chain(apply_strategies.placements()));
                    due.extend(runs_seen.keys().cloned());
                }
            }
            () = releasers.pass_on_change() => {}
            Some(key) = side_jobs.next_ended() => due.extend([key]),
            _ = queues_may_have_room.tick(), if !notifier.turned_away.is_empty() => {
                due.extend(notifier.turned_away.drain());
            }
            // A change may have come in as the worker was leaving.
            Some(Ok(key)) = tasks.join_next() => {
                workers.remove(&key);
                due.insert(key);
            }
        }
    }
}

/// Returns the placement once its worker has ended.
async fn supervise(leader: Arc<Leader>, placement: Key, wake: Arc<Notify>) -> Key {
    let worker = Worker::new(leader, placement.clone());
    if AssertUnwindSafe(worker.run(wake)).catch_unwind().await.is_err() {
        tracing::error!(%placement, "the worker panicked, and starts again in {PAUSE_AFTER_PANIC:?}");
        tokio::time::sleep(PAUSE_AFTER_PANIC).await;
    }
    placement
}
