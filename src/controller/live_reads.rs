//! Lets placements that need a live read at the same time share one.
//!
//! To list one placement's bindings, the API server goes through those of all. A hundred such lists at once
//! leave it no time for admission's own calls, and one after another they keep the last run waiting for
//! minutes.
//! A read serves only those who asked before it began, so each gets a model as fresh as a read of its own.

use std::mem::discriminant;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

use crate::api::{Key, Kind, Scope};
use crate::hub::cache::Cache;
use crate::hub::load::{self, MAX_PLACEMENTS, Query, Wanted};
use crate::hub::{self, Hub};
use crate::model::{PartialModel, PlacementModel};

/// Live objects are several times the size of cached ones.
const MAX_BINDINGS: usize = 10_000;
/// The lists of a namespace are short, and one that hangs must not hold up all others.
const NAMESPACES_AT_ONCE: usize = 4;

pub struct LiveReads {
    waiting: Mutex<Vec<Request>>,
    cluster_turn: Semaphore,
    namespaced_turns: Semaphore,
}

/// What is read.
#[derive(Clone)]
pub enum LiveRead {
    /// Nothing else is in the answer.
    Bindings,
    /// With the name of a run, which is read even if the cache takes it for finished.
    Model(String),
}

struct Request {
    placement: Key,
    wanted: LiveRead,
    answer: oneshot::Sender<Result<PlacementModel, hub::Error>>,
}

impl LiveRead {
    fn run(&self) -> Option<&str> {
        match self {
            Self::Bindings => None,
            Self::Model(run) => Some(run),
        }
    }
}

impl Default for LiveReads {
    fn default() -> Self {
        Self {
            waiting: Mutex::default(),
            cluster_turn: Semaphore::new(1),
            namespaced_turns: Semaphore::new(NAMESPACES_AT_ONCE),
        }
    }
}

impl LiveReads {
    /// `None` if whoever was reading for us was cancelled.
    pub async fn read(
        &self,
        hub: &Hub,
        cache: &Cache,
        placement: &Key,
        wanted: LiveRead,
    ) -> Option<Result<PlacementModel, hub::Error>> {
        let (answer, mut answered) = oneshot::channel();
        self.waiting.lock().push(Request { placement: placement.clone(), wanted: wanted.clone(), answer });
        let turns = match placement.scope() {
            Scope::Cluster => &self.cluster_turn,
            Scope::Namespaced => &self.namespaced_turns,
        };
        let mut may_be_waiting = true;
        loop {
            tokio::select! {
                biased;
                model = &mut answered => return model.ok(),
                _turn = turns.acquire(), if may_be_waiting => {
                    let (batch, cached) = self.take_oldest(cache, placement, &wanted);
                    may_be_waiting = !batch.is_empty();
                    serve(hub, batch, &cached).await;
                }
            }
        }
    }

    /// The oldest requests for this kind of read in this scope and namespace, with their cached models.
    fn take_oldest(
        &self,
        cache: &Cache,
        near: &Key,
        wanted: &LiveRead,
    ) -> (Vec<Request>, Vec<PlacementModel>) {
        let mut cached = Vec::new();
        let mut bindings = 0;
        let joins = |request: &mut Request| {
            let is_alike = request.placement.namespace == near.namespace
                && discriminant(&request.wanted) == discriminant(wanted);
            let joins = is_alike && cached.len() < MAX_PLACEMENTS && bindings < MAX_BINDINGS;
            if joins {
                let model = cache.model(&request.placement);
                bindings += model.bindings.len();
                cached.push(model);
            }
            joins
        };
        let batch = self.waiting.lock().extract_if(.., joins).collect();
        (batch, cached)
    }
}

async fn serve(hub: &Hub, batch: Vec<Request>, cached: &[PlacementModel]) {
    let wanted = cached
        .iter()
        .zip(&batch)
        .map(|(known, request)| Wanted { known, named_runs: request.wanted.run().into_iter().collect() });
    let mut query = Query::confirming(wanted.collect());
    if batch.iter().all(|request| matches!(request.wanted, LiveRead::Bindings)) {
        query.kinds = &[Kind::Binding];
    }
    let answers: Vec<_> = match load::load(hub, &query).await {
        Ok(models) => models.into_iter().map(|model| model.map(PartialModel::into_seen)).collect(),
        Err(error) => vec![Err(error); batch.len()],
    };
    for (request, answer) in batch.into_iter().zip(answers) {
        // Sending fails only if that worker has ended.
        let _ = request.answer.send(answer);
    }
}
