//! The serving certificate: where it comes from, how it is renewed, and how the API server comes to trust it.

mod configurations;
mod files;
mod keeper;
mod material;
mod pair;
mod secret;

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwapOption;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

pub use configurations::read as read_configuration;
pub use files::Files;
pub use keeper::{Keeper, Source};
pub use material::Policy;
pub use secret::Managed;

use crate::hub::crypto_provider;

/// Hands each new connection the current certificate.
#[derive(Debug, Default)]
pub struct Resolver(ArcSwapOption<CertifiedKey>);

impl ResolvesServerCert for Resolver {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.load_full()
    }
}

/// With `client_ca`, only clients whose certificate it signed get through the handshake.
pub fn acceptor(resolver: Arc<Resolver>, client_ca: Option<&Path>) -> anyhow::Result<TlsAcceptor> {
    let provider = Arc::new(crypto_provider());
    let verifier = match client_ca {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => {
            let build = || {
                let mut roots = RootCertStore::empty();
                CertificateDer::pem_slice_iter(files::read_pem(path)?.as_bytes())
                    .try_for_each(|root| anyhow::Ok(roots.add(root?)?))?;
                anyhow::Ok(
                    WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
                        .build()?,
                )
            };
            build().with_context(|| {
                format!("--client-ca ({}) must be a PEM file of CA certificates", path.display())
            })?
        }
    };
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config = builder.with_client_cert_verifier(verifier).with_cert_resolver(resolver);
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}
