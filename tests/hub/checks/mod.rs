//! Metric checks, automatic rollback and notices, against a real Prometheus.

mod endpoints;
mod guard;
mod notices;
pub mod rollback;
mod scraping;
mod stores;
pub mod verdicts;

use serde_json::{Value, json};

use crate::policy::policy;
use crate::staged::approval;
use crate::support::{Hub, Scope, World, find_condition, merged, text, wait_until};

const CHECKS: &str = "fleetgate.dev/Checks";

/// Two canaries, an approval after them, and one cluster in production.
pub fn canary_world<'h>(hub: &'h Hub, scope: Scope, test: &str) -> World<'h> {
    let world = World::staged(hub, scope, test, &[("canary", 2), ("prod", 1)]);
    let canary = world.stage("canary", json!({"maxConcurrency": 2, "afterStageTasks": approval()}));
    world.set_stages(&[canary, world.stage("prod", json!({}))]);
    world.edit_app("1");
    world
}

pub fn check(more: Value) -> Value {
    let check = json!({
        "name": "errors", "requiredBefore": {"matchLabels": {"stage": "prod"}}, "source": "metrics",
        "query": r#"sandbox_error_rate{namespace="$namespace", placement=~"$placement"}"#,
        "max": 0.01, "warmUp": "2s", "for": "2s", "failAfter": "2s",
    });
    merged(&check, more)
}

/// Stores the world's policy, or changes it.
fn set_policy(world: &World, spec: Value) {
    let rules = policy(world, spec);
    let reply = world.alice.create(&rules);
    if reply.code == 409 { world.alice.patch(&rules, rules.clone()) } else { reply }.ok();
}

/// Null gives the cluster its usual rate again.
pub fn set_error_rate(world: &World, short: &str, rate: impl Into<Value>) {
    let patch = json!({"metadata": {"annotations": {"sandbox.fleetgate.dev/error-rate": rate.into()}}});
    world.hub.hub_agent().patch(&world.cluster(short), patch).ok();
}

/// Waits for this verdict, with evidence that holds `part`, and returns the request.
#[track_caller]
fn wait_for_verdict(world: &World, request: &Value, verdict: &str, part: &str) -> Value {
    let is_it = |stored: &Value| {
        let checks = find_condition(&stored["status"], CHECKS);
        checks["reason"] == verdict && text(&checks["message"]).contains(part)
    };
    wait_until(&format!("{verdict}: {part}"), || world.alice.get(request), is_it)
}

/// Waits until the run has this annotation, and returns it.
#[track_caller]
pub fn wait_for_annotation(world: &World, run: &Value, key: &str, beginning: &str) -> String {
    let read = || text(&world.alice.get(run)["metadata"]["annotations"][key]).to_owned();
    wait_until(key, read, |text| !text.is_empty() && text.starts_with(beginning))
}
