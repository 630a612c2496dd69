//! A load generator like wrk: one thread, prepared bytes, and connections that stay open.
//!
//! It shares its cores with the servers that it measures, so whatever more it did would be added to their cost.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, Error, SignatureScheme};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::support::abuse::tls_config;

/// Posts one review `count` times to a webhook on loopback, and returns how long each took to be allowed.
#[tokio::main(flavor = "current_thread")]
pub async fn allowed(
    address: &str,
    path: &str,
    review: &str,
    count: usize,
    connections: usize,
) -> Vec<Duration> {
    let request = format!(
        "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{review}",
        review.len()
    );
    let config = tls_config().dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate));
    let tls = TlsConnector::from(Arc::new(config.with_no_client_auth()));
    let left = Cell::new(count);
    let converse = async |_| {
        let socket = TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let mut stream = tls.connect("localhost".try_into().unwrap(), socket).await.unwrap();
        let mut latencies = Vec::new();
        let mut text = Vec::new();
        while let Some(rest) = left.get().checked_sub(1) {
            left.set(rest);
            let began = Instant::now();
            stream.write_all(request.as_bytes()).await.unwrap();
            let answer = read_answer(&mut stream, &mut text).await;
            assert!(answer.contains(r#""allowed":true"#), "{answer}");
            latencies.push(began.elapsed());
        }
        latencies
    };
    join_all((0..connections).map(converse)).await.concat()
}

async fn read_answer<'t>(stream: &mut TlsStream<TcpStream>, text: &'t mut Vec<u8>) -> &'t str {
    let mut length = 0;
    loop {
        text.clear();
        if stream.read_until(b'\n', text).await.unwrap() <= 2 {
            break;
        }
        text.make_ascii_lowercase();
        if let Some(value) = text.strip_prefix(b"content-length:") {
            length = str::from_utf8(value).unwrap().trim().parse().unwrap();
        }
    }
    text.resize(length, 0);
    stream.read_exact(text).await.unwrap();
    str::from_utf8(text).unwrap()
}

/// Each of the servers makes up its own.
#[derive(Debug)]
struct AnyCertificate;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        tls_config().crypto_provider().signature_verification_algorithms.supported_schemes()
    }
}
