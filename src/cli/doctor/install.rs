//! fleetgate's own installation: its registration, whether it answers, and its certificates.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;

use super::Examination;
use crate::api::meta::Key;
use crate::check::audit::{Problem, Topic};
use crate::check::report::Severity;
use crate::hub::probe::{self, Probe};
use crate::hub::{Collection, Error, Hub};
use crate::text::listed;
use crate::webhook::inspect::{Installed, Validity, validities};

pub const TOPICS: [Topic; 3] = [Topic::Registration, Topic::Reachability, Topic::Certificate];

const CONFIGURATIONS: &str = "Webhook configurations fleetgate";
const REGISTER: &str = "Install or upgrade the chart, or start fleetgate serve with --register-url.";
const RENEW: &str =
    "Renewal is not happening. Read fleetgate's log, or that of whatever issues its certificate.";

pub fn report_absent(found: &mut Examination) {
    let message = "neither exists, so nothing on this hub is guarded";
    found.problems.push(Topic::Registration.problem(Severity::Warning, CONFIGURATIONS, message, REGISTER));
    found.gaps.extend(
        [Topic::Reachability, Topic::Certificate].map(|topic| (topic, "fleetgate is not installed".into())),
    );
}

pub async fn examine(hub: &Hub, installed: &Installed, secret: &Key, found: &mut Examination) {
    registration(installed, found);
    reachability(hub, found).await;
    let now = Timestamp::now();
    found.problems.extend(match installed.authority() {
        Some(validity) => expiry("The webhooks' caBundle", validity, now),
        None => {
            let fix = "fleetgate publishes it once it runs. With cert-manager, check its CA injector.";
            Some(Topic::Certificate.problem(
                Severity::Error,
                CONFIGURATIONS,
                "a hook has no usable caBundle",
                fix,
            ))
        }
    });
    let namespace = secret.namespace.as_deref().or(installed.namespace()).unwrap_or("fleet-gate");
    let title = format!("Secret {namespace}/{}", secret.name);
    match serving_certificate(hub, namespace, &secret.name).await {
        Ok(Some(validity)) => found.problems.extend(expiry(&title, validity, now)),
        Ok(None) => found.gaps.push((
            Topic::Certificate,
            format!(
                "{title} holds no certificate, so only the CA was checked. Name another with --tls-secret"
            ),
        )),
        Err(error) => found.gaps.push((Topic::Certificate, format!("only the CA was checked: {error}"))),
    }
}

fn registration(installed: &Installed, found: &mut Examination) {
    let faulty = installed.faulty_hooks();
    let mut add = |severity, message: String, fix| {
        found.problems.push(Topic::Registration.problem(severity, CONFIGURATIONS, message, fix))
    };
    if !faulty.is_empty() {
        add(
            Severity::Error,
            format!("these hooks are missing, or differ from this version's: {}", listed(faulty)),
            REGISTER,
        );
    } else if !installed.fails_closed() {
        let message = "every hook fails open, as under --observe, so a conflicting run can get through";
        add(
            Severity::Warning,
            message.into(),
            "Once the errors here are fixed, run fleetgate without --observe.",
        );
    }
}

async fn reachability(hub: &Hub, found: &mut Examination) {
    let message = match probe::send(hub).await {
        Ok(Probe::Answered) => return,
        Ok(Probe::CallFailed(cause)) => format!("new placements, strategies and runs are refused: {cause}"),
        Ok(Probe::Silent) => "it breaks two rules, and passed without a word from fleetgate".into(),
        Ok(Probe::Inconclusive(cause)) => {
            return found.gaps.push((
                Topic::Reachability,
                format!("the dry run did not get as far as fleetgate: {cause}"),
            ));
        }
        Err(error) => return found.gaps.push((Topic::Reachability, error.to_string())),
    };
    let fix = "Check that a replica is ready, that the caBundle is its CA, and that no NetworkPolicy or firewall keeps the API server from its port.";
    found.problems.push(Topic::Reachability.problem(
        Severity::Error,
        "A placement sent as a dry run",
        message,
        fix,
    ));
}

async fn serving_certificate(hub: &Hub, namespace: &str, name: &str) -> Result<Option<Validity>, Error> {
    let secret: Option<Secret> =
        hub.get_in(&Collection::new("", "v1", "secrets", Some(namespace)), name).await?;
    Ok(secret.and_then(|secret| validities(&secret.data?.get("tls.crt")?.0).next()))
}

/// Issuers renew with a third of the lifetime left, so a tenth means that they have not.
fn expiry(title: &str, Validity { from, until }: Validity, now: Timestamp) -> Option<Problem> {
    let (severity, message, fix) = if until <= now {
        (Severity::Error, format!("the certificate expired at {until}"), RENEW)
    } else if now < from {
        (
            Severity::Error,
            format!("the certificate is not valid before {from}"),
            "Check the clocks here and at its issuer.",
        )
    } else if until.duration_since(now) < until.duration_since(from) / 10 {
        (Severity::Warning, format!("the certificate expires at {until}"), RENEW)
    } else {
        return None;
    };
    Some(Topic::Certificate.problem(severity, title, message, fix))
}
