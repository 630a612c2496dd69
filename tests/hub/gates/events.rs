//! Events come from stored runs, whichever controller writes them.

use serde_json::{Value, json};

use super::gated_world;
use crate::admission::assert_says;
use crate::staged::wait_for_event;
use crate::support::{Gate, Hub, SCOPES, Scope, World, condition, guarded, merged};

/// Replaces the run's own conditions but `Initialized`, as the hub agent would.
fn report(world: &World, run: &Value, name: &str, reason: &str, message: &str) {
    let reported = merged(&condition(name, "False", 1), json!({"reason": reason, "message": message}));
    let conditions = [condition("Initialized", "True", 1), reported];
    world.hub.hub_agent().patch_status(run, json!({"conditions": conditions})).ok();
}

fn ask(world: &World, run: &Value) {
    let asked = merged(&condition("ApprovalRequestCreated", "True", 1), json!({"reason": ASKED}));
    let edit = |run: &mut Value| {
        run["status"]["stagesStatus"][0]["afterStageTaskStatus"][0]["conditions"] = json!([asked])
    };
    world.hub.hub_agent().update(run, "/status", edit).ok();
}

const ASKED: &str = "StageTaskApprovalRequestCreated";

#[test]
fn guard_mode_says_that_a_run_waits_for_an_approval_is_stuck_or_has_failed() {
    for scope in SCOPES {
        let world = gated_world(guarded(), scope, "told");
        let run = world.initialized_run("one", "Run", "0");
        ask(&world, &run);
        assert_says(
            &wait_for_event(&world, &run, ASKED),
            &["after stage canary", &world.named("one-after-canary")],
        );
        report(&world, &run, "Progressing", "UpdateRunStuck", "prod-1 does not answer");
        assert_eq!(wait_for_event(&world, &run, "UpdateRunStuck"), "prod-1 does not answer");
        report(&world, &run, "Succeeded", "UpdateRunFailed", "the plan is outdated");
        assert_eq!(wait_for_event(&world, &run, "UpdateRunFailed"), "the plan is outdated");
        assert_eq!(world.alice.events(&run, ASKED).len(), 1);
    }
}

#[test]
fn a_new_leader_tells_what_happened_without_one_and_repeats_nothing() {
    let hub = Hub::borrowed();
    let first = Gate::start(&hub, &["--lease-duration=3s"]);
    let world = gated_world(&hub, Scope::Cluster, "retold");
    let run = world.initialized_run("one", "Run", "0");
    ask(&world, &run);
    wait_for_event(&world, &run, ASKED);
    drop(first);
    report(&world, &run, "Succeeded", "UpdateRunFailed", "the plan is outdated");

    let _second = Gate::start(&hub, &["--lease-duration=3s"]);
    // Events are written in order, and this is the run's last.
    assert_eq!(wait_for_event(&world, &run, "UpdateRunFailed"), "the plan is outdated");
    assert_eq!(world.alice.events(&run, ASKED).len(), 1);
}
