//! The self-managed CA and serving certificate, as stored in the Secret. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use x509_parser::extensions::GeneralName;

const CA_LIFETIME: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);
const SERVING_LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);
/// Allows for an API server whose clock is behind ours.
const BACKDATE: SignedDuration = SignedDuration::from_hours(1);

pub type SecretData = BTreeMap<String, ByteString>;

/// A certificate and its key, in PEM.
#[derive(Clone, PartialEq)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

#[derive(Clone, PartialEq)]
pub struct Material {
    pub ca: Pair,
    pub serving: Pair,
}

struct Facts {
    renew_at: Timestamp,
    hosts: BTreeSet<String>,
}

impl Pair {
    fn read(data: &SecretData, name: &str) -> Option<Self> {
        let text = |suffix| String::from_utf8(data.get(&format!("{name}.{suffix}"))?.0.clone()).ok();
        Some(Self { certificate: text("crt")?, key: text("key")? })
    }

    fn write(&self, data: &mut SecretData, name: &str) {
        data.insert(format!("{name}.crt"), ByteString(self.certificate.clone().into()));
        data.insert(format!("{name}.key"), ByteString(self.key.clone().into()));
    }

    fn facts(&self) -> Option<Facts> {
        KeyPair::from_pem(&self.key).ok()?;
        let (_, pem) = x509_parser::pem::parse_x509_pem(self.certificate.as_bytes()).ok()?;
        let certificate = pem.parse_x509().ok()?;
        let (from, to) =
            (certificate.validity().not_before.timestamp(), certificate.validity().not_after.timestamp());
        let names = certificate
            .subject_alternative_name()
            .ok()?
            .map(|names| &names.value.general_names[..])
            .unwrap_or_default();
        let hosts = names.iter().filter_map(|name| match name {
            GeneralName::DNSName(name) => Some((*name).to_owned()),
            GeneralName::IPAddress(bytes) => {
                let v4 = <[u8; 4]>::try_from(*bytes).map(IpAddr::from);
                v4.or_else(|_| <[u8; 16]>::try_from(*bytes).map(IpAddr::from))
                    .ok()
                    .map(|address| address.to_string())
            }
            _ => None,
        });
        Some(Facts { renew_at: Timestamp::from_second(to - (to - from) / 3).ok()?, hosts: hosts.collect() })
    }
}

impl Material {
    /// What the Secret should hold: what it has, with anything missing, ageing or lacking one of `hosts` made anew.
    pub fn wanted(data: &SecretData, hosts: &BTreeSet<String>, now: Timestamp) -> anyhow::Result<Self> {
        let stored_ca =
            Pair::read(data, "ca").filter(|ca| ca.facts().is_some_and(|facts| now < facts.renew_at));
        let serving = Pair::read(data, "tls").and_then(|pair| Some((pair.facts()?, pair)));
        if let (Some(ca), Some((facts, serving))) = (&stored_ca, &serving)
            && now < facts.renew_at
            && facts.hosts.is_superset(hosts)
        {
            return Ok(Self { ca: ca.clone(), serving: serving.clone() });
        }
        // Keeping the old names lets replicas that are reached under different ones share the certificate.
        let hosts =
            serving.into_iter().flat_map(|(facts, _)| facts.hosts).chain(hosts.iter().cloned()).collect();
        let ca = stored_ca.map_or_else(|| new_ca(now), Ok)?;
        Ok(Self { serving: new_serving(&ca, hosts, now)?, ca })
    }

    pub fn write(&self, data: &mut SecretData) {
        self.ca.write(data, "ca");
        self.serving.write(data, "tls");
    }
}

fn params(
    name: &str,
    hosts: BTreeSet<String>,
    now: Timestamp,
    lifetime: SignedDuration,
) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(Vec::from_iter(hosts))
        .context("the host name cannot go into a certificate")?;
    let at = |offset: SignedDuration| {
        time::OffsetDateTime::from_unix_timestamp(now.as_second() + offset.as_secs())
    };
    (params.not_before, params.not_after) = (at(-BACKDATE)?, at(lifetime)?);
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

fn new_ca(now: Timestamp) -> anyhow::Result<Pair> {
    let mut params =
        params(&format!("fleetgate-ca@{}", now.as_millisecond()), BTreeSet::new(), now, CA_LIFETIME)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let key = KeyPair::generate()?;
    Ok(Pair { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

fn new_serving(ca: &Pair, hosts: BTreeSet<String>, now: Timestamp) -> anyhow::Result<Pair> {
    let mut params = params("fleetgate", hosts, now, SERVING_LIFETIME)?;
    params.use_authority_key_identifier_extension = true;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let issuer = Issuer::from_ca_cert_pem(&ca.certificate, KeyPair::from_pem(&ca.key)?)?;
    let key = KeyPair::generate()?;
    Ok(Pair { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}
