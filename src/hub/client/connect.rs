//! Finding the credentials, and making a client of them.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, bail};
use http::Uri;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use tower::{BoxError, ServiceBuilder};

use super::Hub;
use crate::api::keys::FIELD_MANAGER;
use crate::hub::error::login_failure;

impl Hub {
    /// As kubectl finds it, given its `--kubeconfig` and `--context`.
    pub async fn config(path: Option<&Path>, context: Option<&str>) -> anyhow::Result<kube::Config> {
        let options = KubeConfigOptions { context: context.map(Into::into), ..KubeConfigOptions::default() };
        let found = match path.map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Ok(file) => from_file(file, &options).await,
            Err(error) => Err(error),
        };
        // A choice that is made and wrong must not fall through to some other cluster.
        let is_chosen = path.is_some() || context.is_some() || std::env::var_os("KUBECONFIG").is_some();
        match found {
            Ok(config) => Ok(config),
            Err(_) if !is_chosen && let Ok(config) = kube::Config::incluster() => Ok(config),
            Err(KubeconfigError::ParseNoProxy(cause)) => bail!("NO_PROXY cannot be read: {cause}"),
            Err(KubeconfigError::ParseProxyUrl(cause)) => {
                bail!("the kubeconfig's proxy-url, or else HTTPS_PROXY, is not a URL: {cause}")
            }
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
        let built =
            if config.proxy_url.is_some() { kube::Client::try_from(config) } else { direct_client(config) };
        let client = match built {
            // kube's message shows the whole URL, which may hold a password.
            Err(kube::Error::ProxyProtocolUnsupported { .. }) => {
                bail!("the proxy's URL must begin with http://, https:// or socks5://")
            }
            Err(kube::Error::Auth(error)) => {
                bail!("the kubeconfig's credentials are unusable: {}", login_failure(&error))
            }
            other => other.context("the kubeconfig's credentials are unusable")?,
        };
        Ok(Self {
            client,
            url,
            on_warning: |_| {},
            dry_run: false,
            manager: FIELD_MANAGER,
            patience: Duration::ZERO,
        })
    }

    /// Passes on the warnings that the API server returns for fleet objects.
    pub fn showing_warnings(self, on_warning: fn(&str)) -> Self {
        Self { on_warning, ..self }
    }

    /// Its reads wait while the API server asks them to, as that does for minutes after it has started on a large hub.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub fn writing_as(&self, manager: &'static str) -> Self {
        Self { manager, ..self.clone() }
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

/// kube's own leaves Nagle's algorithm on, which holds up the first request of each connection for 40 ms.
fn direct_client(config: kube::Config) -> kube::Result<kube::Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let tls = config.rustls_https_connector_with_connector(tcp)?;
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(tls));
    Ok(kube::Client::new(service, config.default_namespace))
}

/// kube lets NO_PROXY override a `proxy-url`, and exempts fewer hosts than kubectl does.
async fn from_file(file: Kubeconfig, options: &KubeConfigOptions) -> Result<kube::Config, KubeconfigError> {
    let named = named_proxy(&file, options.context.as_ref()).map(str::parse::<Uri>);
    let mut config = kube::Config::from_custom_kubeconfig(file, options).await?;
    let no_proxy = std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy")).unwrap_or_default();
    if let Some(named) = named {
        config.proxy_url = Some(named.map_err(KubeconfigError::ParseProxyUrl)?);
    } else if is_reached_directly(&config.cluster_url, &no_proxy) {
        config.proxy_url = None;
    } else if let Some(bare) = config.proxy_url.take_if(|proxy| proxy.scheme().is_none()) {
        config.proxy_url = Some(format!("http://{bare}").parse().map_err(KubeconfigError::ParseProxyUrl)?);
    }
    Ok(config)
}

fn named_proxy<'a>(file: &'a Kubeconfig, context: Option<&String>) -> Option<&'a str> {
    let name = context.or(file.current_context.as_ref())?;
    let context = file.contexts.iter().find(|context| context.name == *name)?.context.as_ref()?;
    let cluster = file.clusters.iter().find(|cluster| cluster.name == context.cluster)?.cluster.as_ref()?;
    cluster.proxy_url.as_deref().filter(|url| !url.is_empty())
}

fn is_reached_directly(hub: &Uri, no_proxy: &str) -> bool {
    let exempt = format!("localhost,127.0.0.0/8,::1,{no_proxy}");
    // Only whether some proxy would be used matters here, not which.
    Matcher::builder().https("http://proxy").no(exempt).build().intercept(hub).is_none()
}

/// The one TLS implementation of the process. With a second one enabled, kube's client would panic.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but it is what kube builds with")]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    let mut provider = rustls::crypto::ring::default_provider();
    // The first is the one that a client offers. By default that is P-384, which costs each side milliseconds.
    provider.kx_groups.sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
    provider
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_what_no_proxy_covers_are_reached_directly() {
        for (hub, no_proxy, is_direct) in [
            ("https://hub.example.com", "", false),
            ("https://hub.example.com:6443", "other.example, example.com", true),
            ("https://hub.example.com", "ample.com", false),
            ("https://192.0.2.7", "192.0.2.0/24", true),
            ("https://192.0.2.7", "example.com", false),
            ("https://[2001:db8::7]:6443", "2001:db8::/32", true),
            ("https://127.0.0.1:6443", "", true),
            ("https://localhost:6443", "", true),
            ("https://[::1]:6443", "", true),
        ] {
            assert_eq!(is_reached_directly(&hub.parse().unwrap(), no_proxy), is_direct, "{hub} {no_proxy}");
        }
    }
}
