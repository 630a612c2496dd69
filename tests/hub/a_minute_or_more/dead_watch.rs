//! A replica whose connections to the API server die without a word.

use serde_json::{Value, json};

use crate::serve::faults::{a_change_is_seen, active_runs};
use crate::support::{Balancer, Gate, Hub, Scope, World, free_address, wait_until};

/// Takes over a minute: that is how long it takes to be sure that a watch is dead, and then that the cache is stale.
#[test]
fn a_dead_watch_is_restarted_a_stale_cache_shows_and_no_second_run_gets_in() {
    let hub = Hub::start();
    let network = Balancer::start();
    let service = Balancer::start();
    let api_server = hub.admin.url.trim_start_matches("https://");
    network.route_to(&[api_server]);
    let healthy = Gate::spawn(&hub, Some(&service.url()), &[]);
    let kubeconfig =
        hub.edited_kubeconfig("fleetgate.kubeconfig", "/clusters/0/cluster/server", &network.url());
    let cut_off = Gate::run(&kubeconfig, free_address(), &["serve", "--register-url", &service.url()]);
    [&healthy, &cut_off].into_iter().for_each(Gate::wait_until_ready);
    service.route_to(&[&healthy.listen]);
    hub.wait_until_consulted();
    let world = World::staged(&hub, Scope::Cluster, "dead-watch", &[("a", 1)]);

    network.drop_connections_silently();
    world.start_first("one");
    service.route_to(&[&cut_off.listen]);
    drop(healthy);
    // Its cache lacks the first run, and its pooled connections are dead too.
    let second = || {
        let reply = world.alice.create(&world.run("two", "Run"));
        assert!(!reply.is_ok());
        reply
    };
    wait_until("the claim to be decided", second, |reply| reply.is_denied_by("run-conflict"))
        .denied("run-conflict", "spec.state");
    cut_off.wait_until_logged(&["the watch will be restarted"]);
    a_change_is_seen(&world);
    assert_eq!(active_runs(&world), 1);

    // Now only its watches fail.
    wait_until("the lead", || cut_off.leads(), |&leads| leads);
    let metadata = json!({"name": "sandbox-fleetgate"});
    let role =
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata});
    let rules = hub.admin.get(&role)["rules"].take();
    let unwatching: Value = serde_json::from_str(&rules.to_string().replace("\"watch\"", "\"get\"")).unwrap();
    hub.admin.patch(&role, json!({"rules": unwatching})).ok();
    let gauges =
        || ["ready", "cache_current", "leader"].map(|name| cut_off.metric(&[&format!("fleetgate_{name}")]));
    wait_until("a stale cache", gauges, |gauges| *gauges == [1.0, 0.0, 0.0]);
    assert!(cut_off.metric(&["fleetgate_cache_age_seconds"]) >= 40.0);
    // The cache still has the strategy that leaves a cluster out.
    world.set_stages(&[world.stage("a", json!({}))]);
    world.alice.dry_run().create(&world.run("later", "Initialize")).ok();
    hub.admin.patch(&role, json!({"rules": rules})).ok();
    wait_until("a current cache", gauges, |gauges| *gauges == [1.0; 3]);
    a_change_is_seen(&world);
    assert!(!cut_off.log().contains("listed again"), "every watch could have been resumed");
}
