//! How long the loop takes to bind the next cluster once one becomes available.
//!
//! One run takes 100 simulated clusters one at a time. A watch on the bindings notes when each becomes
//! `Available`, and when the next one's spec is written.

#[path = "../tests/hub/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;

use serde_json::json;
use support::{Gate, Hub, Recorder, Scope, World};

const CLUSTERS: usize = 100;

fn main() {
    let hub = Hub::start();
    let _gate = Gate::start(&hub, &["--loops=staged"]);
    let world = World::staged(&hub, Scope::Cluster, "bench", &[("a", CLUSTERS)]);
    world.set_stages(&[world.stage("a", json!({"sortingLabelKey": "order"}))]);
    let recorder = Recorder::start(&world);
    world.start("one");
    // Polling the run's status would compete with the loop for the API server.
    let spans = recorder.spans(&world, 0);
    let span = |number: usize| &spans[&format!("a-{number}")];
    let mut gaps: Vec<_> =
        (1..CLUSTERS).map(|number| span(number + 1).bound.1 - span(number).done.1).collect();
    gaps.sort();
    let at = |percent: usize| gaps[(gaps.len() - 1) * percent / 100];
    println!(
        "from Available to the next binding's write, {} samples: median {:.1?}, p90 {:.1?}, max {:.1?}",
        gaps.len(),
        at(50),
        at(90),
        at(100)
    );
}
