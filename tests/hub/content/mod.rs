//! What a change does to each cluster: overrides, removal, `diff` and `render`.

mod commands;
pub mod inputs;
mod like_kubectl;
mod releases;

use serde_json::{Value, json};

use crate::support::{GROUP, World, merged};

pub fn in_namespace(world: &World, api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let metadata = json!({"name": name, "namespace": world.name});
    merged(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), rest)
}

pub fn rule(stage: &str, op: &str, path: &str, value: Value) -> Value {
    let terms = json!([{"labelSelector": {"matchLabels": {"stage": stage}}}]);
    json!({"clusterSelector": {"clusterSelectorTerms": terms}, "jsonPatchOverrides": [{"op": op, "path": path, "value": value}]})
}

/// Override `tune`, of the ConfigMap that [`World::edit_app`] writes.
pub fn tuning(world: &World, rules: &[Value]) -> Value {
    let spec = json!({
        "placement": {"name": world.name, "scope": format!("{:?}", world.scope)},
        "resourceSelectors": [{"group": "", "version": "v1", "kind": "ConfigMap", "name": "settings"}],
        "policy": {"overrideRules": rules},
    });
    in_namespace(world, &format!("{GROUP}/v1beta1"), "ResourceOverride", "tune", json!({"spec": spec}))
}

/// Stores the override, and its snapshot as the hub agent would.
pub fn store_with_snapshot(world: &World, it: &Value) -> Value {
    let writer = world.hub.break_glass();
    let created = writer.create(it);
    let stored = if created.code == 409 { writer.patch(it, it.clone()) } else { created }.ok();
    let index = stored["metadata"]["generation"].as_u64().unwrap() - 1;
    let snapshot = |index: u64, is_latest: bool| {
        let labels = json!({
            "kubernetes-fleet.io/parent-resource-override": "tune",
            "kubernetes-fleet.io/override-index": index.to_string(),
            "kubernetes-fleet.io/is-latest-snapshot": is_latest.to_string(),
        });
        let version = format!("{GROUP}/v1beta1");
        let name = format!("tune-{index}");
        in_namespace(
            world,
            &version,
            "ResourceOverrideSnapshot",
            &name,
            json!({"metadata": {"labels": labels}}),
        )
    };
    if let Some(earlier) = index.checked_sub(1).map(|earlier| snapshot(earlier, false)) {
        world.hub.admin.patch(&earlier, earlier.clone()).ok();
    }
    let spec = json!({"spec": {"overrideSpec": stored["spec"], "overrideHash": "aGFzaA=="}});
    world.hub.admin.create(&merged(&snapshot(index, true), spec)).ok()
}

/// It fails on stage `b`, since the ConfigMap has no labels.
pub fn misfit(world: &World) -> Value {
    tuning(world, &[rule("b", "add", "/metadata/labels/zone", json!("hunter2"))])
}

/// The patch by which the placement selects nothing.
pub fn typo(world: &World) -> Value {
    let selector =
        merged(&world.placement()["spec"]["resourceSelectors"][0], json!({"name": &world.name[1..]}));
    json!({"spec": {"resourceSelectors": [selector]}})
}
