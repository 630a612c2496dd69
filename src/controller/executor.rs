//! Performs the writes of a step. Each answer goes into the cache, so the next step sees it.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::SemaphorePermit;

use super::leader::{Leader, StepError};
use crate::api::{
    ApplyStrategy, Approval, ApprovalSpec, Binding, BindingState, Conditions, Hold, Kind, Meta, Placement,
    ResourceSnapshot, Run, RunStatus, STARTING_HOLD, Side, StoredRun, keys,
};
use crate::hub::Target;
use crate::hub::cache::Cached;
use crate::hub::events::Severity;
use crate::rollout::step::{BoundContent, Mover, RunStop, Write};
use crate::rules::{Rule, Trait};
use crate::text::one_line;

const PARALLEL_WRITES: usize = 16;

impl Leader {
    /// Tries every write, and returns the outcome of each. `owner` is the run or placement that asks for them,
    /// as it was read.
    pub(super) async fn execute(
        &self,
        kind: Kind,
        owner: &Meta,
        writes: &[Write],
    ) -> Result<Vec<Result<(), StepError>>, StepError> {
        // A stop or an edit must hold even if the watch that would have told us of it is lagging or dead.
        if writes.iter().any(Write::moves_a_cluster) {
            let stored = self.controller.hub.get_meta(kind, &owner.key()).await?;
            stored.filter(|stored| asks_the_same(stored, owner)).ok_or(StepError::Overtaken)?;
        }
        let attempt = async |write: &Write| {
            // A wide stage is many writes, and a stop may come in between them.
            if kind == Kind::Run && write.moves_a_cluster() && self.has_changed_since(owner) {
                return Err(StepError::Overtaken);
            }
            self.write(write).await
        };
        let attempts: Vec<_> = writes.iter().map(attempt).collect();
        Ok(stream::iter(attempts).buffered(PARALLEL_WRITES).collect().await)
    }

    /// The same, with only the first error.
    pub(super) async fn execute_all(
        &self,
        kind: Kind,
        owner: &Meta,
        writes: &[Write],
    ) -> Result<(), StepError> {
        self.execute(kind, owner, writes).await?.into_iter().collect()
    }

    /// Whether the cache shows that the run is gone, or has another spec.
    pub(super) fn has_changed_since(&self, run: &Meta) -> bool {
        let cached = self.controller.cache.get::<StoredRun>(&run.key());
        cached.is_none_or(|cached| cached.metadata().generation > run.generation)
    }

