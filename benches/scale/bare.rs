//! The floor: an axum and rustls server that parses a review into types, allows it, and does nothing else.
#![expect(dead_code, reason = "the fields are parsed for the cost of it")]

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Bytes;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use serde::Deserialize;

pub const ROLE: &str = "bare-server";

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    operation: String,
    user_info: User,
    object: Placement,
}

#[derive(Deserialize)]
struct User {
    username: String,
    groups: Vec<String>,
}

#[derive(Deserialize)]
struct Placement {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    resource_selectors: Vec<BTreeMap<String, String>>,
}

async fn allow(body: Bytes) -> impl axum::response::IntoResponse {
    let uid = serde_json::from_slice::<Review>(&body).unwrap().request.uid;
    let answer = format!(
        r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"{uid}","allowed":true}}}}"#
    );
    ([("content-type", "application/json")], answer)
}

#[tokio::main]
pub async fn serve(address: &str) {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let certificate =
        rcgen::CertificateParams::new(["localhost".to_owned()]).unwrap().self_signed(&key).unwrap();
    #[expect(deprecated, reason = "ring is the provider that fleetgate is built with")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap())
        .unwrap();
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let listener = tokio::net::TcpListener::bind(address).await.unwrap();
    let service =
        TowerToHyperService::new(axum::Router::new().route("/validate", axum::routing::post(allow)));
    while let Ok((socket, _)) = listener.accept().await {
        let tls = tls.clone();
        let service = service.clone();
        tokio::spawn(async move {
            socket.set_nodelay(true).unwrap();
            if let Ok(stream) = tls.accept(socket).await {
                let _ = auto::Builder::new(TokioExecutor::new())
                    .http1_only()
                    .serve_connection(TokioIo::new(stream), service)
                    .await;
            }
        });
    }
}
