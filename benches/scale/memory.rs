//! What a replica holds for a large hub, and under hostile traffic.

use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::measure::{Caller, in_parallel, patiently, percentile, process_with, resident_mib, settle, timed};
use crate::reviews::review;
use crate::seed::released_placements;
use crate::support::{Gate, Hub, Scope, World, abuse, free_address, merged, wait_until};

const IDLE: Duration = Duration::from_secs(20);
/// For each size of the hub, so that the idle loop has workers.
const WAITING_RUNS: usize = 50;

/// It waits for a strategy that does not exist.
fn waiting_run(world: &World, placement: usize) -> Value {
    let spec = json!({"placementName": format!("team-service-{placement:04}")});
    merged(&world.run(&placement.to_string(), "Run"), json!({"spec": spec}))
}

pub fn cache() {
    if std::env::var_os("KUBEFLEET_CRDS").is_none() {
        return println!("not run: set KUBEFLEET_CRDS, so that the hub can run without the simulation");
    }
    let hub = Hub::start_with(|sandbox| _ = sandbox.arg("--no-scheduler"));
    let world = World::empty(&hub, Scope::Cluster, "member");
    in_parallel(1000, 8, |number| hub.admin.create(&world.cluster(&format!("prod-{number}"))).ok());
    let url = format!("https://{}", free_address());
    for placements in [0..100, 100..1000] {
        let bindings = placements.end * 100;
        let waiting = placements.start..placements.start + WAITING_RUNS;
        released_placements(&hub, placements);
        waiting.for_each(|number| drop(hub.break_glass().create(&waiting_run(&world, number)).ok()));
        let began = Instant::now();
        let gate = Gate::spawn(&hub, Some(&url), &["--loops=staged,rolling", "--lease-duration=5s"]);
        patiently("readiness", || gate.ops("/readyz").0 == 200);
        let ready = began.elapsed();
        wait_until("the lead", || gate.metric(&["fleetgate_leader"]), |&leads| leads == 1.0);
        let written = || gate.metric(&["fleetgate_loop_writes_total"]);
        wait_until("each new run's finalizer and status", written, |&writes| {
            writes >= 2.0 * WAITING_RUNS as f64
        });
        settle(&hub);
        let before = written();
        std::thread::sleep(IDLE);
        let (writes, resident) = (written() - before, resident_mib(gate.pid(), "VmRSS"));
        println!(
            "{bindings} bindings: ready in {ready:.1?}; {resident} MiB resident; {writes} writes of the loop in {IDLE:?} as leader"
        );
        println!("a verdict that is confirmed on a live read: {}", confirmation(&world, &gate));
        if bindings == 100_000 {
            // Every watch is then taken for dead.
            let (server, down) = (process_with(&hub, "--etcd-servers=").0, Instant::now());
            kill_process(server, Signal::STOP).unwrap();
            std::thread::sleep(Duration::from_secs(28));
            kill_process(server, Signal::CONT).unwrap();
            patiently("the relist", || {
                gate.metric(&["fleetgate_cache_age_seconds"]) + 1.0 < down.elapsed().as_secs_f64()
            });
            println!("peak, after a relist: {} MiB", resident_mib(gate.pid(), "VmHWM"));
        }
    }
}

/// The loop makes the same read to initialize, stop or end a run.
fn confirmation(world: &World, gate: &Gate) -> String {
    let (caller, body) = (Caller::new(&gate.listen, "/validate"), review(&waiting_run(world, 99), None));
    let confirm = || assert!(caller.answer(&body).unwrap().to_string().contains("run-strategy-missing"));
    let took = percentile(&[(); 3].map(|()| timed(confirm)), 50);
    if gate.log().contains("judging from the cache alone") {
        return format!("given up after {took:.1?}");
    }
    format!("{took:.1?}, the median of 3")
}

pub fn under_abuse() {
    let hub = Hub::start();
    let gate = Gate::start(&hub, &[]);
    let idle = resident_mib(gate.pid(), "VmHWM");
    abuse::while_writing(&hub, || (0..5).for_each(|_| abuse::everything(&hub, &gate)));
    println!("peak: {idle} MiB at start, {} MiB after 5 rounds", resident_mib(gate.pid(), "VmHWM"));
}
