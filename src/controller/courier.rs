//! Works through one sink's queue. A notice is sent first and recorded second, so a crash can only repeat it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::leader::{Leader, instant_of};
use super::metrics::Share;
use crate::api::keys::NOTIFIED;
use crate::api::{Key, Kind, Meta, NoticeKind, Placement, StoredRun};
use crate::content::ContentCache;
use crate::hub::{Target, doubling};
use crate::model::{PartialModel, PlacementModel};
use crate::outside::Fault;
use crate::rollout::events::notices::{self, MAX_AGE, RunEvent};
use crate::view::notice::Notice;
use crate::view::{self, ViewContext};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(15);
/// An automatic rollback may follow a failure at once, and then a person needs other commands.
const SETTLING: Duration = Duration::from_secs(2);
/// After so many refusals in a row, a notice lets those behind it go first.
const TRIES_IN_TURN: usize = 3;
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

pub struct Courier {
    leader: Arc<Leader>,
    sink: String,
    /// When it has last called the sink.
    calls: VecDeque<Instant>,
    /// They have had a turn, and get another whenever the queue is empty.
    set_aside: VecDeque<QueuedNotice>,
    /// The sink has accepted the last message.
    is_working: bool,
}

enum Turn {
    /// With the outcome as the metric has it.
    Over(&'static str),
    Refused,
}

impl Courier {
    pub fn new(leader: &Arc<Leader>, sink: &str) -> Self {
        Self {
            leader: Arc::clone(leader),
            sink: sink.into(),
            calls: VecDeque::new(),
            set_aside: VecDeque::new(),
            is_working: true,
        }
    }

    pub async fn deliver_all(mut self, mut queue: mpsc::Receiver<QueuedNotice>) {
        while let Some((queued, tries)) = self.next(&mut queue).await {
            let Turn::Over(outcome) = self.deliver(&queued, tries).await else {
                self.set_aside.push_back(queued);
                continue;
            };
            self.leader.controller.metrics.count_notice(&self.sink, outcome);
            if outcome != "sent" {
                tracing::warn!(sink = self.sink, run = %queued.run.key(), outcome, "gave up on a notice");
            }
            // What was given up is recorded too, or adding a sink to the file would replay it.
            self.leader.record(&queued, queued.event.mark(&self.sink)).await;
        }
    }

    /// With how often it may be refused in this turn.
    async fn next(&mut self, queue: &mut mpsc::Receiver<QueuedNotice>) -> Option<(QueuedNotice, usize)> {
        let patience = match (self.set_aside.is_empty(), self.is_working) {
            (true, _) => Duration::MAX,
            (false, true) => Duration::ZERO,
            (false, false) => MAX_BACKOFF,
        };
        match timeout(patience, queue.recv()).await {
            Ok(fresh) => Some((fresh?, TRIES_IN_TURN)),
            Err(_) => Some((self.set_aside.pop_front()?, 1)),
        }
    }

    async fn deliver(&mut self, queued: &QueuedNotice, mut tries: usize) -> Turn {
        let leader = Arc::clone(&self.leader);
        let endpoints = &leader.controller.endpoints;
        let Some(pace) = endpoints.pace(&self.sink) else { return Turn::Over("no-sink") };
        if matches!(queued.event.kind, NoticeKind::Held | NoticeKind::Failed) {
            let settled = instant_of(queued.event.time.checked_add(SETTLING).unwrap_or_default());
            sleep_until(settled.min(Instant::now() + SETTLING)).await;
        }
        let changes = leader.changes(queued).await;
        for backoff in doubling(FIRST_BACKOFF, MAX_BACKOFF) {
            if Timestamp::now().duration_since(queued.event.time) >= MAX_AGE {
                break;
            }
            if let Some(turn) = pace.next(&mut self.calls) {
                sleep_until(turn).await;
            }
            // The commands that it offers may have gone out of date during any wait.
            let notice = Notice { changes: changes.clone(), ..leader.outline(queued) };
            let outcome = endpoints.send(&self.sink, &notice).await;
            self.calls.push_back(Instant::now());
            self.is_working = outcome.is_ok();
            match outcome {
                Ok(()) => return Turn::Over("sent"),
                Err(Fault::Missing) => return Turn::Over("no-sink"),
                Err(Fault::Status { code: 410, .. }) => return Turn::Over("refused"),
                Err(fault) if fault.is_of_request() => return Turn::Over("refused"),
                Err(Fault::Status { retry_after: Some(asked), .. }) => {
                    sleep(asked.clamp(backoff, MAX_AGE.unsigned_abs())).await
                }
                // A sink that is out of reach or busy would refuse the next as well, so the order is kept.
                Err(Fault::Status { code, .. }) if !matches!(code, 408 | 429 | 502..=504) => {
                    tries -= 1;
                    if tries == 0 {
                        return Turn::Refused;
                    }
                    sleep(backoff).await;
                }
                Err(_) => sleep(backoff).await,
            }
        }
        Turn::Over("expired")
    }
}

impl Leader {
    fn model_of(&self, queued: &QueuedNotice) -> PartialModel {
        let model = self.controller.cache.model(&queued.placement);
        PartialModel::new(model, Kind::ALL.into())
    }

    fn outline(&self, queued: &QueuedNotice) -> Notice {
        let partial = &self.model_of(queued);
        let view_context = ViewContext {
            now: Timestamp::now(),
            settings: &self.controller.settings,
            content: &ContentCache::default(),
        };
        Notice {
            hub: self.controller.endpoints.hub_name(),
            ..Notice::new(&queued.event, &queued.run, partial, view_context)
        }
    }

    /// For a notice that asks something of a person.
    async fn changes(&self, queued: &QueuedNotice) -> Option<String> {
        if matches!(queued.event.kind, NoticeKind::Approved | NoticeKind::Succeeded | NoticeKind::RolledBack)
        {
            return None;
        }
        let partial = self.model_of(queued);
        let model = partial.seen();
        let run = stored(&queued.run, model)?.full().filter(|run| run.is_initialized())?;
        let briefing =
            |content: &ContentCache| view::briefing(run, model, content, &self.controller.settings);
        timeout(CONTENT_PATIENCE, self.controller.with_content(briefing)).await.ok()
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
    model.stored_run(&run.name).filter(|stored| stored.metadata().uid == run.uid)
}
