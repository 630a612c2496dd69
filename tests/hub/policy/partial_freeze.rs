//! Freezes of some clusters.

use serde_json::{Value, json};

use super::{freeze, is_blocked, policy};
use crate::admission::assert_says;
use crate::rolling::{rolled, rolling_world, settles};
use crate::staged::wait_for_event_saying;
use crate::support::{World, driven, in_both_scopes, merged, wait_until};

pub fn freeze_of(labels: Value, from: i64, until: i64) -> Value {
    merged(&freeze(from, until), json!({"freeze": {"clusters": {"matchLabels": labels}}}))
}

#[test]
fn a_run_passes_over_frozen_clusters_waits_for_them_and_finishes_when_they_thaw() {
    in_both_scopes(|scope| {
        let world = World::staged(driven(), scope, "one-frozen", &[("a", 1), ("prod", 2), ("z", 1)]);
        let first_of_prod = json!({"world": world.name, "stage": "prod", "order": "1"});
        let rules = world.alice.create(&policy(&world, freeze_of(first_of_prod, -5, 3600))).clean();
        let run = world.start("one");
        assert_says(&is_blocked(&world, &run, "FreezeWindow"), &["\"sale\"", &world.named("prod-1")]);
        wait_until("the others", || world.on_snapshot(0), |bound| *bound == ["a-1", "prod-2"]);
        let shown = world.cli(&["status", &world.name, "-o", "json"]).json();
        assert_eq!(shown["freeze"]["clusters"], json!([world.named("prod-1")]));

        world.alice.patch(&rules, json!({"spec": freeze(-5, 3)})).ok();
        world.succeeds(&run);
        assert_eq!(world.on_snapshot(0), ["a-1", "prod-1", "prod-2", "z-1"]);
    });
}

#[test]
fn a_rolling_update_leaves_out_frozen_clusters_until_they_thaw() {
    in_both_scopes(|scope| {
        let world = rolling_world(rolled(), scope, "roll-partly", 2, json!({}));
        let first = json!({"world": world.name, "order": "1"});
        let rules = world.alice.create(&policy(&world, freeze_of(first, -5, 3600))).clean();
        world.edit_app("2");
        wait_for_event_saying(
            &world,
            &world.placement(),
            "RolloutStalled",
            &["freezes rollouts", &world.named("a-1")],
        );
        assert_eq!([world.on_snapshot(0), world.on_snapshot(1)], [["a-1"], ["a-2"]]);
        world.alice.patch(&rules, json!({"spec": freeze(-5, 3)})).ok();
        settles(&world, 2, 1, "Available");
    });
}
