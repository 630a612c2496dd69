//! The cache is current, and live reads fail.

use std::time::Duration;

use serde_json::{Value, json};

use super::relay::{Answer, Relay};
use super::{clear, gated_world, requiring_approval, store_run, without_gate};
use crate::admission::{assert_says, soon_denied};
use crate::policy::{freeze, policy};
use crate::release::ghosts::waiting;
use crate::release::{annotated, annotation};
use crate::support::{Hub, Reply, SCOPES, merged};

const DAY: i64 = 24 * 60 * 60;

pub fn is_live_read(path: &str) -> bool {
    path.contains(".kubernetes-fleet.io/") && !path.contains("watch=true")
}

#[track_caller]
pub fn assert_unreadable(reply: &Reply) {
    assert_says(&reply.deferred("hub-unreadable", "metadata.name"), &["etcd is away", "Try again"]);
    assert_eq!(reply.causes().len(), 1, "{reply:#?}");
}

#[test]
fn what_a_policy_guards_is_refused_and_the_ways_out_stay_open() {
    let hub = Hub::borrowed();
    let worlds = SCOPES.map(|scope| gated_world(&hub, scope, "blind"));
    let frozen = gated_world(&hub, SCOPES[1], "blind-freeze");
    let free = gated_world(&hub, SCOPES[0], "blind-free");
    frozen.alice.create(&policy(&frozen, freeze(DAY, 2 * DAY))).ok();
    let active = worlds.each_ref().map(|world| {
        world.alice.create(&requiring_approval(world)).ok();
        store_run(world, &world.run_of("stopped", "Stop", "0"), None);
        store_run(world, &world.run_of("active", "Run", "0"), None)
    });
    let (relay, gate) = Relay::with_ready_replica(&hub, "fleetgate.kubeconfig", &[]);
    let alice = hub.user("alice").dry_run();
    let agent = hub.hub_agent().dry_run();

    relay.refuse(is_live_read);
    assert_unreadable(&alice.create(&frozen.run("new", "Run")));
    alice.create(&free.run("new", "Run")).ok();
    for (world, active) in worlds.iter().zip(&active) {
        let request = world.request(active, "before", "a");
        assert_unreadable(&alice.create(&world.run("new", "Run")));
        assert_unreadable(&alice.patch(&world.run("stopped", "Stop"), json!({"spec": {"state": "Run"}})));
        assert_unreadable(&world.approve(&alice, &request));
        assert_unreadable(&alice.patch(&world.strategy(), without_gate(world)));

        let hold = json!({"metadata": {"annotations": {"fleetgate.dev/hold": "mine"}}});
        alice.patch(active, merged(&hold, json!({"spec": {"state": "Stop"}}))).ok();
        for object in [active, &world.strategy(), &request] {
            alice.patch(object, json!({"metadata": {"labels": {"a": "b"}, "finalizers": null}})).ok();
        }
        alice.patch(&requiring_approval(world), json!({"spec": freeze(DAY, 2 * DAY)})).ok();
        alice.delete(&requiring_approval(world)).ok();
        world.approve(&agent, &request).ok();
    }

    let request = worlds[0].request(&active[0], "before", "a");
    relay.answer(|path| path.contains("/memberclusters?").then_some(Answer::Never));
    let said = worlds[0].approve(&alice, &request).deferred("hub-unreadable", "metadata.name");
    assert_says(&said, &["did not answer in time", "Try again"]);
    // The outage has now lasted that long, and ten tries 2 s apart would not outlast it.
    relay.refuse(is_live_read);
    let wait = worlds[0].approve(&alice, &request).body["details"]["retryAfterSeconds"].as_u64();
    assert!(wait >= Some(7), "{wait:?}");
    relay.answer(|_| None);
    worlds[0].approve(&alice, &request).ok();

    // With the refusal turned down, the cache judges.
    drop(gate);
    let gate = relay.serve(&hub, &["--rule=hub-unreadable=warn"]);
    gate.wait_until_ready();
    relay.refuse(is_live_read);
    soon_denied("run-conflict", "spec.state", || alice.create(&worlds[0].run("new", "Run")));
    worlds[0].approve(&alice, &request).warned("hub-unreadable", "metadata.name");
    drop(gate);
    worlds.iter().chain([&frozen]).for_each(clear);
}

#[test]
fn a_start_that_nobody_would_judge_later_waits_until_its_content_can_be_read() {
    let hub = Hub::borrowed();
    let worlds = SCOPES.map(|scope| gated_world(&hub, scope, "blind-content"));
    for world in &worlds {
        store_run(world, &world.run_of("stopped", "Stop", "0"), None);
    }
    let (relay, gate) = Relay::with_ready_replica(&hub, "fleetgate.kubeconfig", &[]);
    let alice = hub.user("alice").dry_run();
    let is_content = |path: &str| path.ends_with("-0-snapshot");

    for world in &worlds {
        let new = world.run_of("new", "Run", "0");
        let resume = || alice.patch(&world.run("stopped", "Stop"), json!({"spec": {"state": "Run"}}));
        relay.refuse(is_content);
        assert_unreadable(&alice.create(&new));
        assert_unreadable(&resume());
        let left_to_leader = alice.create(&world.run("new", "Run")).ok();
        assert_eq!(annotation(&left_to_leader, "hold"), "starting: once its content is checked");
        relay.answer(|_| None);
        alice.create(&new).passes("content-unchecked");
        resume().passes("content-unchecked");
    }

    relay.answer(move |path| is_content(path).then_some(Answer::Never));
    let said = alice.create(&worlds[0].run_of("new", "Run", "0")).deferred("hub-unreadable", "metadata.name");
    assert_says(&said, &["did not answer in time", "Try again"]);
    drop(gate);
    worlds.iter().for_each(clear);
}

