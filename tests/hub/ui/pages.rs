//! What the pages say, read without a browser.

use serde_json::json;

use super::served::Served;
use super::{gated_world, let_read, path};
use crate::policy::{freeze, policy};
use crate::support::{Hub, Scope, World, driven, in_both_scopes, items, merged, name_of, text};

fn served(hub: &Hub, flags: &[&str]) -> Served {
    Served::start(&hub.dir.join("kubeconfig"), flags)
}

#[track_caller]
fn assert_lacks(html: &str, parts: &[&str]) {
    assert!(!parts.iter().any(|part| html.contains(part)), "one of {parts:?} is in {html}");
}

#[test]
fn a_run_shows_what_status_does_with_its_timer_freeze_and_masked_diff() {
    let ui = served(driven(), &[]);
    in_both_scopes(|scope| {
        let world = World::staged(driven(), scope, "shown", &[("canary", 1), ("prod", 2)]);
        let soak = json!({"afterStageTasks": [{"type": "TimedWait", "waitTime": "2h"}]});
        world.set_stages(&[world.stage("canary", soak), world.stage("prod", json!({}))]);
        let object = |kind: &str, data| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "app", "namespace": world.name}, "data": data});
        let objects = [
            merged(
                &object("Secret", json!({"key": "aHVudGVyMg=="})),
                json!({"metadata": {"annotations": {"copy": "aHVudGVyMg=="}}}),
            ),
            object("ConfigMap", json!({"page": "</pre><script>x()</script>"})),
        ];
        world.add_snapshot_of(0, &objects);
        let run = world.alice.create(&world.run_of("one", "Run", "0")).ok();
        let page = path(&world, "runs", name_of(&run));
        let parts = [
            "The wait of 2h ends in <b>1h5",
            "2 clusters: adds",
            "1 cluster: no change",
            "***",
            "&lt;/pre&gt;&lt;script&gt;x()",
        ];
        assert_lacks(&ui.shows(&page, 200, &parts), &["aHVudGVyMg", "<script>x"]);

        world.alice.create(&policy(&world, freeze(-60, 5400))).ok();
        ui.shows(&page, 200, &[&format!("window sale of policy {} ends in <b>1h2", world.name)]);
        world.alice.delete(&policy(&world, json!({}))).ok();

        world.cli(&["stop", name_of(&run), "--reason", "<i>lunch</i>"]).ok();
        world.reaches(&run, "Progressing", "UpdateRunStopped");
        let status = world.cli(&["status", name_of(&run), "-o", "json"]).json();
        let mut parts: Vec<_> = items(&status["next"])
            .iter()
            .map(|next| text(&next["command"]))
            .filter(|it| !it.contains(" diff "))
            .collect();
        assert!(!parts.is_empty(), "{status:#}");
        parts.extend([&text(&status["message"])[1..], ">Held<", "&lt;i&gt;lunch&lt;/i&gt;"]);
        ui.shows(&page, 200, &parts);

        ui.shows(
            &format!("?q={}&state=Held", world.name.to_uppercase()),
            200,
            &["Needs a person <small>1<", name_of(&run)],
        );
        ui.shows(&format!("?q={}&state=Failed", world.name), 200, &["No rollout matches"]);
        ui.shows(
            &path(&world, "runs", "absent"),
            404,
            &["It has been deleted, or the name or namespace is wrong"],
        );
    });
}

#[test]
fn a_placement_shows_each_clusters_release_its_history_and_what_is_unreleased() {
    let ui = served(driven(), &[]);
    in_both_scopes(|scope| {
        let world = gated_world(driven(), scope, "held-by");
        let page = path(&world, "placements", &world.name);
        let first = world.start("one");
        world.approve(&world.hub.user("carol"), &world.asks(&first, "before", "prod")).ok();
        world.succeeds(&first);
        world.edit_app("2");
        let second = world.start("two");
        world.asks(&second, "before", "prod");
        world.edit_app("3");

        let holds = |run, count| format!("{}</a> <small>{count}</small>", name_of(run));
        let newer = holds(&second, "1 cluster");
        let older = holds(&first, "3 clusters");
        let diff = "<del>-  version: &quot;2&quot;</del><ins>+  version: &quot;3&quot;</ins>";
        ui.shows(
            &page,
            200,
            &[
                "Snapshot 1, from",
                &newer,
                "Snapshot 0, from",
                &older,
                diff,
                "<dd>4 clusters: settings.version</dd>",
            ],
        );
        ui.shows(&path(&world, "runs", name_of(&first)), 200, &["4 of 4 done", "4 clusters: adds"]);

        // A run that has nothing left to change shows what it has changed.
        let page = path(&world, "runs", name_of(&second));
        world.edit_app("3");
        ui.shows(
            &page,
            200,
            &["has yet to change", "3 clusters: settings.version", "fleetgate diff ", "Not in this run"],
        );
        world.tell("prod-1", "fail");
        world.approve(&world.hub.user("carol"), &world.request(&second, "before", "prod")).ok();
        ui.shows(&page, 200, &["Failing: 1 cluster", "runs before it", "4 clusters: settings.version"]);
    });
}

