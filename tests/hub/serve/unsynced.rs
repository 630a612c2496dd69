//! A replica whose cache has yet to be filled.

use std::process::Child;

use serde_json::json;

use crate::support::{Balancer, Gate, Hub, Scope, World, eventually, free_address, tethered, wait_until};

/// Only the cache lists these kinds across namespaces. A live read names its namespace.
const CACHE_LISTS: &str =
    "/v1beta1/(resource[a-z]+|staged[a-z]+|approvalrequests|schedulingpolicysnapshots)$";

/// `kubectl proxy` with fleetgate's credentials, and its address.
fn relay(hub: &Hub, refused_paths: &str) -> (Child, String) {
    let address = free_address();
    let mut kubectl = tethered(hub.dir.join("bin/kubectl").to_str().unwrap());
    kubectl.env("KUBECONFIG", hub.dir.join("fleetgate.kubeconfig")).stderr(std::process::Stdio::null());
    kubectl.args(["proxy", "--port", address.rsplit(':').next().unwrap(), "--reject-paths", refused_paths]);
    let child = kubectl.spawn().unwrap();
    eventually("the relay", || std::net::TcpStream::connect(&address));
    (child, address)
}

#[test]
fn it_is_ready_and_judges_rightly_but_leads_only_once_its_cache_is_filled() {
    let hub = Hub::borrowed();
    let network = Balancer::start();
    let world = World::staged(&hub, Scope::Namespaced, "unsynced", &[("a", 1)]);
    let active = world.start("one");
    let (mut filtered, refusing) = relay(&hub, CACHE_LISTS);
    let (mut open, passing) = relay(&hub, "^$");
    network.route_to(&[&refusing]);
    let server = network.url().replace("https", "http");
    let kubeconfig = hub.edited_kubeconfig("fleetgate.kubeconfig", "/clusters/0/cluster/server", &server);
    let listen = free_address();
    let gate =
        Gate::run(&kubeconfig, listen.clone(), &["serve", "--register-url", &format!("https://{listen}")]);
    wait_until("readiness", || gate.ops("/readyz"), |(code, _)| *code == 200);
    hub.wait_until_consulted();

    let alice = world.alice.dry_run();
    alice.create(&world.run("two", "Run")).denied("run-conflict", "spec.state");
    world.set_state(&active, "Stop").ok();
    alice.create(&world.run("two", "Run")).ok();
    world.set_stages(&[world.stage("other", json!({}))]);
    alice.create(&world.run("two", "Run")).denied("run-cluster-unstaged", "spec.stagedRolloutStrategyName");
    let gauges = ["fleetgate_ready", "fleetgate_cache_current", "fleetgate_leader"];
    assert_eq!(gauges.map(|name| gate.metric(&[name])), [1.0, 0.0, 0.0]);
    assert!(gate.metric(&["fleetgate_cache_age_seconds"]) < 3600.0);

    network.route_to(&[&passing]);
    filtered.wait().unwrap();
    wait_until("the lead", || gauges.map(|name| gate.metric(&[name])), |all| *all == [1.0; 3]);
    open.wait().unwrap();
}
