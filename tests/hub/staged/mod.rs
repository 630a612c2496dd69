//! fleetgate's loop driving staged update runs, with the simulated scheduler and members.

mod changes;
mod execution;
mod fencing;
mod initialization;
pub mod snapshots;
mod stopping;

use serde_json::{Value, json};

use crate::support::{GROUP, Gate, World, find_condition, now, text, wait_until};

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

/// Waits for one Event that holds all of `parts`. Others with the same reason may come before it.
#[track_caller]
pub fn wait_for_event_saying(world: &World, object: &Value, reason: &str, parts: &[&str]) {
    let says_all = |event: &String| parts.iter().all(|part| event.contains(part));
    let what = format!("{reason} with {parts:?}");
    wait_until(&what, || world.alice.events(object, reason), |events| events.iter().any(says_all));
}

/// Makes the loop take steps on a placement that has nothing to do, and asserts that they write nothing.
/// The replicas must have no other work.
#[track_caller]
pub fn assert_steps_write_nothing(world: &World, replicas: &[Gate]) {
    let total = |name: &str| replicas.iter().map(|replica| replica.metric(&[name])).sum::<f64>();
    // Each comes in a new second, because stored times count whole seconds, and status writes are paced by them.
    let step = || {
        let second = now();
        let label = wait_until("a later second", now, |now| *now > second).replace(':', "-");
        let steps = total("fleetgate_loop_steps_total");
        world.alice.patch(&world.placement(), json!({"metadata": {"labels": {"woken": label}}})).ok();
        wait_until("a step", || total("fleetgate_loop_steps_total"), |&taken| taken > steps);
    };
    // These two let through whatever the last real step still owed.
    step();
    step();
    let writes = total("fleetgate_loop_writes_total");
    for _ in 0..3 {
        step();
    }
    assert_eq!(total("fleetgate_loop_writes_total"), writes);
}

/// Has the API server refuse writes to the world's bindings that fail a CEL expression. Returns the policy's binding.
fn require_of_bindings(world: &World, operation: &str, expression: &str) -> Value {
    let object = |kind: &str, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": world.name}, "spec": spec});
    let rule = json!({"apiGroups": [GROUP], "apiVersions": ["v1beta1"], "operations": [operation], "resources": ["clusterresourcebindings", "resourcebindings"]});
    let constraints = json!({"resourceRules": [rule], "objectSelector": {"matchLabels": {"kubernetes-fleet.io/parent-CRP": world.name}}});
    world
        .hub
        .admin
        .create(&object(
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": constraints, "validations": [{"expression": expression}]}),
        ))
        .ok();
    world
        .hub
        .admin
        .create(&object(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": world.name, "validationActions": ["Deny"]}),
        ))
        .ok()
}
