//! A replica whose cache never gets anything of the test's objects.

use serde_json::{Value, json};

use super::failed_reads::{assert_unreadable, is_live_read};
use super::relay::Relay;
use super::{clear, gated_world, requiring_approval, store_run, without_gate};
use crate::admission::assert_says;
use crate::policy::{freeze, member_of, policy};
use crate::release::annotated;
use crate::support::{Client, Hub, SCOPES, Scope, World, condition, merged, name_of, text};

/// Its watches, and its lists of the kinds that a live read never lists whole.
fn fills_cache(path: &str) -> bool {
    let is_watch = path.contains("watch=true") && !path.contains(".k8s.io/") && !path.starts_with("/api/");
    let kinds = ["placements?", "runs?", "requests?", "bindings?", "snapshots?"];
    let is_narrow = path.contains("override")
        || path.contains("labelSelector=kubernetes")
        || path.contains("includeObject");
    is_watch || (kinds.iter().any(|kind| path.contains(kind)) && !is_narrow)
}

#[test]
fn verdicts_and_mutations_are_right_and_a_failed_read_refuses_only_what_could_do_harm() {
    let hub = Hub::borrowed();
    let relay = Relay::start(&hub, "fleetgate-drive.kubeconfig");
    relay.refuse(fills_cache);
    let gate = relay.serve(&hub, &["--loops=staged"]);
    let worlds = SCOPES.map(|scope| gated_world(&hub, scope, "cold"));
    for world in &worlds {
        relay.refuse(fills_cache);
        let alice = world.alice.dry_run();
        judges_runs(world, &alice);
        let active = store_run(world, &world.run_of("active", "Run", "0"), None);
        judges_beside_a_run(world, &alice, &active);
        mutates(world, &alice, &active);
        relay.refuse(|path| fills_cache(path) || is_live_read(path));
        refuses_blindly(world, &alice, &active);
        clear(world);
    }
    assert_eq!(gate.metric(&["fleetgate_cache_current"]), 0.0);
}

fn judges_runs(world: &World, alice: &Client) {
    let writer = world.hub.break_glass();
    let run = world.run_of("new", "Run", "0");
    alice.create(&run).clean();
    let misspelt =
        merged(&run, json!({"spec": {"placementName": world.named("")[1..].trim_end_matches('-')}}));
    assert_says(
        &alice.create(&misspelt).warned("run-placement-missing", "spec.placementName"),
        &[&world.name],
    );
    let unlabelled = merged(&world.request(&run, "before", "a"), json!({"metadata": {"labels": null}}));
    writer.create(&unlabelled).ok();
    alice.create(&run).warned("run-leftover-approval", "metadata.name");
    writer.delete(&unlabelled).ok();

    writer.create(&requiring_approval(world)).ok();
    alice.patch(&world.strategy(), without_gate(world)).clean();
    writer.create(&run).ok();
    alice.patch(&world.strategy(), without_gate(world)).denied("required-gate", "spec.stages");
    writer.delete(&run).ok();
    let rolling = annotated(&json!({}), "rolling-update", "{}");
    let field = "metadata.annotations[fleetgate.dev/rolling-update]";
    alice.patch(&world.placement(), rolling).denied("required-gate", field);
    writer.delete(&requiring_approval(world)).ok();
}

fn judges_beside_a_run(world: &World, alice: &Client, active: &Value) {
    alice.create(&world.run("second", "Run")).denied("run-conflict", "spec.state");
    let reschedule = json!({"spec": {"policy": world.policy("a")}});
    alice.patch(&world.placement(), reschedule).denied("placement-edit-during-run", "spec.policy");
    alice.delete(&world.placement()).warned("placement-delete-during-run", "metadata.name");
    alice
        .patch(&world.binding("a-1"), world.binding_to(0))
        .denied("binding-stage-jump", "spec.resourceSnapshotName");
    world.approve(alice, &world.request(active, "before", "a")).clean();
    alice.create(&world.request(active, "after", "a")).denied("approval-early", "spec.targetStage");
    let said = alice.delete(&world.cluster("a-1")).warned("cluster-change-aborts-run", "metadata.name");
    assert_says(&said, &[name_of(active)]);

    let ungated = store_run(world, &world.run_of("ungated", "Stop", "0"), None);
    let stages = json!({"stages": [world.stage("a", json!({}))]});
    let record = json!([{"stageName": "a", "clusters": [{"clusterName": world.named("a-1")}]}]);
    let writer = world.hub.break_glass();
    writer
        .patch_status(&ungated, json!({"stagedUpdateStrategySnapshot": stages, "stagesStatus": record}))
        .ok();
    writer.patch(&ungated, json!({"spec": {"state": "Run"}})).ok();
    let said =
        alice.create(&requiring_approval(world)).warned("rollout-policy-cannot-hold", "spec.approvals");
    assert_says(&said, &[&world.name]);
    writer.delete(&ungated).ok();
}

