//! The plain-HTTP routes for probes and Prometheus.

use std::sync::Arc;

use axum::Router;
use axum::response::IntoResponse;
use axum::routing::get;
use http::{StatusCode, header};
use prometheus_client::registry::Registry;

use crate::webhook::readiness::Readiness;

pub fn router(readiness: Arc<Readiness>, registry: Registry) -> Router {
    let registry = Arc::new(registry);
    let ready = move || async move {
        match readiness.check() {
            Ok(()) => "ok\n".into_response(),
            Err(faults) => (StatusCode::SERVICE_UNAVAILABLE, faults).into_response(),
        }
    };
    let metrics = move || async move {
        let mut text = String::new();
        match prometheus_client::encoding::text::encode(&mut text, &registry) {
            Ok(()) => {
                ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
                    .into_response()
            }
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    };
    Router::new()
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
}
