//! Ways to ship the wrong thing, empty the fleet or pass a safeguard, each beside the legitimate case.

mod emptying;
mod safeguards;
mod starting;

use serde_json::{Value, json};

use crate::support::{Hub, Scope, World, merged};

const STAGES: [(&str, usize); 2] = [("a", 1), ("b", 2)];

/// For guard mode: every cluster has snapshot 0, as if KubeFleet had released it.
fn released_world<'h>(hub: &'h Hub, scope: Scope, test: &str) -> World<'h> {
    let world = World::staged(hub, scope, test, &STAGES);
    world.add_snapshot(0);
    for binding in world.bindings() {
        hub.hub_agent().patch(&binding, world.binding_to(0)).ok();
    }
    world
}

/// As KubeFleet's controller does, whatever the run's state.
fn initialize(world: &World, run: &Value, index: &str) {
    let status = merged(&world.initial_status(run), json!({"resourceSnapshotIndexUsed": index}));
    world.hub.hub_agent().patch_status(run, status).ok();
}

/// kubectl's arguments for a manifest on its standard input.
fn from_stdin<'a>(verb: &[&'a str]) -> Vec<&'a str> {
    [verb, &["--validate=false", "-f", "-"]].concat()
}
