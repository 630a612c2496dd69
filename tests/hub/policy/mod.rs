//! RolloutPolicy, with distinct users.

mod approvals;
mod freeze;
pub mod health;
mod object;
pub mod partial_freeze;
mod rolling;
mod stopping;
mod unreadable;
pub mod votes;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::{Client, World, merged, wait_until};

/// A policy for this world's placement alone.
pub fn policy(world: &World, spec: Value) -> Value {
    let policy = json!({"apiVersion": "fleetgate.dev/v1alpha1", "kind": "RolloutPolicy", "metadata": {"name": world.name}, "spec": {"placements": [{"name": world.name}]}});
    merged(&policy, json!({"spec": spec}))
}

/// A window from `from` to `until` seconds after now, written in a zone that is far from UTC.
pub fn freeze(from: i64, until: i64) -> Value {
    let local = |seconds| {
        (Timestamp::now() + SignedDuration::from_secs(seconds))
            .in_tz("Asia/Kathmandu")
            .unwrap()
            .strftime("%F %T")
            .to_string()
    };
    let window = json!({"name": "sale", "from": local(from), "until": local(until)});
    json!({"freeze": {"timeZone": "Asia/Kathmandu", "windows": [window], "exemptGroups": ["commanders"]}})
}

pub fn member_of(world: &World, user: &str, group: &str) -> Client {
    world.hub.admin.acting_as(user, &[group])
}

/// Returns the condition's message.
#[track_caller]
fn is_blocked(world: &World, run: &Value, reason: &str) -> String {
    crate::staged::message(&world.reaches(run, "fleetgate.dev/Blocked", reason), "fleetgate.dev/Blocked")
        .to_owned()
}

#[track_caller]
pub fn wait_for_state(world: &World, run: &Value, state: &str) -> Value {
    wait_until(state, || world.alice.get(run), |run| run["spec"]["state"] == state)
}
