//! Puts the recorded objects on a new hub, and starts this build on it.

use serde_json::{Value, json};

use super::{Mode, fixture};
use crate::support::{Gate, Hub, Scope, World, merged, name_of, text};

const SIMULATE: &str = "sandbox.fleetgate.dev/simulate";

pub struct Upgraded {
    pub gate: Gate,
    pub hub: Hub,
    /// As the hub held them before this build started.
    loaded: Vec<Value>,
}

impl Upgraded {
    pub fn start(mode: Mode) -> Self {
        let mut recorded = vec![read(&std::fs::read_to_string(fixture("secret.json")).unwrap())];
        recorded.extend(std::fs::read_to_string(mode.fixture()).unwrap().lines().map(read));
        let hub = Hub::start();
        let loaded = load(&hub, &recorded);
        let gate = Gate::start(&hub, mode.flags());
        for placement in loaded.iter().filter(|object| is_placement(object)) {
            hub.admin.patch(placement, json!({"metadata": {"labels": {SIMULATE: null}}})).ok();
        }
        Self { gate, hub, loaded }
    }

    pub fn world(&self, scope: Scope, name: &str) -> World<'_> {
        World::empty(&self.hub, scope, name)
    }

    /// The one object that passes the test, as it was before this build started.
    #[track_caller]
    pub fn before(&self, is_it: impl Fn(&Value) -> bool) -> &Value {
        let found = Vec::from_iter(self.loaded.iter().filter(|object| is_it(object)));
        assert_eq!(found.len(), 1, "{found:#?}");
        found[0]
    }

    #[track_caller]
    pub fn before_named(&self, like: &Value) -> &Value {
        self.before(|object| object["kind"] == like["kind"] && name_of(object) == name_of(like))
    }
}

fn read(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

fn is_placement(object: &Value) -> bool {
    text(&object["kind"]).ends_with("ResourcePlacement")
}

/// Objects name each other's uids in circles, so all are created before any gets its references.
fn load(hub: &Hub, recorded: &[Value]) -> Vec<Value> {
    let mut uids = Vec::new();
    for object in recorded {
        if let Some(namespace) = object["metadata"]["namespace"].as_str() {
            hub.create_namespace(namespace);
        }
        let mut metadata = json!({"uid": null, "resourceVersion": null, "managedFields": null});
        if is_placement(object) {
            // Or the simulated scheduler would make bindings of its own before the recorded ones are there.
            metadata["labels"] = json!({SIMULATE: "false"});
        }
        let created = hub.admin.create(&merged(object, json!({"metadata": metadata}))).ok();
        uids.push((text(&object["metadata"]["uid"]), text(&created["metadata"]["uid"]).to_owned()));
    }

    let mut loaded = Vec::new();
    for object in recorded {
        let mut json = object.to_string();
        for (old, new) in &uids {
            json = json.replace(old, new);
        }
        let mut object = read(&json);
        let mut status = object["status"].take();
        if status.is_object() {
            restart_generations(&mut status, &object["metadata"]["generation"]);
            hub.admin.patch_status(&object, status).ok();
        }
        let metadata = &object["metadata"];
        let references = json!({
            "annotations": metadata["annotations"],
            "ownerReferences": metadata["ownerReferences"],
            "managedFields": metadata["managedFields"],
        });
        loaded.push(hub.admin.patch(&object, json!({"metadata": references})).ok());
    }
    loaded
}

/// A created object is at generation 1. Conditions that were current stay so, and stale ones stay stale.
fn restart_generations(status: &mut Value, current: &Value) {
    if let Some(observed) = status.get_mut("observedGeneration") {
        *observed = i32::from(observed == current).into();
    }
    let parts: Vec<&mut Value> = match status {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => return,
    };
    for part in parts {
        restart_generations(part, current);
    }
}
