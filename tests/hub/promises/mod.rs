//! Promises of docs/admission.md that no other test covers.

mod calls;
mod chart;
mod files;
mod findings;
mod forged;
mod levels;
mod limits;
mod outage;
mod stale_cache;
mod tap;
mod writers;

use serde_json::{Value, json};

use crate::support::{GROUP, Gate, Hub, merged};

/// The review of a real create by alice. `changes` is a merge patch for its request.
fn review(object: &Value, changes: Value) -> Value {
    let request = json!({
        "uid": "uid-1",
        "kind": {"group": GROUP, "version": "v1beta1", "kind": object["kind"]},
        "operation": "CREATE",
        "namespace": object["metadata"]["namespace"].as_str().unwrap_or_default(),
        "userInfo": {"username": "alice"},
        "object": object,
    });
    let request = merged(&request, changes);
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

/// Posts a review straight to a replica, and returns its response.
#[track_caller]
fn answer(hub: &Hub, gate: &Gate, path: &str, review: &Value) -> Value {
    let (code, body) = gate.post(hub, path, review.to_string().as_bytes());
    assert_eq!(code, 200, "{body}");
    serde_json::from_str::<Value>(&body).unwrap()["response"].take()
}

/// A replica for one test alone. It is not registered, so the API server never calls it.
fn bystander(hub: &Hub, flags: &[&str]) -> Gate {
    let gate = Gate::spawn(hub, None, flags);
    gate.wait_until_ready();
    gate
}
