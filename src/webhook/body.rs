//! Reads request bodies within limits of size, time and memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};

/// The API server takes writes of 3 MiB, and the review of an update carries two objects.
const MAX_BYTES: usize = 8 << 20;
/// An ordinary review fits in this, and so never competes with large ones for memory.
const SMALL: usize = 32 << 10;
/// What all larger bodies may hold together.
const SHARED_BYTES: usize = 48 << 20;
/// Decoded, a dense body takes many times its size. Two objects that etcd can store stay well below this.
const MAX_VALUES: usize = 400_000;
const LARGE_AT_ONCE: usize = 2;
const DEADLINE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub enum Refusal {
    TooLarge,
    TooDense,
    Truncated,
    TooSlow,
    Busy,
}

/// The code, the metric's label, and the explanation.
pub type Failure = (StatusCode, &'static str, String);

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let (code, label, explanation) = refusal.parts();
        (code, label, explanation.to_owned())
    }
}

impl Refusal {
    fn parts(self) -> (StatusCode, &'static str, &'static str) {
        match self {
            Self::TooLarge => {
                (StatusCode::PAYLOAD_TOO_LARGE, "too-large", "the body is over the limit of 8 MiB")
            }
            Self::TooDense => (
                StatusCode::PAYLOAD_TOO_LARGE,
                "too-large",
                "the body is over the limit of 400,000 JSON values",
            ),
            Self::Truncated => (StatusCode::BAD_REQUEST, "malformed", "the body ended early"),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, "too-slow", "the body did not arrive within 5 s"),
            Self::Busy => {
                (StatusCode::SERVICE_UNAVAILABLE, "busy", "too many large requests are in flight. Try again")
            }
        }
    }
}

pub struct Bodies {
    bytes: Semaphore,
    turns: Semaphore,
}

/// A body, and its share of the limits for as long as it is held.
pub struct Received<'a> {
    pub bytes: Vec<u8>,
    _permits: Vec<SemaphorePermit<'a>>,
}

impl Received<'_> {
    pub fn is_large(&self) -> bool {
        self.bytes.len() > SMALL
    }
}

impl Default for Bodies {
    fn default() -> Self {
        Self::sharing(SHARED_BYTES)
    }
}

impl Bodies {
    pub fn sharing(bytes: usize) -> Self {
        Self { bytes: Semaphore::new(bytes), turns: Semaphore::new(LARGE_AT_ONCE) }
    }

    pub async fn read(&self, body: Body) -> Result<Received<'_>, Refusal> {
        let (bytes, mut permits) =
            tokio::time::timeout(DEADLINE, self.receive(body)).await.map_err(|_| Refusal::TooSlow)??;
        if bytes.len() > SMALL {
            if is_too_dense(&bytes) {
                return Err(Refusal::TooDense);
            }
            permits.push(
                tokio::time::timeout(DEADLINE, self.turns.acquire())
                    .await
                    .ok()
                    .and_then(Result::ok)
                    .ok_or(Refusal::Busy)?,
            );
        }
        Ok(Received { bytes, _permits: permits })
    }

    /// Memory is charged as bytes arrive, not as they are announced, so that a slow sender holds little.
    async fn receive(&self, mut body: Body) -> Result<(Vec<u8>, Vec<SemaphorePermit<'_>>), Refusal> {
        let (mut bytes, mut permits, mut paid_for) = (Vec::new(), Vec::new(), SMALL);
        let mut refusal = (body.size_hint().lower() > MAX_BYTES as u64).then_some(Refusal::TooLarge);
        let mut received = 0;
        while let Some(frame) = body.frame().await {
            let data =
                frame.map_err(|_| refusal.unwrap_or(Refusal::Truncated))?.into_data().unwrap_or_default();
            received += data.len();
            if received > 2 * MAX_BYTES {
                break;
            }
            refusal = refusal.or((received > MAX_BYTES).then_some(Refusal::TooLarge));
            while refusal.is_none() && received > paid_for {
                match u32::try_from(paid_for).ok().and_then(|more| self.bytes.try_acquire_many(more).ok()) {
                    Some(permit) => permits.push(permit),
                    None => refusal = Some(Refusal::Busy),
                }
                paid_for *= 2;
            }
            // A refused body is still read, within reason, because a client that is cut off mid-send never sees the answer.
            match refusal {
                None if received > SMALL => bytes.reserve_exact(paid_for - bytes.len()),
                None => {}
                Some(_) => (bytes, permits) = (Vec::new(), Vec::new()),
            }
            bytes.extend_from_slice(if refusal.is_none() { &data } else { &[] });
        }
        refusal.map_or(Ok((bytes, permits)), Err)
    }
}

/// Counts the commas outside strings.
fn is_too_dense(json: &[u8]) -> bool {
    let (mut in_string, mut escaped) = (false, false);
    let is_separator = |&&byte: &&u8| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        byte == b',' && !in_string
    };
    // Counting all commas is much faster, and nearly always enough.
    memchr::memchr_iter(b',', json).count() > MAX_VALUES
        && json.iter().filter(is_separator).count() > MAX_VALUES
}
