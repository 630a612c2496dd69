//! Nothing that is printed holds a Secret's value, or comes from a file outside the given folders.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{CLUSTERS, PLACEMENT, RUN, STRATEGY, check, fed, joined, messages, offline, report_of};
use crate::admission::assert_says;
use crate::content::in_namespace;
use crate::support::{GROUP, Printed, Scope, World, driven, items, merged};

const VALUE: &str = "hunter2";
const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\n";
const COPY_IN_ANNOTATION: &str = include_str!("../../inputs/secret-copy-in-annotation.yaml");

/// Faulty input with a Secret's value near the fault, and words of the message about it.
fn faulty_inputs() -> Vec<(String, &'static str)> {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": VALUE}});
    let run: Value = serde_saphyr::from_str(RUN).unwrap();
    let run = merged(&run, json!({"spec": {"bogus": 1}}));
    let list = |items: Value| json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    let of_fleet = |kind: &str, rest: &str| {
        format!(
            "apiVersion: {GROUP}/v1beta1\nkind: {kind}\nmetadata: {{name: box, namespace: shop}}\n{rest}\n"
        )
    };
    let patching = |kind: &str, patches: &str| {
        let selector = format!("{{group: '', version: v1, kind: {kind}, name: db}}");
        let rule =
            format!("{{clusterSelector: {{clusterSelectorTerms: []}}, jsonPatchOverrides: {patches}}}");
        let spec = format!("spec:\n  resourceSelectors: [{selector}]\n  policy: {{overrideRules: [{rule}]}}");
        of_fleet("ResourceOverride", &spec)
    };
    vec![
        (format!("{SECRET}stringData:\n  password: @{VALUE}\n"), "unexpected character"),
        (format!("stringData:\n  password: *{VALUE}\n{SECRET}"), "unknown anchor"),
        (format!("{SECRET}stringData:\n  password: \"{VALUE}\n"), "not valid YAML"),
        (format!("{SECRET}stringData:\n  password: [{VALUE}\n"), "not valid YAML"),
        (format!("{SECRET}stringData: {{password: {VALUE}, user: {{{{ .user }}}}}}\n"), "helm template"),
        (format!("{RUN}stringData: {{password: {VALUE}}}\n"), "there is no field"),
        (list(json!([secret, run, secret])), "there is no field"),
        (format!("{secret}{run}{secret}"), "there is no field"),
        (list(json!([{"stringData": {"password": VALUE}}])), "this field is required"),
        (of_fleet("ResourceEnvelope", &format!("data:\n  db: {secret}")), "has no namespace"),
        (of_fleet("ResourceEnvelope", &format!("data:\n  db: 'password: {VALUE}'")), "but is text"),
        (
            patching("Secret", &format!("[{{op: remove, path: /metadata/annotations/a, value: {VALUE}}}]")),
            "takes no value",
        ),
        (patching("Secret", &format!("'value: {VALUE}'")), "but is text"),
        (
            patching("Secrets", &format!("[{{op: remove, path: /data/password, value: {VALUE}}}]")),
            "takes no value",
        ),
    ]
}

#[track_caller]
fn shows_no_value(printed: Printed, parts: &[&str]) {
    let all = printed.out + &printed.err;
    assert!(!all.contains(VALUE) && !all.contains('@'), "{all}");
    assert_says(&all, parts);
}

#[test]
fn a_fault_in_or_beside_a_secret_is_located_and_its_value_is_never_printed() {
    let hub = driven();
    for (input, words) in faulty_inputs() {
        for (format, location) in [("text", "--> <stdin>:"), ("json", "\"line\""), ("github", ",line=")] {
            shows_no_value(fed(offline(&["check", "-o", format, "-"]), &input), &[words, location]);
        }
        let (code, answer) = hub.replicas[0].post(hub, "/v1/check", input.as_bytes());
        assert!(code == 200 && answer.contains(words) && !answer.contains(VALUE), "{answer}");
    }

    let broken = format!("{SECRET}stringData:\n  password: @{VALUE}\n");
    let release = joined(&[&broken, PLACEMENT, STRATEGY, CLUSTERS, RUN]);
    shows_no_value(fed(offline(&["plan", "-"]), &release), &["<stdin>:5:13"]);
    let placed = joined(&[PLACEMENT, &broken]);
    for command in [&["diff", "web", "-f", "-"][..], &["render", "web", "--cluster=a", "-f", "-"]] {
        shows_no_value(fed(hub.command(command), &placed), &["unexpected character", "--> <stdin>:"]);
    }
}

