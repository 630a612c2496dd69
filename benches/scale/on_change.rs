//! Release on change: how soon a change moves, and what many such placements cost while nothing does.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::measure::{cpu_time, in_parallel, patiently, percentile, resident_mib, settle};
use crate::seed::staged_world;
use crate::support::{Gate, Hub, Scope, World, items, merged, wait_until};

const QUIET: Duration = Duration::from_secs(2);
const FLAGS: [&str; 4] = ["--loops=staged", "--auto-release", "--quiet-period=2s", "--lease-duration=5s"];
const IDLE: Duration = Duration::from_secs(30);
const PLACEMENTS: usize = 1000;
const OBJECTS_EACH: usize = 50;

fn config_map(namespace: &str, number: usize) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("part-{number}"), "namespace": namespace}, "data": {"text": "x".repeat(300)}})
}

fn releasing_by(strategy: &str) -> Value {
    json!({"metadata": {"annotations": {"fleetgate.dev/auto-release": strategy}}})
}

pub fn latency() {
    let hub = Hub::start();
    let _gate = Gate::start(&hub, &FLAGS);
    let world = staged_world(&hub, "prompt", &[("a", 33), ("b", 33), ("c", 34)]);
    in_parallel(198, 8, |number| world.alice.create(&config_map(&world.name, number)).ok());
    world.alice.patch(&world.placement(), releasing_by(&world.name)).ok();
    world.succeeds(&world.run("run-1", "Run"));
    let mut samples = Vec::new();
    for index in 1..=7 {
        settle(&hub);
        let mut events = hub.admin.watch(&world.any_binding(), &world.parent_label());
        world.edit_app(&format!("next-{index}"));
        let edited = Instant::now();
        events
            .find(|event| event["object"]["spec"]["resourceSnapshotName"] == world.snapshot_name(index))
            .unwrap();
        samples.push(edited.elapsed() - QUIET);
        world.succeeds(&world.run(&format!("run-{}", index + 1), "Run"));
    }
    println!(
        "from the end of the quiet period to the first binding: median of 7 {:.0?}, worst {:.0?}",
        percentile(&samples, 50),
        percentile(&samples, 100)
    );
}

/// The API server's own count of the lists and writes of what a placement selects or has.
fn requests(hub: &Hub) -> f64 {
    let (_, metrics) = hub.kubectl(&["get", "--raw", "/metrics"], &Value::Null);
    let is_counted = |line: &&str| {
        let is_of_placement =
            ["configmaps", "overrides", "resourceplacements", "stagedupdateruns", "resourcesnapshots"]
                .iter()
                .any(|it| line.contains(&format!("{it}\"")));
        line.starts_with("apiserver_request_total")
            && is_of_placement
            && !line.contains("WATCH")
            && line.contains("scope=\"namespace\"")
    };
    metrics
        .lines()
        .filter(is_counted)
        .map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap())
        .sum()
}

fn lead(hub: &Hub) -> Gate {
    let gate = Gate::start(hub, &FLAGS);
    wait_until("the lead", || gate.leads(), |&leads| leads);
    std::thread::sleep(QUIET * 3);
    settle(hub);
    gate
}

pub fn idle() {
    let hub = Hub::start();
    let seeding = Gate::start(&hub, &FLAGS);
    let first = World::with_clusters(&hub, Scope::Namespaced, "team", &[("a", 1)]);
    let namespace = |number: usize| format!("team-{number}");
    let within =
        |object: Value, number| merged(&object, json!({"metadata": {"namespace": namespace(number)}}));
    let selectors = json!([{"group": "", "version": "v1", "kind": "ConfigMap"}, {"group": "apps", "version": "v1", "kind": "Deployment"}]);
    let placement = merged(&first.placement(), json!({"spec": {"resourceSelectors": selectors}}));
    let pod = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web", "image": "web:1"}]}});
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": pod}});
    in_parallel(PLACEMENTS, 4, |number| {
        hub.create_namespace(&namespace(number));
        let parts = (1..OBJECTS_EACH).map(|part| config_map(&namespace(number), part));
        for object in
            parts.chain([deployment.clone(), first.strategy(), placement.clone(), first.run("first", "Run")])
        {
            hub.break_glass().create(&within(object, number)).ok();
        }
    });
    let all_runs =
        || hub.admin.send("GET", "/apis/placement.kubernetes-fleet.io/v1beta1/stagedupdateruns", None).ok();
    patiently("the first releases", || {
        std::thread::sleep(Duration::from_secs(5));
        all_runs().to_string().matches("\"UpdateRunSucceeded\"").count() == 2 * PLACEMENTS
    });
    drop(seeding);

    let without = resident_mib(lead(&hub).pid(), "VmRSS");
    in_parallel(PLACEMENTS, 4, |number| {
        hub.break_glass().patch(&within(placement.clone(), number), releasing_by(&first.name)).ok()
    });
    let gate = lead(&hub);
    println!(
        "{PLACEMENTS} placements over {} objects: {without} MiB without the annotation, {} MiB with it",
        PLACEMENTS * OBJECTS_EACH,
        resident_mib(gate.pid(), "VmRSS")
    );

    let report = |second: u64| {
        hub.admin.patch_status(&within(deployment.clone(), 0), json!({"observedGeneration": second})).ok()
    };
    // The first change of an object that the leader sees may be of any part.
    report(0);
    report(1);
    std::thread::sleep(QUIET * 3);
    for is_reporting in [false, true] {
        let before = (requests(&hub), gate.metric(&["fleetgate_loop_writes_total"]), cpu_time(gate.pid()));
        for second in 0..IDLE.as_secs() {
            is_reporting.then(|| report(second + 2));
            std::thread::sleep(Duration::from_secs(1));
        }
        let cpu = cpu_time(gate.pid()) - before.2;
        println!(
            "{IDLE:?} with {}: {} lists, {} writes, {cpu:?} of CPU time",
            if is_reporting { "a status that changes every second" } else { "no change" },
            requests(&hub) - before.0,
            gate.metric(&["fleetgate_loop_writes_total"]) - before.1
        );
    }
    println!("{} runs were created meanwhile", items(&all_runs()["items"]).len() - PLACEMENTS);
}
