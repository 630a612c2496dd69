//! A server on loopback that stands in for a sink, or stands between fleetgate and Prometheus.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::Router;
use axum::body::Bytes;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, Method, StatusCode};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::wait_until;

#[derive(Clone)]
pub enum Answer {
    /// With one header, if its name is not empty.
    Status(u16, &'static str, &'static str),
    Body(Bytes),
    /// What the server at this address answers.
    Relay(String),
    /// It fails on a body with this text, and accepts any other.
    Picky(&'static str),
    Silence,
}

impl Answer {
    pub fn status(code: u16) -> Self {
        Self::Status(code, "", "")
    }
}

#[derive(Clone, Debug)]
pub struct Call {
    pub time: Instant,
    pub headers: HeaderMap,
    pub body: String,
    pub was_accepted: bool,
}

impl Call {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

struct State {
    answer: Answer,
    posts: Vec<Call>,
}

pub struct Endpoint {
    /// Its path stands for a credential.
    pub url: String,
    state: Arc<Mutex<State>>,
    _server: Runtime,
}

/// It is in every address and error body, and must be in nothing that fleetgate says.
pub const CREDENTIAL: &str = "hush-hush";

impl Endpoint {
    pub fn start(answer: Answer) -> Self {
        let server =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = server.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/{CREDENTIAL}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { answer, posts: Vec::new() }));
        let shared = Arc::clone(&state);
        let router =
            Router::new().fallback(move |method, headers, body| respond(shared, method, headers, body));
        server.spawn(axum::serve(listener, router).into_future());
        Self { url, state, _server: server }
    }

    pub fn answer(&self, answer: Answer) {
        self.state.lock().unwrap().answer = answer;
    }

    pub fn posts(&self) -> Vec<Call> {
        self.state.lock().unwrap().posts.clone()
    }

    /// Waits for a post that was accepted, and holds all of `parts`.
    #[track_caller]
    pub fn receives(&self, parts: &[&str]) -> Call {
        let is_it = |call: &Call| call.was_accepted && parts.iter().all(|part| call.body.contains(part));
        let posts =
            wait_until(&format!("a notice with {parts:?}"), || self.posts(), |posts| posts.iter().any(is_it));
        posts.into_iter().find(is_it).unwrap()
    }
}

async fn respond(state: Arc<Mutex<State>>, method: Method, headers: HeaderMap, body: String) -> Response {
    let answer = {
        let mut state = state.lock().unwrap();
        let answer = match state.answer {
            Answer::Picky(text) => Answer::status(if body.contains(text) { 500 } else { 200 }),
            ref other => other.clone(),
        };
        let was_accepted = matches!(answer, Answer::Status(200..300, ..));
        if method == Method::POST {
            state.posts.push(Call { time: Instant::now(), headers, body: body.clone(), was_accepted });
        }
        answer
    };
    match answer {
        Answer::Status(code, "", _) => (StatusCode::from_u16(code).unwrap(), CREDENTIAL).into_response(),
        Answer::Status(code, name, value) => {
            (StatusCode::from_u16(code).unwrap(), [(name, value)]).into_response()
        }
        Answer::Body(body) => body.into_response(),
        Answer::Relay(url) => {
            let direct = ureq::Agent::config_builder().proxy(None).build().new_agent();
            let request = direct
                .post(format!("{url}/api/v1/query_range"))
                .content_type("application/x-www-form-urlencoded");
            let relayed = tokio::task::spawn_blocking(|| request.send(body)?.into_body().read_to_string());
            relayed.await.unwrap().or(Err(StatusCode::BAD_GATEWAY)).into_response()
        }
        Answer::Silence | Answer::Picky(_) => std::future::pending().await,
    }
}