#[test]
fn a_fleet_object_beside_a_secret_still_shows_its_faulty_line() {
    let secret = format!("{SECRET}stringData: {{password: {VALUE}}}\n");
    let selecting = PLACEMENT.replace("kind: Namespace", "kind: Secret") + "  bogus: 1 # Why?\n";
    let input = joined(&[&secret, &selecting, &secret]);
    shows_no_value(fed(offline(&["check", "-"]), &input), &["|   bogus: 1 # Why?"]);
    assert_eq!(check(joined(&[&secret, PLACEMENT]))["verdict"], "allowed");
}

#[test]
fn a_link_is_followed_only_within_what_is_given() {
    let root = tempfile::tempdir().unwrap();
    let path = |name: &str| root.path().join(name);
    for folder in ["repo", "repo-private"] {
        fs::create_dir(path(folder)).unwrap();
    }
    fs::write(path("repo-private/run.yaml"), format!("{RUN}  {VALUE}: 1\n")).unwrap();
    fs::write(path("repo/placement.txt"), PLACEMENT).unwrap();
    symlink("placement.txt", path("repo/inside.yaml")).unwrap();
    symlink("../repo-private/run.yaml", path("repo/file.yaml")).unwrap();
    symlink("../repo-private", path("repo/folder")).unwrap();
    symlink("../repo-private/run.yaml", path("repo/LICENSE")).unwrap();
    symlink("repo", path("checkout")).unwrap();
    let report = |paths: &[&str]| {
        report_of(Printed::of(offline(&["check", "-o", "json"]).args(paths).current_dir(&root)))
    };

    let alone = report(&["checkout"]);
    let refused: Vec<_> = items(&alone["unusable"]).iter().map(|note| &note["file"]).collect();
    assert_eq!(refused, ["checkout/file.yaml", "checkout/folder"]);
    assert_says(messages(&alone["unusable"])[0], &["leads out of the given folders", "give its target too"]);
    assert_eq!(alone["summary"]["checked"], 1);
    assert!(!alone.to_string().contains(VALUE), "{alone:#}");

    let both = report(&["repo", "repo-private"]);
    assert_eq!(both["unusable"], json!([]));
    assert_eq!(both["summary"]["checked"], 2);
}

#[test]
fn diff_and_render_hide_a_secrets_annotations_also_in_an_envelope() {
    let world = World::staged(driven(), Scope::Cluster, "annotated", &[("a", 1)]);
    let secret: Value = serde_saphyr::from_str(COPY_IN_ANNOTATION).unwrap();
    let secret = merged(&secret, json!({"metadata": {"namespace": world.name}}));
    let wrapped = merged(&secret, json!({"metadata": {"name": "wrapped"}}));
    let envelope = json!({"metadata": secret["metadata"], "data": {"db": wrapped}});
    let envelope = in_namespace(&world, &format!("{GROUP}/v1beta1"), "ResourceEnvelope", "db", envelope);
    let notes = json!({"metadata": {"annotations": {"team": "in-clear"}}});
    let notes = in_namespace(&world, "v1", "ConfigMap", "notes", notes);
    let input = format!("{secret}{envelope}{notes}");
    let cluster = world.named("a-1");
    let print = |command: &[&str]| fed(world.command(&[command, &[&world.name, "-f", "-"]].concat()), &input);

    for command in [
        &["diff"][..],
        &["diff", "-o", "json"],
        &["render", "--cluster", &cluster],
        &["render", "--cluster", &cluster, "-o", "json"],
    ] {
        let printed = print(command);
        assert!(!format!("{printed:?}").contains("made-up-one"), "{printed:#?}");
        assert_eq!(printed.out.matches("kapp.k14s.io/original").count(), 2, "{printed:#?}");
        assert_says(&printed.out, &["wrapped", "in-clear"]);
    }
    assert_says(&print(&["render", "--cluster", &cluster, "--show-secrets"]).ok(), &["made-up-one"]);
}
