//! When KubeFleet's run controller gives a new run what is on the hub now, and not the last snapshot again.
//!
//! The hub agent makes no snapshot until the last is 30 s old, and until 15 s after it first saw a change.
//! Under `External` only a run makes it look, so the first run after every edit would start that clock and
//! get the old content.

use jiff::{SignedDuration, Timestamp};

use crate::api::keys::CHANGE_DETECTED;
use crate::api::{Run, parse_index};
use crate::model::PlacementModel;

/// The hub agent's `--resource-snapshot-creation-minimum-interval`, which no API reveals.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SnapshotInterval(pub SignedDuration);

impl Default for SnapshotInterval {
    fn default() -> Self {
        Self(SignedDuration::from_secs(30))
    }
}

/// The leader writes this as the time of the change, which leaves only the minimum interval.
pub const LONG_AGO: &str = "2000-01-01T00:00:00Z";

/// A run that has no snapshot after this long waits for something else, and must not keep others out.
const SNAPSHOT_TAKES: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Delay<'a> {
    Until(Timestamp),
    /// The leader has yet to write [`LONG_AGO`] on the newest snapshot.
    Unmarked,
    /// For the run of this name. The interval begins once it is there.
    BeingMade(&'a str),
}

/// `None` if the run called `name` would get what the hub has, were it initialized now.
pub fn delay<'a>(
    model: &'a PlacementModel,
    name: &str,
    interval: SnapshotInterval,
    now: Timestamp,
) -> Option<Delay<'a>> {
    let masters = model.snapshot_masters();
    if let Some(newest) = masters.values().next_back().map(|snapshot| &snapshot.metadata)
        && newest.is_latest_snapshot()
    {
        let end = newest.creation_timestamp?.checked_add(interval.0).unwrap_or(Timestamp::MAX);
        if now < end {
            return Some(Delay::Until(end));
        }
        if newest.annotation(CHANGE_DETECTED) != Some(LONG_AGO) {
            return Some(Delay::Unmarked);
        }
    }
    let awaits_snapshot = |other: &&Run| {
        let is_new =
            other.metadata.creation_timestamp.is_some_and(|it| now.duration_since(it) < SNAPSHOT_TAKES);
        let has_snapshot =
            parse_index(other.snapshot_index()).is_some_and(|index| masters.contains_key(&index));
        other.metadata.name != name
            && is_new
            && other.spec.resource_snapshot_index.is_empty()
            && !has_snapshot
    };
    model.active_runs().find(awaits_snapshot).map(|other| Delay::BeingMade(&other.metadata.name))
}
