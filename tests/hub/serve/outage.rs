//! What happens while fleetgate, or only its mutating hook, is down.

use serde_json::{Value, json};

use crate::support::{Client, GROUP, Gate, Hub, SCOPES, Scope, World, condition, merged, wait_until};

struct Stage<'a> {
    world: World<'a>,
    active: Value,
    stopped: Value,
    unindexed: Value,
    request: Value,
}

/// An active run that waits for an approval, and a stopped one.
fn set_up<'a>(hub: &'a Hub, scope: Scope, test: &str) -> Stage<'a> {
    let world = World::staged(hub, scope, test, &[("a", 1)]);
    world.set_stages(&[world.stage("a", json!({"beforeStageTasks": [{"type": "Approval"}]}))]);
    world.add_snapshot(0);
    let stopped = world.alice.create(&world.run_of_first("stopped", "Run")).ok();
    world.set_state(&stopped, "Stop").ok();
    let unindexed = world.alice.create(&world.run("unindexed", "Stop")).ok();
    let active = world.initialized_run("active", "Run", "0");
    let request = hub.hub_agent().create(&world.request(&active, "before", "a")).ok();
    Stage { world, active, stopped, unindexed, request }
}

#[test]
fn with_fleetgate_stopped_only_what_could_break_a_rollout_is_refused() {
    let hub = Hub::borrowed();
    let gate = Gate::start(&hub, &[]);
    let stages = SCOPES.map(|scope| set_up(&hub, scope, "down"));
    drop(gate);
    let [alice, agent, on_call] =
        [hub.user("alice"), hub.hub_agent(), hub.break_glass()].map(|client| client.dry_run());
    for Stage { world, active, stopped, unindexed, request } in &stages {
        let renamed = |object: Value| merged(&object, json!({"metadata": {"name": "another"}}));
        let placement = world.placement();
        let strategy = world.strategy();
        let binding = world.binding("a-1");
        let annotate = json!({"metadata": {"annotations": {"fleetgate.dev/started-by": "x"}}});

        let whoever_asks = |client: &Client| {
            [
                client.create(&renamed(placement.clone())),
                client.create(&renamed(strategy.clone())),
                client.create(&world.run("new", "Initialize")),
                client.patch(stopped, json!({"spec": {"state": "Run"}})),
                client.patch(unindexed, json!({"spec": {"resourceSnapshotIndex": "0"}})),
                client.patch(active, annotate.clone()),
                client.patch(&placement, annotate.clone()),
            ]
        };
        let if_untrusted = |client: &Client| {
            [
                client.patch(&placement, json!({"spec": {"revisionHistoryLimit": 3}})),
                client.patch(&strategy, json!({"spec": {"stages": [world.stage("b", json!({}))]}})),
                client.patch(&binding, world.binding_to(0)),
                client.create(&world.new_binding("a-2")),
                client.patch_status(active, json!({"conditions": []})),
                client.create(&world.request(active, "after", "a")),
                world.approve(client, request),
            ]
        };
        [whoever_asks(&alice), whoever_asks(&agent), if_untrusted(&alice)]
            .iter()
            .flatten()
            .for_each(|reply| reply.unreachable());
        [if_untrusted(&agent), whoever_asks(&on_call), if_untrusted(&on_call)]
            .into_iter()
            .flatten()
            .for_each(|reply| drop(reply.ok()));

        alice.patch(active, json!({"spec": {"state": "Stop"}})).ok();
        agent.patch(unindexed, json!({"spec": {"resourceSnapshotIndex": ""}})).ok();
        alice.patch_status(&binding, json!({"conditions": [condition("Available", "True", 1)]})).ok();
        alice.create(&world.cluster("a-2")).ok();
        let relabel = json!({"metadata": {"labels": {"a": "b"}}});
        let cluster = world.cluster("a-1");
        for object in [&placement, &strategy, active, &binding, request, &cluster] {
            alice.patch(object, json!({"metadata": {"annotations": {"c": "d"}, "finalizers": null}})).ok();
            let relabelled = alice.patch(object, relabel.clone());
            if *object == cluster {
                relabelled.unreachable()
            } else {
                drop(relabelled.ok())
            }
            let deleted = alice.delete(object);
            if [&placement, &binding].contains(&object) { deleted.unreachable() } else { drop(deleted.ok()) }
        }
        if world.scope == Scope::Cluster {
            let spec = json!({"placementName": world.name, "clusterName": world.named("a-1")});
            let eviction = world.object("ResourcePlacementEviction", "out", spec);
            alice.create(&eviction).unreachable();
            alice.create(&crate::release::annotated(&eviction, "confirm-removal", "drain")).ok();
            let legacy = merged(&strategy, json!({"apiVersion": format!("{GROUP}/v1alpha1")}));
            alice.patch(&legacy, json!({"metadata": {"labels": {"a": "b"}}})).unreachable();
        }
    }
}

#[test]
fn with_the_mutator_down_nobody_can_act_in_anothers_name() {
    const STARTED_BY: &str = "metadata.annotations[fleetgate.dev/started-by]";
    let hub = Hub::borrowed();
    let _gate = Gate::start(&hub, &[]);
    let stages = SCOPES.map(|scope| set_up(&hub, scope, "no-mutator"));
    hub.admin.delete(&Gate::configuration("Mutating")).ok();
    let bob = hub.user("bob").dry_run();
    for Stage { world, active, stopped, request, .. } in &stages {
        let approve = |conditions: &[Value]| bob.patch_status(request, json!({"conditions": conditions}));
        let signed = |user: &str| {
            [
                condition("Approved", "True", 1),
                merged(&condition("fleetgate.dev/ApprovedBy", "True", 1), json!({"message": user})),
            ]
        };
        wait_until("the mutator to go", || approve(&signed("")[..1]), |reply| !reply.warnings.is_empty())
            .warned("actor-unrecorded", "status.conditions");
        approve(&signed("alice")).denied("actor-forged", "status.conditions");
        approve(&signed("bob")).clean();
        approve(&[condition("Approved", "True", Value::Null)])
            .denied("approval-generation", "status.conditions");

        world.set_state(active, "Stop").ok();
        let starting = |user: Value| json!({"metadata": {"annotations": {"fleetgate.dev/started-by": user}}, "spec": {"state": "Run"}});
        let run = world.run_of("new", "Run", "0");
        bob.create(&merged(&run, starting("alice".into()))).denied("actor-forged", STARTED_BY);
        bob.create(&merged(&run, starting("bob".into()))).clean();
        bob.create(&run).warned("actor-unrecorded", STARTED_BY);
        bob.patch(stopped, json!({"spec": {"state": "Run"}})).denied("actor-forged", STARTED_BY);
        bob.patch(stopped, starting("bob".into())).passes("actor-unrecorded");
        bob.patch(stopped, json!({"metadata": {"annotations": null}})).denied("actor-forged", STARTED_BY);
        bob.patch(&world.placement(), json!({"spec": {"strategy": null}}))
            .denied("rollout-type-change", "spec.strategy.type");
    }
}