#[test]
fn an_edit_whose_content_cannot_be_read_waits_only_if_it_would_roll_out_at_once() {
    let hub = Hub::borrowed();
    let world = gated_world(&hub, SCOPES[0], "blind-edit");
    let namespace = |name: &str| json!({"resourceSelectors": [{"group": "", "version": "v1", "kind": "Namespace", "name": name}]});
    let own = json!({"metadata": {"name": world.named("rolling")}, "spec": namespace("here")});
    let rolling =
        merged(&merged(&world.placement(), own), json!({"spec": {"strategy": {"type": "RollingUpdate"}}}));
    hub.break_glass().create(&rolling).ok();
    let (relay, gate) = Relay::with_ready_replica(&hub, "fleetgate.kubeconfig", &[]);
    let edit =
        |placement: &Value| hub.user("alice").dry_run().patch(placement, json!({"spec": namespace("there")}));

    relay.refuse(|path| path.ends_with("/namespaces/there"));
    assert_unreadable(&edit(&rolling));
    edit(&world.placement()).warned("content-unchecked", "spec.resourceSelectors[0].name");
    relay.answer(|_| None);
    edit(&rolling).passes("content-unchecked");
    drop(gate);
    hub.break_glass().delete(&rolling).ok();
    clear(&world);
}

#[test]
fn the_pause_grows_while_access_reviews_fail_although_the_hub_can_be_read() {
    let hub = Hub::borrowed();
    let world = gated_world(&hub, SCOPES[1], "blind-access");
    world.alice.create(&requiring_approval(&world)).ok();
    store_run(&world, &world.run_of("active", "Run", "0"), None);
    let (relay, gate) = Relay::with_ready_replica(&hub, "fleetgate-auto.kubeconfig", &["--auto-release"]);
    let alice = hub.user("alice").dry_run();
    let superseding = annotated(&world.run("new", "Run"), "supersedes", world.named("active"));
    let supersede = || alice.create(&superseding);
    let turn_on = || alice.patch(&world.placement(), annotated(&json!({}), "auto-release", &*world.name));
    let pause_of = |reply: Reply, rule: &str, key: &str| {
        let said = reply.deferred(rule, &format!("metadata.annotations[fleetgate.dev/{key}]"));
        assert_says(&said, &["etcd is away", "Try again"]);
        reply.body["details"]["retryAfterSeconds"].as_u64().unwrap()
    };

    let is_access_review = |path: &str| path.contains("/subjectaccessreviews");
    relay.refuse(is_access_review);
    assert_eq!(pause_of(supersede(), "run-supersede-forbidden", "supersedes"), 2);
    std::thread::sleep(Duration::from_secs(3));
    assert!(pause_of(supersede(), "run-supersede-forbidden", "supersedes") >= 3);
    assert!(pause_of(turn_on(), "auto-release-forbidden", "auto-release") >= 3);

    // A dry run may need no call at all, so only a real start ends the outage.
    let pause_after = |start: &dyn Fn() -> Reply| {
        relay.answer(|_| None);
        start().ok();
        relay.refuse(is_access_review);
        pause_of(turn_on(), "auto-release-forbidden", "auto-release")
    };
    assert!(pause_after(&supersede) >= 3);
    assert_eq!(pause_after(&|| world.alice.create(&superseding)), 2);
    drop(gate);
    clear(&world);
}

#[test]
fn a_start_that_waits_for_its_snapshot_is_told_of_an_outage_too() {
    let hub = Hub::borrowed();
    let world = gated_world(&hub, SCOPES[1], "blind-wait");
    let parts = json!({"kubernetes-fleet.io/number-of-resource-snapshots": "3"});
    hub.admin.patch(&world.add_snapshot(5), json!({"metadata": {"annotations": parts}})).ok();
    let (relay, gate) = Relay::with_ready_replica(&hub, "fleetgate.kubeconfig", &[]);
    let start = || world.alice.create(&world.run_of("new", "Run", "5"));

    assert_eq!(start().causes().len(), 1);
    relay.refuse(is_live_read);
    let reply = start();
    reply.deferred("run-snapshot-incomplete", "spec.resourceSnapshotIndex");
    assert_says(&reply.deferred("hub-unreadable", "metadata.name"), &["etcd is away"]);
    drop(gate);
    clear(&world);
}

#[test]
fn a_command_that_replaces_a_run_waits_until_the_hub_can_be_read() {
    let hub = Hub::borrowed();
    let world = gated_world(&hub, SCOPES[1], "blind-command");
    world.alice.create(&requiring_approval(&world)).ok();
    store_run(&world, &world.run_of("active", "Run", "0"), None);
    let (relay, gate) = Relay::with_ready_replica(&hub, "fleetgate.kubeconfig", &[]);

    relay.refuse(is_live_read);
    let (child, said) = waiting(&world, &["start", &world.name, "--supersede", "--dry-run"]);
    assert_says(&said, &["etcd is away", "To stop it now"]);
    relay.answer(|_| None);
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    drop(gate);
    clear(&world);
}
