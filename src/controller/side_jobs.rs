//! Work that may be slow, and so runs beside a placement's worker: a stop never waits for it.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use jiff::Timestamp;
use tokio::task::JoinSet;

use super::checker::GateId;
use super::leader::{Leader, PAUSE_AFTER_PANIC};
use crate::api::Key;
use crate::model::PlacementModel;
use crate::rollout::checks::step::open_gates;
use crate::rollout::requests::auto_rollback;

/// Each goes on until the cache no longer calls for it.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Job {
    Judge(GateId),
    RollBack,
}

#[derive(Default)]
pub struct SideJobs {
    running: HashSet<(Key, Job)>,
    tasks: JoinSet<(Key, Job)>,
}

impl SideJobs {
    pub fn start_for(&mut self, leader: &Arc<Leader>, model: &PlacementModel) {
        // Otherwise it has no right to write a verdict, and the lack of one keeps the gate shut.
        let may_judge = leader.controller.endpoints.has_file() || leader.controller.loops().staged;
        let gates = if may_judge { open_gates(model) } else { Vec::new() };
        let judging = gates.into_iter().map(|(run, gate)| Job::Judge(GateId::of(run, &gate)));
        for job in judging.chain(auto_rollback::due(model, Timestamp::now()).map(|_| Job::RollBack)) {
            if self.running.insert((model.key.clone(), job.clone())) {
                self.tasks.spawn(perform(Arc::clone(leader), model.key.clone(), job));
            }
        }
    }

    /// The placement of the next job that ends. `None` if there is no job.
    pub async fn next_ended(&mut self) -> Option<Key> {
        let ended = self.tasks.join_next().await?.ok()?;
        self.running.remove(&ended);
        Some(ended.0)
    }
}

async fn perform(leader: Arc<Leader>, placement: Key, job: Job) -> (Key, Job) {
    let work = async {
        match &job {
            Job::Judge(gate) => leader.keep_judging(&placement, gate).await,
            Job::RollBack => leader.answer_failures(&placement).await,
        }
    };
    if AssertUnwindSafe(work).catch_unwind().await.is_err() {
        tracing::error!(%placement, "a side job panicked, and starts again in {PAUSE_AFTER_PANIC:?}");
        tokio::time::sleep(PAUSE_AFTER_PANIC).await;
    }
    (placement, job)
}
