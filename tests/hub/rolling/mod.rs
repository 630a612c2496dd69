//! fleetgate's loop rolling placements out, with the simulated scheduler and members.

mod admission;
mod limits;
mod sources;

use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::support::{Guarded, Hub, Scope, World, find_condition, merged, wait_until};

/// The shared hub with the rolling loop alone.
pub fn rolled() -> &'static Guarded {
    static HUB: OnceLock<Guarded> = OnceLock::new();
    let flags = ["--loops=rolling", "--rolling-scope=all", "--snapshot-delay=1s", "--stuck-after=5s"];
    HUB.get_or_init(|| Guarded::start(Hub::start().shared(), &flags))
}

pub fn annotated(limits: Value) -> Value {
    json!({"metadata": {"annotations": {"fleetgate.dev/rolling-update": limits.to_string()}}})
}

/// A placement on the clusters of stage `a`, rolled out at version 1.
pub fn rolling_world<'h>(
    hub: &'h Hub,
    scope: Scope,
    test: &str,
    clusters: usize,
    limits: Value,
) -> World<'h> {
    let world = World::with_clusters(hub, scope, test, &[("a", clusters)]);
    world.edit_app("1");
    world.alice.create(&merged(&world.placement(), annotated(limits))).clean();
    settles(&world, clusters, 0, "Available");
    world
}

pub fn holds(binding: &Value, name: &str) -> bool {
    let condition = find_condition(&binding["status"], name);
    condition["status"] == "True" && condition["observedGeneration"] == binding["metadata"]["generation"]
}

/// Waits until there are just this many bindings, all on the snapshot and with the condition.
#[track_caller]
pub fn settles(world: &World, count: usize, index: u32, condition: &str) {
    let is_done = |binding: &Value| {
        binding["spec"]["state"] == "Bound"
            && binding["spec"]["resourceSnapshotName"] == world.snapshot_name(index)
            && holds(binding, condition)
    };
    let state = || {
        world
            .bindings()
            .iter()
            .map(|binding| (world.short_name(binding), is_done(binding)))
            .collect::<Vec<_>>()
    };
    wait_until("the rollout", state, |state| {
        state.len() == count && state.iter().all(|(_, is_done)| *is_done)
    });
}
