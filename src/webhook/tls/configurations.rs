//! The two stored webhook configurations.

use std::fmt::Debug;

use anyhow::{Context, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use kube::{Api, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::hub::permissions::WEBHOOK_CONFIGURATION;
use crate::hub::{Error, Hub, OrMissing};
use crate::webhook::registration::Registration;

/// Replicas that start together race to write the same objects.
pub const RACES: usize = 8;

pub trait Configuration:
    Resource<DynamicType = ()> + Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned
{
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

pub async fn read<K: Configuration>(hub: &Hub) -> Result<Option<K>, Error> {
    hub.call(&format!("read our {}", K::kind(&())), Api::<K>::all(hub.client()).get(WEBHOOK_CONFIGURATION))
        .await
        .or_missing()
}

pub fn carries<K: Configuration>(stored: Option<K>, bundle: Option<&str>) -> bool {
    let bundle = bundle.map(|bundle| ByteString(bundle.into()));
    stored.is_none_or(|mut stored| stored.clients().all(|client| client.ca_bundle == bundle))
}

/// What to make of the `caBundle`.
#[derive(Clone, Copy)]
pub enum Bundle<'a> {
    /// Something else injects it.
    Theirs,
    Exactly(&'a str),
    /// Replicas read their files at different moments, and must not undo each other's writes.
    AtLeast(&'a str),
}

impl Bundle<'_> {
    fn over(self, stored: Option<ByteString>) -> Option<ByteString> {
        match self {
            Self::Theirs => stored,
            Self::Exactly(ours) => Some(ByteString(ours.into())),
            Self::AtLeast(ours) => {
                let stored = String::from_utf8(stored.unwrap_or_default().0).unwrap_or_default();
                let certificates = ours.split_inclusive("-----END CERTIFICATE-----\n");
                let missing: String = certificates.filter(|ours| !stored.contains(ours)).collect();
                Some(ByteString((missing + &stored).into()))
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
    bundle: Bundle<'_>,
    registration: Option<&Registration>,
) -> anyhow::Result<()> {
    let kind = K::kind(&());
    let mut wanted = stored.clone().or_else(|| registration.map(|_| K::default()));
    let wanted = wanted.as_mut().with_context(|| {
        format!(
            "{kind} {WEBHOOK_CONFIGURATION} does not exist. Install the chart, or restart with --register-url"
        )
    })?;
    wanted.meta_mut().name = Some(WEBHOOK_CONFIGURATION.into());
    registration.into_iter().for_each(|registration| wanted.set_hooks(registration));
    for client in wanted.clients() {
        client.ca_bundle = bundle.over(client.ca_bundle.take());
        ensure!(
            client.ca_bundle.is_some(),
            "{kind} {WEBHOOK_CONFIGURATION} has no caBundle. Have cert-manager inject it, or pass --tls-ca"
        );
    }
    if stored.as_ref() != Some(&*wanted) {
        hub.save(&format!("write our {kind}"), &Api::all(hub.client()), wanted).await?;
    }
    Ok(())
}
