//! Where a rollout is said to stand, and the commands that are offered.

use serde_json::{Value, json};

use super::{prints, status, viewer};
use crate::admission::assert_says;
use crate::release::annotation;
use crate::staged::approval;
use crate::support::*;
use crate::ui::served::Served;

pub fn gated(scope: Scope, test: &str) -> World<'static> {
    let world = World::staged(driven(), scope, test, &[("canary", 1), ("prod", 2)]);
    world.set_stages(&[
        world.stage("canary", json!({})),
        world.stage("prod", json!({"beforeStageTasks": approval()})),
    ]);
    world.edit_app("1");
    world
}

pub fn released(world: &World, suffix: &str) -> Value {
    let run = world.start(suffix);
    world.approve(&world.alice, &world.asks(&run, "before", "prod")).ok();
    world.succeeds(&run);
    run
}

fn page_of(world: &World) -> Served {
    Served::start(&world.hub.dir.join("kubeconfig"), &["-n", &world.name])
}

#[test]
fn a_joined_cluster_is_counted_and_a_deleted_placement_is_not_green() {
    let world = gated(Scope::Namespaced, "incomplete");
    let run = released(&world, "one");
    world.hub.hub_agent().create(&world.cluster("prod-3")).ok();
    let behind = format!("1 behind: {}", world.named("prod-3"));
    prints(&world, &["status"], &["Incomplete 3/4", &behind]);
    let page = page_of(&world);
    page.shows("", 200, &["Incomplete", "3 of 4 done", &behind, "1 needs a person"]);

    world.confirm_deletion();
    world.alice.delete(&world.placement()).ok();
    prints(&world, &["status"], &["Placement deleted 0/0"]);
    page.shows("", 200, &["Placement deleted", "None needs a person"]);
    prints(&world, &["history", &world.name], &[name_of(&run)]);
    assert_eq!(world.cli(&["status", name_of(&run), "--watch"]).code, Some(1));
    let elsewhere = Printed::of(&mut world.hub.command(&["status", "-n", "mistyped"])).ok();
    assert_says(&elsewhere, &["in namespace \"mistyped\""]);
}

#[test]
fn approve_refuses_a_superseded_run_and_one_that_status_does_not_show() {
    for scope in SCOPES {
        let world = gated(scope, "right-run");
        let name = world.name.as_str();
        let [first, second, third] = [1, 2, 3].map(|number| world.run(&format!("run-{number}"), "Run"));
        world.cli(&["start", name, "--strategy", name]).ok();
        world.asks(&first, "before", "prod");
        world.edit_app("2");
        world.cli(&["start", name, "--supersede"]).ok();
        world.asks(&second, "before", "prod");
        world.cli(&["approve", name_of(&first)]).fails_with(&["has been superseded", name_of(&second)]);

        world.edit_app("3");
        world.cli(&["start", name, "--follow"]).ok();
        assert_eq!(status(&world, &[])["name"], name_of(&third));
        let right = format!("fleetgate approve {}", name_of(&second));
        world.cli(&["approve", name]).fails_with(&["not the placement's newest", &right]);
        for run in [&first, &second] {
            let request = world.alice.get(&world.request(run, "before", "prod"));
            assert_eq!(find_condition(&request["status"], "Approved"), &Value::Null);
        }
    }
}

#[test]
fn after_a_rollback_the_bad_run_keeps_its_errors_and_the_hub_is_said_to_hold_the_fault() {
    let world = gated(Scope::Namespaced, "aftermath");
    let name = world.name.as_str();
    released(&world, "good");
    let viewer = viewer(&world);
    let before = prints(&world, &["status", name, "--as", &viewer], &["Succeeded", "unreleased changes"]);
    assert!(!before.contains("still hold"), "{before}");
    let bad_snapshot = json!({"sandbox.fleetgate.dev/bad-snapshot": world.snapshot_name(1)});
    world.alice.patch(&world.placement(), json!({"metadata": {"annotations": bad_snapshot}})).ok();
    world.edit_app("2");
    let bad = world.start("bad");
    prints(&world, &["status", name], &["1 failing"]);
    world.cli(&["rollback", name, "--yes"]).ok();
    world.succeeds(&world.run("rollback-1", "Run"));

    let failure = "the simulated member was told to fail (it has had another release since)";
    let shown = prints(&world, &["status", name_of(&bad)], &[failure, "approval not reached"]);
    assert!(!shown.contains("will need"), "{shown}");
    prints(&world, &["status", name], &["Rolled back", "The hub still holds", "data.version"]);
    let history = prints(&world, &["history", name], &["Succeeded: released to 3 clusters"]);
    assert!(!history.contains(" is on "), "{history}");
    let page = page_of(&world);
    page.shows(&format!("placements/{name}/{name}"), 200, &["the hub still holds", "data.version"]);
    page.shows(&format!("runs/{name}/{}", name_of(&bad)), 200, &[failure]);

    let doubt = "the hub may still hold what run";
    prints(&world, &["status", name, "--as", &viewer], &["Rolled back", doubt, "unreleased changes"]);
    let page = Served::start(&world.hub.dir.join("kubeconfig"), &["-n", name, "--as", &viewer]);
    page.shows(&format!("placements/{name}/{name}"), 200, &[doubt]);
}

#[test]
fn offered_commands_work_as_they_are_copied_and_a_resume_is_on_record() {
    for scope in SCOPES {
        let world = gated(scope, "twin");
        let name = world.name.as_str();
        let run = merged(&world.run("", "Run"), json!({"metadata": {"name": name}}));
        world.alice.create_patiently(&run).ok();
        world.asks(&run, "before", "prod");
        let named = format!("run/{name}");
        let follow = |verb: &str| {
            let look = || {
                world.cli(&["status", &named, "-o", "json", "--as=carol", "--as-group=system:masters"]).json()
            };
            let offered = |view: &Value| {
                let mut commands = items(&view["next"]).iter().map(|it| text(&it["command"]).to_owned());
                commands.find(|it| it.starts_with(&format!("fleetgate {verb} ")))
            };
            let command = offered(&wait_until(verb, look, |view| offered(view).is_some())).unwrap();
            let words = shlex::split(&command).unwrap();
            Printed::of(&mut world.hub.command(&Vec::from_iter(words[1..].iter().map(String::as_str)))).ok();
        };
        ["stop", "start", "approve"].into_iter().for_each(follow);
        world.succeeds(&run);
        assert_says(text(annotation(&world.alice.get(&run), "stops")), &["resumed"]);
        prints(&world, &["history", &named], &["Stopped by carol", "Resumed by carol", "Approved by carol"]);
    }
}

#[test]
fn a_login_that_has_expired_is_told_in_words() {
    let hub = driven();
    let login = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", "echo half-a-token; echo token expired >&2; exit 3"]});
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "hub",
        "clusters": [{"name": "hub", "cluster": {"server": format!("https://{}", free_address())}}],
        "contexts": [{"name": "hub", "context": {"cluster": "hub", "user": "me"}}],
        "users": [{"name": "me", "user": {"exec": login}}],
    });
    let path = hub.dir.join("expired.kubeconfig");
    std::fs::write(&path, config.to_string()).unwrap();
    let printed = Printed::of(&mut hub.command(&["status", "--kubeconfig", path.to_str().unwrap()]));
    assert!(!printed.err.contains("half-a-token") && !printed.err.contains("Output {"), "{printed:?}");
    printed.fails_with(&["login command failed", "token expired", "Log in again"]);
}
