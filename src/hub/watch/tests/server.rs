//! An API server whose every answer the test gives, for the faults that a real one does not make on demand.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use futures::stream::{self, StreamExt};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::hub::Hub;

pub struct Server {
    pub hub: Hub,
    calls: mpsc::UnboundedReceiver<Call>,
}

pub struct Call {
    /// The URL, and the form that the answer is wanted in.
    asked: String,
    answer: oneshot::Sender<Response>,
}

impl Server {
    pub async fn start() -> Self {
        let (sender, calls) = mpsc::unbounded_channel();
        let pass_on = async move |request: Request| {
            let (answer, answered) = oneshot::channel();
            let asked = format!("{}& {:?}", request.uri(), request.headers().get("accept"));
            let _ = sender.send(Call { asked, answer });
            answered.await.unwrap_or_default()
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback(pass_on)).into_future());
        let _ = crate::hub::crypto_provider().install_default();
        Self { hub: Hub::with_config(kube::Config::new(url.parse().unwrap())).unwrap(), calls }
    }

    /// The next call, which must have all of `parts`.
    pub async fn expect(&mut self, parts: &[&str]) -> Call {
        let call = tokio::time::timeout(Duration::from_secs(60), self.calls.recv()).await.unwrap().unwrap();
        assert!(parts.iter().all(|part| call.asked.contains(part)), "{} lacks one of {parts:?}", call.asked);
        call
    }
}

impl Call {
    pub fn wants_only_metadata(&self) -> bool {
        self.asked.contains("PartialObjectMetadata")
    }

    pub fn answer(self, code: u16, body: Value) {
        self.send(Response::builder().status(code), body.to_string().into());
    }

    /// As a server that sheds load does it: in plain text, with the wait only in a header.
    pub fn throttle(self, seconds: u64) {
        self.send(Response::builder().status(429).header("Retry-After", seconds), "Too many requests".into());
    }

    pub fn stream(self, events: &[Value], lasting: Duration) {
        let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
        let end = stream::once(tokio::time::sleep(lasting)).map(|()| String::new());
        let body = stream::iter([lines]).chain(end).map(Ok::<_, std::io::Error>);
        self.send(Response::builder(), Body::from_stream(body));
    }

    fn send(self, head: http::response::Builder, body: Body) {
        self.answer.send(head.body(body).unwrap()).unwrap();
    }
}
