//! Answers the questions of a step that take content.

use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use crate::api::{Placement, UnreleasedReason, parse_index};
use crate::content::{Answer, ContentCache, Need, Unavailable};
use crate::controller::leader::{Leader, StepError};
use crate::hub::content::{self, Reader};
use crate::model::PlacementModel;
use crate::model::plan::obstacle::Obstacle;
use crate::model::proposal::ProposedRun;
use crate::release::snapshot::{Content, Reuse};
use crate::release::{catch_up, comparison};
use crate::rollout::auto_release::questions::Answers;
use crate::rules::{self, Finding, Rule};

/// For a cause that no watch tells the end of.
pub const LOOK_AGAIN: Duration = Duration::from_mins(2);

/// How many placements' objects are read at once.
pub struct Turns {
    after_change: Semaphore,
    /// A new leader looks at every placement, and one that has just changed must not queue behind that.
    in_case: Semaphore,
}

impl Turns {
    pub fn new() -> Self {
        Self { after_change: Semaphore::new(4), in_case: Semaphore::new(2) }
    }
}

/// One placement's answers, which are kept for as long as they hold.
pub struct Answerer<'a> {
    leader: &'a Leader,
    turns: &'a Turns,
    pub answers: Answers,
    /// Of what the placement selected when that was last read. `None` if it may have changed since.
    pub objects_hash: Option<String>,
    pub has_seen_change: bool,
    /// When to forget the answers.
    pub look_again: Option<Instant>,
}

/// What one pass has read. A run gets the very objects that were compared and judged.
#[derive(Default)]
pub struct Reading {
    cache: ContentCache,
    selected: Option<Content>,
}

fn not_yet(cause: Unavailable) -> StepError {
    StepError::NotYet(cause.to_string())
}

impl<'a> Answerer<'a> {
    pub fn new(leader: &'a Leader, turns: &'a Turns) -> Self {
        Self {
            leader,
            turns,
            answers: Answers::default(),
            objects_hash: None,
            has_seen_change: false,
            look_again: None,
        }
    }

    async fn resolve<T>(&self, reading: &mut Reading, decide: impl Fn(&ContentCache) -> T) -> T {
        let controller = &self.leader.controller;
        let reader = Reader { hub: &controller.hub, discovery: &controller.discovery, filter: None };
        content::resolve(&mut reading.cache, |need| reader.fetch(need), decide).await
    }

    /// Puts what the placement selects into the reading, and returns its hash. A snapshot of the same is one
    /// read, where a namespace is dozens.
    async fn read_objects(
        &mut self,
        placement: &Placement,
        model: &PlacementModel,
        reading: &mut Reading,
    ) -> Result<String, Obstacle> {
        let need = Need::Selected(model.key.clone(), placement.spec.resource_selectors.clone());
        let stored_as = |hash: &str| {
            model
                .snapshot_masters()
                .into_iter()
                .filter(|(_, it)| it.hash() == Some(hash))
                .map(|(index, _)| index)
                .collect::<Vec<_>>()
        };
        if let Some(hash) = self.objects_hash.clone()
            && let Some(index) = stored_as(&hash).pop()
            && let Ok(objects) =
                self.resolve(reading, |content| content.snapshot(&model.key, index).cloned()).await
        {
            reading.cache.put(need, Ok(Answer::Objects(objects)));
            return Ok(hash);
        }
        let selected = self.read_live(placement, reading).await?;
        let (hash, objects) = (selected.hash.clone(), selected.objects());
        for index in stored_as(&hash) {
            reading.cache.put(Need::Snapshot(model.key.clone(), index), Ok(Answer::Objects(objects.clone())));
        }
        reading.cache.put(need, Ok(Answer::Objects(objects)));
        self.objects_hash = Some(hash.clone());
        Ok(hash)
    }

