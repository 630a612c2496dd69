//! An API server that restarts, and objects that do not parse.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::admission::soon_denied;
use crate::support::{Gate, Guarded, Hub, Scope, World, condition, guarded, merged, wait_until};

const STRATEGY: &str = "spec.stagedRolloutStrategyName";

/// fleetgate allows from its cache, so this is denied only once a watch has brought the change.
pub fn a_change_is_seen(world: &World) {
    world.set_stages(&[world.stage("other", json!({}))]);
    soon_denied("run-cluster-unstaged", STRATEGY, || {
        world.alice.dry_run().create(&world.run("later", "Initialize"))
    });
}

pub fn active_runs(world: &World) -> usize {
    world.hub.admin.list(&world.run("", "Run"), "").iter().filter(|run| run["spec"]["state"] == "Run").count()
}

#[test]
fn through_a_restart_of_the_api_server_and_a_restore_of_etcd_replicas_stay_ready_and_verdicts_right() {
    let hub = Guarded::start(Hub::start(), &[]);
    let world = World::staged(&hub, Scope::Cluster, "restart", &[("a", 1)]);
    world.start_first("one");
    let mut restart = hub.kill_api_server();
    // A backup, for later.
    let mut etcd = hub.stop_server("etcd", Signal::TERM);
    assert!(
        Command::new("cp").args(["-R", "etcd", "backup"]).current_dir(&hub.dir).status().unwrap().success()
    );
    let servers = [etcd.spawn().unwrap(), restart.spawn().unwrap()];

    // From the first moment that the API server takes requests.
    let second = world.run("two", "Run");
    let second_run_is_refused = || {
        let (created, said) = wait_until(
            "a verdict",
            || hub.kubectl(&["create", "-f", "-"], &second),
            |(created, said)| *created || said.contains("[run-conflict]"),
        );
        assert!(!created, "{said}");
    };
    second_run_is_refused();
    a_change_is_seen(&world);
    assert_eq!(active_runs(&world), 1);
    // A replica is ready before it watches again, and would then have no later version to be rewound from.
    for replica in &hub.replicas {
        replica.wait_until_logged(&["clusterstagedupdatestrategies", "gap=Expired"]);
        replica.wait_until_ready();
    }

    // Far enough that the restored hub does not get there again during the test.
    for count in 0..200 {
        let note = json!({"metadata": {"annotations": {"count": count.to_string()}}});
        hub.break_glass().patch(&world.strategy(), note).ok();
    }
    servers.into_iter().for_each(|mut server| _ = server.wait().unwrap());
    // etcd 3.4 does not replace the socket of a killed process.
    std::fs::remove_file(hub.dir.join("etcd.sock:0")).unwrap();
    std::fs::remove_dir_all(hub.dir.join("etcd")).unwrap();
    std::fs::rename(hub.dir.join("backup"), hub.dir.join("etcd")).unwrap();
    let servers = [etcd.spawn().unwrap(), restart.spawn().unwrap()];
    second_run_is_refused();
    for replica in &hub.replicas {
        replica.wait_until_logged(&["clusterstagedupdatestrategies", "gap=Rewound"]);
        replica.wait_until_ready();
        assert!(!replica.log().contains("not ready"), "{}", replica.log());
    }
    // Each change has a lower version than the strategy that was cached before the restore.
    world.alice.dry_run().create(&world.run("later", "Initialize")).ok();
    a_change_is_seen(&world);
    servers.into_iter().for_each(|mut server| _ = server.wait().unwrap());
}

#[test]
fn a_stored_object_that_does_not_parse_stops_neither_a_watch_nor_a_list() {
    let world = World::staged(guarded(), Scope::Namespaced, "unparsable", &[("a", 1)]);
    let request =
        world.hub.break_glass().create(&world.request(&world.run("odd", "Run"), "before", "a")).ok();
    // The schema takes any two digits as an offset.
    let odd =
        merged(&condition("Odd", "True", 1), json!({"lastTransitionTime": "2026-01-01T00:00:00+99:00"}));
    world.hub.break_glass().patch_status(&request, json!({"conditions": [odd]})).ok();
    let warning = ["unreadable", "unparsable-n-odd"];
    guarded().replicas[0].wait_until_logged(&warning);

    let newcomer = Gate::spawn(world.hub, None, &[]);
    newcomer.wait_until_ready();
    newcomer.wait_until_logged(&warning);
    world.hub.break_glass().create(&world.run("unclaimed", "Run")).ok();
    soon_denied("run-conflict", "spec.state", || world.alice.dry_run().create(&world.run("next", "Run")));
    world.alice.delete(&request).ok();
    assert_eq!(world.alice.get(&request), Value::Null);
}

#[test]
fn a_stored_key_that_the_json_parser_reserves_stops_no_watch_list_or_repair() {
    let world = World::staged(guarded(), Scope::Namespaced, "reserved-key", &[("a", 1)]);
    let selector = json!({"labelSelector": {"matchLabels": {"$serde_json::private::RawValue": "1"}}});
    let odd = merged(
        &world.strategy(),
        json!({"metadata": {"name": "odd"}, "spec": {"stages": [world.stage("a", selector)]}}),
    );
    world.alice.create(&odd).denied("label-selector", "spec.stages[0].labelSelector");
    world.hub.break_glass().create(&odd).ok();

    a_change_is_seen(&world);
    Gate::spawn(world.hub, None, &[]).wait_until_ready();
    world.alice.patch(&odd, json!({"spec": world.strategy()["spec"]})).ok();
}
