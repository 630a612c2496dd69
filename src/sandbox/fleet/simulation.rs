//! What the stand-ins have in common.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::api::{Binding, Key, Meta, Placement};
use crate::hub::cache::{Cache, Cached};
use crate::hub::discovery::Discovery;
use crate::hub::{Hub, Result, Target};

/// A placement with this label set to "false" is left alone, for driving by hand.
const SIMULATE: &str = "sandbox.fleetgate.dev/simulate";
pub const RETRY_AFTER: Duration = Duration::from_millis(200);
pub const PARALLEL_WRITES: usize = 8;

pub struct Simulation {
    pub hub: Hub,
    pub cache: Arc<Cache>,
    pub discovery: Discovery,
}

pub fn is_simulated(placement: &Placement) -> bool {
    placement.metadata.label(SIMULATE) != Some("false")
}

impl Simulation {
    pub fn every_placement(&self) -> Vec<Key> {
        let stored = self.cache.keys::<Placement>().into_iter();
        stored.chain(self.cache.placements_with(|binding: &Binding| binding.metadata.is_deleting())).collect()
    }

    /// Patches an object, and puts the answer into the cache.
    pub async fn patch<T: Cached>(&self, read: &Meta, target: Target, patch: Value) -> Result<()> {
        self.hub.patch::<T>(read, target, patch).await.map(|written| self.cache.written(written))
    }
}
