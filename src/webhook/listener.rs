//! The TLS listener and its routes.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Method, StatusCode, header};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};

use tokio::net::{TcpListener, TcpStream};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Admission;
use super::body::{Bodies, Refusal};
use super::connections::{Activity, Connections, Slot};
use super::registration::{MUTATE_PATH, VALIDATE_PATH};
use super::review::Request;
use super::service::{CHECK_PATH, Service};
use crate::api::decoding::parsable;

/// For the handshake and the headers of the first review together.
const FIRST_REQUEST_DEADLINE: Duration = Duration::from_secs(5);
/// Longer than the 90 s after which the API server drops an idle connection, so that it closes first.
const IDLE_DEADLINE: Duration = Duration::from_secs(120);
const MAX_CONNECTIONS: usize = 1024;
/// For all large reviews together.
const BODY_BYTES: usize = 48 << 20;
const MAX_HEADER_BYTES: usize = 32 << 10;
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);

pub struct Listener {
    pub admission: Arc<Admission>,
    pub tls: TlsAcceptor,
    /// From here on each answer closes its connection, so that the API server moves to other replicas.
    pub leaving: CancellationToken,
    /// From here on nothing new is accepted.
    pub closing: CancellationToken,
}

/// What the requests of one connection have in common. All connections share all of it but the slot.
struct Connection {
    listener: Arc<Listener>,
    bodies: Arc<Bodies>,
    service: Arc<Service>,
    slot: Slot,
}

type Link = Arc<Connection>;
type Response = http::Response<Full<Bytes>>;

impl Listener {
    /// Returns once the reviews in flight at closing are answered.
    pub async fn serve(self, port: TcpListener) {
        let bodies = Arc::new(Bodies::sharing(BODY_BYTES));
        let service = Arc::new(Service::default());
        let closing = self.closing.clone();
        let listener = Arc::new(self);

        let connections = Connections::up_to(MAX_CONNECTIONS);
        let graceful = GracefulShutdown::new();
        while let Some((socket, slot)) = closing.run_until_cancelled(connections.accept(&port)).await {
            let listener = listener.clone();
            let bodies = bodies.clone();
            let service = service.clone();
            let link = Arc::new(Connection { listener, bodies, service, slot });
            tokio::spawn(supervise(link, socket, graceful.watcher()));
        }
        drop(port);
        let _ = timeout(DRAIN_DEADLINE, graceful.shutdown()).await;
    }
}

/// Ends a connection that overstays. It is a task apart, so that no request pays for polling its timers.
async fn supervise(link: Link, socket: TcpStream, graceful: Watcher) {
    let metrics = &link.listener.admission.metrics;
    let slot = &link.slot;
    metrics.connections.inc();
    let conversation =
        AbortOnDropHandle::new(tokio::spawn(serve_connection(Arc::clone(&link), socket, graceful)));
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
        () = slot.displaced().cancelled() => metrics.count_refusal("displaced"),
    }
    metrics.connections.dec();
}

async fn serve_connection(link: Link, socket: TcpStream, graceful: Watcher) {
    let _ = socket.set_nodelay(true);
    let Ok(stream) = link.listener.tls.accept(socket).await else {
        return link.listener.admission.metrics.count_refusal("handshake");
    };
    let mut http = auto::Builder::new(TokioExecutor::new()).http1_only();
    http.http1().header_read_timeout(None).max_buf_size(MAX_HEADER_BYTES);
    let service = service_fn(move |request| {
        let link = Arc::clone(&link);
        async move { Ok::<_, Infallible>(route(&link, request).await) }
    });
    let _ = graceful.watch(http.serve_connection(TokioIo::new(stream), service)).await;
}

#[derive(Clone, Copy)]
enum Hook {
    Validate,
    Mutate,
}

async fn route(link: &Connection, request: http::Request<Incoming>) -> Response {
    let (head, body) = request.into_parts();
    let hook = match head.uri.path() {
        VALIDATE_PATH => Some(Hook::Validate),
        MUTATE_PATH => Some(Hook::Mutate),
        CHECK_PATH => None,
        _ => return bare_status(StatusCode::NOT_FOUND),
    };
    if head.method != Method::POST {
        let mut response = bare_status(StatusCode::METHOD_NOT_ALLOWED);
        response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("POST"));
        return response;
    }
    match hook {
        Some(hook) => respond(hook, link, head.uri.query(), body).await,
        None => Box::pin(check(link, body)).await,
    }
}

fn bare_status(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

async fn respond(hook: Hook, link: &Connection, query: Option<&str>, body: Incoming) -> Response {
    let deadline = Instant::now() + time_allowed(query);
    link.slot.set(Activity::Receiving);
    let received = match link.bodies.read(body).await {
        Ok(received) => received,
        Err(refusal) => return answer(link, Err(refusal)),
    };
    link.slot.set(Activity::Judging);
    let mut review = pin!(review(hook, &link.listener.admission, &received.bytes, deadline));
    let reviewed = if received.is_large() {
        // Large reviews could otherwise occupy every async thread, and keep the small ones waiting.
        poll_fn(|context| block_in_place(|| review.as_mut().poll(context))).await
    } else {
        review.await
    };
    answer(link, reviewed.map_err(Refusal::Malformed))
}

async fn check(link: &Connection, body: Incoming) -> Response {
    link.slot.set(Activity::Receiving);
    answer(link, link.service.check(body, &link.listener.admission.settings_with_endpoints()).await)
}

fn answer(link: &Connection, json: Result<Vec<u8>, Refusal>) -> Response {
    link.slot.set(Activity::Idle);
    let closes = json.is_err() || link.listener.leaving.is_cancelled();
    let (status, content_type, body) = match json {
        Ok(json) => (StatusCode::OK, "application/json", json),
        Err(refusal) => {
            let (code, label) = refusal.code_and_label();
            link.listener.admission.metrics.count_refusal(label);
            (code, "text/plain; charset=utf-8", refusal.to_string().into_bytes())
        }
    };
    let mut response = bare_status(status);
    *response.body_mut() = body.into();
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    if closes {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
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
