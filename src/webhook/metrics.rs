//! Admission metrics. Every label value comes from a fixed set, never from a request.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::rules::Rule;

type Labels<const N: usize> = [(&'static str, &'static str); N];

#[derive(Clone, Copy, PartialEq)]
pub enum ReviewOutcome {
    Allowed,
    Warned,
    Denied,
    /// The client was asked to try again.
    Deferred,
    WouldDeny,
}

impl ReviewOutcome {
    pub fn label(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Warned => "warned",
            Self::Denied => "denied",
            Self::Deferred => "deferred",
            Self::WouldDeny => "would-deny",
        }
    }
}

pub struct Metrics {
    verdicts: Family<Labels<2>, Counter>,
    findings: Family<Labels<3>, Counter>,
    durations: Family<Labels<1>, Histogram, fn() -> Histogram>,
    claims: Family<Labels<1>, Counter>,
    refusals: Family<Labels<1>, Counter>,
    pub(super) connections: Gauge,
    /// In seconds since 1970.
    pub(super) certificate_expiry: Gauge,
}

/// Registers `fleetgate_<name>`.
pub fn registered<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(format!("fleetgate_{name}"), help, metric.clone());
    metric
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.000_1, 2.5, 13));
        let durations = Family::new_with_constructor(histogram);
        registry.register("fleetgate_review_duration_seconds", "Time to answer a review", durations.clone());
        let refused = "Requests and connections that never became a review";
        let expiry = "When the serving certificate expires";
        let metrics = Self {
            durations,
            verdicts: registered(registry, "verdicts", "Validated writes, by kind and outcome"),
            findings: registered(registry, "findings", "Findings, by kind, rule and outcome"),
            claims: registered(registry, "claims", "Claims on a placement, by outcome"),
            refusals: registered(registry, "refused_requests", refused),
            connections: registered(registry, "connections", "Open connections on the TLS port"),
            certificate_expiry: registered(registry, "certificate_expiry_timestamp_seconds", expiry),
        };
        // An alert on an increase would miss the first count of a series that did not exist before.
        metrics.claims.get_or_create(&[("outcome", "undecided")]).inc_by(0);
        metrics
    }

    pub(super) fn count_refusal(&self, reason: &'static str) {
        self.refusals.get_or_create(&[("reason", reason)]).inc();
    }

    pub(super) fn count_claim(&self, outcome: &'static str) {
        self.claims.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub(super) fn count_verdict(&self, kind: &'static str, outcome: ReviewOutcome) {
        self.verdicts.get_or_create(&[("kind", kind), ("outcome", outcome.label())]).inc();
    }

    pub(super) fn count_finding(&self, kind: &'static str, rule: Rule, outcome: ReviewOutcome) {
        let labels = [("kind", kind), ("rule", rule.id()), ("outcome", outcome.label())];
        self.findings.get_or_create(&labels).inc();
    }

    pub(super) fn time_review(&self, hook: &'static str, took: Duration) {
        self.durations.get_or_create(&[("hook", hook)]).observe(took.as_secs_f64());
    }
}