    async fn read_live<'r>(
        &self,
        placement: &Placement,
        reading: &'r mut Reading,
    ) -> Result<&'r Content, Obstacle> {
        let selected = match reading.selected.take() {
            Some(selected) => selected,
            None => self.leader.selected_content(placement).await?,
        };
        Ok(reading.selected.insert(selected))
    }

    async fn turn(&self) -> Option<SemaphorePermit<'a>> {
        if self.has_seen_change { &self.turns.after_change } else { &self.turns.in_case }.acquire().await.ok()
    }

    pub(super) async fn compare(
        &mut self,
        model: &PlacementModel,
        reading: &mut Reading,
    ) -> Result<(), StepError> {
        let placement = model.placement().ok_or(StepError::Overtaken)?;
        let _turn = self.turn().await;
        let answer = match self.read_objects(placement, model, reading).await {
            Ok(hash) => {
                let envelopes = self.leader.controller.settings.envelopes;
                Ok(self
                    .resolve(reading, |content| comparison::compare(&hash, model, content, envelopes))
                    .await
                    .map_err(not_yet)?)
            }
            Err(obstacle) => Err(self.if_lasting(obstacle)?),
        };
        self.answers.comparison = Some(answer);
        Ok(())
    }

    fn if_lasting(&mut self, obstacle: Obstacle) -> Result<String, StepError> {
        if obstacle.cause.will_pass() {
            return Err(StepError::NotYet(obstacle.message));
        }
        self.look_again = Some(Instant::now() + LOOK_AGAIN);
        Ok(obstacle.message)
    }

    /// A run that admission would refuse stores no snapshot.
    pub(super) async fn prepare(
        &mut self,
        mut run: ProposedRun,
        model: &PlacementModel,
        reading: &mut Reading,
    ) -> Result<(), StepError> {
        let placement = model.placement().ok_or(StepError::Overtaken)?;
        let _turn = self.turn().await;
        if let Some(index) = parse_index(&run.spec.resource_snapshot_index) {
            let refusal = self.refusal(&run, model, reading).await?;
            if refusal.is_none() || run.run().claims_rollback() {
                self.answers.snapshot = Some(refusal.map_or(Ok(index), Err));
                return Ok(());
            }
            // The hub may have the fix for what keeps the old content out.
            run.spec.resource_snapshot_index.clear();
        }
        self.objects_hash = None;
        let stored = match self.read_objects(placement, model, reading).await {
            Ok(_) => match self.refusal(&run, model, reading).await? {
                None => self.store(placement, model, reading).await,
                Some(refusal) => {
                    self.answers.snapshot = Some(Err(refusal));
                    return Ok(());
                }
            },
            Err(obstacle) => Err(obstacle),
        };
        self.answers.snapshot = Some(match stored {
            Ok(index) => Ok(index),
            Err(obstacle) => Err((UnreleasedReason::Refused, self.if_lasting(obstacle)?)),
        });
        Ok(())
    }

    async fn refusal(
        &self,
        run: &ProposedRun,
        model: &PlacementModel,
        reading: &mut Reading,
    ) -> Result<Option<(UnreleasedReason, String)>, StepError> {
        let mut settings = self.leader.controller.settings.clone();
        // Nobody would read a warning.
        settings.levels.remove(&Rule::RunRolledBack);
        let judge = |content: &ContentCache| {
            rules::obstacle_to_start(None, run.run(), model, content, &settings, Timestamp::now())
        };
        match self.resolve(reading, judge).await {
            None => Ok(None),
            Some(finding @ Finding { wait: Some(_), .. }) => Err(StepError::NotYet(finding.cause())),
            Some(finding @ Finding { rule: Rule::Freeze, .. }) => {
                Ok(Some((UnreleasedReason::Frozen, finding.cause())))
            }
            Some(finding) => Ok(Some((UnreleasedReason::Refused, finding.cause()))),
        }
    }

    async fn store(
        &self,
        placement: &Placement,
        model: &PlacementModel,
        reading: &mut Reading,
    ) -> Result<u64, Obstacle> {
        let selected = self.read_live(placement, reading).await?;
        // This waits until the hub agent has snapshotted every override, which KubeFleet's controller does not.
        self.leader.choose_overrides(&selected.objects(), None, model).await?;
        // Only under another index does KubeFleet render a cluster with its new labels.
        let reuse = match (&self.answers.comparison, model.history().baseline()) {
            (Some(Ok(comparison)), Some(baseline)) if comparison.relabelling.needs_run => {
                baseline.record.release.snapshot.map_or(Reuse::Latest, Reuse::LatestUnless)
            }
            _ => Reuse::Latest,
        };
        self.leader.store_snapshot(selected, reuse, placement, model.clone()).await
    }

    pub(super) async fn choose_overrides(
        &mut self,
        model: &PlacementModel,
        reading: &mut Reading,
    ) -> Result<(), StepError> {
        let strategy = model.placement().and_then(Placement::auto_release).ok_or(StepError::Overtaken)?;
        let envelopes = self.leader.controller.settings.envelopes;
        let _turn = self.turn().await;
        let choose = |content: &ContentCache| catch_up::overrides_of_all(model, strategy, content, envelopes);
        self.answers.overrides = self.resolve(reading, choose).await.map_err(not_yet)?;
        Ok(())
    }
}
