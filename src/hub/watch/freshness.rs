//! How far the cache can be trusted.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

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
}

impl Freshness {
    fn heard(&self) -> MutexGuard<'_, HashMap<Resource, Heard>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Until its next list, what is cached of this resource is worth nothing, however new it is.
    pub fn await_list(&self, resource: Resource) {
        let unheard = Heard { at: Instant::now(), is_listed: false };
        self.heard().entry(resource).or_insert(unheard).is_listed = false;
    }

    pub fn was_current(&self, resource: Resource, at: Instant) {
        self.heard().insert(resource, Heard { at, is_listed: true });
    }

    pub fn age(&self) -> Duration {
        self.heard().values().map(|heard| heard.at.elapsed()).max().unwrap_or_default()
    }

    pub fn is_current(&self) -> bool {
        self.heard().values().all(|heard| heard.is_listed && heard.at.elapsed() <= STALE_AFTER)
    }
}
