//! The self-managed CA and serving certificate, as stored in the Secret, and when to replace them. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use super::pair::Pair;

const CA_OUTLIVES: i32 = 10;
/// Allows for an API server whose clock is behind ours.
const BACKDATE: SignedDuration = SignedDuration::from_hours(1);
const MAX_OVERLAP: SignedDuration = SignedDuration::from_mins(10);
const PREVIOUS_CA: &str = "previous-ca.crt";

pub type SecretData = BTreeMap<String, ByteString>;

/// What a self-managed certificate is issued for.
#[derive(Clone)]
pub struct Terms {
    /// The names that the API server may know fleetgate by.
    pub hosts: BTreeSet<String>,
    /// Of a serving certificate. Each certificate is replaced when a third of its lifetime is left.
    pub lifetime: SignedDuration,
}

impl Terms {
    /// How long each step of a rotation is given to reach every API server and replica.
    pub fn overlap(&self) -> SignedDuration {
        (self.lifetime / 5).min(MAX_OVERLAP)
    }
}

#[derive(Clone)]
pub struct Material {
    ca: Pair,
    pub serving: Pair,
    rotation: Option<Rotation>,
}

#[derive(Clone)]
enum Rotation {
    /// This CA is trusted too, and will sign next.
    TrustBoth(Pair),
    /// The new CA signs. This certificate, the old one's, is trusted until no replica serves what it signed.
    Switched(String),
}

impl Material {
    /// What the Secret holds, with whatever is missing or broken in it made anew. `None` without a usable CA.
    pub fn read(data: &SecretData, terms: &Terms, now: Timestamp) -> Option<Self> {
        let text = |name: &str| String::from_utf8(data.get(name)?.0.clone()).ok();
        let pair = |name: &str| {
            let pair = Pair::new(text(&format!("{name}.crt"))?, text(&format!("{name}.key"))?).ok()?;
            (now < pair.expires).then_some(pair)
        };
        let ca = pair("ca")?;
        let serving = pair("tls").or_else(|| new_serving(&ca, terms.hosts.clone(), terms, now).ok())?;
        let rotation =
            pair("next-ca").map(Rotation::TrustBoth).or_else(|| text(PREVIOUS_CA).map(Rotation::Switched));
        Some(Self { ca, serving, rotation })
    }

    pub fn new(terms: &Terms, now: Timestamp) -> anyhow::Result<Self> {
        let ca = new_ca(terms, now)?;
        let serving = new_serving(&ca, terms.hosts.clone(), terms, now)?;
        Ok(Self { ca, serving, rotation: None })
    }

    pub fn write(&self, data: &mut SecretData) {
        data.retain(|name, _| !name.starts_with("next-ca.") && name != PREVIOUS_CA);
        let mut put = |name, pem: &str| _ = data.insert(name, ByteString(pem.into()));
        let mut pairs = vec![("ca", &self.ca), ("tls", &self.serving)];
        match &self.rotation {
            None => {}
            Some(Rotation::TrustBoth(next)) => pairs.push(("next-ca", next)),
            Some(Rotation::Switched(previous)) => put(PREVIOUS_CA.into(), previous),
        }
        for (name, pair) in pairs {
            put(format!("{name}.crt"), &pair.certificate);
            put(format!("{name}.key"), &pair.key);
        }
    }

    /// What the API server is to trust. It differs from one step of a rotation to the next.
    pub fn bundle(&self) -> String {
        let other = match &self.rotation {
            None => "",
            Some(Rotation::TrustBoth(next)) => &next.certificate,
            Some(Rotation::Switched(previous)) => previous,
        };
        format!("{}{other}", self.ca.certificate)
    }

    /// Begins a rotation to a key that has never been stored, in place of any that is under way.
    pub fn retire_ca(&mut self, terms: &Terms, now: Timestamp) -> anyhow::Result<()> {
        self.rotation = Some(Rotation::TrustBoth(new_ca(terms, now)?));
        Ok(())
    }

    /// Takes the step that is due. `has_settled` says that the bundle has been published for a whole overlap.
    pub fn advance(&mut self, has_settled: bool, terms: &Terms, now: Timestamp) -> anyhow::Result<()> {
        let is_ageing =
            |pair: &Pair, lifetime: SignedDuration| pair.expires.duration_since(now) < lifetime / 3;
        let mut renews =
            is_ageing(&self.serving, terms.lifetime) || !self.serving.hosts.is_superset(&terms.hosts);
        match self.rotation.clone() {
            None if is_ageing(&self.ca, terms.lifetime * CA_OUTLIVES) => self.retire_ca(terms, now)?,
            Some(Rotation::TrustBoth(next)) if has_settled => {
                self.rotation = Some(Rotation::Switched(std::mem::replace(&mut self.ca, next).certificate));
                renews = true;
            }
            Some(Rotation::Switched(_)) if has_settled => self.rotation = None,
            _ => {}
        }
        if renews {
            // The old names stay, because replicas that go by different names share the certificate.
            self.serving = new_serving(&self.ca, &self.serving.hosts | &terms.hosts, terms, now)?;
        }
        Ok(())
    }
}

