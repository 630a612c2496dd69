//! The patch for one review.

use std::sync::Arc;

use json_patch::Patch;
use serde_json::Value;
use tokio::time::Instant;

use super::live_reader::LiveReader;
use super::{Admission, ask, kind_of};
use crate::api::{Kind, Placement, STORAGE_VERSION};
use crate::model::Named;
use crate::rules::mutate::{self, Part};
use crate::rules::{Change, Finding, Rule, Subject};
use crate::webhook::decode;
use crate::webhook::review::{Request, Response};

impl Admission {
    pub async fn mutate(&self, request: &Request<'_>, deadline: Instant) -> Response {
        let (Some(kind), false) = (kind_of(request), self.observes()) else {
            return Response::allow(request);
        };
        let Ok(Some(subject)) = decode::subject(kind, request) else { return Response::allow(request) };
        let report = self.report(kind, request);
        match self.patch(&subject, request, deadline).await {
            Ok((patch, None)) => Response::allow(request).with_patch(&patch),
            Ok((patch, Some(warning))) => {
                report.answer(Some(subject.meta()), self.settings.verdict([warning])).with_patch(&patch)
            }
            Err(denial) => report.answer(Some(subject.meta()), self.settings.verdict([denial])),
        }
    }

    /// The patch, and the warning that goes with it.
    async fn patch(
        &self,
        subject: &Subject,
        request: &Request<'_>,
        deadline: Instant,
    ) -> Result<(Patch, Option<Finding>), Finding> {
        let raw = Part::of(subject).and_then(|part| decode::part(request.object?, part));
        let Some(raw) = raw else { return Ok((Patch::default(), None)) };
        let unpruned = match subject {
            Subject::Placement(Change::Update { old, .. }) if request.client_version() != STORAGE_VERSION => {
                Box::pin(self.unpruned(old, deadline)).await?
            }
            _ => None,
        };
        let is_current = self.has_current_cache();
        let mut inputs = self.inputs(subject, deadline).await;
        if !is_current {
            let reader = LiveReader { hub: &self.hub, cache: &self.cache, is_current };
            // Mutation never denies. The validator refuses a record that is wrong for want of this read.
            match ask(deadline, Box::pin(reader.for_mutation(subject, &inputs.model))).await {
                Ok(model) => inputs.model = model,
                Err(_) => inputs.model.objects_mut().placements = Named::default(),
            }
        }
        let context = self.context(request, &inputs);
        Ok((mutate::patch(subject, raw, unpruned.as_deref(), context), mutate::warning(subject, context)))
    }

    /// The stored placement, with the fields that v1 has already pruned from the review's old object.
    async fn unpruned(&self, old: &Placement, deadline: Instant) -> Result<Option<Arc<Placement>>, Finding> {
        let key = old.metadata.key();
        let cached =
            self.cache.get::<Placement>(&key).filter(|cached| cached.metadata.uid == old.metadata.uid);
        let version = cached.as_ref().map(|cached| &cached.metadata.resource_version);
        if version == Some(&old.metadata.resource_version) {
            return Ok(cached);
        }
        match ask(deadline, self.hub.get::<Placement>(&key)).await {
            Ok(stored) => Ok(stored.map(Arc::new)),
            Err(_) if cached.as_ref().is_some_and(|it| it.metadata.generation == old.metadata.generation) => {
                Ok(cached)
            }
            Err(cause) => {
                let message = "a write through v1 would erase deleteStrategy and reportBackStrategy, and fleetgate \
                               could not read them to keep them. Try again, or use v1beta1";
                Err(Finding::new(Rule::HubUnreadable, "apiVersion", message).for_want_of(&cause))
            }
        }
    }

    pub(super) async fn mutated(
        &self,
        kind: Kind,
        request: &Request<'_>,
        deadline: Instant,
    ) -> Option<String> {
        let (patch, _) = self.patch(&decode::subject(kind, request).ok()??, request, deadline).await.ok()?;
        let json = if patch.is_empty() { return None } else { request.object?.to_json() };
        let mut object: Value = serde_json::from_str(&json).ok()?;
        json_patch::patch(&mut object, &patch).ok()?;
        Some(object.to_string())
    }
}
