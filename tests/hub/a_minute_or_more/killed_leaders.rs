//! Leaders that die.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::staged::{approval, assert_steps_write_nothing};
use crate::support::{
    Balancer, Gate, Hub, Recorder, Scope, World, find_condition, reason, text, version_of, wait_until,
};

#[test]
fn twenty_kills_of_the_leader_in_a_run_of_sixty_clusters_break_no_limit_order_or_gate() {
    let hub = Hub::start();
    let balancer = Balancer::start();
    let spawn = || Gate::spawn(&hub, Some(&balancer.url()), &["--loops=staged", "--lease-duration=4s"]);
    let route = |replicas: &[Gate]| {
        replicas.iter().for_each(Gate::wait_until_ready);
        balancer.route_to(&replicas.iter().map(|replica| replica.listen.as_str()).collect::<Vec<_>>());
    };
    let mut replicas = vec![spawn(), spawn()];
    route(&replicas);
    hub.wait_until_consulted();

    let world = World::staged(&hub, Scope::Cluster, "killed", &[("a", 10), ("b", 20), ("c", 30)]);
    for (stage, size) in &world.stages {
        let slow = json!({"metadata": {"annotations": {"sandbox.fleetgate.dev/delay": "200ms"}}});
        (1..=*size).for_each(|number| {
            drop(hub.hub_agent().patch(&world.cluster(&format!("{stage}-{number}")), slow.clone()).ok())
        });
    }
    world.set_stages(&[
        world.stage("a", json!({"afterStageTasks": [{"type": "TimedWait", "waitTime": "8s"}]})),
        world.stage("b", json!({"maxConcurrency": 2, "afterStageTasks": approval()})),
        world.stage(
            "c",
            json!({"maxConcurrency": "10%", "beforeStageTasks": approval(), "afterStageTasks": approval()}),
        ),
    ]);
    let recorder = Recorder::start(&world);
    let run = world.start("one");

    let mut rng = fastrand::Rng::with_seed(20);
    let mut approved_at = 0;
    for kill in 0..20 {
        if kill == 11 {
            world.approve(&world.alice, &world.asks(&run, "after", "b")).ok();
            approved_at = version_of(&world.approve(&world.alice, &world.asks(&run, "before", "c")).ok());
        }
        let leader = wait_until("a leader", || replicas.iter().position(Gate::leads), Option::is_some);
        std::thread::sleep(Duration::from_millis(rng.u64(..500)));
        drop(replicas.remove(leader.unwrap()));
        assert_eq!(reason(&world.alice.get(&run)["status"], "Succeeded"), "");
        replicas.push(spawn());
        route(&replicas);
    }
    world.approve(&world.alice, &world.asks(&run, "after", "c")).ok();
    world.succeeds(&run);

    let peaks = recorder.peaks(&world, 0);
    assert!(peaks.iter().zip([1, 2, 3]).all(|(&peak, limit)| peak <= limit), "{peaks:?}");
    let spans = recorder.spans(&world, 0);
    assert!(spans.iter().all(|(name, span)| name.starts_with("c-") == (span.bound.0 > approved_at)));
    let time = |short: &str, condition: &str| {
        let status = world.binding(short)["status"].take();
        text(&find_condition(&status, condition)["lastTransitionTime"]).parse::<Timestamp>().unwrap()
    };
    assert!(time("b-1", "RolloutStarted") >= time("a-9", "Available") + Duration::from_secs(8));

    // A run that waits at a gate, and one that is finished, cost no writes.
    world.set_stages(&[json!({"name": "all", "labelSelector": {}, "beforeStageTasks": approval()})]);
    world.asks(&world.start("two"), "before", "all");
    assert_steps_write_nothing(&world, &replicas);
}