fn params(
    name: &str,
    hosts: Vec<String>,
    now: Timestamp,
    lifetime: SignedDuration,
) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts).context("the host name cannot go into a certificate")?;
    let now = time::OffsetDateTime::from_unix_timestamp(now.as_second())?;
    params.not_before = now - BACKDATE.unsigned_abs();
    params.not_after = now + lifetime.unsigned_abs();
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

/// rcgen's default, P-384, makes each handshake cost both sides milliseconds.
pub fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn new_ca(terms: &Terms, now: Timestamp) -> anyhow::Result<Pair> {
    let name = format!("fleetgate-ca@{}", now.as_millisecond());
    let mut params = params(&name, Vec::new(), now, terms.lifetime * CA_OUTLIVES)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let key = new_key()?;
    Pair::new(params.self_signed(&key)?.pem(), key.serialize_pem())
}

fn new_serving(ca: &Pair, hosts: BTreeSet<String>, terms: &Terms, now: Timestamp) -> anyhow::Result<Pair> {
    let mut params = params("fleetgate", hosts.into_iter().collect::<Vec<_>>(), now, terms.lifetime)?;
    params.use_authority_key_identifier_extension = true;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let issuer = Issuer::from_ca_cert_pem(&ca.certificate, KeyPair::from_pem(&ca.key)?)?;
    let key = new_key()?;
    Pair::new(params.signed_by(&key, &issuer)?.pem(), key.serialize_pem())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, UnixTime};

    use super::*;

    const DAY: SignedDuration = SignedDuration::from_hours(24);
    const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn terms(host: &str) -> Terms {
        Terms { hosts: [host.to_owned()].into(), lifetime: DAY * 30 }
    }

    fn is_trusted(serving: &Material, by: &Material, host: &'static str, now: Timestamp) -> bool {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(by.bundle().as_bytes()).map(Result::unwrap),
        );
        let verifier = WebPkiServerVerifier::builder_with_provider(
            roots.into(),
            Arc::new(crate::hub::crypto_provider()),
        )
        .build()
        .unwrap();
        let now = UnixTime::since_unix_epoch(now.as_duration().unsigned_abs());
        verifier
            .verify_server_cert(&serving.serving.signer.cert[0], &[], &host.try_into().unwrap(), &[], now)
            .is_ok()
    }

    fn through_the_secret(
        material: &Material,
        data: &mut SecretData,
        terms: &Terms,
        now: Timestamp,
    ) -> Material {
        material.write(data);
        Material::read(data, terms, now).unwrap()
    }

    #[test]
    fn over_two_rotations_a_replica_or_an_api_server_that_is_one_step_behind_still_connects() {
        let terms = terms("a.example");
        let mut data = SecretData::new();
        let first = Material::new(&terms, START).unwrap();
        let mut material = first.clone();
        let mut rotations = 0;
        for day in 1..450 {
            let before = material.clone();
            let now = START + DAY * day;
            material.advance(day % 3 == 0, &terms, now).unwrap();
            material = through_the_secret(&material, &mut data, &terms, now);
            for (serving, by) in [(&material, &material), (&material, &before), (&before, &material)] {
                assert!(is_trusted(serving, by, "a.example", now), "day {day}");
            }
            let has_switched = material.ca.certificate != before.ca.certificate;
            assert!(!has_switched || day % 3 == 0, "it switched before the bundle had settled");
            rotations += i32::from(has_switched);
        }
        assert_eq!((rotations, material.bundle().contains(&first.bundle())), (2, false));
        assert_eq!(data.keys().collect::<Vec<_>>(), ["ca.crt", "ca.key", "tls.crt", "tls.key"]);
    }

    #[test]
    fn retiring_the_ca_at_any_step_of_a_rotation_leaves_none_of_the_stored_keys_in_use() {
        let terms = terms("a.example");
        for steps in 0..3 {
            let mut material = Material::new(&terms, START).unwrap();
            let mut leaked = SecretData::new();
            material.retire_ca(&terms, START).unwrap();
            for _ in 0..steps {
                material.advance(true, &terms, START).unwrap();
            }
            material.write(&mut leaked);
            material.retire_ca(&terms, START).unwrap();
            for _ in 0..2 {
                material.advance(true, &terms, START).unwrap();
            }
            let mut stored = SecretData::new();
            material.write(&mut stored);
            assert!(stored.values().all(|new| leaked.values().all(|old| old != new)), "after {steps} steps");
        }
    }

    #[test]
    fn a_new_host_or_a_broken_serving_key_is_mended_under_the_same_ca() {
        let first = Material::new(&terms("a.example"), START).unwrap();
        let mut data = SecretData::new();
        let mut wider = first.clone();
        wider.advance(false, &terms("::1"), START).unwrap();
        assert!(is_trusted(&wider, &first, "a.example", START) && is_trusted(&wider, &first, "::1", START));

        first.write(&mut data);
        data.insert("tls.key".into(), data["ca.key"].clone());
        let mended = Material::read(&data, &terms("a.example"), START).unwrap();
        assert!(mended.serving.key != first.ca.key && is_trusted(&mended, &first, "a.example", START));
        assert!(Material::read(&data, &terms("a.example"), START + DAY * 301).is_none());
    }
}
