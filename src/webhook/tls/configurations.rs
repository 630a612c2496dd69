//! The two stored webhook configurations.

use anyhow::bail;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
};

use super::files::encode;
use crate::hub::permissions::WEBHOOK_CONFIGURATION;
use crate::hub::{BuiltIn, Hub};
use crate::webhook::registration::Registration;

/// Replicas that start together race to write the same objects.
pub const RACES: usize = 8;

pub trait Configuration: BuiltIn + Clone + Default + PartialEq {
    fn clients(&mut self) -> impl Iterator<Item = &mut WebhookClientConfig>;
    fn set_hooks(&mut self, registration: &Registration);
}

impl Configuration for MutatingWebhookConfiguration {
    fn clients(&mut self) -> impl Iterator<Item = &mut WebhookClientConfig> {
        self.webhooks.iter_mut().flatten().map(|hook| &mut hook.client_config)
    }

    fn set_hooks(&mut self, registration: &Registration) {
        self.webhooks = Some(registration.mutating());
    }
}

impl Configuration for ValidatingWebhookConfiguration {
    fn clients(&mut self) -> impl Iterator<Item = &mut WebhookClientConfig> {
        self.webhooks.iter_mut().flatten().map(|hook| &mut hook.client_config)
    }

    fn set_hooks(&mut self, registration: &Registration) {
        self.webhooks = Some(registration.validating());
    }
}

pub fn carries<K: Configuration>(stored: Option<K>, bundle: Option<&str>) -> bool {
    let bundle = bundle.map(|bundle| ByteString(bundle.into()));
    stored.is_none_or(|mut stored| stored.clients().all(|client| client.ca_bundle == bundle))
}

/// What to make of the `caBundle`.
#[derive(Clone, Copy)]
pub enum CaBundle<'a> {
    /// Something else injects it.
    Theirs,
    Exactly(&'a str),
    /// Replicas read their files at different moments, and must not undo each other's writes.
    AtLeast(&'a str),
}

impl CaBundle<'_> {
    fn over(self, stored: Option<ByteString>) -> Option<ByteString> {
        match self {
            Self::Theirs => stored,
            Self::Exactly(ours) => Some(ByteString(ours.into())),
            Self::AtLeast(ours) => {
                let stored = stored.unwrap_or_default().0;
                // If what is stored is not PEM, nothing in it is worth keeping.
                let Ok(present) = pem::parse_many(&stored) else { return Some(ByteString(ours.into())) };
                let mut missing = pem::parse_many(ours).unwrap_or_default();
                missing.retain(|certificate| !present.contains(certificate));
                Some(ByteString([encode(&missing).into_bytes(), stored].concat()))
            }
        }
    }
}

/// Makes `stored` carry `bundle`, and with a registration, its hooks.
///
/// Without a registration, a missing configuration is reported and not made: whoever deleted it wanted
/// fleetgate out of the way.
pub async fn publish<K: Configuration>(
    hub: &Hub,
    stored: Option<K>,
    bundle: CaBundle<'_>,
    registration: Option<&Registration>,
) -> anyhow::Result<()> {
    let kind = K::kind(&());
    let name = WEBHOOK_CONFIGURATION;
    if stored.is_none() && registration.is_none() {
        bail!("{kind} {name} does not exist. Install the chart, or restart with --register-url");
    }
    let mut wanted = stored.clone().unwrap_or_default();
    wanted.meta_mut().name = Some(name.into());
    if let Some(registration) = registration {
        wanted.set_hooks(registration);
    }
    for client in wanted.clients() {
        client.ca_bundle = bundle.over(client.ca_bundle.take());
        if client.ca_bundle.is_none() {
            bail!("{kind} {name} has no caBundle. Have cert-manager inject it, or pass --tls-ca");
        }
    }
    if stored.as_ref() != Some(&wanted) {
        hub.write(&format!("write our {kind}"), &wanted).await?;
    }
    Ok(())
}
