//! Admission metrics. Every label value comes from a fixed set, never from a request.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::rules::Rule;

type Labels<const N: usize> = [(&'static str, &'static str); N];

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Allowed,
    Warned,
    Denied,
    WouldDeny,
}

impl Outcome {
    pub fn label(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Warned => "warned",
            Self::Denied => "denied",
            Self::WouldDeny => "would-deny",
        }
    }
}

pub struct Metrics {
    verdicts: Family<Labels<2>, Counter>,
    findings: Family<Labels<3>, Counter>,
    durations: Family<Labels<1>, Histogram, fn() -> Histogram>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            verdicts: Family::default(),
            findings: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_1, 2.5, 13))),
        };
        registry.register(
            "fleetgate_verdicts",
            "Validated writes, by kind and outcome",
            metrics.verdicts.clone(),
        );
        registry.register(
            "fleetgate_findings",
            "Findings, by kind, rule and outcome",
            metrics.findings.clone(),
        );
        registry.register(
            "fleetgate_review_duration_seconds",
            "Time to answer a review",
            metrics.durations.clone(),
        );
        metrics
    }

    pub(super) fn count_verdict(&self, kind: &'static str, outcome: Outcome) {
        self.verdicts.get_or_create(&[("kind", kind), ("outcome", outcome.label())]).inc();
    }

    pub(super) fn count_finding(&self, kind: &'static str, rule: Rule, outcome: Outcome) {
        self.findings
            .get_or_create(&[("kind", kind), ("rule", rule.id()), ("outcome", outcome.label())])
            .inc();
    }

    pub(super) fn time_review(&self, hook: &'static str, took: Duration) {
        self.durations.get_or_create(&[("hook", hook)]).observe(took.as_secs_f64());
    }
}
