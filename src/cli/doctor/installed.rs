//! Reads an installation back from its stored webhook configurations.

use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhook, ValidatingWebhookConfiguration,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::hub::permissions::WEBHOOK_CONFIGURATION;
use crate::hub::{Error, Hub};
use crate::webhook::registration::Registration;
use crate::webhook::trust::Trust;

pub struct Installed {
    validating: Option<ValidatingWebhookConfiguration>,
    mutating: Option<MutatingWebhookConfiguration>,
}

#[derive(Clone, Copy)]
pub struct Validity {
    pub from: Timestamp,
    pub until: Timestamp,
}

impl Installed {
    /// `None` if neither configuration exists.
    pub async fn read(hub: &Hub) -> Result<Option<Self>, Error> {
        let (validating, mutating) =
            tokio::try_join!(hub.read(None, WEBHOOK_CONFIGURATION), hub.read(None, WEBHOOK_CONFIGURATION))?;
        let installed = Self { validating, mutating };
        Ok((installed.validating.is_some() || installed.mutating.is_some()).then_some(installed))
    }

    fn hooks(&self) -> impl Iterator<Item = &ValidatingWebhook> {
        self.validating.iter().flat_map(|configuration| configuration.webhooks.iter().flatten())
    }

    /// The hooks of this version that are missing, or that match other writes than they should.
    pub fn faulty_hooks(&self) -> Vec<String> {
        let wanted = Registration::default();
        let mutating = self.mutating.iter().flat_map(|stored| stored.webhooks.iter().flatten());
        let mut stored: Vec<_> = mutating.map(|hook| (&hook.name, &hook.rules)).collect();
        stored.extend(self.hooks().map(|hook| (&hook.name, &hook.rules)));
        let validating = wanted.validating().into_iter().map(|hook| (hook.name, hook.rules));
        let hooks = validating.chain(wanted.mutating().into_iter().map(|hook| (hook.name, hook.rules)));
        hooks.filter(|(name, rules)| !stored.contains(&(name, rules))).map(|(name, _)| name).collect()
    }

    pub fn fails_closed(&self) -> bool {
        self.hooks().any(|hook| hook.failure_policy.as_deref() == Some("Fail"))
    }

    /// The trusted users and groups, read from the condition that keeps their writes from a hook.
    pub fn trust(&self) -> Option<Trust> {
        let hook = self.hooks().find(|hook| hook.name.starts_with("fleet-change."))?;
        let condition = &hook.match_conditions.as_ref()?.last()?.expression;
        let list_after = |marker| {
            let (_, rest) = condition.split_once(marker)?;
            serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()
        };
        Some(Trust { users: list_after("orValue('') in ")?, groups: list_after("g, g in ")?, own_user: None })
    }

    /// Of the Service that the hooks call, if they call one.
    pub fn namespace(&self) -> Option<&str> {
        self.hooks().find_map(|hook| Some(hook.client_config.service.as_ref()?.namespace.as_str()))
    }

    /// The CA whose expiry first leaves a hook without any. `None` if some hook has no CA now.
    pub fn authority(&self) -> Option<Validity> {
        let longest = |hook: &ValidatingWebhook| {
            validities(&hook.client_config.ca_bundle.as_ref()?.0).max_by_key(|validity| validity.until)
        };
        self.hooks().map(longest).min_by_key(|validity| validity.map(|validity| validity.until))?
    }
}

pub fn validities(pem: &[u8]) -> impl Iterator<Item = Validity> {
    CertificateDer::pem_slice_iter(pem).filter_map(|der| {
        let der = der.ok()?;
        let (_, certificate) = x509_parser::parse_x509_certificate(&der).ok()?;
        let [from, until] = [certificate.validity().not_before, certificate.validity().not_after]
            .map(|time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX));
        Some(Validity { from, until })
    })
}
