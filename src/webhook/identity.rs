//! Keeps the serving certificate, its Secret and the `caBundle` of both webhook configurations in step.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use arc_swap::ArcSwapOption;
use futures::stream::{self, BoxStream, StreamExt};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_rustls::TlsAcceptor;

use super::certificates::{Material, Pair};
use super::readiness::{Component, Readiness};
use super::registration::Registration;
use crate::hub::access::{TLS_SECRET, WEBHOOK_CONFIGURATION};
use crate::hub::{Hub, OrMissing, crypto_provider, named};

/// Expiry is polled by the wall clock, because a long sleep drifts while a machine is suspended.
const CHECK_EVERY: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Replicas that start together race to write the same objects.
const RACES: usize = 8;

pub struct Identity {
    pub hub: Hub,
    pub namespace: String,
    pub hosts: BTreeSet<String>,
    pub readiness: Arc<Readiness>,
    pub certificate: Arc<Resolver>,
}

#[derive(Debug, Default)]
pub struct Resolver(ArcSwapOption<CertifiedKey>);

impl ResolvesServerCert for Resolver {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.load_full()
    }
}

impl Resolver {
    fn load(&self, pair: &Pair) -> anyhow::Result<()> {
        let chain = CertificateDer::pem_slice_iter(pair.certificate.as_bytes()).collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes())?;
        self.0.store(Some(Arc::new(CertifiedKey::from_der(chain, key, &crypto_provider())?)));
        Ok(())
    }
}

impl Identity {
    pub fn acceptor(&self) -> anyhow::Result<TlsAcceptor> {
        let provider = Arc::new(crypto_provider());
        let builder =
            rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let mut config = builder.with_no_client_auth().with_cert_resolver(self.certificate.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(TlsAcceptor::from(Arc::new(config)))
    }

    fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.hub.client(), &self.namespace)
    }

    /// Starts serving the shared certificate, making or renewing it first if need be. Returns the CA bundle.
    pub async fn load_certificate(&self) -> anyhow::Result<String> {
        for _ in 0..RACES {
            let stored =
                self.hub.call("read our Secret", self.secrets().get(TLS_SECRET)).await.or_missing()?;
            let mut secret = stored.clone().unwrap_or_else(|| Secret {
                metadata: named(TLS_SECRET),
                type_: Some("kubernetes.io/tls".into()),
                ..Secret::default()
            });
            let data = secret.data.get_or_insert_default();
            let material = Material::wanted(data, &self.hosts, Timestamp::now())?;
            material.write(data);
            if stored.as_ref() != Some(&secret) {
                match self.hub.save("write our Secret", &self.secrets(), &secret).await {
                    Ok(_) => tracing::info!(secret = TLS_SECRET, "issued a serving certificate"),
                    Err(error) if error.is_lost_race() => {
                        if error.is_not_found() && stored.is_none() {
                            self.create_namespace().await?;
                        }
                        continue;
                    }
                    Err(error) => return Err(error.into()),
                }
            }
            self.certificate.load(&material.serving).with_context(|| {
                format!("Secret {TLS_SECRET} is unusable; delete it to have it made anew")
            })?;
            self.readiness.set(Component::Certificate, Ok(()));
            return Ok(material.ca.certificate);
        }
        bail!("Secret {TLS_SECRET} keeps changing. Stop whatever else writes it")
    }

    async fn create_namespace(&self) -> anyhow::Result<()> {
        let (name, api) = (&self.namespace, Api::all(self.hub.client()));
        match self
            .hub
            .save("create our namespace", &api, &Namespace { metadata: named(name), ..Namespace::default() })
            .await
        {
            Err(error) if !error.is_lost_race() => {
                bail!("namespace {name} does not exist. Create it, or name another with --namespace")
            }
            _ => Ok(()),
        }
    }

    /// Writes both configurations whole. The mutating one goes first, so that no write is judged undefaulted.
    pub async fn register(&self, registration: &Registration, ca_bundle: &str) -> anyhow::Result<()> {
        self.edit(true, |config: &mut MutatingWebhookConfiguration| {
            config.webhooks = Some(registration.mutating(ca_bundle))
        })
        .await?;
        self.edit(true, |config: &mut ValidatingWebhookConfiguration| {
            config.webhooks = Some(registration.validating(ca_bundle))
        })
        .await
    }

    /// A deleted configuration is reported and not recreated: whoever deleted it wanted fleetgate out of the way.
    async fn publish_ca(&self, ca_bundle: &str) -> anyhow::Result<()> {
        let trust = |client: &mut WebhookClientConfig| client.ca_bundle = Some(ByteString(ca_bundle.into()));
        self.edit(false, |config: &mut MutatingWebhookConfiguration| {
            config.webhooks.iter_mut().flatten().for_each(|hook| trust(&mut hook.client_config));
        })
        .await?;
        self.edit(false, |config: &mut ValidatingWebhookConfiguration| {
            config.webhooks.iter_mut().flatten().for_each(|hook| trust(&mut hook.client_config));
        })
        .await
    }

    async fn edit<K>(&self, may_create: bool, change: impl Fn(&mut K)) -> anyhow::Result<()>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned,
    {
        let (api, kind) = (Api::<K>::all(self.hub.client()), K::kind(&()));
        for _ in 0..RACES {
            let stored = self
                .hub
                .call(&format!("read our {kind}"), api.get(WEBHOOK_CONFIGURATION))
                .await
                .or_missing()?;
            if stored.is_none() && !may_create {
                bail!(
                    "{kind} {WEBHOOK_CONFIGURATION} does not exist. Install it, or restart with --register-url"
                );
            }
            let mut config = stored.clone().unwrap_or_default();
            config.meta_mut().name = Some(WEBHOOK_CONFIGURATION.into());
            change(&mut config);
            if stored.as_ref() == Some(&config) {
                return Ok(());
            }
            match self.hub.save(&format!("write our {kind}"), &api, &config).await {
                Err(error) if error.is_lost_race() => {}
                saved => return Ok(saved.map(drop)?),
            }
        }
        bail!("{kind} {WEBHOOK_CONFIGURATION} keeps changing. Stop whatever else writes it")
    }

    pub async fn maintain(&self) {
        let client = self.hub.client();
        let mut changes = stream::select_all([
            changes_to(self.secrets(), TLS_SECRET),
            changes_to(Api::<MutatingWebhookConfiguration>::all(client.clone()), WEBHOOK_CONFIGURATION),
            changes_to(Api::<ValidatingWebhookConfiguration>::all(client), WEBHOOK_CONFIGURATION),
        ]);
        loop {
            let outcome = async { self.publish_ca(&self.load_certificate().await?).await }.await;
            let pause = if outcome.is_ok() { CHECK_EVERY } else { RETRY_AFTER };
            match outcome {
                // An API server that is away says nothing about what it has stored.
                Err(error)
                    if error
                        .downcast_ref::<crate::hub::Error>()
                        .is_some_and(|error| error.code().is_none()) =>
                {
                    tracing::warn!(%error, "cannot check our certificate and registration");
                }
                outcome => {
                    self.readiness.set(Component::Registration, outcome.map_err(|error| format!("{error:#}")))
                }
            }
            let _ = tokio::time::timeout(pause, changes.next()).await;
        }
    }
}

fn changes_to<K>(api: Api<K>, name: &str) -> BoxStream<'static, ()>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
    watcher(api, config)
        .default_backoff()
        .touched_objects()
        .filter_map(|event| async move { event.ok().map(drop) })
        .boxed()
}
