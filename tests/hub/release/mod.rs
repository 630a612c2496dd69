//! Release days: runs together, holds, restores, GitOps, and the commands.

pub mod commands;
mod follows;
mod gitops;
mod restore;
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

fn linked(run: &Value, link: &str, earlier: &Value) -> Value {
    annotated(run, link, name_of(earlier))
}

/// One cluster in each of the stages a, b and c, with an approval after b.
fn soaking_world<'h>(hub: &'h Hub, scope: Scope, test: &str) -> World<'h> {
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
fn wait_until_held(world: &World, run: &Value) -> Value {
    let stored = wait_until("the hold", || world.alice.get(run), |run| annotation(run, "hold").is_string());
    assert_eq!(stored["spec"]["state"], "Stop");
    stored
}

/// A forced server-side apply, as Flux sends it.
fn sync(hub: &Hub, object: &Value, is_dry: bool) -> (bool, String) {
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
