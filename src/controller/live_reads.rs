//! Lets placements that need a live read at the same time share one.
//!
//! To list one placement's bindings, the API server goes through those of all. A hundred such lists at once
//! leave it no time for admission's own calls, and one after another they keep the last run waiting for minutes.
//! A read serves only those who asked before it began, so each gets a fleet as fresh as a read of its own.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

use super::{Controller, Failure};
use crate::api::kind::Scope;
use crate::api::meta::Key;
use crate::fleet::Fleet;
use crate::hub::{self, live};

/// Their names must fit in a URL.
const MOST_PLACEMENTS: usize = 100;
/// Live objects are several times the size of cached ones.
const MOST_BINDINGS: usize = 10_000;

#[derive(Default)]
pub struct LiveReads {
    waiting: Mutex<Vec<Request>>,
    /// Apart, so that the short lists of a namespace do not wait for those of the whole hub.
    cluster_turn: tokio::sync::Mutex<()>,
    namespaced_turn: tokio::sync::Mutex<()>,
}

struct Request {
    placement: Key,
    also_run: Option<String>,
    answer: oneshot::Sender<Result<Fleet, hub::Error>>,
}

impl LiveReads {
    fn waiting(&self) -> MutexGuard<'_, Vec<Request>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn fleet(
        &self,
        controller: &Controller,
        placement: &Key,
        also_run: Option<&str>,
    ) -> Result<Fleet, Failure> {
        let (answer, mut answered) = oneshot::channel();
        self.waiting().push(Request {
            placement: placement.clone(),
            also_run: also_run.map(Into::into),
            answer,
        });
        let turn = match placement.scope() {
            Scope::Cluster => &self.cluster_turn,
            Scope::Namespaced => &self.namespaced_turn,
        };
        loop {
            tokio::select! {
                biased;
                // Whoever was reading for us is cancelled only when the term ends.
                fleet = &mut answered => return Ok(fleet.map_err(|_| Failure::Overtaken)??),
                _turn = turn.lock() => self.serve_oldest(controller, placement).await,
            }
        }
    }

    /// Reads for those who have waited longest in the scope and namespace of `near`.
    async fn serve_oldest(&self, controller: &Controller, near: &Key) {
        let (mut cached, mut bindings) = (Vec::new(), 0);
        let joins = |request: &mut Request| {
            let has_room = cached.len() < MOST_PLACEMENTS && bindings < MOST_BINDINGS;
            let joins = has_room && request.placement.namespace == near.namespace;
            if joins {
                let fleet = controller.cache.fleet(&request.placement);
                bindings += fleet.bindings.len();
                cached.push(fleet);
            }
            joins
        };
        let batch = Vec::from_iter(self.waiting().extract_if(.., joins));
        let wanted = Vec::from_iter(
            cached.iter().zip(&batch).map(|(fleet, request)| (fleet, request.also_run.as_deref())),
        );
        let answers = match live::fleets(&controller.hub, &wanted).await {
            Ok(fleets) => Vec::from_iter(fleets.into_iter().map(Ok)),
            Err(error) => vec![Err(error); batch.len()],
        };
        for (request, answer) in batch.into_iter().zip(answers) {
            // Sending fails only if that worker has ended.
            let _ = request.answer.send(answer);
        }
    }
}
