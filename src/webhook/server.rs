//! The TLS listener and its routes.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{RawQuery, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::{HeaderValue, StatusCode, header};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Admission;
use super::body::{Bodies, Failure};
use super::connections::{Activity, Connections, Slot};
use super::registration::{MUTATE_PATH, VALIDATE_PATH};
use super::review::Request;
use super::service::{CHECK_PATH, Service};
use crate::api::raw_json::parsable;

/// For the handshake and the headers of the first review together.
const FIRST_REQUEST_DEADLINE: Duration = Duration::from_secs(5);
/// Until the next request's headers are in. The API server drops an idle connection after 90 s, and must be first.
const IDLE_DEADLINE: Duration = Duration::from_secs(120);
const MAX_CONNECTIONS: usize = 1024;
const MAX_HEADER_BYTES: usize = 32 << 10;
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);

pub struct Server {
    pub admission: Arc<Admission>,
    pub tls: TlsAcceptor,
    /// From here on each answer closes its connection, so that the API server moves to other replicas.
    pub leaving: CancellationToken,
    /// From here on nothing new is accepted.
    pub closing: CancellationToken,
}

type Shared = Arc<(Server, Bodies, Service)>;
/// What the requests of one connection have in common.
type Link = Arc<(Shared, Slot)>;

impl Server {
    /// Returns once the reviews in flight at closing are answered.
    pub async fn serve(self, listener: TcpListener) {
        let shared: Shared = Arc::new((self, Bodies::default(), Service::default()));
        let router = Router::new()
            .route(VALIDATE_PATH, post(|state, query, body| respond(Hook::Validate, state, query, body)))
            .route(MUTATE_PATH, post(|state, query, body| respond(Hook::Mutate, state, query, body)))
            .route(CHECK_PATH, post(check));
        let (connections, graceful) = (Connections::up_to(MAX_CONNECTIONS), GracefulShutdown::new());
        while let Some((socket, slot)) =
            shared.0.closing.run_until_cancelled(connections.accept(&listener)).await
        {
            tokio::spawn(supervise(Arc::clone(&shared), router.clone(), socket, slot, graceful.watcher()));
        }
        drop(listener);
        let _ = timeout(DRAIN_DEADLINE, graceful.shutdown()).await;
    }
}

/// Ends a connection that overstays. It is a task apart, so that no request pays for polling its timers.
async fn supervise(shared: Shared, router: Router<Link>, socket: TcpStream, slot: Slot, graceful: Watcher) {
    let link = Arc::new((shared, slot));
    let (metrics, slot) = (&link.0.0.admission.metrics, &link.1);
    let _counted = metrics.count_connection();
    let conversation =
        AbortOnDropHandle::new(tokio::spawn(converse(Arc::clone(&link), router, socket, graceful)));
    let left_unused = async {
        sleep(FIRST_REQUEST_DEADLINE).await;
        if !slot.is_unused() {
            std::future::pending().await
        }
    };
    let left_idle = async {
        while let Some(rest) = IDLE_DEADLINE.checked_sub(slot.idle_for()) {
            sleep(rest).await;
        }
    };
    tokio::select! {
        _ = conversation => {}
        () = left_idle => {}
        () = left_unused => metrics.count_refusal("unused"),
        () = slot.displaced.cancelled() => metrics.count_refusal("displaced"),
    }
}

async fn converse(link: Link, router: Router<Link>, socket: TcpStream, graceful: Watcher) {
    let server = &link.0.0;
    let _ = socket.set_nodelay(true);
    let Ok(stream) = server.tls.accept(socket).await else {
        return server.admission.metrics.count_refusal("handshake");
    };
    let mut http = auto::Builder::new(TokioExecutor::new()).http1_only();
    http.http1().header_read_timeout(None).max_buf_size(MAX_HEADER_BYTES);
    let service = TowerToHyperService::new(router.with_state(link));
    let _ = graceful.watch(http.serve_connection(TokioIo::new(stream), service)).await;
}

#[derive(Clone, Copy)]
enum Hook {
    Validate,
    Mutate,
}

async fn respond(hook: Hook, State(link): State<Link>, RawQuery(query): RawQuery, body: Body) -> Response {
    let ((server, bodies, _), slot) = (&*link.0, &link.1);
    let deadline = Instant::now() + time_allowed(query.as_deref());
    slot.set(Activity::Receiving);
    let outcome = match bodies.read(body).await {
        Ok(received) => {
            slot.set(Activity::Judging);
            let mut review = pin!(review(hook, &server.admission, &received.bytes, deadline));
            let answer = if received.is_large() {
                // There may be no more async threads than large reviews, and the small ones must not wait for them.
                poll_fn(|context| block_in_place(|| review.as_mut().poll(context))).await
            } else {
                review.await
            };
            answer.map_err(|fault| (StatusCode::BAD_REQUEST, "malformed", fault))
        }
        Err(refusal) => Err(refusal.into()),
    };
    answer(server, slot, outcome)
}

async fn check(State(link): State<Link>, body: Body) -> Response {
    let ((server, _, service), slot) = (&*link.0, &link.1);
    slot.set(Activity::Receiving);
    answer(server, slot, service.check(body, &server.admission.settings).await)
}

fn answer(server: &Server, slot: &Slot, outcome: Result<Vec<u8>, Failure>) -> Response {
    slot.set(Activity::Idle);
    let closes = outcome.is_err() || server.leaving.is_cancelled();
    let mut response = match outcome {
        Ok(json) => {
            ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], json).into_response()
        }
        Err((code, label, explanation)) => {
            server.admission.metrics.count_refusal(label);
            (code, explanation).into_response()
        }
    };
    response.headers_mut().extend(closes.then_some((header::CONNECTION, HeaderValue::from_static("close"))));
    response
}

async fn review(
    hook: Hook,
    admission: &Admission,
    body: &[u8],
    deadline: Instant,
) -> Result<Vec<u8>, String> {
    let began = Instant::now();
    let body = parsable(body);
    let request = Request::parse(&body)?;
    let (label, response) = match hook {
        Hook::Validate => ("validate", admission.validate(&request, deadline).await),
        Hook::Mutate => ("mutate", admission.mutate(&request, deadline).await),
    };
    admission.metrics.time_review(label, began.elapsed());
    Ok(response.into_review())
}

/// The API server says how long it will wait (`?timeout=10s`). A fifth is kept for the answer to reach it.
fn time_allowed(query: Option<&str>) -> Duration {
    let stated = query.and_then(|query| query.strip_prefix("timeout=")?.strip_suffix('s')?.parse().ok());
    Duration::from_secs(stated.unwrap_or(10).clamp(1, 10)) * 4 / 5
}
