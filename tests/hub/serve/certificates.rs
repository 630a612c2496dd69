//! Certificates from files, the published bundle, and clients' certificates.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;

use crate::support::abuse::{answer, connect, post, roots, tls_config, while_writing};
use crate::support::{Gate, Hub, Scope, World, certificates, free_address, text, wait_until};

/// What a replica serves on a new connection. The published bundle must trust it.
pub fn served(hub: &Hub, gate: &Gate) -> CertificateDer<'static> {
    let config = Arc::new(tls_config().with_root_certificates(roots(hub)).with_no_client_auth());
    connect(gate, &config).unwrap().conn.peer_certificates().unwrap()[0].clone().into_owned()
}

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, format!("test CA {}", fastrand::u32(..)));
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        (CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &self.0).unwrap(), key)
    }
}

#[test]
fn certificate_files_are_reloaded_and_the_last_good_pair_is_kept() {
    let hub = Hub::borrowed();
    let authority = Authority::new();
    let flag = |name: &str, pem: String| {
        std::fs::write(hub.dir.join(name), pem).unwrap();
        format!("--{name}={}", hub.dir.join(name).display())
    };
    let (first, first_key) = authority.issue();
    let (second, second_key) = authority.issue();
    // As an editor on Windows saves it, and with a key that must not be published.
    let careless_ca =
        format!("\u{feff}{}{}", authority.0.pem(), authority.0.key().serialize_pem()).replace('\n', "\r\n");
    let flags = [
        flag("tls-cert", first.pem()),
        flag("tls-key", first_key.serialize_pem()),
        flag("tls-ca", careless_ca),
    ];
    let gate = Gate::start(&hub, &flags.each_ref().map(String::as_str));
    assert_eq!(hub.admin.get(&Gate::secret()), Value::Null);
    assert!(text(&Gate::ca_bundle(&hub)).len() < authority.0.pem().len() * 3 / 2);

    while_writing(&hub, || {
        flag("tls-cert", second.pem());
        gate.wait_until_logged(&["the key does not belong to the certificate"]);
        assert_eq!((&served(&hub, &gate), gate.ops("/readyz").0), (first.der(), 200));
        flag("tls-key", format!("\u{feff}{}", second_key.serialize_pem().replace('\n', "\r\n")));
        wait_until("the new pair", || served(&hub, &gate), |served| served == second.der());
    });
}

#[test]
fn replicas_whose_ca_files_differ_publish_both_and_then_stop_writing() {
    let hub = Hub::borrowed();
    let url = format!("https://{}", free_address());
    let authorities = [Authority::new(), Authority::new()];
    let write_files = |at: usize| {
        let (certificate, key) = authorities[at].issue();
        let files = [
            ("tls-cert", certificate.pem()),
            ("tls-key", key.serialize_pem()),
            ("tls-ca", authorities[at].0.pem()),
        ];
        let flags = files.map(|(flag, pem)| {
            let draft = hub.dir.join("draft");
            let path = hub.dir.join(format!("{at}-{flag}"));
            std::fs::write(&draft, pem).unwrap();
            std::fs::rename(&draft, &path).unwrap();
            format!("--{flag}={}", path.display())
        });
        (certificate, flags)
    };
    let replicas = [0, 1].map(|at| {
        let (_, flags) = write_files(at);
        let gate = Gate::spawn(&hub, Some(&url), &flags.each_ref().map(String::as_str));
        gate.wait_until_ready();
        gate
    });
    wait_until("both CAs", || certificates(&Gate::ca_bundle(&hub)), |trusted| trusted.len() == 2);
    let settled = hub.admin.get(&Gate::configuration("Validating"));
    // A replica checks the bundle after each reading of its files, so between two of them it has done so.
    for _ in 0..2 {
        for (replica, (certificate, _)) in replicas.iter().zip([0, 1].map(write_files)) {
            wait_until("the new pair", || served(&hub, replica), |served| served == certificate.der());
        }
    }
    assert_eq!(hub.admin.get(&Gate::configuration("Validating")), settled);
    assert_ne!(served(&hub, &replicas[0]), served(&hub, &replicas[1]));
}

#[test]
fn without_the_mutating_configuration_it_stays_ready_and_still_repairs_the_other() {
    let hub = Hub::borrowed();
    let gate = Gate::start(&hub, &[]);
    hub.admin.delete(&Gate::configuration("Mutating")).ok();
    gate.wait_until_logged(&["MutatingWebhookConfiguration does not exist"]);
    let wipe = |stored: &mut Value| stored["webhooks"][0]["clientConfig"]["caBundle"] = Value::Null;
    hub.admin.update(&Gate::configuration("Validating"), "", wipe).ok();
    wait_until("the repair", || Gate::ca_bundle(&hub), Value::is_string);
    assert_eq!((gate.ops("/readyz").0, gate.metric(&["fleetgate_ready"])), (200, 1.0));
}

#[test]
fn with_a_client_ca_only_its_certificates_are_served() {
    let hub = Hub::borrowed();
    let ours = Authority::new();
    let foreign = Authority::new();
    let address = free_address();
    let path = hub.dir.join("client-ca.crt");
    std::fs::write(&path, ours.0.pem()).unwrap();
    let arguments =
        ["serve", "--client-ca", path.to_str().unwrap(), "--register-url", &format!("https://{address}")];
    let gate = Gate::run(&hub.dir.join("fleetgate.kubeconfig"), address.clone(), &arguments);
    gate.wait_until_ready();
    let answer_to = |authority: &Authority| {
        let (certificate, key) = authority.issue();
        let config = tls_config().with_root_certificates(roots(&hub));
        let config = config.with_client_auth_cert(
            vec![certificate.der().clone()],
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        );
        let mut connection = connect(&gate, &Arc::new(config.unwrap())).unwrap();
        post(&mut connection, 2, b"{}");
        answer(connection)
    };
    assert_eq!([answer_to(&ours), answer_to(&foreign)], ["400", ""]);
    // This API server has been given no certificate.
    let world = World::empty(&hub, Scope::Cluster, "anonymous");
    wait_until(
        "the registration",
        || world.alice.dry_run().create(&world.placement()),
        |reply| !reply.is_ok(),
    )
    .unreachable();
}
