//! fleetgate's loop driving staged update runs, with the simulated scheduler and members.

mod changes;
mod execution;
mod failover;
mod initialization;
pub mod snapshots;
mod stopping;

use serde_json::{Value, json};

use crate::support::{GROUP, World, find_condition, text, wait_until};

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
