//! Writes through API versions that lack fields.

use serde_json::{Value, json};

use crate::support::{GROUP, SCOPES, Scope, World, guarded, merged};

fn at_version(object: &Value, version: &str) -> Value {
    merged(object, json!({"apiVersion": format!("{GROUP}/{version}")}))
}

#[test]
fn a_v1_update_keeps_the_fields_that_only_v1beta1_has() {
    for scope in SCOPES {
        let world = World::empty(guarded(), scope, "v1-update");
        let hidden = json!({"deleteStrategy": {"propagationPolicy": "Abandon"}, "reportBackStrategy": {"type": "Mirror", "destination": "WorkAPI"}});
        let placement = merged(&world.placement(), json!({"spec": {"strategy": hidden}}));
        let strategy = world.alice.create(&placement).ok()["spec"]["strategy"].take();
        let v1 = at_version(&placement, "v1");

        world.alice.patch(&v1, json!({"metadata": {"labels": {"a": "b"}}})).clean();
        world.alice.update(&v1, "", |stored| stored["spec"]["revisionHistoryLimit"] = 5.into()).clean();
        assert_eq!(world.alice.get(&placement)["spec"]["strategy"], strategy);

        let removed =
            world.alice.patch(&placement, json!({"spec": {"strategy": {"deleteStrategy": null}}})).clean();
        assert_eq!(removed["spec"]["strategy"].get("deleteStrategy"), None);
    }
}

#[test]
fn v1alpha1_can_neither_strip_a_gate_nor_reset_a_run() {
    let world = World::staged(guarded(), Scope::Cluster, "v1alpha1", &[("a", 1)]);
    world.set_stages(&[world.stage("a", json!({"beforeStageTasks": [{"type": "Approval"}]}))]);
    world.add_snapshot(0);
    let run = world.run_of("one", "Run", "0");
    world.alice.create(&run).ok();
    let label = json!({"metadata": {"labels": {"a": "b"}}});
    for object in [world.strategy(), run.clone()] {
        let before = world.alice.get(&object);
        let legacy = at_version(&object, "v1alpha1");
        world.alice.patch(&legacy, label.clone()).denied("legacy-version", "apiVersion");
        world.hub.hub_agent().patch(&legacy, label.clone()).denied("legacy-version", "apiVersion");
        world.alice.patch_status(&legacy, json!({})).denied("legacy-version", "apiVersion");
        assert_eq!(world.alice.get(&object), before);
        assert_eq!(
            world.alice.patch(&at_version(&object, "v1"), label.clone()).clean()["spec"],
            before["spec"]
        );
    }
    let second =
        merged(&at_version(&world.run_of("two", "Run", "0"), "v1alpha1"), json!({"spec": {"state": null}}));
    world.alice.create(&second).denied("legacy-version", "apiVersion");
    world.alice.delete(&at_version(&run, "v1alpha1")).ok();
}
