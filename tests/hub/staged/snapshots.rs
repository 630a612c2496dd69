//! The resource snapshots that runs make.

use serde_json::{Value, json};

use crate::support::{SCOPES, Scope, World, driven, items, merged, name_of, text};

fn snapshots(world: &World) -> Vec<Value> {
    world.hub.admin.list(&world.object("ResourceSnapshot", "", json!({})), &world.parent_label())
}

fn annotation<'a>(snapshot: &'a Value, name: &str) -> &'a str {
    text(&snapshot["metadata"]["annotations"][format!("kubernetes-fleet.io/{name}")])
}

/// Returns the index of the snapshot that a new run takes.
fn take_snapshot(world: &World, suffix: &str) -> (Value, String) {
    let run = world.alice.create(&world.run(suffix, "Initialize")).ok();
    let index = text(
        &world.reaches(&run, "Initialized", "UpdateRunInitializedSuccessfully")["resourceSnapshotIndexUsed"],
    )
    .to_owned();
    (run, index)
}

/// Objects that exercise each rule of selection and stripping, and the selectors that a ResourcePlacement needs for them.
pub fn store_awkward_app(world: &World) {
    let store = |api_version: &str, kind: &str, name: &str, rest: Value| {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": world.name}});
        world.hub.admin.create(&merged(&object, rest)).ok()
    };
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
    let workload = json!({"spec": {"selector": {"matchLabels": {"app": "web"}}, "template": template}});
    let applied =
        json!({"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}}});
    let deployment = store("apps/v1", "Deployment", "web", merged(&workload, applied));
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": deployment["metadata"]["uid"]});
    store(
        "apps/v1",
        "ReplicaSet",
        "web-1",
        merged(&workload, json!({"metadata": {"ownerReferences": [owner]}})),
    );
    store(
        "batch/v1",
        "Job",
        "migrate",
        json!({"spec": {"template": merged(&template, json!({"spec": {"restartPolicy": "Never"}}))}}),
    );
    store("v1", "Service", "web", json!({"spec": {"type": "NodePort", "ports": [{"port": 80}]}}));
    store("v1", "Service", "headless", json!({"spec": {"clusterIP": "None"}}));
    store("v1", "Endpoints", "web", json!({}));
    store("v1", "Endpoints", "external", json!({}));
    store("v1", "ConfigMap", "page", json!({"data": {"html": "<b>é & \u{2028}</b>\n"}}));
    store("v1", "ConfigMap", "kube-root-ca.crt", json!({}));
    store("v1", "ServiceAccount", "default", json!({}));
    store("v1", "Secret", "token", json!({"stringData": {"a": "b"}}));
    store("networking.k8s.io/v1", "NetworkPolicy", "open", json!({"spec": {"podSelector": {}}}));
    world
        .hub
        .admin
        .delete(&store(
            "v1",
            "ConfigMap",
            "leaving",
            json!({"metadata": {"finalizers": ["example.com/held"]}}),
        ))
        .ok();
    if world.scope == Scope::Namespaced {
        let kinds = [
            ("", "Endpoints"),
            ("batch", "Job"),
            ("apps", "Deployment"),
            ("apps", "ReplicaSet"),
            ("", "Service"),
            ("", "ConfigMap"),
        ];
        let kinds = kinds.into_iter().chain([
            ("", "Secret"),
            ("", "ServiceAccount"),
            ("networking.k8s.io", "NetworkPolicy"),
        ]);
        let selectors: Vec<_> =
            kinds.map(|(group, kind)| json!({"group": group, "version": "v1", "kind": kind})).collect();
        world.alice.patch(&world.placement(), json!({"spec": {"resourceSelectors": selectors}})).ok();
    }
}

#[test]
fn a_snapshot_holds_the_selected_objects_stripped_and_in_order() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "content", &[("a", 1)]);
        store_awkward_app(&world);
        assert_eq!(take_snapshot(&world, "one").1, "0");
        let [snapshot] = &snapshots(&world)[..] else { panic!("one snapshot was expected") };
        let objects = items(&snapshot["spec"]["selectedResources"]);
        let listed: Vec<_> =
            objects.iter().map(|object| format!("{} {}", text(&object["kind"]), name_of(object))).collect();
        let contents = [
            "NetworkPolicy open",
            "Secret token",
            "ConfigMap page",
            "Service headless",
            "Service web",
            "Deployment web",
            "Job migrate",
            "Endpoints external",
        ];
        let namespace = (scope == Scope::Cluster).then(|| format!("Namespace {}", world.name));
        assert_eq!(listed, namespace.into_iter().chain(contents.map(String::from)).collect::<Vec<_>>());

        let [.., headless, service, deployment, job, _] = objects else { panic!("{listed:?}") };
        assert_eq!(
            (&deployment["metadata"], deployment.get("status")),
            (&json!({"name": "web", "namespace": world.name}), None)
        );
        assert_eq!(
            (service["spec"].get("clusterIP"), service["spec"]["ports"][0].get("nodePort")),
            (None, None)
        );
        assert_eq!(
            (&headless["spec"]["clusterIP"], &job["spec"]["selector"]),
            (&json!("None"), &json!({"matchLabels": {}}))
        );
        assert_eq!(
            snapshot["metadata"]["ownerReferences"][0]["uid"],
            world.alice.get(&world.placement())["metadata"]["uid"]
        );
        assert_eq!(
            (annotation(snapshot, "resource-hash").len(), annotation(snapshot, "number-of-enveloped-object")),
            (64, "0")
        );
    }
}

