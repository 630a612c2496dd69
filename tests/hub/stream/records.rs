//! A run ships what `start` said, and tells what was approved without any other object.

use serde_json::{Value, json};

use super::{delete, gated, release, start};
use crate::admission::assert_says;
use crate::content::in_namespace;
use crate::release::{annotated, annotation};
use crate::support::*;

#[test]
fn an_edit_after_start_has_returned_is_not_in_its_run() {
    in_both_scopes(|scope| {
        let world = gated(driven(), scope, "fixed");
        for index in 0..4 {
            world.edit_app("meant");
            world.edit_app(&format!("v{index}"));
            let said = start(&world, &format!("v{index}"), &[]).ok();
            world.edit_app("later");
            assert_says(&said, &[&format!("Snapshot: {index}\n")]);
            let snapshot =
                world.alice.get(&world.object("ResourceSnapshot", &world.snapshot_name(index), json!({})));
            let objects = items(&snapshot["spec"]["selectedResources"]);
            assert_eq!(objects.last().unwrap()["data"]["version"], format!("v{index}"));
        }
    });
}

#[test]
fn history_has_the_images_and_the_approver_when_snapshots_requests_and_older_runs_are_gone() {
    in_both_scopes(|scope| {
        let world = gated(driven(), scope, "audited");
        if scope == Scope::Namespaced {
            let selectors = [json!({"group": "apps", "version": "v1", "kind": "Deployment"})];
            world.alice.patch(&world.placement(), json!({"spec": {"resourceSelectors": selectors}})).ok();
        }
        let web = |image: &str| {
            let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web", "image": image}]}});
            let spec = json!({"spec": {"selector": {"matchLabels": {"app": "web"}}, "template": template}});
            in_namespace(&world, "apps/v1", "Deployment", "web", spec)
        };
        world.alice.create(&web("example.com/web:9")).ok();
        let first = release(&world, "first");
        world.alice.patch(&web(""), web("example.com/web:10")).ok();
        start(&world, "second", &["-m", "=HYPERLINK(\"x\"); sha A"]).ok();
        let run = world.run("second", "Run");
        let request = world.asks(&run, "before", "prod");
        world
            .cli(&[
                "approve",
                name_of(&run),
                "-m",
                "looks good",
                "--as",
                "bob",
                "--as-group",
                "system:masters",
            ])
            .ok();
        world.succeeds(&run);
        let is_recorded =
            |run: &Value| ["changes", "approvals"].iter().all(|key| annotation(run, key).is_string());
        wait_until("the records", || world.alice.get(&run), is_recorded);
        for key in ["changes", "approvals"] {
            let forged = world.alice.patch(&run, annotated(&json!({}), key, "[]"));
            forged.denied("actor-forged", &format!("metadata.annotations[fleetgate.dev/{key}]"));
        }
        for gone in [first, request, world.object("ResourceSnapshot", &world.snapshot_name(0), json!({}))] {
            delete(&world, &gone);
        }

        let history = |more: &[&str]| world.cli(&[&["history", &world.name], more].concat());
        assert_says(
            &history(&[]).ok(),
            &["2 clusters: image web:9 → web:10", "by bob at stage prod", "looks good"],
        );
        let sheet = history(&["-o", "csv", "--since", "1h"]).ok();
        let rows: Vec<_> =
            csv::Reader::from_reader(sheet.as_bytes()).into_records().map(Result::unwrap).collect();
        let deeds: Vec<_> = rows.iter().map(|row| [&row[8], &row[10], &row[14]]).collect();
        let changes = "2 clusters: image web:9 → web:10";
        assert_eq!(
            deeds,
            [[changes, "Started", "'=HYPERLINK(\"x\"); sha A"], [changes, "Approved", "looks good"]]
        );
        assert_eq!(history(&["-o", "json", "--since", "2999-01-01"]).json()["items"], json!([]));
        assert_says(&history(&["--since", "lately"]).err, &["such as 30d"]);
    });
}
