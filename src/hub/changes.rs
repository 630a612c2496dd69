//! The changes to one collection, followed across errors for as long as the server can replay them.
//!
//! kube's watcher is not used here: its lists have no deadline, and it does not say when a quiet watch
//! was last known to be current.

use std::pin::pin;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::{AsyncBufReadExt, StreamExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout_at};

use super::client::{Collection, MetadataOnly};
use super::{Error, Hub, Result};
use crate::api::Key;
use crate::api::decoding::parsable;

/// The server is asked to end each watch after this long, before a load balancer would drop it as idle.
const WATCH_FOR: Duration = Duration::from_secs(20);
/// A watch that may be behind is shorter, because only its end shows that nothing more was to come.
const CATCH_UP_FOR: Duration = Duration::from_secs(3);
/// A watch that outlasts its end by this much is dead.
const GRACE: Duration = Duration::from_secs(5);
/// A watch that ends more than this before its time was cut short.
const CLOCK_SLACK: Duration = Duration::from_millis(500);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// kube-apiserver asks for 30 s at most. A proxy that asks for hours must not stop the cache for that long.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    change: Change,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Change {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

/// What any object has, however malformed the rest of it is.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    name: String,
    namespace: Option<String>,
    resource_version: String,
}

pub(super) fn identity(object: &RawValue) -> (Key, String) {
    let Identity { name, namespace, resource_version } =
        serde_json::from_str::<MetadataOnly<_>>(object.get()).map(|it| it.metadata).unwrap_or_default();
    (Key { namespace, name }, resource_version)
}

pub(super) enum News<'a> {
    Stored(&'a RawValue),
    Deleted(&'a RawValue),
    /// Every change up to now has been told.
    Current,
    /// Until the next `Current`, changes may be told late.
    Interrupted,
}

/// Why changes cannot be followed any further.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Gap {
    /// The server no longer has them. Its history begins anew when it restarts.
    Expired,
    /// The hub is at an earlier version than we are, as after etcd is restored.
    Rewound,
}

/// Endless pauses, each twice the last up to `longest`.
pub fn doubling(first: Duration, longest: Duration) -> ExponentialBackoff {
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times().build()
}

/// Pauses between attempts, which double until one succeeds.
pub(super) struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        Self(doubling(FIRST_PAUSE, LONGEST_PAUSE))
    }
}

impl Backoff {
    fn next(&mut self, retry_after: Duration) -> Duration {
        let pause = self.0.next().unwrap_or(LONGEST_PAUSE);
        retry_after.min(LONGEST_RETRY_AFTER) + pause.mul_f64(0.5 + fastrand::f64())
    }

    pub async fn pause(&mut self) {
        sleep(self.next(Duration::ZERO)).await;
    }

    pub async fn pause_after(&mut self, error: &Error) {
        sleep(self.next(error.retry_after())).await;
    }
}

/// Tells each change after `version`, and returns only when some can no longer be had.
pub(super) async fn follow(
    hub: &Hub,
    collection: &Collection,
    version: String,
    backoff: &mut Backoff,
    notify: impl Fn(News),
) -> Gap {
    let mut position = Position { hub, collection, version, has_caught_up: false };
    loop {
        let end = position.watch_once(&notify).await;
        if !matches!(end, Ok(End::OnTime)) {
            notify(News::Interrupted);
        }
        match end {
            Ok(End::OnTime) => {
                *backoff = Backoff::default();
                continue;
            }
            Ok(End::OffTime) => backoff.pause().await,
            Ok(End::Rewound) => return Gap::Rewound,
            Err(error) if error.is_version_too_large() => return Gap::Rewound,
            Err(error) if error.is_expired() || error.is_not_found() => return Gap::Expired,
            Err(error) => {
                tracing::warn!(resource = collection.label, %error, "the watch will be restarted");
                backoff.pause_after(&error).await;
            }
        }
        position.has_caught_up = false;
    }
}

struct Position<'a> {
    hub: &'a Hub,
    collection: &'a Collection,
    version: String,
    /// A watch that opens may have a backlog to deliver first, so that alone does not set this.
    has_caught_up: bool,
}

enum End {
    OnTime,
    /// The server shut down or found us too slow, or this process was paused.
    OffTime,
    Rewound,
}

impl Position<'_> {
    /// `None` if either version is not a number, which an aggregated API's need not be.
    fn compared_to(&self, version: &str) -> Option<std::cmp::Ordering> {
        Some(self.version.parse::<u64>().ok()?.cmp(&version.parse().ok()?))
    }

    async fn watch_once(&mut self, notify: &impl Fn(News)) -> Result<End> {
        let dead = |_| Error::silent("watch", GRACE);
        let mut newest = String::new();
        let mut lasting = WATCH_FOR;
        if !self.has_caught_up {
            // The server accepts a watch from a version that it has yet to reach, and stays silent.
            let asked = timeout_at(Instant::now() + GRACE, self.hub.current_version(self.collection));
            newest = asked.await.map_err(dead)??;
            lasting = CATCH_UP_FOR;
            if self.compared_to(&newest).is_some_and(|order| order.is_gt()) {
                return Ok(End::Rewound);
            }
        }
        let began = Instant::now();
        let opening = self.hub.watch(self.collection, &self.version, lasting);
        let mut lines = pin!(timeout_at(began + GRACE, opening).await.map_err(dead)??.lines());
        let end = began + lasting;
        let mut was_quiet = true;
        while let Some(line) = timeout_at(end + GRACE, lines.next()).await.map_err(dead)? {
            self.take(&line.map_err(|error| Error::broken("watch", &error))?, notify)?;
            was_quiet = false;
            self.has_caught_up |= self.compared_to(&newest).is_some_and(|order| order.is_ge());
            if self.has_caught_up {
                notify(News::Current);
            }
        }
        if !(end - CLOCK_SLACK..end + GRACE).contains(&Instant::now()) {
            return Ok(End::OffTime);
        }
        self.has_caught_up |= was_quiet;
        if self.has_caught_up {
            notify(News::Current);
        }
        Ok(End::OnTime)
    }

    fn take(&mut self, line: &str, notify: &impl Fn(News)) -> Result<()> {
        let line = parsable(line.as_bytes());
        let broken = |error| Error::broken("watch", &error);
        let Event { change, object } = serde_json::from_slice(&line).map_err(broken)?;
        match change {
            Change::Added | Change::Modified => notify(News::Stored(object)),
            Change::Deleted => notify(News::Deleted(object)),
            // It is queued behind every change that came before it.
            Change::Bookmark => self.has_caught_up = true,
            Change::Error => {
                return Err(Error::refused("watch", serde_json::from_str(object.get()).map_err(broken)?));
            }
        }
        self.version = identity(object).1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_limit_and_come_on_top_of_what_the_server_asks_for() {
        fastrand::seed(1);
        let mut backoff = Backoff::default();
        for (asked, least, most) in
            [(0, 0.25, 0.75), (0, 0.5, 1.5), (7, 8.0, 10.0), (0, 2.0, 6.0), (0, 2.5, 7.5), (9999, 62.5, 67.5)]
        {
            let pause = backoff.next(Duration::from_secs(asked)).as_secs_f64();
            assert!((least..=most).contains(&pause), "{pause} s when asked for {asked}");
        }
        assert_ne!(backoff.next(Duration::ZERO), backoff.next(Duration::ZERO));
    }
}
