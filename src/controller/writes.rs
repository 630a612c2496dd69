//! Performs the writes of a step. Each answer goes into the cache, so the next step sees it.

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::SemaphorePermit;

use super::{Failure, Leader};
use crate::api::approval::{Approval, ApprovalSpec};
use crate::api::binding::{Binding, BindingState, Overrides};
use crate::api::condition::Conditions;
use crate::api::keys;
use crate::api::kind::Kind;
use crate::api::meta::Meta;
use crate::api::placement::ApplyStrategy;
use crate::api::run::{Run, RunStatus};
use crate::api::strategy::Side;
use crate::hub::Target;
use crate::hub::cache::Cached;
use crate::hub::events::{NewEvent, Severity};
use crate::rollout::staged::{Write, milestones, rollout_started};

pub(super) const PARALLEL_WRITES: usize = 16;

impl Leader {
    /// Tries every write, and returns the first failure.
    pub(super) async fn perform(&self, run: &Run, writes: &[Write]) -> Result<(), Failure> {
        // A stop must hold even if the watch that would have told us of it is lagging or dead.
        if writes.iter().any(Write::moves_a_cluster) {
            let stored = self.controller.hub.get_meta(Kind::Run, &run.metadata.key()).await?;
            stored.filter(|stored| stored.has_spec_of(&run.metadata)).ok_or(Failure::Overtaken)?;
        }
        let attempts: Vec<_> = writes.iter().map(|write| self.write(run, write)).collect();
        stream::iter(attempts)
            .buffer_unordered(PARALLEL_WRITES)
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .collect()
    }

    /// Waits for a turn to write.
    pub(super) async fn permit(&self) -> Result<SemaphorePermit<'_>, Failure> {
        let permit =
            self.permits.acquire().await.ok().filter(|_| self.term.is_current()).ok_or(Failure::Overtaken)?;
        self.controller.metrics.count_write();
        Ok(permit)
    }

    pub(super) async fn patch<T: Cached>(
        &self,
        read: &Meta,
        target: Target,
        patch: Value,
    ) -> Result<T, Failure> {
        let _permit = self.permit().await?;
        let stored: T = self.controller.hub.patch(read, target, patch).await?;
        self.controller.cache.written(stored.clone());
        Ok(stored)
    }

    pub(super) async fn set_conditions<T: Cached>(
        &self,
        read: &Meta,
        conditions: &Conditions,
    ) -> Result<(), Failure> {
        self.patch::<T>(read, Target::Status, json!({"status": {"conditions": conditions}})).await.map(drop)
    }

    pub(super) async fn delete(&self, kind: Kind, read: &Meta) -> Result<(), Failure> {
        let _permit = self.permit().await?;
        Ok(self.controller.hub.delete(kind, read).await?)
    }

    async fn write(&self, run: &Run, write: &Write) -> Result<(), Failure> {
        // A wide stage is many writes, and a stop may come in between them.
        let cached = self.controller.cache.get::<Run>(&run.metadata.key());
        if write.moves_a_cluster()
            && cached.is_none_or(|cached| cached.metadata.generation > run.metadata.generation)
        {
            return Err(Failure::Overtaken);
        }
        match write {
            Write::AddFinalizer => self.set_finalizer(run, true).await,
            Write::ReleaseRun => self.release_run(run).await,
            Write::Initialize => Ok(()),
            Write::Bind(binding, overrides) => {
                self.start_binding(
                    run,
                    binding,
                    bound_spec(&run.snapshot_name(), overrides, run.status.applied_strategy),
                )
                .await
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

    async fn set_finalizer(&self, run: &Run, wanted: bool) -> Result<(), Failure> {
        let Some(patch) = run.metadata.finalizer_patch(keys::RUN_FINALIZER, wanted) else { return Ok(()) };
        self.patch::<Run>(&run.metadata, Target::Object, patch).await.map(drop)
    }

    async fn release_run(&self, run: &Run) -> Result<(), Failure> {
        // Read live and deleted one by one, so that a late write cannot reach a new run of the same name.
        let (hub, key) = (&self.controller.hub, run.metadata.key());
        let requests: Vec<Approval> = hub.list_labelled(&key, keys::TARGET_RUN).await?;
        hub.get_meta(Kind::Run, &key)
            .await?
            .filter(|stored| stored.uid == run.metadata.uid)
            .ok_or(Failure::Overtaken)?;
        for request in requests.iter().filter(|request| !request.metadata.is_deleting()) {
            self.delete(Kind::Approval, &request.metadata).await?;
        }
        self.set_finalizer(run, false).await
    }

    async fn start_binding(&self, run: &Run, read: &Meta, spec: Value) -> Result<(), Failure> {
        let annotations = json!({keys::RUN_UID: run.metadata.uid, keys::FOLLOWS_UIDS: run.metadata.annotation(keys::FOLLOWS_UIDS)});
        let patch = json!({"metadata": {"annotations": annotations}, "spec": spec});
        let binding: Binding = self.patch(read, Target::Object, patch).await?;
        self.set_conditions::<Binding>(&binding.metadata, &rollout_started(run, &binding, Timestamp::now()))
            .await
    }

    async fn create_request(&self, run: &Run, stage: &str, side: Side) -> Result<(), Failure> {
        let Meta { name, uid, .. } = &run.metadata;
        let labels = json!({keys::TARGET_RUN: name, keys::TARGET_STAGE: stage, keys::TASK_TYPE: side.label(), keys::IS_LATEST_APPROVAL: "true"});
        let spec = ApprovalSpec { run: name.clone(), stage: stage.into() };
        let body = json!({"metadata": {"labels": labels, "annotations": {keys::RUN_UID: uid}}, "spec": spec});
        let _permit = self.permit().await?;
        let request: Approval = self
            .controller
            .hub
            .create(&run.metadata.key().sibling(&side.request_name(name, stage)), body)
            .await?;
        self.controller.cache.written(request);
        Ok(())
    }

    pub(super) async fn write_status(&self, run: &Run, status: RunStatus) -> Result<(), Failure> {
        self.patch::<Run>(&run.metadata, Target::Status, json!({"status": status})).await?;
        for news in milestones::news(&run.status, &status) {
            let (condition, severity) =
                (news.condition, if news.is_bad { Severity::Warning } else { Severity::Normal });
            tracing::info!(run = %run.metadata.key(), reason = &*condition.reason, detail = &*condition.message);
            self.controller.events.publish(NewEvent::new(
                Kind::Run,
                &run.metadata,
                severity,
                &condition.reason,
                &condition.message,
            ));
        }
        self.controller.metrics.observe(&run.metadata.key(), milestones::timings(&run.status, &status));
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
