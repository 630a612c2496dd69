//! Performs what `rollout::archive` decides. A hub may have thousands of runs to label, so that is done one
//! write at a time, and nothing waits for it.

use std::collections::{HashMap, HashSet};

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::api::Key;
use crate::controller::leader::{Leader, instant_of};
use crate::rollout::reconcile::Subject;

const REST: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Archiver {
    due: Mutex<HashSet<Key>>,
}

impl Archiver {
    pub fn observe(&self, placement: &Key) {
        self.due.lock().insert(placement.clone());
    }

    pub async fn keep_archiving(&self, leader: &Leader) {
        let mut waiting: HashMap<Key, Instant> = HashMap::new();
        let mut failed: HashMap<Key, Instant> = HashMap::new();
        loop {
            sleep(REST).await;
            let mut due = std::mem::take(&mut *self.due.lock());
            for timers in [&mut waiting, &mut failed] {
                due.extend(timers.extract_if(|_, at| *at <= Instant::now()).map(|(key, _)| key));
            }
            due.retain(|placement| !failed.contains_key(placement));
            for placement in due {
                match leader.archive(&placement).await {
                    Outcome::Done(wake) => waiting.extend(wake.map(|at| (placement, at))),
                    Outcome::Failed => _ = failed.insert(placement, Instant::now() + PAUSE_AFTER_FAILURE),
                }
            }
        }
    }
}

enum Outcome {
    /// With when to look again, if nothing changes before.
    Done(Option<Instant>),
    Failed,
}

impl Leader {
    /// One batch. Its writes bring the placement up again, after the others have had their turn.
    async fn archive(&self, placement: &Key) -> Outcome {
        let controller = &self.controller;
        if !controller.cache.freshness.is_current() {
            return Outcome::Done(Some(Instant::now()));
        }
        let step = controller.reconcile(&controller.cache.model(placement), Subject::Archive);
        let mut outcome = Outcome::Done(step.wake.map(instant_of));
        for write in &step.writes {
            match self.write(write).await {
                Ok(()) => {}
                Err(error) if error.is_lost_race() => return Outcome::Done(Some(Instant::now())),
                Err(error) => {
                    tracing::warn!(%placement, %error, "leaving old runs unarchived for now");
                    outcome = Outcome::Failed;
                }
            }
        }
        outcome
    }
}
