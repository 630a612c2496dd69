//! Guard mode is invisible to the hub agent.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::{
    Version, evict, guard_mode, in_both_scopes, real_world, version, wait_until_available, webhook_port,
    with_hub_agent,
};
use crate::admission::cases;
use crate::staged::{approval, wait_for_bound};
use crate::support::{Gate, Guarded, Hub, Scope, World, items, merged, text, wait_until};

/// v0.3.1's CRDs have less CEL, and no `NamespaceWithResourceSelectors` at v1. Its webhook misses contradictions.
const ALSO_DIFFERENT_IN_THE_RELEASE: [&str; 6] = [
    "rp-v1-pick-fixed-with-affinity",
    "rp-v1-pick-n-with-names",
    "rp-v1beta1-pick-all-with-names",
    "crp-v1-selector-mode-admits-both-scopes",
    "crp-v1beta1-property-equal-on-strict-bound",
    "crp-v1beta1-property-two-different-equals",
];

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn nothing_that_a_trusted_hub_agent_does_is_denied_or_loops() {
    live_through_everything(&Guarded::start(with_hub_agent(&[], |_| {}), &[]));
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn nothing_that_an_untrusted_hub_agent_does_is_denied_or_loops() {
    let hub = Guarded::start(with_hub_agent(&[], |_| {}), &["--trusted-group="]);
    live_through_everything(&hub);
    assert!(
        hub.metric(&["fleetgate_verdicts_total", "ResourceBinding"]) > 50.0,
        "its writes were not reviewed"
    );
}

#[test]
#[ignore = "needs KubeFleet's hub agent, and a network namespace"]
fn with_its_own_webhooks_on_nothing_is_denied_and_its_verdicts_differ_only_where_we_chose() {
    let _port = webhook_port();
    let hub = Guarded::start(with_hub_agent(&[], |sandbox| _ = sandbox.arg("--hub-agent-webhooks")), &[]);
    let theirs = merged(
        &Gate::configuration("Validating"),
        json!({"metadata": {"name": "fleet-validating-webhook-configuration"}}),
    );
    let probe = merged(
        &World::empty(&hub, Scope::Cluster, "probe").placement(),
        json!({"metadata": {"name": "a".repeat(64)}}),
    );
    wait_until(
        "KubeFleet's webhook",
        || hub.break_glass().dry_run().create(&probe).code,
        |&code| code == 403,
    );
    wait_until(
        "its informers",
        || hub.break_glass().dry_run().create(&merged(&probe, json!({"metadata": {"name": "a"}}))),
        |reply| reply.is_ok(),
    )
    .ok();
    live_through_everything(&hub);

    // Break-glass gets past fleetgate, and this condition lets the old objects get past KubeFleet too.
    let exempt = json!([{"name": "not-seeding", "expression": "request.userInfo.username != 'seeder'"}]);
    let add_exemption = |config: &mut Value| {
        config["webhooks"] = items(&config["webhooks"])
            .iter()
            .map(|hook| merged(hook, json!({"matchConditions": exempt})))
            .collect()
    };
    hub.admin.update(&theirs, "", add_exemption).ok();
    let seeder = hub.admin.acting_as("seeder", &["fleetgate:break-glass"]);
    wait_until("the exemption", || seeder.dry_run().create(&probe), |reply| reply.is_ok()).ok();
    hub.create_namespace("team-a");
    let cases = cases::cases();
    let differing = cases
        .iter()
        .filter(|case| cases::replay(&seeder, &hub.break_glass(), case).is_ok() != case["allowed"]);
    // KubeFleet registers no webhook for ResourcePlacement, and freezes a placement that is stored invalid.
    // Its mutator writes a missing `group` back as "", which gets it past the schema.
    let chosen = cases.iter().filter(|case| {
        (case["object"]["kind"] == "ResourcePlacement" && case["decidedBy"] == "webhook")
            || ["crp-v1beta1-old-invalid-label-change", "crp-v1beta1-selector-without-group"]
                .contains(&text(&case["id"]))
            || (version() == Version::Released && ALSO_DIFFERENT_IN_THE_RELEASE.contains(&text(&case["id"])))
    });
    assert_eq!(
        differing.map(|case| text(&case["id"])).collect::<BTreeSet<_>>(),
        chosen.map(|case| text(&case["id"])).collect()
    );
}

fn live_through_everything(hub: &Guarded) {
    let (rolled, staged) = std::thread::scope(|threads| {
        let rolled = threads.spawn(|| in_both_scopes(|scope| roll(hub, scope)));
        let staged = in_both_scopes(|scope| stage(hub, scope));
        (rolled.join().unwrap(), staged)
    });
    let writes_during_a_pause = || {
        let before = fleet_writes(hub);
        std::thread::sleep(Duration::from_secs(5));
        fleet_writes(hub) - before
    };
    wait_until("the hub to fall quiet", writes_during_a_pause, |&writes| writes == 0);

    let [[rolled_cluster, rolled_namespaced], [staged_cluster, staged_namespaced]] = [&rolled, &staged];
    for world in [rolled_cluster, staged_cluster, rolled_namespaced] {
        world.alice.delete(&world.confirm_deletion()).ok();
    }
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": staged_namespaced.name}});
    hub.admin.delete(&namespace).ok();
    wait_until("the namespace to go", || hub.admin.get(&namespace), Value::is_null);
    for world in rolled.iter().chain(&staged) {
        wait_until(
            "the placement to go",
            || (hub.admin.get(&world.placement()), world.bindings().len()),
            |left| *left == (Value::Null, 0),
        );
    }
    // The API server may first judge a deletion on its cached copy, which lacks the confirmation. It then tries again.
    assert_eq!(
        hub.metric(&["fleetgate_findings_total", "denied"]),
        hub.metric(&["fleetgate_findings_total", "denied", "placement-delete-unconfirmed"]),
        "{}",
        hub.replicas.each_ref().map(Gate::log).concat()
    );
    let agent_log = std::fs::read_to_string(hub.dir.join("hub-agent.log")).unwrap();
    assert_eq!(
        agent_log.lines().find(|line| line.contains("fleetgate.dev")
            && !line.contains("Warning")
            && line.contains("webhook")),
        None
    );
}

/// How many writes to placement kinds the API server has been sent.
fn fleet_writes(hub: &Hub) -> u64 {
    let (_, metrics) = hub.kubectl(&["get", "--raw", "/metrics"], &Value::Null);
    let requests = metrics.lines().filter(|line| {
        line.starts_with("apiserver_request_total{") && line.contains("placement.kubernetes-fleet.io")
    });
    let writes = requests.filter(|line| {
        ["POST", "PUT", "PATCH", "DELETE"].iter().any(|verb| line.contains(&format!("verb=\"{verb}\"")))
    });
    writes.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

/// Create, scale down, reschedule, re-select, roll, change the apply strategy, evict, and remove a member.
fn roll(hub: &Hub, scope: Scope) -> World<'_> {
    let world = World::with_clusters(hub, scope, "roll", &[("a", 1), ("b", 1), ("c", 1)]);
    world.edit_app("1");
    let edit = |spec: Value| world.alice.patch(&world.placement(), json!({"spec": spec})).ok();
    let pick = |count: usize, except: &str| json!({"policy": merged(&world.policy(except), json!({"placementType": "PickN", "numberOfClusters": count}))});
    let rolling = json!({"spec": merged(&pick(3, "none"), json!({"strategy": {"type": "RollingUpdate"}}))});
    world.alice.create(&merged(&world.placement(), rolling)).ok();
    wait_until_available(&world, &["a-1", "b-1", "c-1"]);
    edit(pick(2, "none"));
    wait_until("the scale-down", || world.bindings().len(), |&count| count == 2);
    edit(pick(2, "a"));
    wait_until_available(&world, &["b-1", "c-1"]);

    // While the new cluster hangs there is no budget to remove the old one, so it can be selected again.
    edit(json!({"strategy": {"rollingUpdate": {"maxUnavailable": 0}}}));
    world.tell("a-1", "hang");
    let dropped = world.binding("b-1")["metadata"]["uid"].take();
    edit(pick(2, "b"));
    wait_until(
        "b-1 to be dropped",
        || world.binding("b-1"),
        |binding| binding["spec"]["state"] == "Unscheduled",
    );
    edit(merged(&pick(3, "none"), json!({"strategy": {"rollingUpdate": {"maxUnavailable": 0}}})));
    assert_eq!(
        wait_until("b-1 to return", || world.binding("b-1"), |binding| binding["spec"]["state"] == "Bound")["metadata"]
            ["uid"],
        dropped
    );
    world.tell("a-1", "succeed");

    edit(
        json!({"strategy": {"rollingUpdate": {"maxUnavailable": 1}, "applyStrategy": {"type": "ServerSideApply"}}}),
    );
    world.edit_app("2");
    wait_for_bound(&world, 1, &["a-1", "b-1", "c-1"]);
    wait_until_available(&world, &["a-1", "b-1", "c-1"]);
    if scope == Scope::Cluster {
        let evicted = world.binding("a-1")["metadata"]["uid"].take();
        evict(&world, "a-1").ok();
        wait_until(
            "a new binding",
            || world.binding("a-1"),
            |binding| binding.is_object() && binding["metadata"]["uid"] != evicted,
        );
    }
    edit(pick(2, "c"));
    world.alice.delete(&world.cluster("c-1")).ok();
    wait_until("the member to go", || world.alice.get(&world.cluster("c-1")), Value::is_null);
    wait_until_available(&world, &["a-1", "b-1"]);
    world
}

/// Stage, approve, stop, resume, empty a dropped cluster, and delete the run.
fn stage(hub: &Hub, scope: Scope) -> World<'_> {
    let world = real_world(hub, scope, "stage", &[("a", 1), ("b", 1), ("old", 1)]);
    world.alice.patch(&world.placement(), json!({"spec": {"policy": world.policy("old")}})).ok();
    world.wait_until_scheduled(2);
    let after = json!({"afterStageTasks": [{"type": "Approval"}, {"type": "TimedWait", "waitTime": "1s"}]});
    world.set_stages(&[world.stage("a", after), world.stage("b", json!({"beforeStageTasks": approval()}))]);
    let run = world.start("one");
    world.approve(&world.alice, &world.asks(&run, "after", "a")).clean();
    let request = world.asks(&run, "before", "b");
    world.set_state(&run, "Stop").clean();
    world.reaches(&run, "Progressing", "UpdateRunStopped");
    world.approve(&world.alice, &request).clean();
    world.set_state(&run, "Run").ok();
    world.succeeds(&run);
    wait_until_available(&world, &["a-1", "b-1"]);
    if scope == Scope::Cluster {
        world.alice.delete(&run).ok();
        wait_until("the run to go", || world.alice.get(&run), Value::is_null);
    }
    world
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn a_rollback_finishes_under_the_stock_controller_although_a_cluster_hangs() {
    in_both_scopes(|scope| {
        let world = real_world(guard_mode(), scope, "rollback", &[("a", 2)]);
        world.set_stages(&[world.stage("a", json!({"maxConcurrency": 2}))]);
        crate::release::commands::roll_back_past_a_hung_cluster(&world);
    });
}
