//! fleetgate's loop driving staged update runs, with the simulated scheduler and members.

mod changes;
mod execution;
mod failover;
mod initialization;
pub mod snapshots;
mod stopping;

use serde_json::{Value, json};

use crate::support::{World, find_condition, text, wait_until};

pub fn approval() -> Value {
    json!([{"type": "Approval"}])
}

pub fn message<'a>(holder: &'a Value, condition: &str) -> &'a str {
    text(&find_condition(holder, condition)["message"])
}

#[track_caller]
pub fn wait_for_bound(world: &World, index: u32, clusters: &[&str]) {
    wait_until("clusters to be bound", || world.on_snapshot(index), |bound| bound == clusters);
}

#[track_caller]
pub fn wait_for_event(world: &World, run: &Value, reason: &str) -> String {
    wait_until(reason, || world.alice.events(run, reason), |events| !events.is_empty()).join("\n")
}
