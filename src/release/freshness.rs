//! When KubeFleet's run controller gives a new run what is on the hub now, and not the last snapshot again.
//!
//! The hub agent makes no snapshot until the last is 30 s old, and until 15 s after it first saw a change.
//! Under `External` only a run makes it look, so the first run after every edit would start that clock and
//! get the old content.

use jiff::{SignedDuration, Timestamp};

use crate::api::ResourceSnapshot;
use crate::api::keys::CHANGE_DETECTED;

/// The defaults of the hub agent's flags, which no API reveals.
pub const MINIMUM_INTERVAL: SignedDuration = SignedDuration::from_secs(30);
const COLLECTION_DURATION: SignedDuration = SignedDuration::from_secs(15);

/// The leader writes this as the time of the change, which leaves only the minimum interval.
pub const LONG_AGO: &str = "2000-01-01T00:00:00Z";

#[derive(Clone, Copy, PartialEq)]
pub enum Delay {
    Until(Timestamp),
    /// The next run only starts the clock.
    NotBegun,
}

/// `None` if a run that is initialized now gets what the hub has.
pub fn delay(newest: &ResourceSnapshot, now: Timestamp) -> Option<Delay> {
    let meta = &newest.metadata;
    if !meta.is_latest_snapshot() {
        return None;
    }
    let Some(Ok(detected)) = meta.annotation(CHANGE_DETECTED).map(str::parse::<Timestamp>) else {
        return Some(Delay::NotBegun);
    };
    let end = |since: Timestamp, wait| since.checked_add(wait).unwrap_or(Timestamp::MAX);
    let until = end(detected, COLLECTION_DURATION).max(end(meta.creation_timestamp?, MINIMUM_INTERVAL));
    (now < until).then_some(Delay::Until(until))
}
