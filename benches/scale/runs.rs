//! Starting runs, and taking them to their end.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::measure::{
    Caller, cpu_time, in_parallel, percentile, resident_mib, settle, timed, with_cpu_shares,
};
use crate::reviews::{applied_placement, review};
use crate::seed::{settled_conditions, staged_world};
use crate::support::{Gate, Hub, Recorder, Scope, World, merged, name_of, reason};

const HUNDRED: [(&str, usize); 3] = [("a", 33), ("b", 33), ("c", 34)];
const THOUSAND: [(&str, usize); 3] = [("a", 333), ("b", 333), ("c", 334)];
const PARALLEL_WRITES: usize = 16;

pub fn start() {
    let hub = Hub::start();
    let _gate = Gate::start(&hub, &[]);
    let world = staged_world(&hub, "start", &HUNDRED);
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "direct", "namespace": "fleet-gate"}});
    hub.admin.create(&lease).ok();
    let mut guarded = Vec::new();
    let mut direct = Vec::new();
    for round in 0..300 {
        let measure = |samples: &mut Vec<Duration>, name: &str, start: &dyn Fn(&Value)| {
            let run = world.run(&format!("{name}{round}"), "Run");
            samples.push(timed(|| start(&run)));
            hub.admin.delete(&run).ok();
            std::thread::sleep(Duration::from_millis(15));
        };
        measure(&mut guarded, "guarded", &|run| drop(world.alice.create(run).ok()));
        measure(&mut direct, "direct", &|run| {
            let read = hub.admin.get(&lease);
            hub.admin.get(run);
            let claimed = merged(&read, json!({"metadata": {"annotations": {"attempts": name_of(run)}}}));
            hub.admin.send("PUT", &crate::support::path_of(&lease), Some(&claimed)).ok();
            hub.break_glass().create(run).ok();
        });
    }
    let guarded = percentile(&guarded, 50);
    let direct = percentile(&direct, 50);
    println!(
        "median of 300: {guarded:.2?}; a bare create and the claim's three calls {direct:.2?}; {:.2} times",
        guarded.div_duration_f64(direct)
    );
}

/// Exits on a refusal, because the watch would otherwise wait for a run that does not exist.
fn create(world: &World, run: &Value) {
    let reply = world.alice.create(run);
    if !reply.is_ok() {
        eprintln!("{} was refused: {}", name_of(run), reply.body["message"]);
        std::process::exit(1);
    }
}

struct Released {
    /// How long each create took.
    creates: Vec<Duration>,
    /// How long each run took to succeed, with its last form.
    ends: Vec<(Duration, Value)>,
}

/// Creates the runs together.
fn release(world: &World, runs: &[Value]) -> Released {
    let events = world.hub.admin.watch(&runs[0], "");
    let began = Instant::now();
    let mut ended = HashMap::new();
    let creates = std::thread::scope(|scope| {
        let creates =
            scope.spawn(|| in_parallel(runs.len(), PARALLEL_WRITES, |at| timed(|| create(world, &runs[at]))));
        for mut event in events {
            let run = event["object"].take();
            let end = began.elapsed();
            if !reason(&run["status"], "Succeeded").is_empty()
                && runs.iter().any(|ours| name_of(ours) == name_of(&run))
            {
                assert_eq!(
                    reason(&run["status"], "Succeeded"),
                    "UpdateRunSucceeded",
                    "{}",
                    run["status"]["conditions"]
                );
                ended.entry(name_of(&run).to_owned()).or_insert((end, run));
            }
            if ended.len() == runs.len() {
                return creates.join().unwrap();
            }
        }
        panic!("only {} of {} runs ended", ended.len(), runs.len());
    });
    Released { creates, ends: ended.into_values().collect() }
}

fn release_snapshot(world: &World, index: u32) -> (Duration, Value) {
    world.add_snapshot(index);
    release(world, &[world.run_of(&format!("v{index}"), "Run", &index.to_string())]).ends.remove(0)
}

/// What any controller must write: for each cluster its spec, `RolloutStarted` and the member's report, and the
/// run with its status at the start, at each stage and at the end. Nothing is read or waited for.
fn bare_writes(world: &World, index: u32, finished: &Value) -> Duration {
    let writer = world.hub.break_glass();
    let bindings = world.bindings();
    let spec = world.binding_to(index);
    let run = merged(&world.run(&format!("bare{index}"), "Stop"), json!({"spec": {"placementName": "none"}}));
    let status = |step: usize| {
        drop(
            writer
                .patch_status(&run, merged(&finished["status"], json!({"policyObservedClusterCount": step})))
                .ok(),
        )
    };
    timed(|| {
        writer.create(&run).ok();
        status(1);
        for (step, stage) in (2..).zip(bindings.chunks(bindings.len().div_ceil(world.stages.len()))) {
            status(step);
            in_parallel(stage.len(), PARALLEL_WRITES, |at| {
                let conditions = settled_conditions(
                    &writer.patch(&stage[at], spec.clone()).ok()["metadata"]["generation"],
                    "bare",
                );
                writer.patch_status(&stage[at], json!({"conditions": [conditions[0]]})).ok();
                writer.patch_status(&stage[at], json!({"conditions": conditions})).ok();
            });
        }
        status(9);
    })
}

