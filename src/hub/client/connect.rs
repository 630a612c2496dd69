//! Finding the credentials, and making a client of them.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, bail};
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::Hub;

impl Hub {
    /// As kubectl finds it, given its `--kubeconfig` and `--context`.
    pub async fn config(path: Option<&Path>, context: Option<&str>) -> anyhow::Result<kube::Config> {
        let options = KubeConfigOptions { context: context.map(Into::into), ..KubeConfigOptions::default() };
        let found = match path.map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Ok(file) => kube::Config::from_custom_kubeconfig(file, &options).await,
            Err(error) => Err(error),
        };
        // A choice that is made and wrong must not fall through to some other cluster.
        let is_chosen = path.is_some() || context.is_some() || std::env::var_os("KUBECONFIG").is_some();
        match found {
            Ok(config) => Ok(config),
            Err(_) if !is_chosen && let Ok(config) = kube::Config::incluster() => Ok(config),
            Err(error) => bail!(
                "no usable kubeconfig ({error}). Set KUBECONFIG to the hub's kubeconfig, or run fleetgate \
                 in a pod on the hub"
            ),
        }
    }

    pub fn with_config(mut config: kube::Config) -> anyhow::Result<Self> {
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        let url = config.cluster_url.to_string();
        let client = kube::Client::try_from(config).context("the kubeconfig's credentials are unusable")?;
        Ok(Self { client, url, on_warning: |_| {}, dry_run: false })
    }

    /// Passes on the warnings that the API server returns for fleet objects.
    pub fn showing_warnings(self, on_warning: fn(&str)) -> Self {
        Self { on_warning, ..self }
    }

    /// Its creates and patches of fleet objects are judged, and not stored.
    pub fn dry_run(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    /// Of the context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }
}

/// The one TLS implementation of the process. With a second one enabled, kube's client would panic.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but it is what kube builds with")]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
