//! Rollbacks while CI keeps releasing: what is kept, what stays out, and what is recorded.

mod records;
mod retention;
mod rollbacks;

use serde_json::{Value, json};

use crate::staged::approval;
use crate::support::*;

/// Stage `a`, then an approval, then stage `prod`.
fn gated<'h>(hub: &'h Hub, scope: Scope, test: &str) -> World<'h> {
    let world = World::staged(hub, scope, test, &[("a", 1), ("prod", 1)]);
    world.set_stages(&[
        world.stage("a", json!({})),
        world.stage("prod", json!({"beforeStageTasks": approval()})),
    ]);
    world
}

fn start(world: &World, name: &str, more: &[&str]) -> Printed {
    world.cli(
        &[
            &["start", &world.name, "--strategy", &world.name, "--supersede", "--name", &world.named(name)],
            more,
        ]
        .concat(),
    )
}

/// Starts a run of what is on the hub, and waits until it is at the gate.
fn at_gate(world: &World, name: &str) -> Value {
    start(world, name, &[]).ok();
    let run = world.run(name, "Run");
    world.asks(&run, "before", "prod");
    run
}

fn finish(world: &World, run: &Value) {
    world.approve(&world.hub.user("bob"), &world.asks(run, "before", "prod")).ok();
    world.succeeds(run);
}

fn release(world: &World, version: &str) -> Value {
    world.edit_app(version);
    let run = at_gate(world, version);
    finish(world, &run);
    run
}

fn delete(world: &World, object: &Value) {
    world.hub.admin.delete(object).ok();
    wait_until("it to go", || world.alice.get(object), Value::is_null);
}
