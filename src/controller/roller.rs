//! Performs the passes of one placement's rolling update, and says when it has stalled.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::leader::{Leader, StepError, instant_of};
use super::live_reads::LiveRead;
use super::metrics::Share;
use super::release_tracker::ReleaseTracker;
use super::retry::Retry;
use crate::api::{Binding, Key, Kind, Placement};
use crate::hub::events::{NewEvent, Severity};
use crate::model::PlacementModel;
use crate::rollout::reconcile::Subject;
use crate::rollout::rolling::{self, FirstSeen, Stall, StallReason};
use crate::rollout::step::Write;

/// A stall is not reported sooner, because the scheduler's writes pass through states that look like one.
const STALL_AFTER: Duration = Duration::from_secs(2);

pub struct Roller {
    pub tracker: ReleaseTracker,
    first_seen: FirstSeen,
    /// By uid, the bindings that we know to be deleted and that the cache may still show as they were.
    deleted: HashSet<String>,
    /// The cache may lack a write: an earlier leader's, or one whose answer was lost.
    doubts_cache: bool,
    retry: Retry,
    /// Why nothing moves and since when, and once that is reported, its share of the metric.
    stalled: Option<(StallReason, Instant, Option<Share>)>,
}

impl Roller {
    pub fn new(leader: &Leader) -> Self {
        Self {
            tracker: ReleaseTracker::new(leader),
            first_seen: FirstSeen::default(),
            deleted: HashSet::new(),
            doubts_cache: true,
            retry: Retry::default(),
            stalled: None,
        }
    }

    /// Returns when to look again, if nothing changes before.
    pub async fn reconcile_with_backoff(
        &mut self,
        leader: &Leader,
        placement: &Placement,
    ) -> Option<Instant> {
        if let Some(later) = self.retry.pause() {
            return Some(later);
        }
        self.tracker.refresh(leader, placement).await;
        let outcome = self.pass(leader, placement).await;
        let next = self.retry.after(outcome, &leader.controller, Kind::Placement, &placement.metadata);
        next.into_iter().chain(self.tracker.due()).min()
    }

    async fn pass(&mut self, leader: &Leader, placement: &Placement) -> Result<Option<Instant>, StepError> {
        let model = self.model(leader, &placement.metadata.key()).await?;
        // The release was worked out for the placement as it was before that took its time.
        if model.placement().is_none_or(|cached| !cached.metadata.has_spec_of(&placement.metadata)) {
            return Err(StepError::Overtaken);
        }
        self.first_seen.observe(&model.bindings);
        let release = self.tracker.release.as_ref();
        let mut step = leader
            .controller
            .reconcile(&model, Subject::RollingUpdate { release, first_seen: &self.first_seen });
        let fault = self.tracker.fault().map(|fault| format!("changes cannot be released: {fault}"));
        let stall = fault.clone().map(|fault| StallReason::NoSnapshot.because(fault)).or(step.stall);
        let report_due = self.note_stall(leader, placement, stall);
        // A fault that passes at once is not worth a write.
        if step.writes.is_empty() && (fault.is_none() || report_due.is_none()) {
            step.writes.extend(rolling::store_fault(&model, fault.as_deref(), Timestamp::now()));
        }

        let outcomes = leader.execute(Kind::Placement, &placement.metadata, &step.writes).await?;
        for (write, outcome) in step.writes.iter().zip(&outcomes) {
            match (write, outcome) {
                (Write::DeleteBinding(binding), Ok(())) => _ = self.deleted.insert(binding.uid.clone()),
                (_, Err(error)) => self.doubts_cache |= !error.is_lost_race(),
                _ => {}
            }
        }
        outcomes.into_iter().collect::<Result<(), _>>()?;
        Ok(step.wake.map(instant_of).into_iter().chain(report_due).min())
    }

    /// The cached model, with every write that has spent budget in it.
    async fn model(&mut self, leader: &Leader, key: &Key) -> Result<PlacementModel, StepError> {
        let cache = &leader.controller.cache;
        if self.doubts_cache {
            let mut unlisted = uids(&cache.model(key));
            for binding in leader.read_live(key, LiveRead::Bindings).await?.bindings.iter() {
                unlisted.remove(&binding.metadata.uid);
                cache.written(binding.clone());
            }
            self.deleted.extend(unlisted);
            self.doubts_cache = false;
        }
        let mut model = cache.model(key);
        if !self.deleted.is_empty() {
            let lagging = |binding: &&Binding| {
                self.deleted.contains(&binding.metadata.uid) && !binding.metadata.is_deleting()
            };
            let lagging: Vec<_> = model.bindings.iter().filter(lagging).cloned().collect();
            self.deleted = lagging.iter().map(|binding| binding.metadata.uid.clone()).collect();
            for mut binding in lagging {
                binding.metadata.deletion_timestamp = Some(Timestamp::now());
                model.objects_mut().bindings.insert(binding);
            }
        }
        Ok(model)
    }

    /// Returns when a stall that is not yet reported will have lasted long enough.
    fn note_stall(
        &mut self,
        leader: &Leader,
        placement: &Placement,
        stall: Option<Stall>,
    ) -> Option<Instant> {
        let controller = &leader.controller;
        let earlier = self.stalled.take();
        let Stall { reason, message } = stall?;
        let same = earlier.filter(|(was, ..)| *was == reason);
        let (_, since, share) = self.stalled.insert(same.unwrap_or((reason, Instant::now(), None)));
        let is_usual = reason == StallReason::WaitingForClusters;
        let due = *since + if is_usual { controller.stuck_after.unsigned_abs() } else { STALL_AFTER };
        if share.is_none() && due <= Instant::now() {
            *share = Some(controller.metrics.stalled(reason));
            let meta = &placement.metadata;
            tracing::warn!(placement = %meta.key(), ?reason, detail = ?message, "the rollout has stalled");
            let event = NewEvent::new(Kind::Placement, meta, Severity::Warning, "RolloutStalled", &message);
            controller.events.publish(event);
        }
        share.is_none().then_some(due)
    }
}

fn uids(model: &PlacementModel) -> HashSet<String> {
    model.bindings.iter().map(|binding| binding.metadata.uid.clone()).collect()
}
