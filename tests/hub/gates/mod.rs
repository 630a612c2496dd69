//! The loop, admission, Events and `status` agree on where a run stands, and no write gets a run past a gate.

mod events;
mod holds;
mod releases;
mod status_writes;
mod views;

use serde_json::json;

use crate::staged::approval;
use crate::support::{Hub, Scope, World};

/// One cluster in each of the stages `canary` and `prod`, with an approval after the first.
fn gated_world<'h>(hub: &'h Hub, scope: Scope, test: &str) -> World<'h> {
    let world = World::staged(hub, scope, test, &[("canary", 1), ("prod", 1)]);
    let canary = world.stage("canary", json!({"afterStageTasks": approval()}));
    world.set_stages(&[canary, world.stage("prod", json!({}))]);
    world.add_snapshot(0);
    world
}
