//! `status` gives one answer, and does not take what it may not read for nothing.

use serde_json::{Value, json};

use super::gated_world;
use crate::admission::assert_says;
use crate::rolling::{annotated, rolled, rolling_world, settles};
use crate::support::{GROUP, SCOPES, Scope, World, driven, items, name_of, wait_until};

/// Waits until `status` with the placement's name passes `wanted`, and equals its row in `status` without
/// one.
#[track_caller]
fn agreed_status(world: &World, wanted: impl Fn(&Value) -> bool) -> Value {
    let both = || {
        let all = world.cli(&["status", "-o", "json"]).json();
        let row = items(&all["items"]).iter().find(|row| row["placement"] == world.name).cloned();
        (world.cli(&["status", &world.name, "-o", "json"]).json(), row.unwrap_or_default())
    };
    wait_until("both views", both, |(named, row)| wanted(named) && named == row).0
}

#[test]
fn a_run_looks_the_same_with_and_without_its_name() {
    for scope in SCOPES {
        let world = gated_world(driven(), scope, "agree");
        let run = world.start("one");
        world.asks(&run, "after", "canary");
        world.tell("canary-1", "fail");
        let view = agreed_status(&world, |view| view["clusters"]["failing"] == 1);
        assert_eq!((&view["phase"], &view["next"][0]["aim"]), (&json!("Waiting"), &json!("to go on")));
    }
}

#[test]
fn a_stalled_rolling_update_shows_as_stalled_until_it_can_move() {
    for scope in SCOPES {
        let world = rolling_world(rolled(), scope, "shown-stall", 2, json!({}));
        let placement = world.alice.get(&world.placement());
        let is_stalled =
            |reason| move |view: &Value| view["phase"] == "Stuck" && view["rolling"]["stall"] == reason;
        world.alice.patch(&placement, annotated(json!({"maxUnavailable": 0}))).ok();
        world.edit_app("2");
        agreed_status(&world, is_stalled("ZeroUnavailable"));
        world.alice.patch(&placement, annotated(json!({}))).ok();
        settles(&world, 2, 1, "Available");

        let select = |selectors: &Value| {
            world.hub.break_glass().patch(&placement, json!({"spec": {"resourceSelectors": selectors}})).ok()
        };
        select(&json!([{"group": "example.com", "version": "v1", "kind": "Gizmo"}]));
        let view = agreed_status(&world, is_stalled("NoSnapshot"));
        assert_says(view["message"].as_str().unwrap(), &["cannot be released", "Gizmo"]);
        select(&placement["spec"]["resourceSelectors"]);
        agreed_status(&world, |view| view["phase"] == "Succeeded" && view["rolling"]["stall"].is_null());
    }
}

#[test]
fn what_a_user_may_not_list_is_named_and_nothing_is_concluded_from_it() {
    let resources = ["resourceplacements", "stagedupdateruns"];
    let rules = json!([{"apiGroups": [GROUP], "resources": resources, "verbs": ["get", "list"]}]);
    let rolling = rolling_world(rolled(), Scope::Namespaced, "unread", 1, json!({}));
    rolling.hub.grant("partial", rules.clone());
    let view = rolling.cli(&["status", &rolling.name, "--as=partial", "-o", "json"]).json();
    assert_eq!(
        (&view["phase"], &view["message"]),
        (&json!("Unknown"), &json!("you may not list resourcebindings"))
    );
    assert_eq!(view["clustersKnown"], false);
    let table = rolling.cli(&["status", "--as=partial"]).ok();
    assert!(table.contains("(rolling)") && !table.contains("0/0"), "{table}");
    assert_eq!(rolling.cli(&["status", &rolling.name, "--as=partial", "--watch"]).code, Some(1));

    let staged = gated_world(driven(), Scope::Namespaced, "unread");
    staged.hub.grant("partial", rules);
    let run = staged.start("one");
    staged.asks(&run, "after", "canary");
    let shown = staged.cli(&["status", name_of(&run), "--as=partial"]).ok();
    assert_says(&shown, &["needs approval to go on", "Not read", "resourcebindings", "approvalrequests"]);
    staged
        .cli(&["approve", name_of(&run), "--as=partial"])
        .fails_with(&["may not read approvalrequests", "patch approvalrequests/status"]);

    staged.approve(&staged.alice, &staged.request(&run, "after", "canary")).ok();
    staged.succeeds(&run);
    staged.edit_app("2");
    staged.asks(&staged.start("two"), "after", "canary");
    let rollback = staged.cli(&["rollback", &staged.name, "--as=partial", "--from", &staged.named("two")]);
    assert_says(&rollback.out, &["not known", "may not list resourcebindings", name_of(&run)]);
    rollback.fails_with(&["cannot create"]);
}
