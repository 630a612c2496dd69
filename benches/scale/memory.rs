//! What a replica holds for a large hub, how it starts there and gets through a restart of the API server,
//! and what it holds under hostile traffic.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::measure::{Caller, in_parallel, patiently, percentile, resident_mib, settle, timed};
use crate::reviews::review;
use crate::seed::{past_snapshots, released_placements};
use crate::support::{Balancer, Gate, Hub, Scope, World, abuse, merged, wait_until};

const FLAGS: [&str; 2] = ["--loops=staged,rolling", "--lease-duration=5s"];
const SAMPLE_EVERY: Duration = Duration::from_millis(250);
const REVIEW_EVERY: Duration = Duration::from_secs(2);
const START_EVERY: Duration = Duration::from_secs(5);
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
    let balancer = Balancer::start();
    let url = balancer.url();
    for placements in [0..100, 100..1000] {
        let bindings = placements.end * 100;
        let waiting = placements.start..placements.start + WAITING_RUNS;
        released_placements(&hub, placements.clone());
        past_snapshots(&hub, placements);
        waiting.for_each(|number| drop(hub.break_glass().create(&waiting_run(&world, number)).ok()));
        settle(&hub);
        let began = Instant::now();
        let gate = Gate::spawn(&hub, Some(&url), &FLAGS);
        patiently("readiness", || gate.ops("/readyz").0 == 200);
        let ready = began.elapsed();
        patiently("a verdict", || answers_rightly(&world, &gate));
        let answered = began.elapsed();
        patiently("a current cache", || is_current(&gate));
        println!(
            "{bindings} bindings: ready in {ready:.1?}, two reviews answered rightly by {answered:.1?}, \
             the cache current in {:.1?}",
            began.elapsed()
        );
        wait_until("the lead", || gate.metric(&["fleetgate_leader"]), |&leads| leads == 1.0);
        let written = || gate.metric(&["fleetgate_loop_writes_total"]);
        wait_until("each new run's finalizer and status", written, |&writes| {
            writes >= 2.0 * WAITING_RUNS as f64
        });
        settle(&hub);
        let before = written();
        std::thread::sleep(IDLE);
        let writes = written() - before;
        let resident = resident_mib(gate.pid(), "VmRSS");
        println!("{resident} MiB resident; {writes} writes of the loop in {IDLE:?} as leader");
        println!("a verdict that is confirmed on a live read: {}", confirmation(&world, &gate));
        if bindings == 100_000 {
            let second = Gate::spawn(&hub, Some(&url), &FLAGS);
            patiently("the second replica", || second.ops("/readyz").0 == 200 && is_current(&second));
            balancer.route_to(&[&gate.listen, &second.listen]);
            restart(&world, [&gate, &second]);
        }
    }
}

fn is_current(gate: &Gate) -> bool {
    gate.metric(&["fleetgate_cache_current"]) == 1.0
}

/// Starts a run on a placement that has an active one, and on one that has none. `false` if the replica
/// says to retry. A wrong verdict ends the benchmark.
fn answers_rightly(world: &World, gate: &Gate) -> bool {
    let caller = Caller::new(&gate.listen, "/validate");
    [(0, true), (99, false)].into_iter().all(|(placement, is_busy)| {
        let run = merged(&waiting_run(world, placement), json!({"metadata": {"name": "another"}}));
        let answer = caller.answer(&review(&run, None)).unwrap();
        let cites = |rule: &str| answer.to_string().contains(&format!("[{rule}]"));
        if cites("hub-unreadable") || cites("run-claim-undecided") {
            return false;
        }
        assert!(answer["allowed"] == !is_busy && cites("run-conflict") == is_busy, "{answer}");
        assert!(!cites("run-placement-missing"), "{answer}");
        true
    })
}

