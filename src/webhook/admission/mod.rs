//! Answers one review.

mod content;
pub mod judge;
pub mod live_read_policy;
mod live_reader;
mod mutation;
mod runs;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::decode;
use super::metrics::Metrics;
use super::outage::Outage;
use super::readiness::Readiness;
use super::report::Report;
use super::review::{Request, Response};
use super::trust::{Trust, breaks_glass};
use crate::api::Kind;
use crate::content::Unavailable;
use crate::hub::Hub;
use crate::hub::cache::Cache;
use crate::hub::claims::Claims;
use crate::hub::discovery::Discovery;
use crate::hub::events::Events;
use crate::outside::Endpoints;
use crate::release::snapshot::Filter;
use crate::rollout::mode::Mode;
use crate::rules::{Settings, Subject, auto_release, git};

/// What reviews share when they read content.
pub struct ContentReads {
    filter: Filter,
    /// Snapshots are large, so few are read at once.
    turns: Semaphore,
    /// When each was last seen to exist.
    namespaces: Mutex<HashMap<String, Instant>>,
}

impl ContentReads {
    pub fn new(filter: Filter) -> Self {
        Self { filter, turns: Semaphore::new(4), namespaces: Mutex::default() }
    }
}

pub struct Admission {
    pub hub: Hub,
    pub cache: Arc<Cache>,
    pub discovery: Arc<Discovery>,
    pub claims: Arc<Claims>,
    pub events: Arc<Events>,
    pub metrics: Arc<Metrics>,
    pub readiness: Arc<Readiness>,
    pub settings: Settings,
    pub trust: Trust,
    pub own_user: String,
    pub content: ContentReads,
    pub outage: Outage,
    /// Only for their names. Admission calls none of them.
    pub endpoints: Arc<Endpoints>,
}

impl Admission {
    /// The endpoints file may change, so its names are added only where a policy is judged.
    pub fn settings_with_endpoints(&self) -> Settings {
        Settings { endpoints: Some(self.endpoints.names()), ..self.settings.clone() }
    }

    fn observes(&self) -> bool {
        self.settings.mode == Mode::Observe
    }

    fn report<'a>(&'a self, kind: Kind, request: &'a Request) -> Report<'a> {
        Report {
            kind,
            request,
            observe: self.observes(),
            metrics: &self.metrics,
            events: &self.events,
            outage: &self.outage,
        }
    }

    pub async fn validate(&self, request: &Request<'_>, deadline: Instant) -> Response {
        let Some(kind) = kind_of(request) else { return Response::allow(request) };
        // While observing, judge the object as mutation would have left it.
        let mutated =
            if self.observes() { Box::pin(self.mutated(kind, request, deadline)).await } else { None };
        let mutated = mutated.as_deref().and_then(|json| serde_json::from_str(json).ok());
        let observed = mutated.map(|object| Request { object: Some(object), ..request.clone() });
        let request = observed.as_ref().unwrap_or(request);
        let report = self.report(kind, request);
        let subject = match decode::subject(kind, request) {
            Ok(Some(subject)) if !self.trust.exempts(&request.user_info, &subject) => subject,
            Ok(_) => return Response::allow(request),
            Err(finding) => return report.answer(None, self.settings.verdict([finding])),
        };
        let mut verdict = match &subject {
            // Boxed, like all that calls the API server, so that the usual review's future stays small.
            Subject::Run(change) => match Box::pin(self.judge_run(&subject, change, request, deadline)).await
            {
                Some(verdict) => verdict,
                None => return report.already_exists(subject.meta()),
            },
            _ => self.judge(&subject, request, deadline).await,
        };
        if matches!(&subject, Subject::Placement(change) if auto_release::is_turned_on(change)) {
            verdict.extend(
                Box::pin(self.authorize_auto_release(&subject.meta().key(), request, deadline)).await,
            );
        }
        git::add_fixes(&mut verdict.denials, subject.meta());
        report.answer(Some(subject.meta()), verdict)
    }
}

/// A call of the API server's that does not end in time counts as an outage.
async fn ask<T, E: Into<Unavailable>>(
    deadline: Instant,
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, Unavailable> {
    match timeout_at(deadline, call).await {
        Ok(answer) => answer.map_err(E::into),
        Err(_) => Err(Unavailable::Outage("the API server did not answer in time".into())),
    }
}

/// The kind to act on; `None` for a request that fleetgate stays out of.
fn kind_of(request: &Request) -> Option<Kind> {
    if breaks_glass(&request.user_info) { None } else { Kind::parse(&request.kind.group, &request.kind.kind) }
}
