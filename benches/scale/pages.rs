//! What the web page costs: the time from a request on loopback to the last byte of its answer.

#[path = "../../tests/hub/ui/served.rs"]
mod served;

use std::time::Instant;

use serde_json::{Value, json};
use served::Served;

use crate::measure::{in_parallel, patiently, percentile, resident_mib, settle, timed};
use crate::seed::{Etcd, staged_world};
use crate::support::{Gate, Hub, World, descendants, merged, name_of};

const REQUESTS: usize = 50;
const PLACEMENTS: usize = 1000;
/// etcd takes 128 writes in one transaction.
const WRITES_AT_ONCE: usize = 100;

pub fn cost() {
    of_a_run();
    // At 100 each, the API server can take over 20 GiB.
    for clusters in [10, 30] {
        of_the_overview(clusters);
    }
}

fn report(what: &str, ui: &Served, path: &str) {
    let mut html = String::new();
    let took: Vec<_> = (0..REQUESTS).map(|_| timed(|| html = ui.get(path).1)).collect();
    let median = percentile(&took, 50);
    let p95 = percentile(&took, 95);
    println!("{what}: {median:.1?} (median of {REQUESTS}; p95 {p95:.1?}), {} KB", html.len() / 1000);
}

fn of_a_run() {
    let hub = Hub::start();
    let _gate = Gate::start(&hub, &["--loops=staged"]);
    let world = staged_world(&hub, "page", &[("a", 10), ("b", 90), ("c", 900)]);
    let gated = json!({"beforeStageTasks": [{"type": "Approval"}], "maxConcurrency": "100%"});
    let at_once = json!({"maxConcurrency": "100%"});
    world.set_stages(&[
        world.stage("a", at_once.clone()),
        world.stage("b", at_once),
        world.stage("c", gated),
    ]);
    for number in 1..=100 {
        world.tell(&format!("c-{}", number * 9), "fail");
    }
    let run = world.start("one");
    let request = world.asks(&run, "before", "c");
    let ui = Served::start(&hub.dir.join("kubeconfig"), &[]);
    let path = format!("runs/{}", name_of(&run));
    ui.shows(&path, 200, &["900 clusters: adds"]);
    settle(&hub);
    report("a run of 1,000 clusters at its gate", &ui, &path);

    world.approve(&hub.user("carol"), &request).ok();
    let until_shown = timed(|| drop(ui.shows(&path, 200, &["Approved by carol"])));
    println!("  an approval is in the page after {until_shown:.0?}");
    patiently("the last stage", || ui.get(&path).1.contains("800 of 900 done"));
    ui.shows(&path, 200, &["Failing: 100 clusters"]);
    settle(&hub);
    report("the same with 100 failing", &ui, &path);
    let placement = format!("placements/{}", world.name);
    ui.shows(&placement, 200, &["1000 clusters: no change"]);
    report("its placement", &ui, &placement);
}

fn of_the_overview(clusters: usize) {
    let hub = Hub::start();
    let gate = Gate::start(&hub, &["--loops=staged"]);
    let world = staged_world(&hub, "model", &[("a", clusters / 10), ("b", clusters - clusters / 10)]);
    let run = world.start("one");
    world.succeeds(&run);
    drop(gate);
    copy_release(&world, &run);
    settle(&hub);

    let began = Instant::now();
    let ui = Served::start(&hub.dir.join("kubeconfig"), &[]);
    patiently("the hub to be read", || ui.get("").0 == 200);
    let reading = began.elapsed();
    let done = format!("{clusters} of {clusters} done");
    assert_eq!(ui.get("").1.matches(&done).count(), PLACEMENTS);
    settle(&hub);
    report(&format!("the overview of 1,000 placements, each released to {clusters} clusters"), &ui, "");
    let memory = resident_mib(descendants(ui.tether.id())[0], "VmRSS");
    println!("  reading the hub took {reading:.1?}, and the process has {memory} MiB");
}

/// Puts copies of the placement, with its run and bindings, straight into etcd.
fn copy_release(world: &World, run: &Value) {
    let admin = &world.hub.admin;
    let etcd = Etcd::of(world.hub);
    let left_alone = json!({"metadata": {"labels": {"sandbox.fleetgate.dev/simulate": "false"}}});
    let mut objects = vec![merged(&admin.get(&world.placement()), left_alone), admin.get(run)];
    objects.extend(world.bindings());
    let model = Value::from(objects).to_string();
    in_parallel(PLACEMENTS - 1, 2, |number| {
        let name = format!("service-{number:04}");
        // The clusters' names begin with the placement's too, and stay as they are.
        let mut text = model.replace(&world.name, &name);
        for field in ["targetCluster", "clusterName"] {
            text = text.replace(&format!(r#""{field}":"{name}"#), &format!(r#""{field}":"{}"#, world.name));
        }
        let copies: Vec<Value> = serde_json::from_str(&text).unwrap();
        for batch in copies.chunks(WRITES_AT_ONCE) {
            let uid = || format!("{:032x}", fastrand::u128(..));
            let identity = || json!({"metadata": {"uid": uid(), "resourceVersion": null}});
            etcd.put(batch.iter().map(|copy| merged(copy, identity())));
        }
    });
}
