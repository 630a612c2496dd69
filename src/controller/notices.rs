//! Queues the notices that are owed, and works through each sink's queue.
//!
//! Queuing never waits, so no sink can delay a rollout. A notice is sent first and recorded second, so a crash
//! can only repeat it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::leader::{Leader, instant_of};
use super::metrics::Share;
use crate::api::keys::NOTIFIED;
use crate::api::{Key, Kind, Meta, NoticeKind, Placement, Run, StoredRun};
use crate::content::ContentCache;
use crate::hub::{Target, doubling};
use crate::model::{PartialModel, PlacementModel};
use crate::outside::Fault;
use crate::rollout::events::notices::{self, MAX_AGE, RunEvent};
use crate::view::notice::Notice;
use crate::view::{self, ViewContext};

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
            self.senders.spawn(Arc::clone(leader).deliver_all(sink.into(), receiver));
            queue
        })
    }
}

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(15);
/// An automatic rollback may follow a failure at once, and then a person needs other commands.
const SETTLING: Duration = Duration::from_secs(2);
/// After this a notice goes out without what changes.
const CONTENT_PATIENCE: Duration = Duration::from_secs(5);
const RECORD_TRIES: u32 = 10;
const RECORD_PAUSE: Duration = Duration::from_millis(20);

pub struct QueuedNotice {
    pub event: RunEvent,
    /// The placement itself, for a change that is not starting.
    pub run: Meta,
    pub placement: Key,
    pub _waiting: Share,
}

impl Leader {
    pub(super) async fn deliver_all(
        self: Arc<Self>,
        sink: String,
        mut receiver: mpsc::Receiver<QueuedNotice>,
    ) {
        while let Some(queued) = receiver.recv().await {
            let outcome = self.deliver(&sink, &queued).await;
            self.controller.metrics.count_notice(&sink, outcome.err().unwrap_or("sent"));
            if let Err(outcome) = outcome {
                tracing::warn!(sink, run = %queued.run.key(), outcome, "gave up on a notice");
            }
            // What was given up is recorded too, or adding a sink to the file would replay it.
            let pace = self.controller.endpoints.pace(&sink).unwrap_or_default();
            tokio::join!(self.record(&queued, queued.event.mark(&sink)), sleep(pace));
        }
    }

    /// The error is the outcome as the metric has it.
    async fn deliver(&self, sink: &str, queued: &QueuedNotice) -> Result<(), &'static str> {
        let endpoints = &self.controller.endpoints;
        endpoints.pace(sink).ok_or("no-sink")?;
        if matches!(queued.event.kind, NoticeKind::Held | NoticeKind::Failed) {
            sleep_until(
                instant_of(queued.event.time.checked_add(SETTLING).unwrap_or_default())
                    .min(Instant::now() + SETTLING),
            )
            .await;
        }
        let mut notice = self.compose(queued).await;
        for backoff in doubling(FIRST_BACKOFF, MAX_BACKOFF) {
            if Timestamp::now().duration_since(queued.event.time) >= MAX_AGE {
                break;
            }
            let pause = match endpoints.send(sink, &notice).await {
                Ok(()) => return Ok(()),
                Err(Fault::Missing) => return Err("no-sink"),
                Err(fault) if fault.is_of_request() => return Err("refused"),
                Err(Fault::Status { retry_after: Some(asked), .. }) => {
                    asked.clamp(backoff, MAX_AGE.unsigned_abs())
                }
                Err(_) => backoff,
            };
            sleep(pause).await;

            // The commands that it offers may have gone out of date.
            notice = Notice { changes: notice.changes, ..self.outline(queued, &self.model_of(queued)) };
        }
        Err("expired")
    }

    fn model_of(&self, queued: &QueuedNotice) -> PartialModel {
        let model = self.controller.cache.model(&queued.placement);
        PartialModel::new(model, Kind::ALL.into())
    }

    fn outline(&self, queued: &QueuedNotice, partial: &PartialModel) -> Notice {
        let view_context = ViewContext {
            now: Timestamp::now(),
            settings: &self.controller.settings,
            content: &ContentCache::default(),
        };
        Notice::new(&queued.event, &queued.run, partial, view_context)
    }

    async fn compose(&self, queued: &QueuedNotice) -> Notice {
        let partial = self.model_of(queued);
        let asks_nothing = matches!(
            queued.event.kind,
            NoticeKind::Approved | NoticeKind::Succeeded | NoticeKind::RolledBack
        );
        let changes = match stored(&queued.run, partial.seen())
            .and_then(StoredRun::full)
            .filter(|run| run.is_initialized() && !asks_nothing)
        {
            Some(run) => timeout(CONTENT_PATIENCE, self.changes(run, partial.seen())).await.ok(),
            None => None,
        };
        Notice { changes, ..self.outline(queued, &self.model_of(queued)) }
    }

    async fn changes(&self, run: &Run, model: &PlacementModel) -> String {
        let settings = &self.controller.settings;
        self.controller.with_content(|content| view::briefing(run, model, content, settings)).await
    }

    async fn record(&self, queued: &QueuedNotice, mark: String) {
        let run = &queued.run;
        for tried in 1..=RECORD_TRIES {
            let partial = self.model_of(queued);
            let model = partial.seen();
            let patch = |holder| json!({"metadata": {"annotations": {NOTIFIED: notices::record(holder, model, &mark)}}});
            let written = match (stored(run, model), model.placement().map(|it| &it.metadata)) {
                (Some(stored), _) => self.patch_run(stored.metadata(), patch(stored.metadata())).await,
                (None, Some(placement)) if placement.uid == run.uid => {
                    self.patch::<Placement>(placement, Target::Object, patch(placement)).await.map(drop)
                }
                (None, _) => return,
            };
            match written {
                Ok(()) => return,
                Err(error) if tried == RECORD_TRIES => {
                    tracing::warn!(run = %run.key(), %error, "the next leader will repeat a notice");
                }
                Err(_) => sleep(RECORD_PAUSE * tried).await,
            }
        }
    }
}

fn stored<'a>(run: &Meta, model: &'a PlacementModel) -> Option<&'a StoredRun> {
    model.runs.get(&run.name).filter(|stored| stored.metadata().uid == run.uid)
}
