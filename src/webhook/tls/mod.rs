//! The serving certificate: where it comes from, how it is renewed, and how it comes to be trusted.

mod configurations;
mod files;
mod keeper;
mod material;
mod pair;
mod secret;

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

pub use files::Files;
pub use keeper::{Issuance, Keeper};
pub use material::Terms;
pub use pair::Resolver;
pub use secret::Managed;

use crate::hub::crypto_provider;
#[cfg(feature = "sandbox")]
pub use material::new_key;

/// With `client_ca`, only clients whose certificate it signed get through the handshake.
pub fn acceptor(resolver: Arc<Resolver>, client_ca: Option<&Path>) -> anyhow::Result<TlsAcceptor> {
    let provider = Arc::new(crypto_provider());
    let verifier = match client_ca {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => client_verifier(path).with_context(|| {
            format!("--client-ca ({}) must be a PEM file of CA certificates", path.display())
        })?,
    };
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config = builder.with_client_cert_verifier(verifier).with_cert_resolver(resolver);
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}

fn client_verifier(path: &Path) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    for root in files::certificates_in(path)? {
        roots.add(root.into_contents().into())?;
    }
    Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), crypto_provider().into()).build()?)
}
