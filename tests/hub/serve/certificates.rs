//! Certificates that change, and replicas that restart, under steady writes.

use std::sync::Arc;
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustix::process::Signal;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;

use crate::support::abuse::{answer, connect, post, roots, tls_config, while_writing};
use crate::support::{Balancer, Gate, Hub, Scope, World, certificates, free_address, text, wait_until};

/// What a replica serves on a new connection. The published bundle must trust it.
fn served(hub: &Hub, gate: &Gate) -> CertificateDer<'static> {
    let config = Arc::new(tls_config().with_root_certificates(roots(hub)).with_no_client_auth());
    connect(gate, &config).unwrap().conn.peer_certificates().unwrap()[0].clone().into_owned()
}

#[test]
fn a_rolling_restart_a_renewal_and_a_full_ca_rotation_fail_no_request() {
    let (hub, balancer) = (Hub::start(), Balancer::start());
    let spawn = || {
        Gate::spawn(
            &hub,
            Some(&balancer.url()),
            &["--cert-lifetime=24s", "--shutdown-delay=5s", "--lease-duration=1h"],
        )
    };
    let route = |replicas: &[Gate]| {
        balancer.route_to(&Vec::from_iter(replicas.iter().map(|replica| replica.listen.as_str())))
    };
    let mut replicas = vec![spawn(), spawn()];
    replicas.iter().for_each(Gate::wait_until_ready);
    route(&replicas);
    hub.wait_until_consulted();
    let (first_ca, first_served) = (certificates(&Gate::ca_bundle(&hub)), served(&hub, &replicas[0]));

    while_writing(&hub, || {
        for _ in 0..2 {
            replicas.push(spawn());
            replicas[2].wait_until_ready();
            route(&replicas);
            let mut old = replicas.remove(0);
            old.signal(Signal::TERM);
            wait_until(
                "it to turn unready",
                || old.ops("/readyz"),
                |(_, said)| said.contains("shutting down"),
            );
            // A Service goes on sending to a pod for a moment after that.
            std::thread::sleep(Duration::from_secs(1));
            route(&replicas);
            assert!(old.exits_cleanly());
        }
        let holder = || {
            hub.admin
                .send(
                    "GET",
                    "/apis/coordination.k8s.io/v1/namespaces/fleet-gate/leases/fleetgate-leader",
                    None,
                )
                .ok()
        };
        wait_until("the Lease to be handed over, an hour before it would expire", holder, |lease| {
            let holder = text(&lease["spec"]["holderIdentity"]);
            holder.is_empty()
                || replicas.iter().any(|replica| holder.contains(&format!("_{}_", replica.pid())))
        });

        // The API server keeps its connections, so new ones are made here too, all along.
        let probe = || {
            (
                Vec::from_iter(replicas.iter().map(|replica| served(&hub, replica))),
                certificates(&Gate::ca_bundle(&hub)),
            )
        };
        assert_eq!(
            wait_until("the renewal", probe, |(served, _)| !served.contains(&first_served)).1,
            first_ca
        );

        hub.admin.delete(&Gate::secret()).ok();
        let both = wait_until("both CAs to be trusted", probe, |(_, trusted)| trusted.len() == 2).1;
        assert_eq!(both[0], first_ca[0]);
        wait_until("the switch", probe, |(_, trusted)| trusted[..] == [both[1].clone(), both[0].clone()]);
        wait_until("the old CA to be dropped", probe, |(_, trusted)| trusted[..] == both[1..]);
    });
    assert!(
        replicas[0].metric(&["fleetgate_certificate_expiry_timestamp_seconds"])
            > jiff::Timestamp::now().as_second() as f64
    );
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
    let (hub, authority) = (Hub::start(), Authority::new());
    let flag = |name: &str, pem: String| {
        std::fs::write(hub.dir.join(name), pem).unwrap();
        format!("--{name}={}", hub.dir.join(name).display())
    };
    let ((first, first_key), (second, second_key)) = (authority.issue(), authority.issue());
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
        wait_until(
            "the mismatch to be logged",
            || gate.log(),
            |log| log.contains("the key does not belong to the certificate"),
        );
        assert_eq!((&served(&hub, &gate), gate.ops("/readyz").0), (first.der(), 200));
        flag("tls-key", format!("\u{feff}{}", second_key.serialize_pem().replace('\n', "\r\n")));
        wait_until("the new pair", || served(&hub, &gate), |served| served == second.der());
    });
}

#[test]
fn replicas_whose_ca_files_differ_publish_both_and_then_stop_writing() {
    let (hub, url) = (Hub::start(), format!("https://{}", free_address()));
    let replica = |name: &str| {
        let authority = Authority::new();
        let (certificate, key) = authority.issue();
        let files = [
            ("tls-cert", certificate.pem()),
            ("tls-key", key.serialize_pem()),
            ("tls-ca", authority.0.pem()),
        ];
        let flags = files.map(|(flag, pem)| {
            let path = hub.dir.join(format!("{name}-{flag}"));
            std::fs::write(&path, pem).unwrap();
            format!("--{flag}={}", path.display())
        });
        let gate = Gate::spawn(&hub, Some(&url), &flags.each_ref().map(String::as_str));
        gate.wait_until_ready();
        gate
    };
    let replicas = [replica("old"), replica("new")];
    wait_until("both CAs", || certificates(&Gate::ca_bundle(&hub)), |trusted| trusted.len() == 2);
    let settled = hub.admin.get(&Gate::configuration("Validating"));
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(hub.admin.get(&Gate::configuration("Validating")), settled);
    assert_ne!(served(&hub, &replicas[0]), served(&hub, &replicas[1]));
}

#[test]
fn without_the_mutating_configuration_it_stays_ready_and_still_repairs_the_other() {
    let hub = Hub::start();
    let gate = Gate::start(&hub, &[]);
    hub.admin.delete(&Gate::configuration("Mutating")).ok();
    wait_until(
        "the warning",
        || gate.log(),
        |log| log.contains("MutatingWebhookConfiguration does not exist"),
    );
    let wipe = |stored: &mut Value| stored["webhooks"][0]["clientConfig"]["caBundle"] = Value::Null;
    hub.admin.update(&Gate::configuration("Validating"), "", wipe).ok();
    wait_until("the repair", || Gate::ca_bundle(&hub), Value::is_string);
    assert_eq!((gate.ops("/readyz").0, gate.metric(&["fleetgate_ready"])), (200, 1.0));
}

#[test]
fn with_a_client_ca_only_its_certificates_are_served() {
    let (hub, ours, foreign, address) = (Hub::start(), Authority::new(), Authority::new(), free_address());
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
