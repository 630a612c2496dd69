//! A run's release waits for the overrides that concern it, and for no others.

use serde_json::{Value, json};

use crate::admission::assert_says;
use crate::release::{annotated, annotation};
use crate::staged::{message, wait_for_event};
use crate::support::{GROUP, SCOPES, Scope, World, driven, merged, name_of, wait_until};

/// An override of the world's ConfigMap, for the placement of that name.
fn override_for(world: &World, name: &str, placement: &str) -> Value {
    let scope = if world.scope == Scope::Cluster { "Cluster" } else { "Namespaced" };
    let patch = json!({"op": "replace", "path": "/data/version", "value": "overridden"});
    let rule = json!({"clusterSelector": {"clusterSelectorTerms": []}, "jsonPatchOverrides": [patch]});
    let spec = json!({
        "placement": {"name": placement, "scope": scope},
        "resourceSelectors": [{"group": "", "version": "v1", "kind": "ConfigMap", "name": "settings"}],
        "policy": {"overrideRules": [rule]},
    });
    let metadata = json!({"name": name, "namespace": world.name});
    let object =
        json!({"apiVersion": format!("{GROUP}/v1beta1"), "kind": "ResourceOverride", "metadata": metadata});
    // Admission refuses a second override of one object.
    world.hub.break_glass().create(&merged(&object, json!({"spec": spec}))).ok()
}

fn snapshot(world: &World, live: &Value, index: u32, is_latest: bool) {
    let labels = json!({
        "kubernetes-fleet.io/parent-resource-override": name_of(live),
        "kubernetes-fleet.io/override-index": index.to_string(),
        "kubernetes-fleet.io/is-latest-snapshot": is_latest.to_string(),
    });
    let metadata =
        json!({"name": format!("{}-{index}", name_of(live)), "namespace": world.name, "labels": labels});
    let spec = json!({"overrideSpec": live["spec"], "overrideHash": "aGFzaA=="});
    let snapshot = json!({"apiVersion": live["apiVersion"], "kind": "ResourceOverrideSnapshot", "metadata": metadata, "spec": spec});
    world.hub.hub_agent().create(&snapshot).ok();
}

#[test]
fn a_run_waits_out_the_gap_between_two_snapshots_of_its_own_override_only() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "gap", &[("a", 1)]);
        world.edit_app("1");
        snapshot(&world, &override_for(&world, "theirs", "another"), 0, false);
        let ours = override_for(&world, "ours", &world.name);
        snapshot(&world, &ours, 0, false);
        let first = world.start("one");
        let waiting = world.reaches(&first, "Initialized", "UpdateRunInitializing");
        assert_says(message(&waiting, "Initialized"), &[r#"yet to snapshot override "ours""#]);
        assert!(!message(&waiting, "Initialized").contains("theirs"));

        assert_says(&wait_for_event(&world, &first, "UpdateRunInitializing"), &["yet to snapshot"]);
        let snapshots =
            world.alice.list(&world.object("ResourceSnapshot", "", json!({})), &world.parent_label());
        assert_eq!(snapshots, [Value::Null; 0], "a run that waits has taken a snapshot");

        // The wait holds up no stop.
        let second =
            world.alice.create(&annotated(&world.run("two", "Run"), "supersedes", name_of(&first))).ok();
        wait_until("the stop", || world.alice.get(&first), |run| annotation(run, "hold").is_string());

        snapshot(&world, &ours, 1, true);
        world.succeeds(&second);
        let bound = &world.binding("a-1")["spec"]["resourceOverrideSnapshots"];
        assert_eq!(bound, &json!([{"namespace": world.name, "name": "ours-1"}]));
    }
}
