//! Looks after what has to outlast a run: its records, the snapshots that a rollback needs, and the archive.
//!
//! It works beside the workers, on a few placements at a time, so that it never delays a step.

mod archiver;
mod failures;
mod override_snapshots;
mod records;
mod snapshots;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::future::OptionFuture;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::leader::{Leader, StepError};
use super::retry::Retry;
use crate::api::{Key, Kind, Meta, StoredRun};
use crate::model::{Named, PlacementModel};
use archiver::Archiver;
use failures::SeenFailures;
use override_snapshots::KeptOverrides;
use records::Baselines;

const PLACEMENTS_AT_ONCE: usize = 4;
/// Bindings change all the time, and seldom so that there is anything to do.
const REST: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Keeper {
    due: Mutex<HashSet<Key>>,
    wake: Notify,
    overrides: KeptOverrides,
    baselines: Baselines,
    failures: SeenFailures,
    archiver: Archiver,
}

impl Keeper {
    pub fn observe(&self, model: &PlacementModel) {
        self.due.lock().insert(model.key.clone());
        self.wake.notify_one();
        self.archiver.observe(&model.key);
    }

    /// Notes what the bindings show now, since a new run may change them before the next pass.
    pub fn observe_runs(&self, model: &PlacementModel, earlier: &Named<StoredRun>) {
        self.baselines.observe(model);
        self.failures.observe(model, earlier);
    }

    pub async fn keep(&self, leader: &Leader) {
        tokio::join!(
            self.keep_placements(leader),
            leader.keep_override_snapshots(&self.overrides),
            self.archiver.keep_archiving(leader)
        );
    }

    async fn keep_placements(&self, leader: &Leader) {
        let controller = &leader.controller;
        self.due.lock().extend(controller.every_placement());
        let mut failing: HashMap<Key, (Retry, Instant)> = HashMap::new();
        loop {
            while !controller.cache.freshness.is_current() {
                sleep(REST).await;
            }
            let mut due = std::mem::take(&mut *self.due.lock());
            due.extend(
                failing.iter().filter(|(_, (_, at))| *at <= Instant::now()).map(|(key, _)| key.clone()),
            );
            let passes = due.into_iter().map(|key| async { (self.keep_placement(leader, &key).await, key) });
            let outcomes: Vec<_> = stream::iter(passes).buffer_unordered(PLACEMENTS_AT_ONCE).collect().await;
            self.overrides.set_complete();

            for (outcome, key) in outcomes {
                let (mut retry, _) =
                    failing.remove(&key).unwrap_or_else(|| (Retry::default(), Instant::now()));
                let Err(error) = outcome else { continue };
                let model = controller.cache.model(&key);
                let named =
                    Meta { namespace: key.namespace.clone(), name: key.name.clone(), ..Meta::default() };
                let placement = model.placement().map_or(&named, |it| &it.metadata);
                let again = retry.after(Err(error), controller, Kind::Placement, placement);
                failing.extend(again.map(|at| (key, (retry, at))));
            }
            sleep(REST).await;
            let retry = OptionFuture::from(failing.values().map(|(_, at)| *at).min().map(sleep_until));
            tokio::select! {
                () = self.wake.notified() => {}
                Some(()) = retry => {}
            }
        }
    }

    async fn keep_placement(&self, leader: &Leader, placement: &Key) -> Result<(), StepError> {
        let model = leader.controller.cache.model(placement);
        // The records come first, since they are worked out from a build that may be pruned next.
        let mut recorded = Ok(());
        if leader.controller.settings.mode.running_loops().is_some() {
            recorded = leader.write_records(&model, &self.baselines, &self.failures).await;
        }
        if recorded.as_ref().is_err_and(StepError::is_lost_race) {
            return recorded;
        }
        leader.keep_snapshots(&model, &self.overrides).await.and(recorded)
    }
}
