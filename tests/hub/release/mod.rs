//! Release days: runs together, holds, restores, GitOps, and the commands.

pub mod commands;
mod follows;
mod full_annotations;
pub mod ghosts;
mod gitops;
pub mod out_of_service;
mod people;
pub mod restore;
mod rollbacks;
mod suggestions;
mod supersedes;

use serde_json::{Value, json};

use crate::staged::approval;
use crate::support::{Hub, Scope, World, merged, name_of, wait_until};

const FOLLOWS: &str = "metadata.annotations[fleetgate.dev/follows]";
const SUPERSEDES: &str = "metadata.annotations[fleetgate.dev/supersedes]";

/// `key` is without our prefix.
pub fn annotated(object: &Value, key: &str, value: impl Into<Value>) -> Value {
    merged(object, json!({"metadata": {"annotations": {format!("fleetgate.dev/{key}"): value.into()}}}))
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> &'a Value {
    &object["metadata"]["annotations"][format!("fleetgate.dev/{key}")]
}

pub fn linked(run: &Value, link: &str, earlier: &Value) -> Value {
    annotated(run, link, name_of(earlier))
}

/// One cluster in each of the stages a, b and c, with an approval after b.
pub fn soaking_world<'h>(hub: &'h Hub, scope: Scope, test: &str) -> World<'h> {
    let world = World::staged(hub, scope, test, &[("a", 1), ("b", 1), ("c", 1)]);
    world.set_stages(&[
        world.stage("a", json!({})),
        world.stage("b", json!({"afterStageTasks": approval()})),
        world.stage("c", json!({})),
    ]);
    world.edit_app("1");
    world
}

#[track_caller]
pub fn wait_until_held(world: &World, run: &Value) -> Value {
    let stored = wait_until("the hold", || world.alice.get(run), |run| annotation(run, "hold").is_string());
    assert_eq!(stored["spec"]["state"], "Stop");
    stored
}

/// Gives the leader a job on the placement, and waits until it is done. The leader takes a placement's runs
/// in the order of their names, so by then it has done whatever it would do to the others.
#[track_caller]
pub fn wait_for_the_leader_to_look(world: &World) {
    // Admission may refuse these for the very policy that a test is about.
    let client = world.hub.break_glass();
    let name = format!("zz{:08x}", fastrand::u32(..));
    let last = client.create(&world.run(&name, "Stop")).ok();
    let successor = world.run(&format!("{name}-next"), "Stop");
    let successor =
        client.create(&annotated(&successor, "supersedes-uid", last["metadata"]["uid"].clone())).ok();
    wait_until("the leader", || world.alice.get(&last), |run| annotation(run, "hold").is_string());
    for run in [last, successor] {
        world.alice.delete(&run).ok();
        wait_until("the run to go", || world.alice.get(&run), Value::is_null);
    }
}

/// A forced server-side apply, as Flux sends it.
pub fn sync(hub: &Hub, object: &Value, is_dry: bool) -> (bool, String) {
    let dry_run = if is_dry { "--dry-run=server" } else { "--dry-run=none" };
    hub.kubectl(
        &[
            "apply",
            "--server-side",
            "--force-conflicts",
            "--field-manager=kustomize-controller",
            dry_run,
            "-f",
            "-",
        ],
        object,
    )
}
