//! A leader that has lost its Lease without knowing it.

use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_process};
use serde_json::Value;

use crate::release::annotation;
use crate::support::{Gate, Guarded, Hub, Scope, World, eventually, wait_until};

const STUCK_AFTER: Duration = Duration::from_secs(20);
const WRITES: &[&str] = &["fleetgate_loop_writes_total"];

/// Several, because on waking each run's worker races with the task that ends the term.
fn start_runs_that_hang(hub: &Hub, attempt: u32) -> (Instant, Vec<(World<'_>, Value)>) {
    let mut worlds = Vec::new();
    for number in 0..8 {
        let world = World::staged(hub, Scope::Namespaced, &format!("paused{attempt}x{number}"), &[("a", 2)]);
        world.tell("a-1", "hang");
        worlds.push(world);
    }
    let began = Instant::now();
    let mut runs = Vec::new();
    for world in worlds {
        let run = world.start("one");
        runs.push((world, run));
    }
    for (world, run) in &runs {
        world.starts_cluster(run, "a-1");
        wait_until("its record", || world.alice.get(run), |run| annotation(run, "changes").is_string());
    }
    (began, runs)
}

/// Returns the writes that it has sent. One between that count and the pause would look like one after it.
fn pause_at_rest(replica: &Gate) -> f64 {
    let pid = replica.pid();
    let writes = eventually("the leader to stop writing", || {
        let before = replica.metric(WRITES);
        std::thread::sleep(Duration::from_secs(1));
        let after = replica.metric(WRITES);
        if before == after { Ok(after) } else { Err((before, after)) }
    });
    kill_process(pid, Signal::STOP).unwrap();
    writes
}

/// It wakes with a timer overdue for each run, and so with a status to write before it has read anything.
/// The API server would refuse those writes as stale, so only the replica's own count shows that none was sent.
#[test]
fn a_leader_that_was_paused_past_its_lease_writes_nothing_when_it_wakes() {
    let stuck_after = format!("--stuck-after={STUCK_AFTER:?}");
    let hub = Guarded::start(Hub::start(), &["--loops=staged", "--lease-duration=6s", &stuck_after]);
    let mut attempt = 0;
    let (leader, writes, runs) = eventually("a pause before any timer is due", || {
        attempt += 1;
        let (began, runs) = start_runs_that_hang(&hub, attempt);
        let leader = hub.replicas.iter().position(Gate::leads).ok_or("no replica leads")?;
        let writes = pause_at_rest(&hub.replicas[leader]);
        // Stored times are cut to whole seconds, so a timer may be due up to a second early.
        if began.elapsed() + Duration::from_secs(1) < STUCK_AFTER {
            return Ok((leader, writes, runs));
        }
        hub.replicas[leader].signal(Signal::CONT);
        Err("the runs took too long to start")
    });
    let old = &hub.replicas[leader];
    let new = &hub.replicas[1 - leader];

    wait_until("the other replica to lead", || new.leads(), |&leads| leads);
    for (world, run) in &runs {
        world.reaches(run, "Progressing", "UpdateRunStuck");
    }
    let before = new.metric(WRITES);
    // The paused one also wakes to a watch that tells it to bind a-2.
    for (world, _) in &runs {
        world.tell("a-1", "succeed");
    }
    for (world, run) in &runs {
        world.succeeds(run);
    }
    assert!(new.metric(WRITES) > before);

    let stored =
        || runs.iter().map(|(world, run)| (world.alice.get(run), world.bindings())).collect::<Vec<_>>();
    let settled = stored();
    let logged = old.log().len();
    old.signal(Signal::CONT);
    wait_until("it to step down", || old.log(), |log| log[logged..].contains("no longer leading"));
    wait_until("one leader", || (old.leads(), new.leads()), |leads| *leads == (false, true));
    assert_eq!(old.metric(WRITES), writes, "it sent writes after its term had ended");
    assert_eq!(stored(), settled);
}