#[test]
fn a_run_takes_what_is_on_the_hub_now_and_pruning_spares_what_is_in_use() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "history", &[("a", 1)]);
        world.alice.patch(&world.placement(), json!({"spec": {"revisionHistoryLimit": 2}})).ok();
        world.succeeds(&world.start("bound"));
        assert_eq!(take_snapshot(&world, "same").1, "0");
        world.alice.delete(&world.run("same", "Initialize")).ok();
        for index in ["1", "2", "3", "4"] {
            world.edit_app(index);
            let (run, taken) = take_snapshot(&world, &format!("r{index}"));
            assert_eq!(taken, index);
            if index != "1" {
                world.alice.delete(&run).ok();
            }
        }
        let latest = |snapshot: &Value| {
            snapshot["metadata"]["labels"]["kubernetes-fleet.io/is-latest-snapshot"] == "true"
        };
        let kept = || {
            snapshots(&world)
                .iter()
                .map(|snapshot| (name_of(snapshot).to_owned(), latest(snapshot)))
                .collect::<Vec<_>>()
        };
        let needed = [0, 1, 4].map(|index| (world.snapshot_name(index), index == 4));
        crate::support::wait_until("the pruning", kept, |kept| *kept == needed);
    }
}

#[test]
fn a_large_selection_is_split_and_a_missing_part_is_made_again() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "split", &[("a", 1)]);
        for (name, size) in [("a", 400_000), ("b", 400_000), ("c", 900_000), ("d", 10)] {
            let large = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": world.name}, "data": {"blob": "x".repeat(size)}});
            world.hub.admin.create(&large).ok();
        }
        let outline = || {
            let maps = |snapshot: &Value| {
                items(&snapshot["spec"]["selectedResources"])
                    .iter()
                    .filter(|o| o["kind"] == "ConfigMap")
                    .map(name_of)
                    .collect::<String>()
            };
            let position = |snapshot| {
                [
                    annotation(snapshot, "subindex-of-resource-snapshot"),
                    annotation(snapshot, "number-of-resource-snapshots"),
                ]
                .join("/")
            };
            snapshots(&world)
                .iter()
                .map(|snapshot| format!("{} {} {}", name_of(snapshot), position(snapshot), maps(snapshot)))
                .collect::<Vec<_>>()
        };
        let expected = ["0-0 0/ c", "0-1 1/ d", "0-snapshot /3 ab"].map(|rest| world.named(rest));
        take_snapshot(&world, "one");
        assert_eq!(outline(), expected);
        world.hub.admin.delete(&world.object("ResourceSnapshot", &world.named("0-1"), json!({}))).ok();
        take_snapshot(&world, "two");
        assert_eq!(outline(), expected);
    }
}

#[test]
fn the_index_of_a_deleted_snapshot_is_not_reused_while_a_run_names_it() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "no-reuse", &[("a", 1)]);
        take_snapshot(&world, "one");
        world.hub.admin.delete(&snapshots(&world)[0]).ok();
        world.edit_app("2");
        assert_eq!(take_snapshot(&world, "two").1, "1");
    }
}

#[test]
fn an_object_too_large_to_store_fails_the_run_by_name_before_anything_is_written() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "oversize", &[("a", 1)]);
        world.edit_app(&"<".repeat(400_000));
        let status = world.reaches(&world.start("one"), "Initialized", "UpdateRunInitializedFailed");
        crate::admission::assert_says(
            super::message(&status, "Initialized"),
            &[r#"ConfigMap "settings" is "#],
        );
        assert_eq!(snapshots(&world), Vec::<Value>::new());
    }
}

#[test]
fn an_object_with_the_json_parsers_reserved_key_fails_the_run_by_name_and_is_not_altered() {
    let world = World::staged(driven(), SCOPES[1], "reserved", &[("a", 1)]);
    let data = json!({"$serde_json::private::RawValue": "1"});
    let metadata = json!({"name": "odd", "namespace": world.name});
    world.alice.create(&json!({"apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": metadata, "revision": 1, "data": data})).ok();
    let selector = json!({"group": "apps", "version": "v1", "kind": "ControllerRevision"});
    world.alice.patch(&world.placement(), json!({"spec": {"resourceSelectors": [selector]}})).ok();
    let status = world.reaches(&world.start("one"), "Initialized", "UpdateRunInitializedFailed");
    crate::admission::assert_says(
        super::message(&status, "Initialized"),
        &[r#"ControllerRevision "odd" has the key"#],
    );
    assert_eq!(snapshots(&world), Vec::<Value>::new());
}