    /// Waits for a turn to write.
    pub(super) async fn permit(&self) -> Result<SemaphorePermit<'_>, StepError> {
        let permit = self.permits.acquire().await.map_err(|_| StepError::Overtaken)?;
        if !self.term.is_current() {
            return Err(StepError::Overtaken);
        }
        self.controller.metrics.count_write();
        Ok(permit)
    }

    pub(super) async fn patch<T: Cached>(
        &self,
        read: &Meta,
        target: Target,
        patch: Value,
    ) -> Result<T, StepError> {
        let _permit = self.permit().await?;
        let stored: T = self.controller.hub.patch(read, target, patch).await?;
        self.controller.cache.written(stored.clone());
        Ok(stored)
    }

    pub(super) async fn set_conditions<T: Cached>(
        &self,
        read: &Meta,
        conditions: &Conditions,
    ) -> Result<(), StepError> {
        self.patch::<T>(read, Target::Status, json!({"status": {"conditions": conditions}})).await.map(drop)
    }

    async fn delete(&self, kind: Kind, read: &Meta) -> Result<(), StepError> {
        let _permit = self.permit().await?;
        Ok(self.controller.hub.delete(kind, read).await?)
    }

    pub(super) async fn write(&self, write: &Write) -> Result<(), StepError> {
        match write {
            Write::PatchRun(run, patch) => self.patch_run(run, patch.clone()).await,
            Write::StopRun(stop) => {
                self.stop_run(stop).await?;
                if let Some(Hold::Content(cause)) = stop.hold() {
                    self.record_event(&stop.run, Severity::Warning, "HeldForContent", cause);
                }
                Ok(())
            }
            Write::LiftHold(run) => self.lift_hold(run).await,
            Write::CleanUpRun(run) => self.clean_up(run).await,
            Write::Bind(binding, content, mover) => {
                self.patch_binding(binding, bound_spec(content), Some(mover)).await
            }
            Write::Reword(binding, reason, mover) => {
                self.patch_binding(binding, json!({"clusterDecision": {"reason": reason}}), mover.as_ref())
                    .await
            }
            Write::SetApplyStrategy(binding, strategy) => {
                self.patch_binding(binding, apply_strategy_spec(Some(*strategy)), None).await
            }
            Write::SetBindingConditions(binding, conditions) => {
                self.set_conditions::<Binding>(binding, conditions).await
            }
            Write::DeleteBinding(binding) => self.delete(Kind::Binding, binding).await,
            Write::CreateRequest { run, stage, side } => self.create_request(run, stage, *side).await,
            Write::SetRequestConditions(request, conditions) => {
                self.set_conditions::<Approval>(request, conditions).await
            }
            Write::DeleteRequest(request) => self.delete(Kind::Approval, request).await,
            Write::CreateRun(run) => {
                let _permit = self.permit().await?;
                self.controller
                    .cache
                    .written(self.controller.hub.create::<StoredRun>(&run.key, run.body()).await?);
                Ok(())
            }
            Write::DeleteRun(run) => self.delete(Kind::Run, run).await,
            Write::SetArchived(run, is_archived) => self.set_archived(run, *is_archived).await,
            Write::PatchPlacement(placement, patch) => {
                self.patch::<Placement>(placement, Target::Object, patch.clone()).await.map(drop)
            }
            Write::AnnotateSnapshot(snapshot, notes) => {
                let annotations: BTreeMap<_, _> = notes.iter().cloned().collect();
                let patch = json!({"metadata": {"annotations": annotations}});
                self.patch::<ResourceSnapshot>(snapshot, Target::Object, patch).await.map(drop)
            }
        }
    }

    pub(super) async fn patch_run(&self, run: &Meta, patch: Value) -> Result<(), StepError> {
        self.patch::<StoredRun>(run, Target::Object, patch).await.map(drop)
    }

    async fn set_archived(&self, run: &Meta, is_archived: bool) -> Result<(), StepError> {
        let patch = json!({"metadata": {"labels": {keys::ARCHIVED: is_archived.then_some(&run.uid)}}});
        let _permit = self.permit().await?;
        let hub = self.controller.hub.writing_as(keys::ARCHIVE_MANAGER);
        self.controller.cache.written(hub.patch::<StoredRun>(run, Target::Object, patch).await?);
        Ok(())
    }

    /// If the hub will not store the record of why, the run stops without it.
    pub(super) async fn stop_run(
        &self,
        RunStop { run, patch, bare_patch }: &RunStop,
    ) -> Result<(), StepError> {
        let bare_patch = match (self.patch_run(run, patch.clone()).await, bare_patch) {
            (Err(error), Some(bare_patch)) if !error.is_lost_race() => bare_patch.clone(),
            (outcome, _) => return outcome,
        };
        let stopped: StoredRun = self.patch(run, Target::Object, bare_patch).await?;
        // The first failure may have been a passing one.
        if let Err(error) = self.patch_run(stopped.metadata(), patch.clone()).await {
            let message =
                format!("the run is stopped, but has no hold, so only a person resumes it: {error}");
            self.record_event(run, Severity::Warning, "StoppedWithoutHold", &message);
        }
        Ok(())
    }

    /// A run that admission will not have back is left to a person, under a hold that says why.
    async fn lift_hold(&self, run: &Meta) -> Result<(), StepError> {
        let error = match self.patch_run(run, Run::start_patch()).await {
            Ok(()) if run.annotation(keys::HOLD) == Some(STARTING_HOLD) => return Ok(()),
            Ok(()) => {
                self.record_event(
                    run,
                    Severity::Normal,
                    "ReleasedByPolicy",
                    "no policy holds the run any longer",
                );
                return Ok(());
            }
            Err(StepError::Hub(error)) => error,
            Err(other) => return Err(other),
        };
        // A policy may still object only because replicas' clocks or caches differ.
        let is_lasting = |rule: Rule| !rule.is(Trait::Transient) && !rule.is(Trait::PolicyWait);
        let lasting = error.denials().into_iter().find(|denial| denial.rule.is_some_and(is_lasting));
        let hold = Hold::NotResumed(&one_line(&lasting.ok_or(error)?.text, 500)).to_string();
        self.patch_run(run, json!({"metadata": {"annotations": {keys::HOLD: hold}}})).await?;
        self.record_event(run, Severity::Warning, "NotResumed", &hold);
        Ok(())
    }

    /// Without a mover, the next step says whether the binding is started or held back.
    async fn patch_binding(&self, read: &Meta, spec: Value, mover: Option<&Mover>) -> Result<(), StepError> {
        let mut patch = json!({"spec": spec});
        if let Some(mover) = mover {
            patch["metadata"] =
                json!({"annotations": {keys::RUN_UID: mover.run_uid, keys::FOLLOWS_UIDS: mover.runs_ahead}});
        }
        let binding: Binding = self.patch(read, Target::Object, patch).await?;
        match mover {
            Some(mover) => {
                self.set_conditions::<Binding>(&binding.metadata, &mover.started(&binding, Timestamp::now()))
                    .await
            }
            None => Ok(()),
        }
    }

    async fn clean_up(&self, run: &Meta) -> Result<(), StepError> {
        // Read live and deleted one by one, so that a late write cannot reach a new run of the same name.
        let hub = &self.controller.hub;
        let key = run.key();
        let requests: Vec<Approval> = hub.list_labelled(&key, keys::TARGET_RUN).await?;
        let stored = hub.get_meta(Kind::Run, &key).await?;
        stored.filter(|stored| stored.uid == run.uid).ok_or(StepError::Overtaken)?;
        for request in requests.iter().filter(|request| !request.metadata.is_deleting()) {
            self.delete(Kind::Approval, &request.metadata).await?;
        }
        match run.finalizer_patch(keys::RUN_FINALIZER, false) {
            Some(patch) => self.patch_run(run, patch).await,
            None => Ok(()),
        }
    }

    async fn create_request(&self, run: &Meta, stage: &str, side: Side) -> Result<(), StepError> {
        let Meta { name, uid, .. } = run;
        let labels = json!({
            keys::TARGET_RUN: name, keys::TARGET_STAGE: stage,
            keys::TASK_TYPE: side.label(), keys::IS_LATEST_APPROVAL: "true",
        });
        let spec = ApprovalSpec { run: name.clone(), stage: stage.into() };
        let body = json!({"metadata": {"labels": labels, "annotations": {keys::RUN_UID: uid}}, "spec": spec});
        let _permit = self.permit().await?;
        let key = run.key().sibling(&side.request_name(name, stage));
        self.controller.cache.written(self.controller.hub.create::<Approval>(&key, body).await?);
        Ok(())
    }

    /// For a run whose last status was not stored. The run says why for as long as this fails too.
    pub(super) async fn catch_up_status(
        &self,
        run: &Run,
        status: Option<RunStatus>,
    ) -> Result<(), StepError> {
        let note = |cause: Option<&str>| json!({"metadata": {"annotations": {keys::STATUS_ERROR: cause}}});
        let noted = run.metadata.annotation(keys::STATUS_ERROR);
        let written = match status {
            Some(status) => self.write_status(run, status).await,
            None => Ok(run.metadata.clone()),
        };
        match written {
            Ok(stored) if noted.is_some() => self.patch_run(&stored, note(None)).await,
            Ok(_) => Ok(()),
            Err(error) => {
                if noted.is_none() && !error.is_lost_race() {
                    self.patch_run(&run.metadata, note(Some(&one_line(&error.to_string(), 300)))).await?;
                }
                Err(error)
            }
        }
    }

    /// Returns the run's new metadata.
    pub(super) async fn write_status(&self, run: &Run, status: RunStatus) -> Result<Meta, StepError> {
        let stored: StoredRun = self.patch(&run.metadata, Target::Status, json!({"status": status})).await?;
        self.controller.metrics.observe_timings(run, &status);
        Ok(stored.metadata().clone())
    }
}

fn asks_the_same(stored: &Meta, read: &Meta) -> bool {
    stored.has_spec_of(read)
        && stored.annotation(keys::ROLLING_UPDATE) == read.annotation(keys::ROLLING_UPDATE)
}

/// In a merge patch, what is unset must be null.
fn bound_spec(content: &BoundContent) -> Value {
    let mut spec = json!({
        "state": BindingState::Bound,
        "resourceSnapshotName": content.snapshot,
        "clusterResourceOverrideSnapshots": null,
        "resourceOverrideSnapshots": null,
        "applyStrategy": apply_strategy_spec(content.apply_strategy)["applyStrategy"],
    });
    json_patch::merge(&mut spec, &json!(content.overrides));
    spec
}

fn apply_strategy_spec(strategy: Option<ApplyStrategy>) -> Value {
    let mut spec = json!({"applyStrategy": {"allowCoOwnership": null, "serverSideApplyConfig": null}});
    json_patch::merge(&mut spec, &json!({"applyStrategy": strategy}));
    spec
}
