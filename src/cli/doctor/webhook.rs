//! fleetgate's own installation: its registration, whether it answers, and its certificates.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;

use super::examination::Examination;
use super::installed::{Installed, Validity, validities};
use crate::api::Key;
use crate::check::audit::Topic::{Certificate, Reachability, Registration};
use crate::hub::probe::{self, Probe};
use crate::hub::settings::USUAL_NAMESPACE;
use crate::hub::{Error, Hub};
use crate::text::listed;

const CONFIGURATIONS: &str = "Webhook configurations fleetgate";
const REGISTER: &str = "Install or upgrade the chart, or start fleetgate serve with --register-url.";
const RENEW: &str =
    "Renewal is not happening. Read fleetgate's log, or that of whatever issues its certificate.";

pub fn report_absent(found: &mut Examination) {
    let message = "neither exists, so nothing on this hub is guarded";
    found.warning(Registration, CONFIGURATIONS, message, REGISTER);
    found.unchecked(Reachability, "fleetgate is not installed");
    found.unchecked(Certificate, "fleetgate is not installed");
}

pub async fn examine(hub: &Hub, installed: &Installed, secret: &Key, found: &mut Examination) {
    registration(installed, found);
    reachability(hub, found).await;
    if let Some(validity) = installed.authority() {
        expiry("The webhooks' caBundle", validity, found);
    } else {
        let fix = "fleetgate publishes it once it runs. With cert-manager, check its CA injector.";
        found.error(Certificate, CONFIGURATIONS, "a hook has no usable caBundle", fix);
    }
    let namespace = secret.namespace.as_deref().or(installed.namespace()).unwrap_or(USUAL_NAMESPACE);
    let title = format!("Secret {namespace}/{}", secret.name);
    let why = match serving_certificate(hub, namespace, &secret.name).await {
        Ok(Some(validity)) => return expiry(&title, validity, found),
        Ok(None) => format!(
            "{title} holds no certificate, so only the CA was checked. Name another with --tls-secret"
        ),
        Err(error) => format!("only the CA was checked: {error}"),
    };
    found.unchecked(Certificate, why);
}

fn registration(installed: &Installed, found: &mut Examination) {
    let faulty = installed.faulty_hooks();
    if !faulty.is_empty() {
        let message = format!("these hooks are missing, or differ from this version's: {}", listed(faulty));
        found.error(Registration, CONFIGURATIONS, &message, REGISTER);
    } else if !installed.fails_closed() {
        let message = "every hook fails open, as under --observe, so a conflicting run can get through";
        let fix = "Once the errors here are fixed, run fleetgate without --observe.";
        found.warning(Registration, CONFIGURATIONS, message, fix);
    }
}

async fn reachability(hub: &Hub, found: &mut Examination) {
    let message = match probe::send(hub).await {
        Ok(Probe::Answered) => return,
        Ok(Probe::CallFailed(cause)) => format!("new placements, strategies and runs are refused: {cause}"),
        Ok(Probe::Silent) => "it breaks two rules, and passed without a word from fleetgate".into(),
        Ok(Probe::Inconclusive(why)) => return found.unchecked(Reachability, why),
        Err(error) => return found.unchecked(Reachability, error),
    };
    let fix = "Check that a replica is ready, that the caBundle is its CA, and that no NetworkPolicy or \
               firewall keeps the API server from its port.";
    found.error(Reachability, "A placement sent as a dry run", &message, fix);
}

async fn serving_certificate(hub: &Hub, namespace: &str, name: &str) -> Result<Option<Validity>, Error> {
    let secret: Option<Secret> = hub.read(Some(namespace), name).await?;
    Ok(secret.and_then(|secret| validities(&secret.data?.get("tls.crt")?.0).next()))
}

/// Issuers renew with a third of the lifetime left, so a tenth means that they have not.
fn expiry(title: &str, Validity { from, until }: Validity, found: &mut Examination) {
    let now = Timestamp::now();
    if until <= now {
        found.error(Certificate, title, &format!("the certificate expired at {until}"), RENEW);
    } else if now < from {
        let fix = "Check the clocks here and at its issuer.";
        found.error(Certificate, title, &format!("the certificate is not valid before {from}"), fix);
    } else if until.duration_since(now) < until.duration_since(from) / 10 {
        found.warning(Certificate, title, &format!("the certificate expires at {until}"), RENEW);
    }
}
