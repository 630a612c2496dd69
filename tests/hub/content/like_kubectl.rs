//! `diff -f` beside kubectl, which asks the API server itself.

use serde_json::{Value, json};

use crate::support::*;

const ORDINARY: &str = include_str!("../../inputs/ordinary.yaml");

/// Each is a text of that file, and what takes its place.
const EDITS: [(&str, &str); 14] = [
    ("web:1", "web:2"),
    ("cpu: 0.5", "cpu: 500m"),
    ("cpu: 0.5", "cpu: 0.6"),
    ("hostNetwork: false", "hostIPC: false"),
    ("readOnly: false", "readOnly: true"),
    ("value: info", "value: \"\""),
    ("args: []", "command: []"),
    ("automountServiceAccountToken: false", "automountServiceAccountToken: true"),
    ("sizeLimit: 1024Mi", "sizeLimit: 1Gi"),
    ("  empty: \"\"\n", "  void: \"\"\n"),
    ("type: Opaque\n", ""),
    ("imagePullPolicy: IfNotPresent", "tty: false"),
    ("port: 80}", "port: 81}"),
    ("user: made-up", "user: other"),
];

/// What the hub has of the file's objects, or would have once it is applied.
fn stored(world: &World, command: &[&str], file: &str) -> Vec<Value> {
    let (is_ok, said) =
        world.hub.kubectl(&[command, &["-n", &world.name, "-o", "json", "-f", file]].concat(), &Value::Null);
    assert!(is_ok, "{said}");
    let list =
        serde_json::Deserializer::from_str(&said[said.find('{').unwrap()..]).into_iter::<Value>().next();
    let bare = |object: &Value| merged(object, json!({"metadata": null, "status": null}));
    items(&list.unwrap().unwrap()["items"]).iter().map(bare).collect()
}

#[test]
fn it_finds_a_change_just_where_a_dry_run_on_the_server_does() {
    for side in ["client", "server"] {
        let world = World::staged(driven(), Scope::Cluster, &format!("like-{side}"), &[("a", 1)]);
        let path = world.hub.dir.join(world.named("files.yaml"));
        let file = path.to_str().unwrap();
        let apply = ["apply", if side == "server" { "--server-side" } else { "--server-side=false" }];
        let in_namespace = |text: &str| {
            let mut objects: Vec<Value> =
                serde_saphyr::from_str_multiple(&text.replace("0644", "420")).unwrap();
            objects.iter_mut().for_each(|object| object["metadata"]["namespace"] = json!(world.name));
            json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
        };
        std::fs::write(file, in_namespace(ORDINARY)).unwrap();
        stored(&world, &apply, file);
        world.succeeds(&world.start("one"));
        let before = stored(&world, &["get"], file);

        for (old, new) in [("", "")].into_iter().chain(EDITS) {
            assert!(ORDINARY.contains(old), "{old}");
            std::fs::write(file, in_namespace(&ORDINARY.replacen(old, new, 1))).unwrap();
            let differs = stored(&world, &[&apply[..], &["--dry-run=server"]].concat(), file) != before;
            let diff = world.cli(&["diff", &world.name, "-f", file]);
            assert_eq!(diff.code, Some(differs.into()), "{side}: {old} to {new}: {}{}", diff.out, diff.err);
        }
    }
}

#[test]
fn it_refuses_the_files_that_kubectl_refuses() {
    let world = World::staged(driven(), Scope::Cluster, "unlike", &[("a", 1)]);
    let path = world.hub.dir.join(world.named("file.json"));
    let sound =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x", "namespace": world.name}});
    for (slip, says) in [
        (json!({"metadata": {"name": null}}), "this ConfigMap has no name"),
        (json!({"kind": "Configmap"}), r#"did you mean "ConfigMap"?"#),
        (json!({"apiVersion": "apps/v1beta2", "kind": "Deployment"}), "Use v1"),
        (json!({"apiVersion": null}), "this field is required"),
        (json!({"metadata": {"labels": {"tier": 1}}}), "Check its type and its quotes"),
        (json!({"data": {"max_requests": 80}}), "Check its type and its quotes"),
    ] {
        let object = merged(&sound, slip);
        assert!(!world.hub.kubectl(&["apply", "--dry-run=server", "-f", "-"], &object).0, "{object}");
        std::fs::write(&path, object.to_string()).unwrap();
        let diff = world.cli(&["diff", &world.name, "-f", path.to_str().unwrap()]);
        assert!(diff.code == Some(2) && diff.err.contains(says), "{diff:?}");
    }
}
