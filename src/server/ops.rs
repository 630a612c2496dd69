//! The plain-HTTP routes for probes and Prometheus.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use http::{StatusCode, header};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::webhook::connections::Connections;
use crate::webhook::readiness::Readiness;

const MAX_CONNECTIONS: usize = 64;
/// Each connection carries one request.
const DEADLINE: Duration = Duration::from_secs(10);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn serve(listener: TcpListener, readiness: Arc<Readiness>, registry: Registry) {
    let service = TowerToHyperService::new(router(readiness, registry));
    let connections = Connections::up_to(MAX_CONNECTIONS);
    loop {
        let (socket, slot) = connections.accept(&listener).await;
        let service = service.clone();
        tokio::spawn(async move {
            let mut http = auto::Builder::new(TokioExecutor::new()).http1_only();
            http.http1().keep_alive(false).max_buf_size(16 << 10);
            let exchange =
                tokio::time::timeout(DEADLINE, http.serve_connection(TokioIo::new(socket), service));
            slot.displaced().run_until_cancelled(exchange).await;
        });
    }
}

fn router(readiness: Arc<Readiness>, registry: Registry) -> Router {
    let registry = Arc::new(registry);
    let ready = move || async move {
        readiness.check().map(|()| "ok\n").map_err(|faults| (StatusCode::SERVICE_UNAVAILABLE, faults))
    };
    let metrics = move || async move {
        let mut text = String::new();
        encode(&mut text, &registry).or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
        Ok::<_, StatusCode>(([(header::CONTENT_TYPE, OPEN_METRICS)], text))
    };
    Router::new()
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
}
