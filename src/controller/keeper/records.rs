//! Writes onto each run what it changes, who has approved it and where it has failed, so that it needs no other
//! object to tell that.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::json;

use super::failures::SeenFailures;
use crate::api::keys::{APPROVALS, CHANGES, FAILURES};
use crate::api::{Binding, INITIALIZED, Key, Run, StoredRun};
use crate::content::ContentCache;
use crate::controller::leader::{Leader, StepError};
use crate::model::{Named, PlacementModel};
use crate::text::{counted, one_line};
use crate::view;

/// For so long after its initialization a run's changes are worked out, and worked out again if a read fails.
const CHANGES_WITHIN: SignedDuration = SignedDuration::from_mins(1);
/// Older runs are left as they are, or a new leader would write to thousands.
const APPROVALS_WITHIN: SignedDuration = SignedDuration::from_hours(1);
const MAX_CHANGES: usize = 2000;

/// By placement and run uid, the bindings as they were before the run began to change them.
#[derive(Default)]
pub struct Baselines(Mutex<HashMap<Key, HashMap<String, Named<Binding>>>>);

impl Baselines {
    /// To be called as soon as the placement's runs have changed.
    pub fn observe(&self, model: &PlacementModel) {
        let mut all = self.0.lock();
        let mut earlier = all.remove(&model.key).unwrap_or_default();
        let mut baselines = HashMap::new();
        for run in model.runs.iter().filter(|run| run.metadata().annotation(CHANGES).is_none()) {
            let uid = &run.metadata().uid;
            let baseline = match earlier.remove(uid).filter(|_| run.is_initialized()) {
                Some(known) => known,
                None if run.is_open() && (!run.is_initialized() || is_new(run)) => model.bindings.clone(),
                None => continue,
            };
            baselines.insert(uid.clone(), baseline);
        }
        all.extend((!baselines.is_empty()).then(|| (model.key.clone(), baselines)));
    }

    fn of(&self, placement: &Key, run: &StoredRun) -> Option<Named<Binding>> {
        self.0.lock().get(placement)?.get(&run.metadata().uid).cloned()
    }

    fn forget(&self, placement: &Key, run: &StoredRun) {
        if let Some(baselines) = self.0.lock().get_mut(placement) {
            baselines.remove(&run.metadata().uid);
        }
    }
}

fn is_new(run: &StoredRun) -> bool {
    run.time_of(INITIALIZED).is_some_and(|time| Timestamp::now().duration_since(time) < CHANGES_WITHIN)
}

impl Leader {
    pub(super) async fn write_records(
        &self,
        model: &PlacementModel,
        baselines: &Baselines,
        failures: &SeenFailures,
    ) -> Result<(), StepError> {
        let since = Timestamp::now().checked_sub(APPROVALS_WITHIN).ok();
        let is_due = |run: &&StoredRun| {
            let meta = run.metadata();
            meta.last_write() >= since
                && run.is_initialized()
                && !meta.is_deleting()
                && meta.has_room_for_records()
        };
        let mut outcome = Ok(());
        for run in model.runs.iter().filter(is_due) {
            outcome = outcome.and(self.write_records_of(run, model, baselines, failures).await);
        }
        outcome
    }

    async fn write_records_of(
        &self,
        run: &StoredRun,
        model: &PlacementModel,
        baselines: &Baselines,
        failures: &SeenFailures,
    ) -> Result<(), StepError> {
        let mut records = HashMap::new();
        if let Some(approvals) = model.history().approvals_to_record(run) {
            records.insert(APPROVALS, json!(approvals).to_string());
        }
        if let Some(failures) = run.full().and_then(|run| failures.to_record(run, model)) {
            records.insert(FAILURES, json!(failures).to_string());
        }
        if let Some(before) = baselines.of(&model.key, run)
            && run.metadata().annotation(CHANGES).is_none()
        {
            match self.changes_since(&before, run, model).await? {
                Some(changes) => _ = records.insert(CHANGES, changes),
                None => baselines.forget(&model.key, run),
            }
        }
        // Its status will have moved on during the reads.
        let current = self.controller.cache.get::<StoredRun>(&run.metadata().key());
        match current.filter(|it| it.metadata().uid == run.metadata().uid && !records.is_empty()) {
            Some(current) => {
                self.patch_run(current.metadata(), json!({"metadata": {"annotations": records}})).await
            }
            None => Ok(()),
        }
    }

    /// `None` if that cannot be told.
    async fn changes_since(
        &self,
        before: &Named<Binding>,
        stored: &StoredRun,
        model: &PlacementModel,
    ) -> Result<Option<String>, StepError> {
        let read = match stored.full() {
            Some(_) => None,
            None => self.controller.hub.get::<Run>(&stored.metadata().key()).await?,
        };
        let Some(run) = stored.full().or(read.as_ref()) else { return Ok(None) };
        let summarize = |content: &ContentCache| {
            let (impact, late) = view::impact_since(before, run, model, content, &self.controller.settings);
            (impact.line(), impact.groups.len(), impact.unchecked.into_iter().next(), late)
        };
        let (summary, outcomes, unread, late) = self.controller.with_content(summarize).await;
        if outcomes == 0 {
            return unread.filter(|_| is_new(stored)).map_or(Ok(None), |cause| Err(StepError::NotYet(cause)));
        }
        let mut summary = one_line(&summary, MAX_CHANGES);
        if late > 0 {
            summary += &format!("; not recorded for {}", counted(late, "more cluster"));
        }
        Ok(Some(summary))
    }
}
