//! Release on change, under our own loop. `kubefleet::on_change` has it beside KubeFleet's controller.

mod admission;
mod catching_up;
mod changes;
mod labels;
mod old_runs;

use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::release::{annotated, annotation};
use crate::staged::approval;
use crate::support::{Guarded, Hub, Scope, World, eventually, name_of, text, wait_until};

const FLAGS: [&str; 4] = ["--loops=staged", "--auto-release", "--quiet-period=2s", "--stuck-after=5s"];

fn releasing() -> &'static Guarded {
    static HUB: OnceLock<Guarded> = OnceLock::new();
    HUB.get_or_init(|| Guarded::start(Hub::start().shared(), &FLAGS))
}

/// Stage `a`, an approval, and stage `prod`, with version 1 on the hub.
fn gated<'h>(hub: &'h Hub, scope: Scope, test: &str) -> World<'h> {
    let world = World::staged(hub, scope, test, &[("a", 1), ("prod", 1)]);
    world.set_stages(&[
        world.stage("a", json!({})),
        world.stage("prod", json!({"beforeStageTasks": approval()})),
    ]);
    world.edit_app("1");
    world
}

pub fn turn_on(world: &World, approval_window: &str) {
    let patch =
        annotated(&annotated(&json!({}), "auto-release", &*world.name), "approval-window", approval_window);
    world.alice.patch(&world.placement(), patch).ok();
}

/// The same with version 1 released by itself.
fn released(scope: Scope, test: &str, approval_window: &str) -> World<'static> {
    let world = gated(releasing(), scope, test);
    turn_on(&world, approval_window);
    finish(&world, 1);
    world
}

pub fn run(world: &World, number: u32) -> Value {
    world.run(&format!("run-{number}"), "Run")
}

#[track_caller]
fn at_gate(world: &World, number: u32) -> Value {
    let run = run(world, number);
    eventually(name_of(&run), || {
        let why_not = || annotation(&world.alice.get(&world.placement()), "auto-release-state").clone();
        if world.alice.get(&run).is_object() { Ok(()) } else { Err((runs(world), why_not())) }
    });
    world.asks(&run, "before", "prod")
}

fn finish(world: &World, number: u32) {
    world.approve(&world.hub.user("bob"), &at_gate(world, number)).ok();
    world.succeeds(&run(world, number));
}

/// Their names, without the placement's.
pub fn runs(world: &World) -> Vec<String> {
    let all = world.hub.admin.list(&run(world, 0), "");
    let own = all.iter().filter(|run| run["spec"]["placementName"] == world.name);
    own.map(|run| name_of(run)[world.name.len() + 1..].to_owned()).collect()
}

/// The version in the snapshot that the cluster is bound to.
fn version_on(world: &World, cluster: &str) -> String {
    let name = text(&world.binding(cluster)["spec"]["resourceSnapshotName"]).to_owned();
    if name.is_empty() {
        return name;
    }
    let snapshot = world.alice.get(&world.object("ResourceSnapshot", &name, json!({})));
    let objects = crate::support::items(&snapshot["spec"]["selectedResources"]);
    objects.iter().map(|object| text(&object["data"]["version"])).collect()
}

/// Waits until `status` gives this reason for a change that is not starting, and returns the message.
#[track_caller]
pub fn not_starting(world: &World, reason: &str) -> String {
    let shown =
        || world.cli(&["status", &world.name, "-o", "json"]).json()["autoRelease"]["unreleased"].take();
    text(&wait_until(reason, shown, |shown| shown["reason"] == reason)["message"]).to_owned()
}
