//! Leaders that die.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use super::approval;
use crate::support::{Balancer, Gate, Guarded, Hub, Recorder, Scope, World, reason, version_of, wait_until};

#[test]
fn twenty_kills_of_the_leader_in_a_run_of_sixty_clusters_break_no_limit_order_or_gate() {
    let (hub, balancer) = (Hub::start(), Balancer::start());
    let spawn = || Gate::spawn(&hub, Some(&balancer.url()), &["--loops=staged", "--lease-duration=2s"]);
    let route = |replicas: &[Gate]| {
        replicas.iter().for_each(Gate::wait_until_ready);
        balancer.route_to(&Vec::from_iter(replicas.iter().map(|replica| replica.listen.as_str())));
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
    let (recorder, run) = (Recorder::start(&world), world.start("one"));

    let mut rng = fastrand::Rng::with_seed(20);
    let mut approved_at = 0;
    for kill in 0..20 {
        if kill == 11 {
            world.approve(&world.alice, &world.asks(&run, "after", "b")).ok();
            approved_at = version_of(&world.approve(&world.alice, &world.asks(&run, "before", "c")).ok());
        }
        let leader = wait_until(
            "a leader",
            || replicas.iter().position(|replica| replica.metric(&["fleetgate_leader"]) == 1.0),
            Option::is_some,
        );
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
    assert!(spans["b-1"].bound.1 - spans["a-9"].done.1 >= Duration::from_secs(8));

    // A run that waits at a gate, and one that is finished, cost no writes.
    world.set_stages(&[json!({"name": "all", "labelSelector": {}, "beforeStageTasks": approval()})]);
    world.asks(&world.start("two"), "before", "all");
    let writes =
        || replicas.iter().map(|replica| replica.metric(&["fleetgate_loop_writes_total"])).sum::<f64>();
    let before = writes();
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(writes(), before);
}

#[test]
fn a_leader_that_was_paused_past_its_lease_writes_nothing_when_it_wakes() {
    let hub = Guarded::start(Hub::start(), &["--loops=staged", "--lease-duration=6s"]);
    let world = World::staged(&hub, Scope::Namespaced, "paused", &[("a", 2)]);
    world.tell("a-1", "hang");
    let run = world.start("one");
    super::wait_for_bound(&world, 0, &["a-1"]);
    let leads = |replica: &Gate| replica.metric(&["fleetgate_leader"]) == 1.0;
    let old = wait_until("a leader", || hub.replicas.iter().position(leads), Option::is_some).unwrap();
    let (old, new) = (&hub.replicas[old], &hub.replicas[1 - old]);

    old.signal(Signal::STOP);
    wait_until("the other replica to lead", || leads(new), |&leads| leads);
    let before = new.metric(&["fleetgate_loop_writes_total"]);
    // The paused one wakes to a watch that tells it to bind a-2.
    world.tell("a-1", "succeed");
    world.succeeds(&run);
    assert!(new.metric(&["fleetgate_loop_writes_total"]) > before);
    let settled = (world.alice.get(&run), world.bindings());
    old.signal(Signal::CONT);
    wait_until("it to step down", || old.log(), |log| log.contains("no longer leading"));
    assert!(leads(new) && !leads(old));
    assert_eq!((world.alice.get(&run), world.bindings()), settled);
}
