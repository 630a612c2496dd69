//! The operator's file, and what `doctor` and `check` say of it.

use std::process::Command;
use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::admission::assert_says;
use crate::support::{
    CREDENTIAL, FLEETGATE, Gate, Monitored, Printed, eventually, free_address, stated_endpoints,
};

#[test]
fn a_faulty_file_is_one_error_at_start_and_check_warns_of_what_a_file_lacks() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("endpoints.yaml");
    let run = |arguments: &[&str]| {
        Printed::of(Command::new(FLEETGATE).args(arguments).arg("--endpoints").arg(&file))
    };
    std::fs::write(&file, format!("sinks:\n  chat: https://example.com/{CREDENTIAL}\n")).unwrap();
    let refused = run(&["serve"]);
    assert_says(&refused.err, &["endpoints.yaml cannot be used: sinks.chat: invalid type"]);
    assert!(refused.code == Some(2) && !refused.err.contains(CREDENTIAL), "{refused:?}");

    std::fs::write(
        &file,
        "\u{feff}sources:\r\n  metrics:\r\n    url: http://127.0.0.1:1\r\n    tokenFile: absent\r\n",
    )
    .unwrap();
    let report =
        run(&["check", concat!(env!("CARGO_MANIFEST_DIR"), "/examples/checks.yaml"), "--loops=staged"]).ok();
    assert_says(&report, &[r#"has no sink "terminal""#, "1 warning"]);
}

/// Answers each connection with a TLS handshake, under a certificate that is its own CA. Returns that in PEM.
fn serve_tls(address: &str) -> String {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
    #[expect(deprecated, reason = "ring is the one provider that is built")]
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![issued.cert.der().clone()], key.into()).unwrap());
    let listener = std::net::TcpListener::bind(address).unwrap();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream =
                rustls::StreamOwned::new(rustls::ServerConnection::new(Arc::clone(&config)).unwrap(), socket);
            if std::io::Read::read(&mut stream, &mut [0; 4096]).is_ok() {
                let _ = std::io::Write::write_all(
                    &mut stream,
                    b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n",
                );
            }
        }
    });
    issued.cert.pem()
}

#[test]
fn doctor_says_which_endpoints_work_and_the_last_good_file_stays() {
    let monitored = Monitored::shared();
    let hub = Hub::borrowed();
    let secure = free_address();
    let file = hub.dir.join("doctor-endpoints.yaml");
    std::fs::write(hub.dir.join("sink-ca.pem"), serve_tls(&secure)).unwrap();
    let secure = format!("https://{secure}/{CREDENTIAL}");
    let endpoints = json!({
        "sources": {
            "metrics": {"url": monitored.prometheus},
            "closed": {"url": format!("http://{}/{CREDENTIAL}", free_address())},
            "keyless": {"url": monitored.prometheus, "tokenFile": "absent"},
        },
        "sinks": {
            "trusted": {"format": "slack", "url": secure, "caFile": "sink-ca.pem"},
            "stranger": {"format": "slack", "url": secure},
        },
    });
    std::fs::write(&file, endpoints.to_string()).unwrap();
    let gate = Gate::start(&hub, &["--lease-duration=7s", "--endpoints", file.to_str().unwrap()]);
    eventually("probes", || {
        let stated = stated_endpoints(&hub);
        (stated.is_object() && !stated.to_string().contains("Untried")).then_some(()).ok_or(stated)
    });
    std::fs::write(&file, format!("sinks: [{secure}")).unwrap();
    wait_until("the fault", || stated_endpoints(&hub), |stated| stated["isFileFaulty"] == true);

    let report = Printed::of(&mut hub.command(&["doctor", "-n", "default", "-o", "json"]));
    let report: Value = serde_json::from_str(&report.out).unwrap();
    let section =
        crate::support::items(&report["checks"]).iter().find(|it| it["check"] == "endpoints").unwrap();
    assert_eq!(section["notes"], json!(["source metrics is usable", "sink trusted is usable"]));
    let findings = crate::support::items(&section["findings"]).iter();
    let found: Vec<_> =
        findings.map(|it| format!("{}: {}", text(&it["object"]), text(&it["message"]))).collect();
    assert_says(
        &found.join("\n"),
        &[
            "the endpoints file: it has a fault, so the last good one is in use",
            "source closed: it cannot be reached",
            "source keyless: it has a tokenFile that cannot be read",
            "sink stranger: it has a certificate that is not trusted",
        ],
    );
    assert_eq!(gate.metric(&["fleetgate_endpoint_up"]), 2.0);
    assert_says(&gate.log(), &["keeping the last good endpoints file"]);
    assert!(!format!("{}{report}", gate.log()).contains(CREDENTIAL));
}
