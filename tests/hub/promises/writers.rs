//! Whose writes are judged.

use serde_json::{Value, json};

use crate::admission::soon_denied;
use crate::release::annotation;
use crate::support::{SCOPES, World, driven, guarded, merged};

const OWN_USER: &str = "system:serviceaccount:fleet-gate:fleetgate";

#[test]
fn fleetgates_own_user_is_trusted_only_in_drive_mode_and_only_for_what_its_loops_write() {
    for (hub, drives) in [(guarded(), false), (driven(), true)] {
        for scope in SCOPES {
            let world = World::staged(hub, scope, "own-user", &[("a", 1)]);
            let own = hub.user(OWN_USER).dry_run();
            let run = world.run("absent", "Run");
            let jump = || own.patch(&world.binding("a-1"), world.binding_to(0));
            let ask_early = || own.create(&world.request(&run, "before", "a"));
            if drives {
                jump().clean();
                ask_early().clean();
            } else {
                soon_denied("binding-stage-jump", "spec.resourceSnapshotName", jump);
                ask_early().denied("approval-early", "spec.targetStage");
            }
            own.patch(&world.placement(), json!({"spec": {"strategy": {"rollingUpdate": {}}}}))
                .denied("rolling-update-unused", "spec.strategy.rollingUpdate");
        }
    }
}

#[test]
fn a_trusted_writer_is_judged_when_it_creates_or_starts_something_and_not_when_it_edits() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "trusted", &[("a", 1)]);
        let agent = world.hub.hub_agent().dry_run();
        let fault = json!({"spec": {"strategy": {"rollingUpdate": {}}}});
        agent.patch(&world.placement(), fault.clone()).clean();
        let other = merged(&world.placement(), json!({"metadata": {"name": "other"}}));
        agent.create(&merged(&other, fault)).denied("rolling-update-unused", "spec.strategy.rollingUpdate");

        let stopped = world.alice.create(&world.run("stopped", "Stop")).ok();
        world.start("active");
        soon_denied("run-conflict", "spec.state", || {
            agent.patch(&stopped, json!({"spec": {"state": "Run"}}))
        });
    }
}

#[test]
fn a_write_with_break_glass_gets_no_defaults_and_leaves_the_starter_as_it_was() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "glass", &[("a", 1)]);
        let on_call = world.hub.break_glass();
        let other = merged(&world.placement(), json!({"metadata": {"name": world.named("other")}}));
        assert_eq!(
            on_call.dry_run().create(&other).clean()["spec"]["strategy"]["applyStrategy"],
            Value::Null
        );

        let run = world.start("one");
        world.set_state(&run, "Stop").ok();
        let resumed = on_call.patch(&run, json!({"spec": {"state": "Run"}})).clean();
        assert_eq!(annotation(&resumed, "started-by"), "alice");
    }
}
