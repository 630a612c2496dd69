//! A certificate with its key, and the one that is being served.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwapOption;
use jiff::Timestamp;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use x509_parser::extensions::GeneralName;

use crate::hub::crypto_provider;

/// It has no `Debug`, so that the key cannot end up in a log.
#[derive(Clone)]
pub struct Pair {
    /// Both in PEM.
    pub certificate: String,
    pub key: String,
    pub signer: Arc<CertifiedKey>,
    pub expires: Timestamp,
    pub hosts: BTreeSet<String>,
}

impl Pair {
    /// Fails unless the key is the certificate's.
    pub fn new(certificate: String, key: String) -> anyhow::Result<Self> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(certificate.as_bytes()).collect();
        let chain = chain.context("the certificate is not PEM")?;
        let (_, parsed) =
            x509_parser::parse_x509_certificate(chain.first().context("there is no PEM certificate")?)?;
        let expires =
            Timestamp::from_second(parsed.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX);
        let names =
            parsed.subject_alternative_name()?.into_iter().flat_map(|names| &names.value.general_names);
        let hosts = names.filter_map(host).collect();
        // The parser's own error would quote a line of the key.
        let private =
            PrivateKeyDer::from_pem_slice(key.as_bytes()).ok().context("there is no unencrypted PEM key")?;
        let signer = CertifiedKey::from_der(chain, private, &crypto_provider())
            .context("the key does not belong to the certificate")?;
        Ok(Self { certificate, key, signer: Arc::new(signer), expires, hosts })
    }
}

fn host(name: &GeneralName) -> Option<String> {
    match name {
        GeneralName::DNSName(name) => Some((*name).to_owned()),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(*bytes).map(IpAddr::from);
            let address = v4.or_else(|_| <[u8; 16]>::try_from(*bytes).map(IpAddr::from));
            Some(address.ok()?.to_string())
        }
        _ => None,
    }
}

/// Hands each new connection the current certificate.
#[derive(Debug, Default)]
pub struct Resolver(pub(super) ArcSwapOption<CertifiedKey>);

impl ResolvesServerCert for Resolver {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.load_full()
    }
}