#[test]
fn a_diff_that_is_too_large_for_the_page_says_what_is_left_out() {
    let world = World::staged(driven(), Scope::Namespaced, "long-diff", &[("a", 1)]);
    let data =
        json!({"first": format!("{0}needle{0}", "x".repeat(5000)), "lines": "a line\n".repeat(10_000)});
    let object = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": world.name}, "data": data});
    world.add_snapshot_of(0, &["a", "b", "c"].map(object));
    let run = world.alice.create(&world.run_of("one", "Initialize", "0")).ok();
    let parts = [
        "needle",
        "more characters left out]",
        "more lines.",
        "no room for 2 more objects.",
        "fleetgate diff ",
    ];
    let html =
        served(world.hub, &["-n", &world.name]).shows(&path(&world, "runs", name_of(&run)), 200, &parts);
    assert!(html.len() < 100_000, "{} bytes", html.len());
}

#[test]
fn a_rolling_placement_shows_its_budget_and_why_it_stalls() {
    let world = World::with_clusters(driven(), Scope::Namespaced, "rolled-page", &[("a", 2)]);
    let limits = json!({"fleetgate.dev/rolling-update": r#"{"maxUnavailable": 1, "maxSurge": 1}"#});
    world
        .hub
        .break_glass()
        .create(&merged(&world.placement(), json!({"metadata": {"annotations": limits}})))
        .ok();
    world.wait_until_scheduled(2);
    let ui = served(world.hub, &["-n", &world.name]);
    let page = path(&world, "placements", &world.name);
    ui.shows(&page, 200, &["<dt>Must stay ready</dt><dd>1</dd>", "Nothing yet <small>2 clusters"]);
    let latest = json!({"metadata": {"labels": {"kubernetes-fleet.io/is-latest-snapshot": "true"}}});
    world.hub.hub_agent().patch(&world.add_snapshot(0), latest).ok();
    world.alice.create(&policy(&world, freeze(-60, 3600))).ok();
    ui.shows(&page, 200, &["<dt>Stalled</dt><dd>Frozen</dd>", "freezes rollouts", "<dt>Snapshot 0</dt>"]);
}

#[test]
fn a_user_sees_the_namespaces_that_they_may_watch_and_is_told_of_the_rest() {
    let hub = driven();
    let [first, second, closed] =
        ["mine-a", "mine-b", "theirs"].map(|name| World::staged(hub, Scope::Namespaced, name, &[("a", 1)]));
    let stranger = served(hub, &["--as", "tenant"]);
    stranger.shows("", 200, &["No rollout that you may read", "fleetgate ui -n NAMESPACE"]);
    let_read(&first, "tenant");
    let_read(&second, "tenant");

    let mut config: serde_json::Value =
        serde_json::from_slice(&std::fs::read(hub.dir.join("kubeconfig")).unwrap()).unwrap();
    config["contexts"][0]["context"]["namespace"] = first.name.clone().into();
    let kubeconfig = hub.dir.join("tenant.kubeconfig");
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let outside = format!("clusterresourceplacements, resourceplacements outside {}", first.name);
    let html = Served::start(&kubeconfig, &["--as", "tenant"]).shows("", 200, &["1 rollout.", &outside]);
    assert_lacks(&html, &[&second.name]);

    hub.grant("tenant", json!([{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list"]}]));
    let ui = served(hub, &["--as", "tenant"]);
    assert_lacks(&ui.shows("", 200, &["2 rollouts.", &first.name, &second.name]), &[&closed.name]);
    ui.shows(
        &path(&closed, "placements", &closed.name),
        403,
        &["permission to list and watch <code>resourceplacements"],
    );

    let empty = served(hub, &["-n", &World::empty(hub, Scope::Namespaced, "nothing-yet").name]);
    empty.shows("", 200, &["No placements or runs in namespace"]);
    empty.shows(&path(&first, "placements", &first.name), 403, &["Start it again without"]);
}
