//! Puts the notices that are owed into their sinks' queues. It never waits, so no sink can delay a rollout.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::delivery::QueuedNotice;
use super::leader::Leader;
use crate::api::{Key, Run};
use crate::fleet::PlacementModel;
use crate::rollout::notices::{self, MAX_AGE};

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
        if model.applicable_policies().all(|(_, policy)| policy.notify.is_empty()) {
            return;
        }
        let now = Timestamp::now();
        for run in model.runs.iter() {
            for (sink, event) in notices::owed(run, model, now) {
                let mark = event.mark(sink);
                let time = event.time;
                if self.queued.contains_key(&mark) {
                    continue;
                }
                let run = Run { metadata: run.metadata.clone(), spec: run.spec.clone(), ..Run::default() };
                let queued =
                    QueuedNotice { event, run, _waiting: leader.controller.metrics.queued_notice(sink) };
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
            self.senders.spawn(Arc::clone(leader).deliver_all(sink.into(), receiver));
            queue
        })
    }
}
