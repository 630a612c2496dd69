//! The commands beside a history, on a hub where no fleetgate runs.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::relay::{Answer, Relay};
use super::{STOPPED, SUCCEEDED, add_history, assert_lists_no_history, clear, count, gated_world, store_run};
use crate::admission::assert_says;
use crate::support::{GROUP, Hub, Printed, SCOPES, World, items, merged, name_of, wait_for_next_second};

/// What the command printed, and what it read.
fn through(relay: &Relay, world: &World, arguments: &[&str]) -> (String, Vec<String>) {
    let mut printed = String::new();
    let reads = relay.reads_of(|| {
        printed = Printed::of(world.command(arguments).env("KUBECONFIG", &relay.kubeconfig)).ok();
    });
    (printed, reads)
}

#[test]
fn commands_read_only_the_runs_that_they_need_and_miss_none() {
    let hub = Hub::borrowed();
    let relay = Relay::start(&hub, "kubeconfig");
    let rule = |resources: Value, verbs: Value| json!({"apiGroups": [GROUP], "resources": resources, "verbs": verbs});
    let rules = json!([
        rule(json!(["*"]), json!(["list", "patch"])),
        rule(json!(["resourceplacements", "clusterresourceplacements"]), json!(["get"])),
    ]);
    hub.grant("lister", rules);
    for scope in SCOPES {
        let world = gated_world(&hub, scope, "past");
        let other = format!("beside-past-{scope:?}").to_lowercase();
        add_history(&world);
        let renamed = json!({"metadata": {"name": other}});
        world.alice.create(&merged(&world.placement(), renamed)).ok();
        let light = |arguments: &[&str]| {
            let (printed, reads) = through(&relay, &world, arguments);
            assert_lists_no_history(&reads);
            (printed, count(&reads, "-done-"), count(&reads, "-halted-"))
        };

        let (shown, done, halted) = light(&["status", &other]);
        assert_eq!((shown.contains("it has no run"), done, halted), (true, 0, 0), "{shown}");
        let (plan, done, halted) = light(&["plan", "--placement", &other, "--strategy", &world.name]);
        assert_eq!((plan.contains("approval"), done, halted), (true, 0, 0), "{plan}");

        // Neither labels nor a hold hide a run or its request.
        let active = store_run(&world, &world.run_of("now", "Run", "0"), None);
        let request = world.request(&active, "before", "a");
        let disguise = json!({"metadata": {"labels": null, "annotations": {"fleetgate.dev/hold": "x"}}});
        for object in [&active, &request] {
            world.alice.patch(object, disguise.clone()).ok();
        }
        let (view, done, halted) = light(&["status", &world.name, "-o", "json"]);
        let view: Value = serde_json::from_str(&view).unwrap();
        assert_eq!((view["name"].as_str(), done, halted), (Some(name_of(&active)), 1, STOPPED), "{view:#}");
        assert_eq!(view.to_string().matches("-halted-").count(), STOPPED, "{view:#}");
        let (approved, done, halted) = light(&["approve", name_of(&active), "--dry-run"]);
        assert_eq!((approved.contains(name_of(&request)), done, halted), (true, 0, 0), "{approved}");
        let stops_it = |printed: &str| {
            let done: Value = serde_json::from_str(printed).unwrap();
            assert_eq!(
                items(&done["items"]).iter().map(|it| &it["name"]).collect::<Vec<_>>(),
                [name_of(&active)]
            );
        };
        let stop = ["stop", &world.name, "--dry-run", "-o", "json"];
        let (stopped, done, _) = light(&stop);
        stops_it(&stopped);
        assert_eq!(done, 0);
        stops_it(&world.cli(&[&stop[..], &["--as=lister"]].concat()).ok());

        // An API server whose cache lacks the run, and one that prints other columns.
        let table =
            |rows: Value| json!({"metadata": {}, "columnDefinitions": [{"name": "Name"}], "rows": rows});
        let empty = table(json!([]));
        let bare = table(json!([{"cells": ["x"], "object": {"metadata": {}}}]));
        relay.answer(move |path| path.contains("resourceVersion=0").then(|| Answer::Body(empty.clone())));
        stops_it(&light(&stop).0);
        relay.answer(move |path| path.contains("includeObject").then(|| Answer::Body(bare.clone())));
        stops_it(&through(&relay, &world, &stop).0);
        relay.answer(|_| None);

        let (started, ..) = light(&["start", &world.name, "--dry-run", "--supersede"]);
        assert_says(&started, &[&world.named("run-1"), name_of(&active)]);
        let (back, ..) = light(&["rollback", &world.name, "--dry-run", "--snapshot", "0"]);
        assert_says(&back, &["snapshot 0", &world.named(&format!("done-{}", SUCCEEDED - 1))]);
        clear(&world);
    }
}

#[test]
fn a_rollback_reads_old_releases_only_if_recent_ones_do_not_say_where_to_go_and_a_stop_reads_none() {
    let hub = Hub::borrowed();
    let relay = Relay::start(&hub, "kubeconfig");
    let world = gated_world(&hub, SCOPES[1], "far-back");
    world.add_snapshot(1);
    let release =
        |name: &str, index: &str| store_run(&world, &world.run_of(name, "Run", index), Some("True"));
    let first = release("ancient", "0");
    wait_for_next_second();
    for number in 0..SUCCEEDED {
        release(&format!("again-{number:02}"), "1");
    }
    let (back, reads) = through(&relay, &world, &["rollback", &world.name, "--dry-run"]);
    assert_says(&back, &["snapshot 0", name_of(&first)]);
    assert_eq!(count(&reads, "-ancient"), 1);

    release("latest", "2");
    let (back, reads) = through(&relay, &world, &["rollback", &world.name, "--dry-run"]);
    assert_says(&back, &["snapshot 1"]);
    assert_eq!(count(&reads, "-ancient"), 0);
    assert_lists_no_history(&reads);

    let active = store_run(&world, &world.run_of("active", "Run", "0"), None);
    let (stopped, reads) = through(&relay, &world, &["stop", &world.name]);
    assert_says(&stopped, &[name_of(&active), "stopped and held"]);
    assert_eq!(count(&reads, "-again-"), 0, "{reads:#?}");
    let mut tables = reads.iter().filter(|path| path.contains("includeObject=Metadata"));
    assert!(tables.all(|path| path.contains("labelSelector")), "it lists archived runs: {reads:#?}");
    clear(&world);
}

#[test]
fn a_command_waits_for_an_api_server_that_is_starting() {
    let hub = Hub::borrowed();
    let world = gated_world(&hub, SCOPES[0], "starting");
    let relay = Relay::start(&hub, "kubeconfig");
    let refused = AtomicUsize::new(0);
    relay.answer(move |path| {
        let is_early = path.contains("bindings?") && refused.fetch_add(1, Ordering::Relaxed) < 2;
        is_early.then_some(Answer::Starting)
    });
    let printed = Printed::of(world.command(&["status", &world.name]).env("KUBECONFIG", &relay.kubeconfig));
    assert_eq!(printed.err.matches("Waiting for it").count(), 1, "{printed:?}");
    assert_says(&printed.ok(), &["it has no run"]);
}
