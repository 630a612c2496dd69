//! The TLS listener and its two routes.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{RawQuery, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::{StatusCode, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::Admission;
use super::registration::{MUTATE_PATH, VALIDATE_PATH};
use super::review::Request;

/// The API server takes writes of 3 MiB, and the review of an update carries two objects.
const MOST_BODY_BYTES: usize = 8 << 20;
const READ_DEADLINE: Duration = Duration::from_secs(10);
/// Longer than the 90 s for which the API server keeps an idle connection, so that it closes first.
const IDLE_DEADLINE: Duration = Duration::from_secs(120);
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);

/// Serves until `shutdown`, then finishes the reviews in flight.
pub async fn serve(
    listener: TcpListener,
    tls: TlsAcceptor,
    admission: Arc<Admission>,
    shutdown: CancellationToken,
) {
    let router = Router::new()
        .route(VALIDATE_PATH, post(|state, query, body| review(Hook::Validate, state, query, body)))
        .route(MUTATE_PATH, post(|state, query, body| review(Hook::Mutate, state, query, body)))
        .with_state(admission);
    let connections = GracefulShutdown::new();
    while let Some(accepted) = shutdown.run_until_cancelled(listener.accept()).await {
        let Ok((socket, _)) =
            accepted.inspect_err(|error| tracing::warn!(%error, "cannot accept a connection"))
        else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (tls, service, watcher) =
            (tls.clone(), TowerToHyperService::new(router.clone()), connections.watcher());
        tokio::spawn(async move {
            let _ = socket.set_nodelay(true);
            let Ok(Ok(stream)) = timeout(READ_DEADLINE, tls.accept(socket)).await else { return };
            let mut http = auto::Builder::new(TokioExecutor::new()).http1_only();
            http.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_DEADLINE);
            let _ = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await;
        });
    }
    drop(listener);
    let _ = timeout(DRAIN_DEADLINE, connections.shutdown()).await;
}

#[derive(Clone, Copy)]
enum Hook {
    Validate,
    Mutate,
}

async fn review(
    hook: Hook,
    State(admission): State<Arc<Admission>>,
    RawQuery(query): RawQuery,
    body: Body,
) -> Response {
    let began = Instant::now();
    let body = match read(body).await {
        Ok(body) => body,
        Err(refusal) => return refusal.into_response(),
    };
    let request = match Request::parse(&body) {
        Ok(request) => request,
        Err(fault) => return (StatusCode::BAD_REQUEST, fault).into_response(),
    };
    let deadline = began + time_allowed(query.as_deref());
    let (label, response) = match hook {
        Hook::Validate => ("validate", admission.validate(&request, deadline).await),
        Hook::Mutate => ("mutate", admission.mutate(&request, deadline).await),
    };
    admission.metrics.time_review(label, began.elapsed());
    ([(header::CONTENT_TYPE, "application/json")], response.into_review()).into_response()
}

async fn read(body: Body) -> Result<Bytes, (StatusCode, &'static str)> {
    match timeout(READ_DEADLINE, Limited::new(body, MOST_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            Err((StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 8 MiB"))
        }
        Ok(Err(_)) => Err((StatusCode::BAD_REQUEST, "the body ended early")),
        Err(_) => Err((StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time")),
    }
}

/// The API server says how long it will wait (`?timeout=10s`). A fifth is kept for the answer to reach it.
fn time_allowed(query: Option<&str>) -> Duration {
    let stated = query.and_then(|query| query.strip_prefix("timeout=")?.strip_suffix('s')?.parse().ok());
    Duration::from_secs(stated.unwrap_or(10).clamp(1, 10)) * 4 / 5
}
