//! The patch for one review.

use std::sync::Arc;

use json_patch::Patch;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::reading::LiveReader;
use super::{Admission, kind_of};
use crate::api::{Kind, Placement, STORAGE_VERSION};
use crate::model::Named;
use crate::rules::mutate::{self, Part};
use crate::rules::{Change, Subject, hold};
use crate::webhook::decode;
use crate::webhook::review::{Request, Response};

impl Admission {
    pub async fn mutate(&self, request: &Request<'_>, deadline: Instant) -> Response {
        let (Some(kind), false) = (kind_of(request), self.observes()) else {
            return Response::allow(request);
        };
        let Ok(Some(subject)) = decode::subject(kind, request) else { return Response::allow(request) };
        let held = match &subject {
            Subject::Run(change) => hold::held_back(change, &self.settings),
            _ => None,
        };
        let response = match held {
            Some((_, warning)) => {
                self.report(kind, request).answer(Some(subject.meta()), self.settings.verdict([warning]))
            }
            None => Response::allow(request),
        };
        response.with_patch(&self.patch(&subject, request, deadline).await)
    }

    async fn patch(&self, subject: &Subject, request: &Request<'_>, deadline: Instant) -> Patch {
        let raw = Part::of(subject).and_then(|part| decode::part(request.object?, part));
        let Some(raw) = raw else { return Patch::default() };
        let unpruned = match subject {
            Subject::Placement(Change::Update { old, .. }) if request.client_version() != STORAGE_VERSION => {
                Box::pin(self.unpruned(old, deadline)).await
            }
            _ => None,
        };
        let is_current = self.has_current_cache();
        let mut inputs = self.inputs(subject, deadline).await;
        if !is_current {
            let reader = LiveReader { hub: &self.hub, cache: &self.cache, is_current };
            // Mutation never denies. The validator refuses a record that is wrong for want of this read.
            match timeout_at(deadline, Box::pin(reader.for_mutation(subject, &inputs.model))).await {
                Ok(Ok(model)) => inputs.model = model,
                _ => inputs.model.objects_mut().placements = Named::default(),
            }
        }
        mutate::patch(subject, raw, unpruned.as_deref(), self.context(request, &inputs))
    }

    /// The stored placement, with the fields that v1 has already pruned from the review's old object.
    async fn unpruned(&self, old: &Placement, deadline: Instant) -> Option<Arc<Placement>> {
        let key = old.metadata.key();
        let cached =
            self.cache.get::<Placement>(&key).filter(|cached| cached.metadata.uid == old.metadata.uid);
        let version = cached.as_ref().map(|cached| &cached.metadata.resource_version);
        if version == Some(&old.metadata.resource_version) {
            return cached;
        }
        match timeout_at(deadline, self.hub.get::<Placement>(&key)).await {
            Ok(Ok(stored)) => stored.map(Arc::new),
            _ => cached,
        }
    }

    pub(super) async fn mutated(
        &self,
        kind: Kind,
        request: &Request<'_>,
        deadline: Instant,
    ) -> Option<String> {
        let patch = self.patch(&decode::subject(kind, request).ok()??, request, deadline).await;
        let json = if patch.is_empty() { return None } else { request.object?.to_json() };
        let mut object: Value = serde_json::from_str(&json).ok()?;
        json_patch::patch(&mut object, &patch).ok()?;
        Some(object.to_string())
    }
}
