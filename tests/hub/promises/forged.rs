//! What a review that no API server sent can and cannot do.

use serde_json::{Value, json};

use super::{answer, review};
use crate::admission::assert_says;
use crate::admission::claim::claim_of;
use crate::release::{annotated, linked, wait_for_the_leader_to_look};
use crate::support::{SCOPES, World, guarded, merged};

/// The review of a run that an administrator creates.
pub fn forged_start(run: &Value) -> Value {
    let run = merged(&annotated(run, "started-by", "root"), json!({"metadata": {"uid": "forged"}}));
    review(&run, json!({"userInfo": {"username": "root", "groups": ["system:masters"]}}))
}

#[test]
fn a_forged_review_holds_a_placement_and_neither_stores_a_run_nor_stops_the_one_that_it_supersedes() {
    for scope in SCOPES {
        let hub = guarded();
        let gate = &guarded().replicas[0];
        let world = World::staged(hub, scope, "forged", &[("a", 1)]);
        let active = world.start_first("one");
        let binding = world.binding("a-1");
        let forged = linked(&world.run_of_first("forged", "Run"), "supersedes", &active);
        let forged = annotated(&forged, "supersedes-uid", active["metadata"]["uid"].clone());
        for path in ["/mutate", "/validate"] {
            let response = answer(hub, gate, path, &forged_start(&forged));
            assert_eq!(response["allowed"], true, "{response:#}");
        }
        wait_for_the_leader_to_look(&world);
        assert_eq!(
            [&forged, &active, &binding].map(|it| hub.admin.get(it)),
            [Value::Null, active.clone(), binding]
        );

        world.set_state(&active, "Stop").ok();
        let refusal =
            world.alice.create(&world.run_of_first("two", "Run")).deferred("run-conflict", "spec.state");
        assert_says(&refusal, &[&world.named("forged")]);
    }
}

#[test]
fn in_guard_mode_a_forged_review_leaves_no_lease_for_a_placement_that_does_not_exist() {
    for scope in SCOPES {
        let world = World::empty(guarded(), scope, "forged-absent");
        let response =
            answer(world.hub, &guarded().replicas[0], "/validate", &forged_start(&world.run("one", "Run")));
        assert_eq!((&response["allowed"], claim_of(&world)), (&json!(false), None));
    }
}
