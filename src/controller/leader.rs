//! What the leader works with.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Semaphore, broadcast};
use tokio::time::Instant;

use super::live_reads::{LiveRead, LiveReads};
use super::metrics::Metrics;
use crate::api::{Key, StoredRun};
use crate::content::ContentCache;
use crate::hub::cache::Cache;
use crate::hub::claims::Claims;
use crate::hub::content::{self, Reader};
use crate::hub::discovery::Discovery;
use crate::hub::events::Events;
use crate::hub::leader::Term;
use crate::hub::object_changes::ObjectChange;
use crate::hub::{self, Hub};
use crate::model::{Named, PlacementModel};
use crate::outside::Endpoints;
use crate::release::snapshot::Filter;
use crate::rollout::mode::Loops;
use crate::rollout::reconcile::{Subject, reconcile};
use crate::rollout::step::{Clock, Step};
use crate::rules::Settings;

/// Across all placements. Permits are handed out in order, so a large run cannot starve a small one.
const WRITES_IN_FLIGHT: usize = 32;
/// A timer is set again this often, because a long sleep drifts from the wall clock.
pub const MAX_SLEEP: Duration = Duration::from_secs(600);

/// What made a task panic is most likely still there, and it must not take a core from admission.
pub const PAUSE_AFTER_PANIC: Duration = Duration::from_secs(10);

pub struct Controller {
    pub hub: Hub,
    pub cache: Arc<Cache>,
    pub discovery: Arc<Discovery>,
    pub claims: Arc<Claims>,
    pub events: Arc<Events>,
    pub endpoints: Arc<Endpoints>,
    pub metrics: Metrics,
    pub settings: Settings,
    /// How long changes to selected objects are gathered into one snapshot.
    pub snapshot_delay: Duration,
    /// How long nothing must have changed before an automatic run starts.
    pub quiet_period: Duration,
    pub stuck_after: SignedDuration,
    pub filter: Filter,
}

impl Controller {
    pub(super) fn reconcile(&self, model: &PlacementModel, subject: Subject) -> Step {
        let clock = Clock { now: Timestamp::now(), stuck_after: self.stuck_after };
        reconcile(model, subject, self.settings.mode, clock)
    }

    /// What `decide` makes of stored snapshots and overrides, which are read as it asks for them.
    pub(super) async fn with_content<T>(&self, decide: impl Fn(&ContentCache) -> T) -> T {
        let reader = Reader { hub: &self.hub, discovery: &self.discovery, filter: None };
        content::resolve(&mut ContentCache::default(), |need| reader.fetch(need), decide).await
    }

    pub(super) fn loops(&self) -> Loops {
        self.settings.mode.running_loops().unwrap_or_default()
    }
}

/// The controller during one term as leader.
pub struct Leader {
    pub controller: Arc<Controller>,
    pub term: Term,
    pub permits: Semaphore,
    pub live_reads: LiveReads,

    /// By run uid, when another controller last wrote it before this term. Such a run is being handed over.
    pub earlier_rival_writes: HashMap<String, Timestamp>,
    pub object_changes: broadcast::Sender<ObjectChange>,
}

impl Leader {
    pub fn new(controller: Arc<Controller>, term: Term) -> Self {
        let runs = controller.cache.all::<StoredRun>();
        let rival_write =
            |run: &StoredRun| Some((run.metadata().uid.clone(), run.full()?.last_rival_write()?.1));
        Self {
            controller,
            term,
            permits: Semaphore::new(WRITES_IN_FLIGHT),
            live_reads: LiveReads::default(),
            earlier_rival_writes: runs.values().flat_map(Named::iter).filter_map(rival_write).collect(),
            object_changes: broadcast::channel(1024).0,
        }
    }

    pub async fn read_live(&self, placement: &Key, wanted: LiveRead) -> Result<PlacementModel, StepError> {
        let Controller { hub, cache, .. } = &*self.controller;
        Ok(self.live_reads.read(hub, cache, placement, wanted).await.ok_or(StepError::Overtaken)??)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StepError {
    #[error(transparent)]
    Hub(#[from] hub::Error),
    #[error("the run changed, or this replica no longer leads")]
    Overtaken,
    #[error("{0}")]
    NotYet(String),
}

impl StepError {
    /// The watch brings whatever we lost to, so this is no cause for alarm.
    pub fn is_lost_race(&self) -> bool {
        match self {
            Self::Hub(error) => error.is_lost_race(),
            Self::Overtaken => true,
            Self::NotYet(_) => false,
        }
    }
}

pub fn instant_of(time: Timestamp) -> Instant {
    Instant::now()
        + Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default().min(MAX_SLEEP)
}