pub fn alone() {
    let hub = Hub::start();
    let gate = Gate::start(&hub, &["--loops=staged"]);
    for (stages, rounds) in [(HUNDRED, 5), (THOUSAND, 3)] {
        let clusters = u32::try_from(stages.iter().map(|(_, size)| size).sum::<usize>()).unwrap();
        let world = staged_world(&hub, &format!("run{clusters}"), &stages);
        let before = cpu_time(gate.pid());
        let runs: Vec<_> = (0..rounds).map(|index| release_snapshot(&world, index)).collect();
        let cpu = (cpu_time(gate.pid()) - before) / (rounds * clusters);
        world.stop_simulating();
        let finished = &runs[0].1;
        let bare = percentile(
            &(rounds..2 * rounds).map(|index| bare_writes(&world, index, finished)).collect::<Vec<_>>(),
            50,
        );
        let took = percentile(&runs.iter().map(|(took, _)| *took).collect::<Vec<_>>(), 50);
        println!(
            "{clusters} clusters, median of {rounds}: {took:.2?}, or {:.1?} and {cpu:.1?} of fleetgate's CPU a cluster; \
             the bare writes {bare:.2?}; {:.2} times; the run is {} bytes",
            took / clusters,
            took.div_duration_f64(bare),
            finished.to_string().len()
        );
    }
}

/// One run takes 100 clusters one at a time, and a watch notes when each is `Available` and the next is bound.
/// Releases a new snapshot to the world's one stage, a cluster at a time.
pub fn times_to_next_cluster(world: &World, index: u32) -> Vec<Duration> {
    world.set_stages(&[world.stage("a", json!({"sortingLabelKey": "order", "maxConcurrency": 1}))]);
    world.add_snapshot(index);
    let recorder = Recorder::start(world);
    let run = world.alice.create(&world.run_of(&format!("v{index}"), "Run", &index.to_string())).ok();
    // Polling the run's status would compete with the loop for the API server.
    let spans = recorder.spans(world, index);
    world.succeeds(&run);
    let span = |number: usize| &spans[&format!("a-{number}")];
    (1..spans.len()).map(|number| span(number + 1).bound.1 - span(number).done.1).collect()
}

pub fn next_cluster() {
    let hub = Hub::start();
    let _gate = Gate::start(&hub, &["--loops=staged"]);
    let world = World::staged(&hub, Scope::Cluster, "next", &[("a", 100)]);
    let gaps = times_to_next_cluster(&world, 0);
    let [median, p90] = [50, 90].map(|percent| percentile(&gaps, percent));
    println!("from Available to the next binding's write: median {median:.1?}, p90 {p90:.1?}");
}

pub fn beside_stock() {
    let Ok(agent) = std::env::var("KUBEFLEET_HUB_AGENT") else {
        return println!("not run: set KUBEFLEET_HUB_AGENT");
    };
    let [stock, ours] = [(true, &[][..]), (false, &["--loops=staged"])].map(|(is_stock, flags)| {
        let flag = format!("--hub-agent-flag=--enable-staged-update-run-apis={is_stock}");
        let hub = Hub::start_with(|sandbox| _ = sandbox.args(["--hub-agent", &agent, &flag]));
        let gate = Gate::start(&hub, flags);
        let world = staged_world(&hub, "stock", &HUNDRED);
        settle(&hub);
        let (took, shares) =
            with_cpu_shares(&hub, &gate, || release(&world, &[world.run("one", "Run")]).ends[0].0);
        println!(
            "{}: {took:.1?}; CPU: {shares}",
            if is_stock { "KubeFleet's controller" } else { "fleetgate's loop" }
        );
        took
    });
    println!("100 clusters under the real hub agent: {:.1} times as fast", stock.div_duration_f64(ours));
}

pub fn crowd() {
    let hub = Hub::start();
    let gate = Gate::start(&hub, &["--loops=staged"]);
    let first = staged_world(&hub, "crowd", &HUNDRED);
    let runs: Vec<_> = (0..100)
        .map(|number| {
            let world = World::empty(&hub, Scope::Cluster, &format!("crowd{number}"));
            world
                .alice
                .create(&merged(&world.placement(), json!({"spec": {"policy": first.policy("none")}})))
                .ok();
            world.wait_until_scheduled(100);
            world.add_snapshot(0);
            merged(
                &world.run_of("one", "Run", "0"),
                json!({"spec": {"stagedRolloutStrategyName": first.name}}),
            )
        })
        .collect();
    let probe = applied_placement(&World::empty(&hub, Scope::Cluster, "probe"));
    let caller = Caller::new(&gate.listen, "/validate");
    let body = review(&probe, None);
    let mut direct = Vec::new();
    let mut whole = Vec::new();
    let (Released { creates, ends }, shares) = std::thread::scope(|scope| {
        let releasing = scope.spawn(|| with_cpu_shares(&hub, &gate, || release(&first, &runs)));
        while !releasing.is_finished() {
            direct.push(caller.allowed(&body));
            whole.push(timed(|| drop(first.alice.dry_run().create(&probe).ok())));
            std::thread::sleep(Duration::from_millis(50));
        }
        releasing.join().unwrap()
    });
    let took: Vec<_> = ends.into_iter().map(|(took, _)| took).collect();
    println!("CPU: {shares}");
    println!(
        "creating the runs, {PARALLEL_WRITES} at a time: median {:.1?}, p99 {:.1?}",
        percentile(&creates, 50),
        percentile(&creates, 99)
    );
    let [soonest, p50, p90, last] = [0, 50, 90, 100].map(|percent| percentile(&took, percent));
    println!(
        "100 runs of 100 clusters at once: the first ends after {soonest:.1?}, median {p50:.1?}, p90 {p90:.1?}, the last {last:.1?}"
    );
    println!(
        "meanwhile, p99 of {} samples: a review {:.1?}, a dry run through the API server {:.1?}; peak memory {} MiB",
        direct.len(),
        percentile(&direct, 99),
        percentile(&whole, 99),
        resident_mib(gate.pid(), "VmHWM")
    );
}
