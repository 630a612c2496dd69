//! `diff` and `render`, and the summary in other commands.

use serde_json::{Value, json};

use super::{in_namespace, rule, store_with_snapshot, tuning};
use crate::admission::assert_says;
use crate::staged::approval;
use crate::support::{Printed, Scope, World, driven, in_both_scopes, items, merged, name_of, text};

#[track_caller]
fn exits(printed: Printed, code: i32) -> String {
    assert_eq!(printed.code, Some(code), "{printed:#?}");
    printed.out
}

#[test]
fn a_change_is_shown_grouped_by_outcome_from_the_edit_to_the_approval() {
    in_both_scopes(|scope| {
        let world = World::staged(driven(), scope, "grouped", &[("a", 1), ("b", 3), ("c", 2)]);
        let name = &*world.name;
        world.edit_app("1");
        world.succeeds(&world.start("one"));
        assert_says(&exits(world.cli(&["diff", name]), 0), &["6 clusters: no change"]);
        assert!(!world.cli(&["status", name]).ok().contains("Unreleased"));

        world.edit_app("2");
        store_with_snapshot(
            &world,
            &tuning(&world, &[rule("c", "add", "/data/home", json!("${MEMBER-CLUSTER-NAME}"))]),
        );
        let summary = "a, b, 4 clusters: settings.version; c, 2 clusters: settings.home and settings.version";
        assert_says(
            &exits(world.cli(&["diff", name]), 1),
            &[summary, "Stages    a, b", "-  version: \"1\"", "+  version: \"2\""],
        );
        assert_says(
            &world.cli(&["status", name]).ok(),
            &["Unreleased", "2 clusters: settings.home and settings.version", "fleetgate diff"],
        );
        assert_says(&world.cli(&["plan", "--placement", name, "--strategy", name]).ok(), &[summary]);
        let rendered = world.cli(&["render", name, "--cluster", &world.named("c-2"), "-o", "json"]).json();
        let settings = items(&rendered["items"]).iter().find(|it| name_of(it) == "settings").unwrap();
        assert_eq!(settings["data"], json!({"version": "2", "home": world.named("c-2")}));
        world.cli(&["render", name, "--cluster", &world.named("c2")]).fails_with(&["did you mean"]);

        world.set_stages(&[
            world.stage("a", json!({"beforeStageTasks": approval()})),
            world.stage("b", json!({})),
            world.stage("c", json!({})),
        ]);
        let run = world.run("two", "Run");
        assert_says(&world.cli(&["start", name, "--name", name_of(&run)]).ok(), &[summary]);
        world.asks(&run, "before", "a");
        // The run keeps its content, whatever the hub gets meanwhile.
        world.edit_app("1");
        assert_says(&exits(world.cli(&["diff", name_of(&run)]), 1), &[summary]);
        assert_says(&world.cli(&["approve", name]).ok(), &[summary]);
    });
}

#[test]
fn files_are_compared_as_if_applied_and_a_secret_shows_only_that_it_changes() {
    let world = World::staged(driven(), Scope::Cluster, "masked", &[("a", 2), ("b", 1)]);
    let secret = |key| {
        in_namespace(&world, "v1", "Secret", "login", json!({"data": {"user": "c2hvcA==", "key": key}}))
    };
    world.edit_app("1");
    world.alice.create(&secret("b2xkLWtleQ==")).ok();
    world.succeeds(&world.start("one"));

    let file = world.hub.dir.join("masked.json");
    let diff = |objects: &[Value], code| {
        std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
            .unwrap();
        exits(world.cli(&["diff", &world.name, "-f", file.to_str().unwrap(), "-o", "json"]), code)
    };
    diff(
        &[merged(&secret("b2xkLWtleQ=="), json!({"data": {"key": null}, "stringData": {"key": "old-key"}}))],
        0,
    );
    let shown = diff(
        &[secret("bmV3LWtleQ=="), tuning(&world, &[rule("b", "replace", "/data/colour", json!("red"))])],
        2,
    );
    assert!(!shown.contains("LWtleQ") && !shown.contains("c2hvcA"), "{shown}");
    let shown: Value = serde_json::from_str(&shown).unwrap();
    assert_eq!(shown["summary"], "a, 2 clusters: login.key; b, 1 cluster: the patch fails");
    assert_says(text(&shown["groups"][0]["objects"][0]["diff"]), &["*** (before)", "*** (after)"]);
    assert_says(text(&shown["groups"][1]["cause"]), &["/data/colour"]);
    assert_eq!(shown["groups"][1]["stages"], json!(["b"]));

    let render = |flags: &[&str]| {
        world.cli(&[&["render", &world.name, "--cluster", &world.named("a-1")], flags].concat()).ok()
    };
    assert!(!render(&[]).contains("b2xkLWtleQ") && render(&["--show-secrets"]).contains("b2xkLWtleQ"));
}

#[test]
fn deleting_an_override_shows_as_a_change_and_hides_no_other() {
    let world = World::staged(driven(), Scope::Namespaced, "undone", &[("a", 2), ("b", 1)]);
    world.edit_app("1");
    let it = tuning(&world, &[rule("b", "add", "/data/colour", json!("red"))]);
    let snapshot = store_with_snapshot(&world, &it);
    world.succeeds(&world.start("one"));
    world.hub.admin.delete(&it).ok();
    world.lose(&snapshot);
    let undoes = format!("undoes override {}/tune-0", world.name);
    assert_says(
        &world.cli(&["status", &world.name]).ok(),
        &["Unreleased", &format!("2 clusters: no change; 1 cluster: {undoes}")],
    );
    world.edit_app("2");
    assert_says(
        &exits(world.cli(&["diff", &world.name]), 1),
        &[&format!("1 cluster: settings.version, and {undoes}"), "is not shown"],
    );
}
