//! What fleetgate reads live: it does not grow with a hub's history, and a failed read lets nothing by.

mod archive;
mod commands;
mod failed_reads;
mod relay;
mod serving;
mod stale_watches;
mod without_cache;

use serde_json::{Value, json};

use crate::policy::policy;
use crate::support::{Hub, Scope, World, condition, merged, name_of, wait_for_next_second};

const SUCCEEDED: usize = 14;
const STOPPED: usize = 18;

/// One stage, `a`, with an approval before it, and snapshot 0.
fn gated_world<'h>(hub: &'h Hub, scope: Scope, test: &str) -> World<'h> {
    let world = World::staged(hub, scope, test, &[("a", 1)]);
    world.set_stages(&[world.stage("a", json!({"beforeStageTasks": [{"type": "Approval"}]}))]);
    // With no fleetgate to fill it in, the CRD's defaults do.
    world.alice.patch(&world.placement(), json!({"spec": {"strategy": {"applyStrategy": {}}}})).ok();
    world.add_snapshot(0);
    world
}

fn requiring_approval(world: &World) -> Value {
    let rule = json!({"requiredBefore": {"matchLabels": {"world": world.name}}, "allowStarter": true});
    policy(world, json!({"approvals": [rule]}))
}

fn without_gate(world: &World) -> Value {
    json!({"spec": {"stages": [world.stage("a", json!({}))]}})
}

/// An initialized run with its approval request, stored as if fleetgate were not installed.
fn store_run(world: &World, run: &Value, end: Option<&str>) -> Value {
    let writer = world.hub.break_glass();
    let mut status = world.initial_status(run);
    status["conditions"].as_array_mut().unwrap().extend(end.map(|end| condition("Succeeded", end, 1)));
    writer.create(run).ok();
    writer.create(&world.request(run, "before", "a")).ok();
    writer.patch_status(run, status).ok()
}

/// Runs `done-N`, which released snapshot 0, and `halted-N`.
fn add_history(world: &World) {
    for number in 0..SUCCEEDED {
        // Runs of one second all have to be read to tell which is the last.
        if number == SUCCEEDED - 1 {
            wait_for_next_second();
        }
        store_run(world, &world.run_of(&format!("done-{number:02}"), "Run", "0"), Some("True"));
    }
    for number in 0..STOPPED {
        let held = json!({"metadata": {"annotations": {"fleetgate.dev/hold": "given up"}}});
        store_run(world, &merged(&world.run_of(&format!("halted-{number:02}"), "Stop", "0"), held), None);
    }
}

/// A borrowed hub is handed on, and a run or policy left there would be work for the next test.
fn clear(world: &World) {
    let writer = world.hub.break_glass();
    for like in [world.run("", "Run"), world.object("ApprovalRequest", "", json!({}))] {
        for stored in writer.list(&like, "") {
            if name_of(&stored).starts_with(&world.name) {
                writer.patch(&stored, json!({"metadata": {"finalizers": null}})).ok();
                writer.delete(&stored).ok();
            }
        }
    }
    let reply = writer.delete(&policy(world, json!({})));
    assert!(reply.is_ok() || reply.code == 404, "{reply:?}");
}

/// How many of `reads` are of an object whose name has this part.
fn count(reads: &[String], part: &str) -> usize {
    reads.iter().filter(|path| path.contains(part)).count()
}

/// Runs may be listed as a table, and approval requests not at all.
#[track_caller]
fn assert_lists_no_history(reads: &[String]) {
    for path in reads {
        let lists_runs = path.contains("stagedupdateruns?") && !path.contains("includeObject=");
        assert!(!lists_runs && !path.contains("approvalrequests?"), "{path} in {reads:#?}");
    }
}
