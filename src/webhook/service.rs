//! `POST /v1/check`: `fleetgate check` for a posted bundle. It reads nothing from the hub.
//!
//! It has its own memory and one thread, so that no load on it delays a review.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::body::Incoming;
use tokio::sync::Semaphore;

use super::body::{Bodies, Refusal};
use crate::check::Setting;
use crate::check::{Bundle, Review};
use crate::rules::Settings;

pub const CHECK_PATH: &str = "/v1/check";

const SHARED_BYTES: usize = 16 << 20;
const MAX_VALUES: usize = 100_000;
/// A report can be many times the size of its input.
const MAX_NOTES: usize = 10_000;
/// A check may wait this long for its turn, and then take this long to run.
const DEADLINE: Duration = Duration::from_secs(5);

pub struct Service {
    bodies: Bodies,
    turn: Arc<Semaphore>,
}

impl Default for Service {
    fn default() -> Self {
        Self { bodies: Bodies::sharing(SHARED_BYTES), turn: Arc::new(Semaphore::new(1)) }
    }
}

impl Service {
    pub async fn check(&self, body: Incoming, settings: &Settings) -> Result<Vec<u8>, Refusal> {
        let received = self.bodies.read(body).await?;
        if received.bytes.is_empty() {
            return Err(Refusal::Malformed("the body is empty. Post YAML or JSON".into()));
        }
        let turn = tokio::time::timeout(DEADLINE, Arc::clone(&self.turn).acquire_owned()).await;
        let turn = turn.ok().and_then(Result::ok).ok_or(Refusal::Busy)?;
        let bytes = received.bytes.clone();
        let settings = settings.clone();
        // The work holds the turn, because it goes on even if the client hangs up.
        let work = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            report(&bytes, &settings)
        });
        let advice =
            "the bundle takes over 5 s, or has over 10,000 findings. Split it, or use fleetgate check";
        work.await.ok().flatten().ok_or(Refusal::TooLarge(advice))
    }
}

fn report(bytes: &[u8], settings: &Settings) -> Option<Vec<u8>> {
    let began = Instant::now();
    let mut bundle = Bundle::new(None, MAX_VALUES);
    bundle.add_stream("body", bytes, "With curl, use --data-binary, since -d drops line ends");
    let review = Review::new(
        &bundle,
        Setting { settings, hub: None, now: jiff::Timestamp::now(), is_time_of_apply: false },
    );
    let report = review.finish_while(|report| began.elapsed() < DEADLINE && report.notes() <= MAX_NOTES)?;
    if report.notes() > MAX_NOTES { None } else { serde_json::to_vec(&report).ok() }
}
