//! Performs the writes of a step. Each answer goes into the cache, so the next step sees it.

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::SemaphorePermit;

use super::leader::{Leader, StepError};
use crate::api::{
    ApplyStrategy, Approval, ApprovalSpec, Binding, BindingState, Conditions, Kind, Meta, Overrides, Run,
    RunStatus, Side, StoredRun, keys,
};
use crate::hub::Target;
use crate::hub::cache::Cached;
use crate::rollout::staged::{Write, rollout_started};

pub(super) const PARALLEL_WRITES: usize = 16;

impl Leader {
    /// Tries every write, and returns the first error.
    pub(super) async fn perform(&self, run: &Run, writes: &[Write]) -> Result<(), StepError> {
        // A stop must hold even if the watch that would have told us of it is lagging or dead.
        if writes.iter().any(Write::moves_a_cluster) {
            let stored = self.controller.hub.get_meta(Kind::Run, &run.metadata.key()).await?;
            stored.filter(|stored| stored.has_spec_of(&run.metadata)).ok_or(StepError::Overtaken)?;
        }
        let attempts: Vec<_> = writes.iter().map(|write| self.write(run, write)).collect();
        let outcomes: Vec<_> = stream::iter(attempts).buffer_unordered(PARALLEL_WRITES).collect().await;
        outcomes.into_iter().collect()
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

    pub(super) async fn delete(&self, kind: Kind, read: &Meta) -> Result<(), StepError> {
        let _permit = self.permit().await?;
        Ok(self.controller.hub.delete(kind, read).await?)
    }

    async fn write(&self, run: &Run, write: &Write) -> Result<(), StepError> {
        // A wide stage is many writes, and a stop may come in between them.
        let cached = self.controller.cache.get::<StoredRun>(&run.metadata.key());
        if write.moves_a_cluster()
            && cached.is_none_or(|cached| cached.metadata().generation > run.metadata.generation)
        {
            return Err(StepError::Overtaken);
        }
        match write {
            Write::AddFinalizer => self.set_finalizer(run, true).await,
            Write::CleanUp => self.clean_up(run).await,
            Write::Bind(binding, overrides) => {
                let spec = bound_spec(&run.snapshot_name(), overrides, run.status.applied_strategy);
                self.start_binding(run, binding, spec).await
            }
            Write::Reword(binding, reason) => {
                self.start_binding(run, binding, json!({"clusterDecision": {"reason": reason}})).await
            }
            Write::SetBindingConditions(binding, conditions) => {
                self.set_conditions::<Binding>(binding, conditions).await
            }
            Write::DeleteBinding(binding) => self.delete(Kind::Binding, binding).await,
            Write::CreateRequest { stage, side } => self.create_request(run, stage, *side).await,
            Write::SetRequestConditions(request, conditions) => {
                self.set_conditions::<Approval>(request, conditions).await
            }
            Write::DeleteRequest(request) => self.delete(Kind::Approval, request).await,
        }
    }

    async fn set_finalizer(&self, run: &Run, wanted: bool) -> Result<(), StepError> {
        let Some(patch) = run.metadata.finalizer_patch(keys::RUN_FINALIZER, wanted) else { return Ok(()) };
        self.patch_run(&run.metadata, patch).await
    }

    async fn clean_up(&self, run: &Run) -> Result<(), StepError> {
        // Read live and deleted one by one, so that a late write cannot reach a new run of the same name.
        let hub = &self.controller.hub;
        let key = run.metadata.key();
        let requests: Vec<Approval> = hub.list_labelled(&key, keys::TARGET_RUN).await?;
        let stored = hub.get_meta(Kind::Run, &key).await?;
        stored.filter(|stored| stored.uid == run.metadata.uid).ok_or(StepError::Overtaken)?;
        for request in requests.iter().filter(|request| !request.metadata.is_deleting()) {
            self.delete(Kind::Approval, &request.metadata).await?;
        }
        self.set_finalizer(run, false).await
    }

    async fn start_binding(&self, run: &Run, read: &Meta, spec: Value) -> Result<(), StepError> {
        let ahead = run.metadata.annotation(keys::FOLLOWS_UIDS);
        let annotations = json!({keys::RUN_UID: run.metadata.uid, keys::FOLLOWS_UIDS: ahead});
        let patch = json!({"metadata": {"annotations": annotations}, "spec": spec});
        let binding: Binding = self.patch(read, Target::Object, patch).await?;
        self.set_conditions::<Binding>(&binding.metadata, &rollout_started(run, &binding, Timestamp::now()))
            .await
    }

    async fn create_request(&self, run: &Run, stage: &str, side: Side) -> Result<(), StepError> {
        let Meta { name, uid, .. } = &run.metadata;
        let labels = json!({
            keys::TARGET_RUN: name, keys::TARGET_STAGE: stage,
            keys::TASK_TYPE: side.label(), keys::IS_LATEST_APPROVAL: "true",
        });
        let spec = ApprovalSpec { run: name.clone(), stage: stage.into() };
        let body = json!({"metadata": {"labels": labels, "annotations": {keys::RUN_UID: uid}}, "spec": spec});
        let _permit = self.permit().await?;
        let key = run.metadata.key().sibling(&side.request_name(name, stage));
        self.controller.cache.written(self.controller.hub.create::<Approval>(&key, body).await?);
        Ok(())
    }

    pub(super) async fn write_status(&self, run: &Run, status: RunStatus) -> Result<(), StepError> {
        self.patch::<StoredRun>(&run.metadata, Target::Status, json!({"status": status})).await?;
        self.controller.metrics.observe_timings(run, &status);
        Ok(())
    }
}

/// The one place that writes a binding's content. In a merge patch, what is unset must be null.
pub(super) fn bound_spec(snapshot: &str, overrides: &Overrides, strategy: Option<ApplyStrategy>) -> Value {
    let mut spec = json!({
        "state": BindingState::Bound,
        "resourceSnapshotName": snapshot,
        "clusterResourceOverrideSnapshots": null,
        "resourceOverrideSnapshots": null,
        "applyStrategy": apply_strategy_spec(strategy)["applyStrategy"],
    });
    json_patch::merge(&mut spec, &json!(overrides));
    spec
}

/// The one place that writes a binding's apply strategy.
pub(super) fn apply_strategy_spec(strategy: Option<ApplyStrategy>) -> Value {
    let mut spec = json!({"applyStrategy": {"allowCoOwnership": null, "serverSideApplyConfig": null}});
    json_patch::merge(&mut spec, &json!({"applyStrategy": strategy}));
    spec
}
