//! Tells a verdict to everyone who needs it: the client, the log, the audit log, metrics and Events.

use kube::core::Status;
use kube::core::response::{StatusCause, StatusDetails};

use super::metrics::{Metrics, ReviewOutcome};
use super::outage::Outage;
use super::review::{Operation, Request, Response};
use crate::api::{Kind, Meta, Scope};
use crate::hub::events::{Events, NewEvent, Severity};
use crate::rules::{Finding, Verdict};
use crate::text::{one_line, quoted};

const MAX_DENIALS: usize = 20;
/// The API server cuts every warning short once they add up to 4,096 characters.
const MAX_WARNINGS: usize = 10;

pub struct Report<'a> {
    pub kind: Kind,
    pub request: &'a Request<'a>,
    pub observe: bool,
    pub metrics: &'a Metrics,
    pub events: &'a Events,
    pub outage: &'a Outage,
}

impl Report<'_> {
    /// `object` is `None` when it did not decode.
    pub fn answer(&self, object: Option<&Meta>, mut verdict: Verdict) -> Response {
        if self.observe {
            verdict.turn_waits_into_warnings();
        }
        let retry_after = verdict.retry_after(|| self.outage.note_failure());
        if retry_after.is_none() {
            // Advice to wait would mislead beside a denial that waiting does not lift.
            verdict.denials.retain(|finding| finding.wait.is_none());
        }
        let name = one_line(object.map_or(&self.request.name, |meta| &meta.name), 253);
        let Verdict { denials, warnings } = &verdict;
        let refusal = if self.observe {
            ReviewOutcome::WouldDeny
        } else if retry_after.is_some() {
            ReviewOutcome::Deferred
        } else {
            ReviewOutcome::Denied
        };
        let outcome = match (denials.is_empty(), warnings.is_empty()) {
            (false, _) => refusal,
            (true, false) => ReviewOutcome::Warned,
            (true, true) => ReviewOutcome::Allowed,
        };
        self.metrics.count_verdict(self.kind_name(), outcome);
        let mut response = Response::allow(self.request);
        for (findings, outcome) in [(denials, refusal), (warnings, ReviewOutcome::Warned)] {
            if !findings.is_empty() {
                self.record(&name, findings, outcome);
                response.audit_annotations.insert(outcome.label(), rule_ids(findings));
            }
        }
        if self.observe {
            let observed = denials.iter().map(|denial| format!("fleetgate would refuse this: {denial}"));
            response.warnings.extend(observed);
        }
        response.warnings.extend(warnings.iter().map(Finding::to_string));
        if response.warnings.len() > MAX_WARNINGS {
            let rest = response.warnings.split_off(MAX_WARNINGS).len();
            response.warnings.push(format!("and {rest} more warnings"));
        }
        if matches!(outcome, ReviewOutcome::Denied | ReviewOutcome::Deferred) {
            return response.deny(self.refusal(name, denials, retry_after));
        }
        if let Some(object) = object
            && !self.request.is_dry_run()
        {
            let reason =
                if outcome == ReviewOutcome::WouldDeny { "AdmissionWouldDeny" } else { "AdmissionWarning" };
            for text in &response.warnings {
                let event = NewEvent::new(self.kind, object, Severity::Warning, reason, text);
                self.events.publish_warning(event);
            }
        }
        response
    }

    pub fn already_exists(&self, object: &Meta) -> Response {
        let response = Response::allow(self.request);
        if self.observe {
            return response;
        }
        let plural = self.kind.plural(self.scope());
        let group = self.kind.group();
        let message = format!("{plural}.{group} {} already exists", quoted(&object.name));
        let details = self.details(object.name.clone(), Vec::new());
        response.deny(Status::failure(&message, "AlreadyExists").with_code(409).with_details(details))
    }

    fn scope(&self) -> Scope {
        let is_cluster_scoped = self.request.kind.kind == self.kind.name(Scope::Cluster);
        if is_cluster_scoped { Scope::Cluster } else { Scope::Namespaced }
    }

    fn kind_name(&self) -> &'static str {
        self.kind.name(self.scope())
    }

    fn record(&self, name: &str, findings: &[Finding], outcome: ReviewOutcome) {
        let request = self.request;
        for finding in findings.iter().take(MAX_DENIALS) {
            self.metrics.count_finding(self.kind_name(), finding.rule, outcome);
            tracing::info!(
                user = one_line(&request.user_info.username, 253),
                operation = ?request.operation,
                kind = self.kind_name(),
                namespace = one_line(&request.namespace, 63),
                name,
                dry_run = request.is_dry_run(),
                rule = finding.rule.id(),
                field = finding.field,
                detail = finding.message,
                "{}",
                outcome.label()
            );
        }
    }

    fn refusal(&self, name: String, denials: &[Finding], retry_after: Option<u32>) -> Status {
        let (code, reason) = if retry_after.is_some() {
            (429, "TooManyRequests")
        } else if self.request.operation == Operation::Create {
            (422, "Invalid")
        } else {
            // After a 422 on an update, `kubectl apply --force` and Flux delete the object and create it again.
            (403, "Forbidden")
        };
        let cause = |field, message| StatusCause { reason: "FieldValueInvalid".into(), field, message };
        let shown = denials.iter().take(MAX_DENIALS);
        let mut causes: Vec<_> = shown.map(|finding| cause(finding.field.clone(), finding.cause())).collect();
        if denials.len() > MAX_DENIALS {
            causes.push(cause("spec".into(), format!("and {} more findings", denials.len() - MAX_DENIALS)));
        }
        let lines: Vec<_> =
            causes.iter().map(|cause| format!("{}: {}", cause.field, cause.message)).collect();
        let retry_after_seconds = retry_after.unwrap_or(0);
        let details = StatusDetails { retry_after_seconds, ..self.details(name, causes) };
        Status::failure(&lines.join("\n"), reason).with_code(code).with_details(details)
    }

    fn details(&self, name: String, causes: Vec<StatusCause>) -> StatusDetails {
        let group = self.kind.group().into();
        let kind = self.kind_name().into();
        StatusDetails { name, group, kind, uid: String::new(), causes, retry_after_seconds: 0 }
    }
}

fn rule_ids(findings: &[Finding]) -> String {
    let ids: std::collections::BTreeSet<_> = findings.iter().map(|finding| finding.rule.id()).collect();
    ids.into_iter().collect::<Vec<_>>().join(",")
}
