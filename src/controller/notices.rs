//! Queues the notices that are owed. Queuing never waits, so no sink can delay a rollout.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::courier::{Courier, QueuedNotice};
use super::leader::Leader;
use crate::api::Key;
use crate::model::PlacementModel;
use crate::rollout::events::notices::{self, MAX_AGE};

const QUEUE_LENGTH: usize = 1000;

#[derive(Default)]
pub struct Notifier {
    /// By sink.
    queues: HashMap<String, mpsc::Sender<QueuedNotice>>,
    senders: JoinSet<()>,
    /// The marks of what this leader has queued, with the times of the events.
    queued: HashMap<String, Timestamp>,
    /// The placements with a notice that found its queue full. It is still owed, so nothing is lost.
    pub turned_away: HashSet<Key>,
}

impl Notifier {
    pub fn observe(&mut self, leader: &Arc<Leader>, model: &PlacementModel) {
        if !model.policy().notifies() {
            return;
        }
        let now = Timestamp::now();
        let of_runs = model.runs.iter().map(|run| (run.metadata(), notices::owed(run, model, now)));
        let of_placement =
            model.placement().map(|it| (&it.metadata, notices::owed_for_placement(model, now)));
        for (run, owed) in of_runs.chain(of_placement) {
            for (sink, event) in owed {
                let mark = event.mark(sink);
                let time = event.time;
                if self.queued.contains_key(&mark) {
                    continue;
                }
                let run = run.clone();
                let queued = QueuedNotice {
                    event,
                    run,
                    placement: model.key.clone(),
                    _waiting: leader.controller.metrics.queued_notice(sink),
                };
                if self.queue(leader, sink).try_send(queued).is_ok() {
                    self.queued.retain(|_, time| now.duration_since(*time) < MAX_AGE);
                    self.queued.insert(mark, time);
                } else {
                    self.turned_away.insert(model.key.clone());
                }
            }
        }
    }

    fn queue(&mut self, leader: &Arc<Leader>, sink: &str) -> &mpsc::Sender<QueuedNotice> {
        // A queue is closed only if its sender has panicked.
        self.queues.retain(|_, queue| !queue.is_closed());
        self.queues.entry(sink.into()).or_insert_with(|| {
            let (queue, receiver) = mpsc::channel(QUEUE_LENGTH);
            self.senders.spawn(Courier::new(leader, sink).deliver_all(receiver));
            queue
        })
    }
}
