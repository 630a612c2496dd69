//! Keeps the served certificate, its Secret or files, and the `caBundle` of both configurations in step.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::{self, StreamExt};
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration as Mutating, ValidatingWebhookConfiguration as Validating,
};
use k8s_openapi::api::core::v1::Secret;

use super::configurations::{CaBundle, RACES, carries, publish};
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

pub enum Issuance {
    Managed(Box<Managed>),
    Files(Files),
}

pub struct Keeper {
    hub: Hub,
    issuance: Issuance,
    resolver: Arc<Resolver>,
    readiness: Arc<Readiness>,
    metrics: Arc<Metrics>,
    expires: Option<Timestamp>,
    lacks_mutating: bool,
    bundle: Publication,
}

#[derive(Default)]
struct Publication {
    /// The `caBundle`, if publishing it is fleetgate's job.
    pem: Option<String>,
    /// Since when both configurations have been seen to carry it.
    since: Option<Instant>,
}

impl Keeper {
    pub fn new(
        hub: Hub,
        issuance: Issuance,
        resolver: Arc<Resolver>,
        readiness: Arc<Readiness>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let bundle = Publication::default();
        Self { hub, issuance, resolver, readiness, metrics, expires: None, lacks_mutating: false, bundle }
    }

    /// Starts serving the current certificate. On failure the last good one stays.
    pub async fn load(&mut self) -> anyhow::Result<()> {
        let (pair, bundle) = match &mut self.issuance {
            Issuance::Files(files) => files.read()?,
            Issuance::Managed(managed) => {
                let overlap = managed.terms.overlap().unsigned_abs();
                let has_settled = self.bundle.since.is_some_and(|since| since.elapsed() >= overlap);
                let settled = if has_settled { self.bundle.pem.as_deref() } else { None };
                let material = managed.refresh(settled).await?;
                (material.serving.clone(), Some(material.bundle()))
            }
        };
        self.resolver.0.store(Some(pair.signer));
        self.expires = Some(pair.expires);
        self.metrics.certificate_expiry.set(pair.expires.as_second());
        if bundle != self.bundle.pem {
            self.bundle = Publication { pem: bundle, since: None };
        }
        Ok(())
    }

    /// Writes both configurations whole.
    pub async fn register(&mut self, registration: &Registration) -> anyhow::Result<()> {
        for _ in 1..RACES {
            match self.synchronize(Some(registration)).await {
                Err(error) if error.downcast_ref().is_some_and(hub::Error::is_lost_race) => {}
                outcome => return outcome,
            }
        }
        self.synchronize(Some(registration)).await
    }

    async fn synchronize(&mut self, registration: Option<&Registration>) -> anyhow::Result<()> {
        // Read before the Secret, so that a bundle older than the stored one fails the conditional write.
        let (mutating, validating) = tokio::try_join!(
            self.hub.read::<Mutating>(None, WEBHOOK_CONFIGURATION),
            self.hub.read::<Validating>(None, WEBHOOK_CONFIGURATION),
        )?;
        if let Issuance::Managed(_) = self.issuance {
            // A rotation goes on only from what this read shows to be published.
            let bundle = self.bundle.pem.as_deref();
            if !carries(mutating.clone(), bundle) || !carries(validating.clone(), bundle) {
                self.bundle.since = None;
            }
            self.load().await?;
        }
        let bundle = match (self.bundle.pem.as_deref(), &self.issuance) {
            (None, _) => CaBundle::Theirs,
            (Some(ours), Issuance::Files(_)) if self.bundle.since.is_some() => CaBundle::AtLeast(ours),
            (Some(ours), _) => CaBundle::Exactly(ours),
        };
        // Mutating hooks fail open, so their absence is no reason to stop answering the others.
        let lacks_mutating = mutating.is_none() && registration.is_none();
        if lacks_mutating && !self.lacks_mutating {
            tracing::warn!(
                "our MutatingWebhookConfiguration does not exist, so nothing is defaulted or recorded"
            );
        }
        self.lacks_mutating = lacks_mutating;
        // The mutating one goes first, so that no write is judged undefaulted.
        let first =
            if lacks_mutating { Ok(()) } else { publish(&self.hub, mutating, bundle, registration).await };
        if first.is_ok() || registration.is_none() {
            publish(&self.hub, validating, bundle, registration).await?;
        }
        first?;
        self.bundle.since.get_or_insert_with(Instant::now);
        Ok(())
    }

    pub async fn maintain(&mut self) {
        let mut changes = stream::select_all([
            self.hub.changes_to::<Mutating>(None, WEBHOOK_CONFIGURATION),
            self.hub.changes_to::<Validating>(None, WEBHOOK_CONFIGURATION),
        ]);
        let pause = match &self.issuance {
            Issuance::Files(_) => READ_FILES_EVERY,
            Issuance::Managed(managed) => {
                changes.push(self.hub.changes_to::<Secret>(Some(&managed.namespace), TLS_SECRET));
                CHECK_EVERY.min(managed.terms.overlap().unsigned_abs() / 3)
            }
        };
        let mut last_file_fault = None;
        loop {
            if let Issuance::Files(_) = self.issuance {
                let fault = self.load().await.err().map(|error| format!("{error:#}"));
                if fault.is_some() && fault != last_file_fault {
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
        let state = if is_valid { Ok(()) } else { Err("the serving certificate has expired".into()) };
        self.readiness.set(Component::Certificate, state);
        match outcome {
            // Another replica got there first, or the API server is away. Neither means that we are broken.
            Err(error) if error.downcast_ref::<hub::Error>().is_some_and(|error| !error.is_forbidden()) => {
                tracing::info!(%error, "will again check our certificate and registration");
            }
            outcome => {
                self.readiness.set(Component::Registration, outcome.map_err(|error| format!("{error:#}")))
            }
        }
    }
}
