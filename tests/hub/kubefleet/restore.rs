//! The manual's procedure for restoring a hub, with KubeFleet's own webhooks on.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{guard_mode, real_world, required, wait_until_available, webhook_port, with_hub_agent};
use crate::admission::assert_says;
use crate::release::restore::from_backup;
use crate::staged::approval;
use crate::support::{Gate, Scope, World, eventually, merged, name_of, text, wait_until};

/// The one `kubectl delete` command of that procedure.
fn command_that_unlocks() -> Vec<&'static str> {
    let mut lines =
        include_str!("../../../docs/install.md").lines().skip_while(|line| *line != "## Restore a hub");
    lines.find_map(|line| line.trim().strip_prefix("kubectl delete ")).unwrap().split_whitespace().collect()
}

/// Everything of a placement whose run has finished its first stage and waits before the second.
fn back_up(world: &World) -> Vec<Value> {
    world.set_stages(&[
        world.stage("a", json!({})),
        world.stage("b", json!({"beforeStageTasks": approval()})),
    ]);
    let run = world.start("one");
    world.asks(&run, "before", "b");
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": world.name}});
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", "namespace": world.name}});
    let named = [
        namespace,
        settings,
        world.cluster("a-1"),
        world.cluster("b-1"),
        world.placement(),
        world.strategy(),
        run,
    ];
    let mut objects: Vec<_> = named.iter().map(|object| world.hub.admin.get(object)).collect();
    for kind in ["SchedulingPolicySnapshot", "ResourceSnapshot", "ResourceBinding"] {
        objects.extend(world.hub.admin.list(&world.object(kind, "", json!({})), &world.parent_label()));
    }
    objects.iter().map(from_backup).collect()
}

#[test]
#[ignore = "needs KubeFleet's hub agent, and a network namespace"]
fn a_hub_agent_scaled_to_zero_locks_the_hub_and_the_manuals_procedure_restores_it() {
    let old = real_world(guard_mode(), Scope::Cluster, "lost", &[("a", 1), ("b", 1)]);
    let backup = back_up(&old);

    let _port = webhook_port();
    let hub = with_hub_agent(&[], |sandbox| _ = sandbox.arg("--hub-agent-webhooks"));
    let mut world = World::empty(&hub, Scope::Cluster, "new");
    world.name = old.name.clone();
    let restoring = Gate::start(&hub, &["--restoring", "--lease-duration=4s"]);
    let too_long = merged(&world.placement(), json!({"metadata": {"name": "a".repeat(64)}}));
    let wait_for_its_webhook = || {
        wait_until(
            "KubeFleet's webhook",
            || hub.break_glass().dry_run().create(&too_long).code,
            |&code| code == 403,
        )
    };
    wait_for_its_webhook();

    let program = required("KUBEFLEET_HUB_AGENT");
    let mut agent = hub.stop_server(program.rsplit('/').next().unwrap(), Signal::KILL);
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "agent", "namespace": "fleet-system"}});
    hub.admin.create(&account).ok();
    let pod = json!({"kind": "Pod", "spec": {"serviceAccountName": "agent", "containers": [{"name": "agent", "image": "agent"}]}});
    let own_pod = merged(&account, pod);
    for object in [&world.placement(), &own_pod] {
        let refused = hub.admin.dry_run().create(object);
        assert_says(text(&refused.body["message"]), &["failed calling webhook \"fleet."]);
    }

    let (deleted, printed) = hub.kubectl(&[&["delete"], &command_that_unlocks()[..]].concat(), &Value::Null);
    assert!(deleted, "{printed}");
    wait_until("its pod to be admitted", || hub.admin.dry_run().create(&own_pod), |reply| reply.is_ok()).ok();
    for object in &backup {
        hub.admin.create(object).ok();
    }
    let identities = |world: &World| {
        world.bindings().iter().map(|it| (name_of(it).to_owned(), it["spec"].clone())).collect::<Vec<_>>()
    };
    agent.env("KUBECONFIG", hub.dir.join("hub-agent.kubeconfig")).env("POD_NAMESPACE", "fleet-system");
    let mut agent = agent.spawn().unwrap();
    wait_for_its_webhook();
    drop(restoring);
    let _gate = Gate::start(&hub, &["--lease-duration=4s"]);
    world.wait_until_scheduled(2);
    assert_eq!(identities(&world), identities(&old));

    eventually("a start", || {
        let started = world.cli(&["start", &world.name, "--snapshot=0", "--name=again"]);
        if started.code == Some(0) { Ok(()) } else { Err(started) }
    });
    let again = merged(&world.run("one", "Run"), json!({"metadata": {"name": "again"}}));
    world.approve(&world.alice, &world.asks(&again, "before", "b")).ok();
    world.succeeds(&again);
    wait_until_available(&world, &["a-1", "b-1"]);
    agent.wait().unwrap();
}
