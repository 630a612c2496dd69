//! Keeps the served certificate, its source and the `caBundle` of both webhook configurations in step.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::{self, BoxStream, StreamExt};
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use super::configurations::{self, Bundle, RACES};
use super::{Files, Managed, Resolver};
use crate::hub::permissions::{TLS_SECRET, WEBHOOK_CONFIGURATION};
use crate::hub::{self, Hub};
use crate::webhook::Metrics;
use crate::webhook::readiness::{Component, Readiness};
use crate::webhook::registration::Registration;

/// Watches bring changes at once. This poll is for expiry, by the wall clock, and for a watch that has died.
const CHECK_EVERY: Duration = Duration::from_secs(30);
const READ_FILES_EVERY: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Something else that keeps rewriting the configurations is not answered in a tight loop.
const MIN_PAUSE: Duration = Duration::from_millis(100);

pub enum Source {
    Managed(Box<Managed>),
    Files(Files),
}

pub struct Keeper {
    hub: Hub,
    source: Source,
    resolver: Arc<Resolver>,
    readiness: Arc<Readiness>,
    metrics: Arc<Metrics>,
    expires: Option<Timestamp>,
    /// What fleetgate publishes as the `caBundle`, if that is its job.
    bundle: Option<String>,
    /// Since when both configurations have been seen to carry it.
    published: Option<Instant>,
    lacks_mutating: bool,
}

impl Keeper {
    pub fn new(
        hub: Hub,
        source: Source,
        resolver: Arc<Resolver>,
        readiness: Arc<Readiness>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            hub,
            source,
            resolver,
            readiness,
            metrics,
            expires: None,
            bundle: None,
            published: None,
            lacks_mutating: false,
        }
    }

    /// Starts serving the source's certificate. On failure the last good one stays.
    pub async fn load(&mut self) -> anyhow::Result<()> {
        let (pair, bundle) = match &mut self.source {
            Source::Files(files) => files.read()?,
            Source::Managed(managed) => {
                let has_settled = self
                    .published
                    .is_some_and(|since| since.elapsed() >= managed.policy.overlap().unsigned_abs());
                let material = managed.refresh(self.bundle.as_deref().filter(|_| has_settled)).await?;
                (material.serving.clone(), Some(material.bundle()))
            }
        };
        self.resolver.0.store(Some(pair.signer));
        self.expires = Some(pair.expires);
        self.metrics.show_certificate_expiry(pair.expires);
        if bundle != self.bundle {
            (self.bundle, self.published) = (bundle, None);
        }
        Ok(())
    }

    /// Writes both configurations whole.
    pub async fn register(&mut self, registration: &Registration) -> anyhow::Result<()> {
        for _ in 1..RACES {
            match self.synchronize(Some(registration)).await {
                Err(error) if hub_error(&error).is_some_and(hub::Error::is_lost_race) => {}
                outcome => return outcome,
            }
        }
        self.synchronize(Some(registration)).await
    }

    async fn synchronize(&mut self, registration: Option<&Registration>) -> anyhow::Result<()> {
        // Read before the Secret, so that a bundle older than the stored one fails the conditional write.
        let (mutating, validating) = tokio::try_join!(
            configurations::read::<MutatingWebhookConfiguration>(&self.hub),
            configurations::read::<ValidatingWebhookConfiguration>(&self.hub),
        )?;
        if let Source::Managed(_) = self.source {
            // A rotation goes on only from what this read shows to be published.
            let bundle = self.bundle.as_deref();
            if !configurations::carries(mutating.clone(), bundle)
                || !configurations::carries(validating.clone(), bundle)
            {
                self.published = None;
            }
            self.load().await?;
        }
        let bundle = match (self.bundle.as_deref(), &self.source) {
            (None, _) => Bundle::Theirs,
            (Some(ours), Source::Files(_)) if self.published.is_some() => Bundle::AtLeast(ours),
            (Some(ours), _) => Bundle::Exactly(ours),
        };
        // Mutating hooks fail open, so their absence is no reason to stop answering those that fail closed.
        let lacks_mutating = mutating.is_none() && registration.is_none();
        if lacks_mutating && !self.lacks_mutating {
            tracing::warn!(
                "our MutatingWebhookConfiguration does not exist, so nothing is defaulted or recorded"
            );
        }
        self.lacks_mutating = lacks_mutating;
        // The mutating one goes first, so that no write is judged undefaulted.
        let first = if lacks_mutating {
            Ok(())
        } else {
            configurations::publish(&self.hub, mutating, bundle, registration).await
        };
        if first.is_ok() || registration.is_none() {
            configurations::publish(&self.hub, validating, bundle, registration).await?;
        }
        first?;
        self.published.get_or_insert_with(Instant::now);
        Ok(())
    }

    pub async fn maintain(&mut self) {
        let client = self.hub.client();
        let mut changes = stream::select_all([
            changes_to(Api::<MutatingWebhookConfiguration>::all(client.clone()), WEBHOOK_CONFIGURATION),
            changes_to(Api::<ValidatingWebhookConfiguration>::all(client), WEBHOOK_CONFIGURATION),
        ]);
        let pause = match &self.source {
            Source::Files(_) => READ_FILES_EVERY,
            Source::Managed(managed) => {
                changes.push(changes_to(managed.secrets(), TLS_SECRET));
                CHECK_EVERY.min(managed.policy.overlap().unsigned_abs() / 3)
            }
        };
        let mut last_file_fault = None;
        loop {
            if let Source::Files(_) = self.source {
                let fault = self.load().await.err().map(|error| format!("{error:#}"));
                if let Some(fault) = fault.as_ref().filter(|_| fault != last_file_fault) {
                    tracing::warn!(fault, "keeping the last good certificate");
                }
                last_file_fault = fault;
            }
            let outcome = self.synchronize(None).await;
            let pause = if outcome.is_ok() { pause } else { pause.min(RETRY_AFTER) };
            self.report(outcome);
            let (_, ()) =
                tokio::join!(tokio::time::timeout(pause, changes.next()), tokio::time::sleep(MIN_PAUSE));
        }
    }

    fn report(&self, outcome: anyhow::Result<()>) {
        let is_valid = self.expires.is_some_and(|expires| Timestamp::now() < expires);
        self.readiness.set(
            Component::Certificate,
            if is_valid { Ok(()) } else { Err("the serving certificate has expired".into()) },
        );
        match outcome {
            // Another replica got there first, or the API server is away: neither says that anything is wrong.
            Err(error) if hub_error(&error).is_some_and(|error| error.code() != Some(403)) => {
                tracing::info!(%error, "will again check our certificate and registration");
            }
            outcome => {
                self.readiness.set(Component::Registration, outcome.map_err(|error| format!("{error:#}")))
            }
        }
    }
}

fn hub_error(error: &anyhow::Error) -> Option<&hub::Error> {
    error.downcast_ref()
}

fn changes_to<K>(api: Api<K>, name: &str) -> BoxStream<'static, ()>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let config = watcher::Config::default().fields(&format!("metadata.name={name}")).timeout(60);
    watcher(api, config)
        .default_backoff()
        .touched_objects()
        .filter_map(|event| async move { event.ok().map(drop) })
        .boxed()
}
