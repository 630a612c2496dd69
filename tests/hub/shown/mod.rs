//! What people are shown agrees with what the clusters have.

mod content;
mod seeded;
mod states;

use serde_json::{Value, json};

use crate::support::{GROUP, World, wait_until};

/// A user with the rights of the chart's viewer roles.
fn viewer(world: &World) -> String {
    let kinds = [
        "resourceplacements",
        "stagedupdatestrategies",
        "stagedupdateruns",
        "approvalrequests",
        "resourcebindings",
        "schedulingpolicysnapshots",
    ];
    let mut resources: Vec<_> =
        kinds.iter().flat_map(|kind| [kind.to_string(), format!("cluster{kind}")]).collect();
    resources.extend(["memberclusters".into(), "rolloutpolicies".into()]);
    let groups = [GROUP, "cluster.kubernetes-fleet.io", "fleetgate.dev"];
    let user = world.named("viewer");
    world.hub.grant(
        &user,
        json!([{"apiGroups": groups, "resources": resources, "verbs": ["get", "list", "watch"]}]),
    );
    user
}

/// Waits until the command prints all these parts, however it wraps them, and returns its words.
#[track_caller]
pub fn prints(world: &World, command: &[&str], parts: &[&str]) -> String {
    let words = || world.cli(command).out.split_whitespace().collect::<Vec<_>>().join(" ");
    wait_until(&format!("{command:?} to print {parts:?}"), words, |text| {
        parts.iter().all(|it| text.contains(it))
    })
}

fn status(world: &World, flags: &[&str]) -> Value {
    world.cli(&[&["status", &world.name, "-o", "json"], flags].concat()).json()
}