fn mutates(world: &World, alice: &Client, active: &Value) {
    let binding = world.hub.hub_agent().dry_run().create(&world.new_binding("a-2")).ok();
    assert_eq!(binding["spec"]["applyStrategy"], world.apply_strategy());

    let follower =
        |name: &str, ahead: &Value| annotated(&world.run_of(name, "Run", "0"), "follows", name_of(ahead));
    let second = world.alice.create(&follower("second", active)).ok();
    let third = alice.create(&follower("third", &second)).ok();
    let line = [&second, active].map(|run| text(&run["metadata"]["uid"])).join(",");
    assert_eq!(third["metadata"]["annotations"]["fleetgate.dev/follows-uids"], line);
    world.alice.delete(&second).ok();

    world.hub.break_glass().create(&policy(world, freeze(-60, 3600))).ok();
    world.approve(alice, &world.request(active, "before", "a")).denied("freeze", "status.conditions");
    let exemption = annotated(&json!({}), "freeze-exemption", "a fix");
    let exempt = member_of(world, "carol", "commanders").dry_run().patch(active, exemption).clean();
    assert_says(text(&exempt["metadata"]["annotations"]["fleetgate.dev/freeze-exempted"]), &["carol"]);

    if world.scope == Scope::Cluster {
        let kept = json!({"propagationPolicy": "Abandon"});
        let writer = world.hub.break_glass();
        writer.patch(&world.placement(), json!({"spec": {"strategy": {"deleteStrategy": kept}}})).ok();
        let in_v1 = merged(&world.placement(), json!({"apiVersion": "placement.kubernetes-fleet.io/v1"}));
        world.alice.patch(&in_v1, json!({"metadata": {"labels": {"a": "c"}}})).ok();
        assert_eq!(writer.get(&world.placement())["spec"]["strategy"]["deleteStrategy"], kept);
    }
}

fn refuses_blindly(world: &World, alice: &Client, active: &Value) {
    let request = world.request(active, "before", "a");
    let binding = world.binding("a-1");
    let conditions = [&active["status"]["conditions"][0], &condition("Progressing", "True", 1)];
    let if_untrusted = |client: &Client| {
        [
            client.patch(&world.placement(), json!({"spec": {"revisionHistoryLimit": 3}})),
            client.patch(&binding, world.binding_to(0)),
            client.create(&world.new_binding("a-2")),
            client.patch_status(active, json!({"conditions": conditions})),
            client.create(&world.request(active, "after", "a")),
            world.approve(client, &request),
        ]
    };
    if_untrusted(alice).iter().for_each(assert_unreadable);
    assert_unreadable(&alice.create(&world.run("new", "Run")));
    for reply in if_untrusted(&world.hub.hub_agent().dry_run()) {
        reply.ok();
    }

    alice
        .patch(active, merged(&annotated(&json!({}), "hold", "mine"), json!({"spec": {"state": "Stop"}})))
        .clean();
    let relabel = json!({"metadata": {"labels": {"a": "b"}, "finalizers": null}});
    for object in [&world.placement(), &world.strategy(), active, &binding, &request] {
        alice.patch(object, relabel.clone()).ok();
    }
    for object in [&world.strategy(), active, &request, &world.cluster("a-1")] {
        alice.delete(object).ok();
    }
    assert_unreadable(&alice.patch(&world.cluster("a-1"), relabel));
    assert_unreadable(&alice.delete(&world.placement()));
    assert_unreadable(&alice.delete(&binding));
    let repair = alice.patch(&policy(world, json!({})), json!({"spec": freeze(3600, 7200)}));
    assert_says(&repair.warned("hub-unreadable", "metadata.name"), &["was not checked", "etcd is away"]);
    alice.delete(&policy(world, json!({}))).clean();
}
