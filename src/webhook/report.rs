//! Tells a verdict to everyone who needs it: the client, the log, the audit log, metrics and Events.

use kube::core::Status;
use kube::core::response::{StatusCause, StatusDetails};

use super::metrics::{Metrics, Outcome};
use super::review::{Operation, Request, Response};
use crate::api::kind::{Kind, Scope};
use crate::api::meta::Meta;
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
}

impl Report<'_> {
    /// `object` is `None` when it did not decode.
    pub fn answer(&self, object: Option<&Meta>, verdict: Verdict) -> Response {
        let name = one_line(object.map_or(&self.request.name, |meta| &meta.name), 253);
        let Verdict { denials, warnings } = &verdict;
        let refusal = if self.observe { Outcome::WouldDeny } else { Outcome::Denied };
        let outcome = match (denials.is_empty(), warnings.is_empty()) {
            (false, _) => refusal,
            (true, false) => Outcome::Warned,
            (true, true) => Outcome::Allowed,
        };
        self.metrics.count_verdict(self.kind_name(), outcome);
        let mut response = Response::allow(self.request);
        for (findings, outcome) in [(denials, refusal), (warnings, Outcome::Warned)] {
            if !findings.is_empty() {
                self.record(&name, findings, outcome);
                response.audit_annotations.insert(outcome.label(), rule_ids(findings));
            }
        }
        let observed = denials
            .iter()
            .filter(|_| self.observe)
            .map(|finding| format!("fleetgate would refuse this: {finding}"));
        let texts: Vec<String> = observed.chain(warnings.iter().map(Finding::to_string)).collect();
        response.warnings = capped(texts, MAX_WARNINGS);
        if outcome == Outcome::Denied {
            return response.deny(self.refusal(name, denials));
        }
        if let Some(object) = object.filter(|_| !self.request.is_dry_run()) {
            let reason =
                if outcome == Outcome::WouldDeny { "AdmissionWouldDeny" } else { "AdmissionWarning" };
            for text in &response.warnings {
                self.events.publish_warning(NewEvent::new(
                    self.kind,
                    object,
                    Severity::Warning,
                    reason,
                    text,
                ));
            }
        }
        response
    }

    pub fn already_exists(&self, object: &Meta) -> Response {
        let response = Response::allow(self.request);
        if self.observe {
            return response;
        }
        let message = format!(
            "{}.{} {} already exists",
            self.kind.plural(self.scope()),
            self.kind.group(),
            quoted(&object.name)
        );
        response.deny(
            Status::failure(&message, "AlreadyExists")
                .with_code(409)
                .with_details(self.details(object.name.clone(), Vec::new())),
        )
    }

    fn scope(&self) -> Scope {
        if self.request.kind.kind == self.kind.name(Scope::Cluster) {
            Scope::Cluster
        } else {
            Scope::Namespaced
        }
    }

    fn kind_name(&self) -> &'static str {
        self.kind.name(self.scope())
    }

    fn record(&self, name: &str, findings: &[Finding], outcome: Outcome) {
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

    fn refusal(&self, name: String, denials: &[Finding]) -> Status {
        // `kubectl apply --force` and Flux answer 422 on an update by deleting the object and creating it again.
        let (code, reason) =
            if self.request.operation == Operation::Create { (422, "Invalid") } else { (403, "Forbidden") };
        let cause = |field: &str, message| StatusCause {
            reason: "FieldValueInvalid".into(),
            field: field.into(),
            message,
        };
        let mut causes: Vec<_> =
            denials.iter().take(MAX_DENIALS).map(|finding| cause(&finding.field, finding.cause())).collect();
        if denials.len() > MAX_DENIALS {
            causes.push(cause("spec", format!("and {} more findings", denials.len() - MAX_DENIALS)));
        }
        let message = causes
            .iter()
            .map(|cause| format!("{}: {}", cause.field, cause.message))
            .collect::<Vec<_>>()
            .join("\n");
        Status::failure(&message, reason).with_code(code).with_details(self.details(name, causes))
    }

    fn details(&self, name: String, causes: Vec<StatusCause>) -> StatusDetails {
        let (group, kind) = (self.kind.group().into(), self.kind_name().into());
        StatusDetails { name, group, kind, uid: String::new(), causes, retry_after_seconds: 0 }
    }
}

fn rule_ids(findings: &[Finding]) -> String {
    let ids: std::collections::BTreeSet<_> = findings.iter().map(|finding| finding.rule.id()).collect();
    ids.into_iter().collect::<Vec<_>>().join(",")
}

fn capped(mut texts: Vec<String>, most: usize) -> Vec<String> {
    if texts.len() > most {
        let rest = texts.split_off(most).len();
        texts.push(format!("and {rest} more warnings"));
    }
    texts
}
