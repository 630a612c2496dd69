//! What metric checks cost, and whether a source that hangs slows anything else down.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::measure::{cpu_time, in_parallel, percentile, settle, timed};
use crate::runs::times_to_next_cluster;
use crate::seed::staged_world;
use crate::support::{
    Answer, Endpoint, Hub, Monitored, Scope, World, find_condition, name_of, text, wait_until,
};

const WAITING_RUNS: usize = 100;

pub fn cost() {
    let monitored =
        Monitored::start(Hub::start_with(|sandbox| _ = sandbox.arg("--metrics")), &["--loops=staged"]);
    hold_latency(&monitored);
    beside_waiting_runs(&monitored);
    wide_verdict(&monitored);
}

fn gate_first_stage(world: &World) {
    let first = json!({"maxConcurrency": "100%", "afterStageTasks": [{"type": "Approval"}]});
    world.set_stages(&[world.stage("a", first), world.stage("b", json!({}))]);
}

fn policy(name: &str, placements: &str, check: Value) -> Value {
    let usual = json!({
        "name": "errors", "requiredBefore": {"matchLabels": {"stage": "b"}}, "source": "metrics", "max": 0.01,
        "query": r#"sandbox_error_rate{placement="$placement"}"#, "for": "2s",
    });
    let spec =
        json!({"placements": [{"name": placements}], "checks": [crate::support::merged(&usual, check)]});
    json!({"apiVersion": "fleetgate.dev/v1alpha1", "kind": "RolloutPolicy", "metadata": {"name": name}, "spec": spec})
}

fn wait_for_evidence(world: &World, request: &Value, part: &str) {
    let read =
        || find_condition(&world.alice.get(request)["status"], "fleetgate.dev/Checks")["message"].clone();
    wait_until(part, read, |message| text(message).contains(part));
}

/// The query goes out of bounds at a known second, so the time to the hold leaves out Prometheus's scraping.
fn hold_latency(Monitored { hub, .. }: &Monitored) {
    let world = staged_world(hub, "latency", &[("a", 1), ("b", 1)]);
    gate_first_stage(&world);
    let run = world.start("one");
    world.asks(&run, "after", "a");
    let delays: Vec<_> = (0..10)
        .map(|round| {
            let turn = jiff::Timestamp::now().as_second() + 3;
            let query = format!(
                r#"label_replace(vector(time() >= bool {turn}), "cluster", "$placement-a-1", "", "")"#
            );
            let rules =
                policy(&format!("latency-{round}"), &world.name, json!({"query": query, "failAfter": "0s"}));
            // So that the readings fall at different points of a second.
            std::thread::sleep(Duration::from_millis(100 * round));
            hub.admin.create(&rules).ok();
            let versions = world.alice.versions_after(&world.alice.get(&run));
            versions.iter().find(|stored| stored["spec"]["state"] == "Stop").unwrap();
            let delay = jiff::Timestamp::now().duration_since(jiff::Timestamp::from_second(turn).unwrap());
            hub.admin.delete(&rules).ok();
            world.cli(&["start", name_of(&run)]).ok();
            delay.unsigned_abs()
        })
        .collect();
    println!(
        "from a failure to the hold, at an interval of 1 s: median {:.2?}, longest {:.2?} of 10",
        percentile(&delays, 50),
        percentile(&delays, 100)
    );
}

fn beside_waiting_runs(monitored: &Monitored) {
    let hub = &monitored.hub;
    let source = Endpoint::start(Answer::Relay(monitored.prometheus.clone()));
    monitored.add("sources", "relayed", json!({"url": source.url, "interval": "5s", "delay": "0s"}));
    let worlds = in_parallel(WAITING_RUNS, 4, |number| {
        let world = World::staged(hub, Scope::Cluster, &format!("waits{number}"), &[("a", 1), ("b", 1)]);
        gate_first_stage(&world);
        let run = world.start("one");
        let request = world.asks(&run, "after", "a");
        (world, run, request)
    });
    let mover = staged_world(hub, "mover", &[("a", 50)]);
    let mut snapshot = 0..;
    let mut report = |what: &str| {
        settle(hub);
        let next = percentile(&times_to_next_cluster(&mover, snapshot.next().unwrap()), 50);
        let stops = worlds.iter().take(20).map(|(world, run, _)| {
            let versions = world.alice.versions_after(&world.alice.get(run));
            let took = timed(|| {
                world.set_state(run, "Stop").ok();
                versions
                    .iter()
                    .find(|it| find_condition(&it["status"], "Progressing")["reason"] == "UpdateRunStopped");
            });
            world.set_state(run, "Run").ok();
            took
        });
        println!(
            "{what}: the next cluster after {next:.1?}, a stop in {:.1?} (medians)",
            percentile(&stops.into_iter().collect::<Vec<_>>(), 50)
        );
    };
    report("100 runs at a gate without checks");
    hub.admin.create(&policy("waiting", "waits*", json!({"source": "relayed"}))).ok();
    worlds
        .iter()
        .for_each(|(world, _, request)| wait_for_evidence(world, request, "1 of 1 in bounds for 2 seconds"));
    report("each with a check every 5 s");
    let writes = || monitored.gate.metric(&["fleetgate_loop_writes_total"]);
    std::thread::sleep(Duration::from_secs(5));
    let before = writes();
    let queries = source.posts().len();
    std::thread::sleep(Duration::from_secs(60));
    println!(
        "in a minute without change: {} queries, {} writes",
        source.posts().len() - queries,
        writes() - before
    );
    source.answer(Answer::Silence);
    worlds.iter().for_each(|(world, _, request)| wait_for_evidence(world, request, "did not answer in time"));
    report("with their source hanging");
    hub.admin.delete(&policy("waiting", "", json!({}))).ok();
}

/// The window is 20 steps long, as ten minutes are at an interval of 30 s.
fn wide_verdict(Monitored { hub, gate, .. }: &Monitored) {
    let world = staged_world(hub, "wide", &[("a", 1000), ("b", 1)]);
    gate_first_stage(&world);
    let request = world.asks(&world.start("one"), "after", "a");
    hub.admin.create(&policy("wide", &world.name, json!({"for": "20s"}))).ok();
    wait_for_evidence(&world, &request, "1000 of 1000 in bounds for 20 seconds");
    let count = || gate.metric(&["fleetgate_endpoint_calls_total", r#"name="metrics""#]);
    let began = Instant::now();
    let queries = count();
    let cpu = cpu_time(gate.pid());
    std::thread::sleep(Duration::from_secs(30));
    let cpu = cpu_time(gate.pid()) - cpu;
    let queries = count() - queries;
    println!(
        "a verdict over 1,000 clusters and 21 samples each: {:.1?} of CPU, with all else that the replica did \
         ({queries} verdicts in {:.0?})",
        cpu.div_f64(queries),
        began.elapsed()
    );
}
