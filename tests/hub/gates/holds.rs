//! Only fleetgate writes a hold that fleetgate lifts.

use serde_json::{Value, json};

use crate::policy::{freeze, policy};
use crate::release::{annotated, annotation};
use crate::staged::wait_for_event;
use crate::support::{Gate, Hub, SCOPES, World, guarded, text, wait_until};

const HOLD: &str = "metadata.annotations[fleetgate.dev/hold]";
const BY_A_PERSON: &str = "policy: not before the audit";

fn stop(hold: &str) -> Value {
    annotated(&json!({"spec": {"state": "Stop"}}), "hold", hold)
}

#[test]
fn the_leader_lifts_its_own_hold_and_nobody_can_write_one_like_it() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "own-hold", &[("a", 1)]);
        // Runs are looked at in the order of their names, so the leader passes this one first.
        let audited = annotated(&world.run_of_first("audited", "Stop"), "hold", BY_A_PERSON);
        world.alice.create(&audited).ok();
        let frozen = world.start_first("frozen");
        let rules = world.alice.create(&policy(&world, freeze(-5, 3600))).ok();
        let held = wait_until("the hold", || world.alice.get(&frozen), |run| run["spec"]["state"] == "Stop");
        let own = text(annotation(&held, "hold"));
        assert_eq!(wait_for_event(&world, &frozen, "HeldByPolicy"), own);

        world
            .alice
            .create(&annotated(&world.run_of_first("copy", "Stop"), "hold", own))
            .denied("run-hold-forged", HOLD);
        for writer in [&world.alice, &world.hub.hub_agent()] {
            writer.patch(&audited, stop(own)).denied("run-hold-forged", HOLD);
        }

        world.alice.delete(&rules).ok();
        wait_until("the thaw", || world.alice.get(&frozen), |run| run["spec"]["state"] == "Run");
        let kept = world.alice.get(&audited);
        assert_eq!((text(&kept["spec"]["state"]), text(annotation(&kept, "hold"))), ("Stop", BY_A_PERSON));
    }
}

#[test]
fn while_fleetgate_is_down_a_stop_passes_with_any_hold_but_its_own() {
    let hub = Hub::borrowed();
    let gate = Gate::start(&hub, &[]);
    let worlds = SCOPES.map(|scope| World::staged(&hub, scope, "hold-down", &[("a", 1)]));
    let runs = worlds.each_ref().map(|world| world.start_first("one"));
    drop(gate);
    let own = r#"policy: policy "prod" freezes rollouts ("sale") with no end in sight"#;
    let leader = hub.user("system:serviceaccount:fleet-gate:fleetgate").dry_run();
    for (world, run) in worlds.iter().zip(&runs) {
        world.alice.patch(run, stop(own)).unreachable();
        leader.patch(run, stop(own)).ok();
        world.alice.patch(run, stop(BY_A_PERSON)).ok();
    }
}