/// Kills the API server and starts it again, under a trickle of reviews.
fn restart(world: &World, gates: [&Gate; 2]) {
    let is_over = AtomicBool::new(false);
    let sample = || {
        let mut unready = Duration::ZERO;
        let mut stale = Duration::ZERO;
        let mut last = Instant::now();
        while !is_over.load(Ordering::Relaxed) {
            std::thread::sleep(SAMPLE_EVERY);
            let passed = std::mem::replace(&mut last, Instant::now()).elapsed();
            if gates.iter().any(|gate| gate.ops("/readyz").0 != 200) {
                unready += passed;
            }
            if !gates.into_iter().all(is_current) {
                stale += passed;
            }
        }
        (unready, stale)
    };
    let lists = |gate: &Gate| {
        gate.log().lines().filter(|line| line.contains("listed again")).map(str::to_owned).collect::<Vec<_>>()
    };
    let bindings_list =
        |gate: &Gate| lists(gate).into_iter().find(|line| line.contains("\"clusterresourcebindings\""));
    let has_recovered = |gate: &Gate| bindings_list(gate).is_some() && is_current(gate);
    let mut api_server = world.hub.kill_api_server().spawn().unwrap();
    let began = Instant::now();
    let mut verdicts = Vec::new();
    let mut last_retry = Duration::ZERO;
    let (unready, stale, starts) = std::thread::scope(|scope| {
        let starter = scope.spawn(|| keep_starting(world, &is_over));
        let sampler = scope.spawn(sample);
        let reviewer = scope.spawn(|| {
            loop {
                assert!(began.elapsed() < Duration::from_secs(900), "the caches did not recover");
                for gate in gates {
                    verdicts.push(answers_rightly(world, gate));
                    if verdicts.last() == Some(&false) {
                        last_retry = began.elapsed();
                    }
                }
                std::thread::sleep(REVIEW_EVERY);
                if gates.into_iter().all(has_recovered) {
                    return;
                }
            }
        });
        let reviewed = reviewer.join();
        is_over.store(true, Ordering::Relaxed);
        reviewed.unwrap();
        let (unready, stale) = sampler.join().unwrap();
        (unready, stale, starter.join().unwrap())
    });
    let right = verdicts.iter().filter(|&&is_right| is_right).count();
    println!("restart of the API server: both caches current after {:.1?}", began.elapsed());
    println!("  a replica unready for {unready:.1?}, and on live reads for {stale:.1?}");
    println!(
        "  meanwhile {right} pairs of reviews answered rightly, none wrongly, \
         and {} told to retry, the last at {last_retry:.1?}",
        verdicts.len() - right
    );
    let failures: Vec<_> = starts.iter().filter_map(|start| start.as_ref().err()).collect();
    let slowest = starts.iter().flatten().max();
    println!(
        "  of {} starts with kubectl, {} failed; the slowest took {slowest:.0?}",
        starts.len(),
        failures.len()
    );
    for failure in failures {
        println!("    {failure}");
    }
    for gate in gates {
        let right = (0..10).filter(|_| answers_rightly(world, gate)).count();
        let lists = lists(gate).len();
        let peak = resident_mib(gate.pid(), "VmHWM");
        println!(
            "  replica: {lists} resources listed again; then {right} of 10 pairs right; peak {peak} MiB"
        );
        println!("    {}", bindings_list(gate).unwrap());
        if let Some(line) = gate.log().lines().find(|line| line.contains("not ready")) {
            println!("    {line}");
        }
    }
    api_server.wait().unwrap();
}

/// Starts a run every few seconds, from when the API server takes requests. Returns how long each took, or what
/// kubectl printed. They are dry runs, so that none is in the way of the next.
fn keep_starting(world: &World, is_over: &AtomicBool) -> Vec<Result<Duration, String>> {
    let hub = world.hub;
    let run = merged(&waiting_run(world, 99), json!({"metadata": {"name": "by-kubectl"}}));
    let start = || {
        let began = Instant::now();
        let (is_ok, printed) =
            hub.kubectl(&["create", "--dry-run=server", "--validate=false", "-f", "-"], &run);
        if is_ok { Ok(began.elapsed()) } else { Err(printed) }
    };
    patiently("the API server", || {
        hub.kubectl(&["get", "crd", "memberclusters.cluster.kubernetes-fleet.io"], &Value::Null).0
    });
    std::thread::scope(|scope| {
        let mut clients = Vec::new();
        while !is_over.load(Ordering::Relaxed) {
            clients.push(scope.spawn(start));
            std::thread::sleep(START_EVERY);
        }
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    })
}

/// The loop makes the same read to initialize, stop or end a run.
fn confirmation(world: &World, gate: &Gate) -> String {
    let caller = Caller::new(&gate.listen, "/validate");
    let body = review(&waiting_run(world, 99), None);
    let confirm = || assert!(caller.answer(&body).unwrap().to_string().contains("run-strategy-missing"));
    let failures = || gate.log().matches("cannot confirm a verdict").count();
    let before = failures();
    let took = percentile(&[(); 3].map(|()| timed(confirm)), 50);
    if failures() > before {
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
