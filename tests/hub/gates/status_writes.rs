//! A first status that is not the run's plan.

use serde_json::{Value, json};

use super::gated_world;
use crate::admission::assert_says;
use crate::policy::policy;
use crate::release::{annotated, annotation};
use crate::staged::message;
use crate::support::{SCOPES, World, condition, driven, guarded, reason, text, wait_until};

/// A held run under a policy that requires the gate, and a first status that leaves the gate out.
fn prepare(world: &World) -> (Value, Value) {
    let rule = json!({"requiredBefore": {"matchLabels": {"world": world.name, "stage": "prod"}}});
    world.alice.create(&policy(world, json!({"approvals": [rule]}))).ok();
    let run = world.alice.create(&annotated(&world.run_of("one", "Stop", "0"), "hold", "later")).ok();
    let mut forged = world.initial_status(&run);
    forged["stagesStatus"][0]["afterStageTaskStatus"] = json!([]);
    forged["stagesStatus"][0]["conditions"] = json!([condition("Succeeded", "True", 1)]);
    (run, forged)
}

#[test]
fn an_untrusted_first_status_must_be_the_plan_of_the_stored_strategy() {
    for (hub, drives) in [(guarded(), false), (driven(), true)] {
        for scope in SCOPES {
            let world = gated_world(hub, scope, "first-status");
            let (run, forged) = prepare(&world);
            world.alice.patch_status(&run, forged).denied("run-plan-forged", "status.stagesStatus");
            world.alice.patch_status(&run, world.initial_status(&run)).ok();
            if drives {
                world.cli(&["start", &world.named("one")]).ok();
                world.asks(&run, "after", "canary");
                assert_eq!(world.on_snapshot(0), ["canary-1"]);
            }
        }
    }
}

#[test]
fn our_loop_fails_a_run_whose_stored_status_disagrees_with_its_strategy() {
    for scope in SCOPES {
        let world = gated_world(driven(), scope, "mismatch");
        let (gateless, forged) = prepare(&world);
        let short = world.alice.create(&annotated(&world.run_of("two", "Stop", "0"), "hold", "later")).ok();
        let mut one_stage = world.initial_status(&short);
        one_stage["stagesStatus"].as_array_mut().unwrap().pop();
        for (run, status, cause) in
            [(gateless, forged, "stage \"canary\""), (short, one_stage, "1 stage of 2")]
        {
            // kubectl is no rival controller, which the loop would leave the run to.
            let path = format!("{}/status?fieldManager=kubectl-patch", crate::support::path_of(&run));
            world.hub.break_glass().send("PATCH", &path, Some(&json!({"status": status}))).ok();
            let status = world.reaches(&run, "Succeeded", "UpdateRunFailed");
            assert_says(message(&status, "Succeeded"), &["does not match its frozen strategy", cause]);
            assert_eq!(reason(&status, "fleetgate.dev/Failure"), "StatusMismatch");
        }
        assert_eq!(world.on_snapshot(0), [""; 0]);
    }
}

#[test]
fn in_guard_mode_such_a_run_cannot_be_started_and_is_held_if_it_is_active() {
    for scope in SCOPES {
        let world = gated_world(guarded(), scope, "mismatch");
        let (run, forged) = prepare(&world);
        world.hub.break_glass().patch_status(&run, forged).ok();
        let start =
            json!({"metadata": {"annotations": {"fleetgate.dev/hold": null}}, "spec": {"state": "Run"}});
        let denial = world.alice.patch(&run, start.clone()).denied("run-plan-outdated", "spec.state");
        assert_says(&denial, &["does not match its frozen strategy"]);

        world.hub.break_glass().patch(&run, start).ok();
        let held = wait_until("the hold", || world.alice.get(&run), |run| run["spec"]["state"] == "Stop");
        assert_says(text(annotation(&held, "hold")), &["requires an approval", "does not match"]);
    }
}
