//! How far the cache can be trusted.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use crate::api::{Kind, Scope};

/// Older than this, the cache is stale: a healthy watch is renewed sooner.
pub const STALE_AFTER: Duration = Duration::from_secs(40);

pub type Resource = (Kind, Scope);

#[derive(Default)]
pub struct Freshness(Mutex<HashMap<Resource, Heard>>);

struct Heard {
    /// When the resource was last known to be current, or else when watching began.
    at: Instant,
    is_listed: bool,
    /// Its watch has broken since then, so changes may be missing.
    is_behind: bool,
}

impl Freshness {
    fn heard(&self) -> MutexGuard<'_, HashMap<Resource, Heard>> {
        self.0.lock()
    }

    /// Until its next list, what is cached of this resource is worth nothing, however new it is.
    pub fn await_list(&self, resource: Resource) {
        let unheard = Heard { at: Instant::now(), is_listed: false, is_behind: true };
        self.heard().entry(resource).or_insert(unheard).is_listed = false;
    }

    pub fn was_current(&self, resource: Resource, at: Instant) {
        self.heard().insert(resource, Heard { at, is_listed: true, is_behind: false });
    }

    pub fn fell_behind(&self, resource: Resource) {
        self.heard().entry(resource).and_modify(|heard| heard.is_behind = true);
    }

    pub fn is_behind(&self, resource: Resource) -> bool {
        self.heard().get(&resource).is_some_and(|heard| heard.is_behind)
    }

    pub fn age(&self) -> Duration {
        self.heard().values().map(|heard| heard.at.elapsed()).max().unwrap_or_default()
    }

    pub fn is_current(&self) -> bool {
        self.is_current_but_for(&[])
    }

    pub fn is_current_but_for(&self, spared: &[Kind]) -> bool {
        let is_current = |heard: &Heard| heard.is_listed && heard.at.elapsed() <= STALE_AFTER;
        self.heard().iter().all(|((kind, _), heard)| spared.contains(kind) || is_current(heard))
    }
}
