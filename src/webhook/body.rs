//! Reads request bodies within limits of size, time and memory.

use std::time::Duration;

use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Bytes, Incoming};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

/// The API server takes writes of 3 MiB, and the review of an update carries two objects.
const MAX_BYTES: usize = 8 << 20;
/// An ordinary review fits in this, and so never competes with large ones for memory.
const SMALL: usize = 32 << 10;
/// Decoded, a dense body takes many times its size. Two objects that etcd can store stay well below this.
const MAX_VALUES: usize = 400_000;
const LARGE_AT_ONCE: usize = 2;
const DEADLINE: Duration = Duration::from_secs(5);

/// Why a request gets an HTTP error in place of an answer.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    TooLarge(&'static str),
    #[error("{0}")]
    Malformed(String),
    #[error("the body did not arrive within 5 s")]
    TooSlow,
    #[error("too many large requests are in flight. Try again")]
    Busy,
}

impl Refusal {
    /// The status code, and the reason under which it is counted.
    pub fn code_and_label(&self) -> (StatusCode, &'static str) {
        match self {
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "too-large"),
            Self::Malformed(_) => (StatusCode::BAD_REQUEST, "malformed"),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, "too-slow"),
            Self::Busy => (StatusCode::SERVICE_UNAVAILABLE, "busy"),
        }
    }
}

pub struct Bodies {
    bytes: Semaphore,
    turns: Semaphore,
}

/// A body, and its share of the limits for as long as it is held.
pub struct Received<'a> {
    pub bytes: Bytes,
    permits: Vec<SemaphorePermit<'a>>,
}

impl Received<'_> {
    pub fn is_large(&self) -> bool {
        self.bytes.len() > SMALL
    }
}

impl Bodies {
    /// `bytes` is what all bodies that are not small may hold together.
    pub fn sharing(bytes: usize) -> Self {
        Self { bytes: Semaphore::new(bytes), turns: Semaphore::new(LARGE_AT_ONCE) }
    }

    pub async fn read(&self, mut body: Incoming) -> Result<Received<'_>, Refusal> {
        let receiving = async {
            let received = self.receive(&mut body).await;
            if received.is_err() {
                // A client that is cut off while it is sending never sees the answer.
                let mut rest = Limited::new(body, 2 * MAX_BYTES);
                while let Some(Ok(_)) = rest.frame().await {}
            }
            received
        };
        let mut received = timeout(DEADLINE, receiving).await.map_err(|_| Refusal::TooSlow)??;
        if received.is_large() {
            if is_too_dense(&received.bytes) {
                return Err(Refusal::TooLarge("the body is over the limit of 400,000 JSON values"));
            }
            let Ok(Ok(turn)) = timeout(DEADLINE, self.turns.acquire()).await else {
                return Err(Refusal::Busy);
            };
            received.permits.push(turn);
        }
        Ok(received)
    }

    /// Memory is charged as bytes arrive, not as they are announced, so that a slow sender holds little.
    async fn receive(&self, body: &mut Incoming) -> Result<Received<'_>, Refusal> {
        const TOO_LARGE: Refusal = Refusal::TooLarge("the body is over the limit of 8 MiB");
        if body.size_hint().lower() > MAX_BYTES as u64 {
            return Err(TOO_LARGE);
        }
        let mut bytes = Vec::new();
        let mut permits = Vec::new();
        let mut paid_for = SMALL;
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| Refusal::Malformed("the body ended early".into()))?;
            let data = frame.into_data().unwrap_or_default();
            if bytes.is_empty() && data.len() <= SMALL && body.is_end_stream() {
                return Ok(Received { bytes: data, permits });
            }
            if bytes.len() + data.len() > MAX_BYTES {
                return Err(TOO_LARGE);
            }
            while bytes.len() + data.len() > paid_for {
                let more = u32::try_from(paid_for).unwrap_or(u32::MAX);
                permits.push(self.bytes.try_acquire_many(more).map_err(|_| Refusal::Busy)?);
                paid_for *= 2;
                bytes.reserve_exact(paid_for - bytes.len());
            }
            bytes.extend_from_slice(&data);
        }
        Ok(Received { bytes: bytes.into(), permits })
    }
}

/// Counts the commas outside strings.
fn is_too_dense(json: &[u8]) -> bool {
    let mut in_string = false;
    let mut escaped = false;
    let is_separator = |&&byte: &&u8| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        byte == b',' && !in_string
    };
    // Counting all commas is much faster, and nearly always enough.
    memchr::memchr_iter(b',', json).count() > MAX_VALUES
        && json.iter().filter(is_separator).count() > MAX_VALUES
}
