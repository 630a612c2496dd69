//! The fields of a strategy.

use serde_json::{Value, json};

use super::{denies, spec, warns};
use crate::support::{SCOPES, World, merged, on_generated_crds};

#[test]
fn strategies() {
    for scope in SCOPES {
        let world = World::empty(on_generated_crds(), scope, "strategies");
        let create = |stage| {
            let stage = merged(&json!({"name": "a", "labelSelector": {}}), stage);
            world.alice.dry_run().create(&merged(&world.strategy(), spec(json!({"stages": [stage]}))))
        };
        let concurrency = |limit| create(json!({"maxConcurrency": limit}));
        for limits in [[json!(0), json!(1)], [json!("0%"), json!("100%")]] {
            denies("stage-concurrency", "spec.stages[0].maxConcurrency", concurrency, limits);
        }

        // The CRD's pattern lets all of these through.
        let wait = |time| create(json!({"afterStageTasks": [{"type": "TimedWait", "waitTime": time}]}));
        for (bad, good) in [(Some("0.5s"), "0.5m"), (Some("9999999999h"), "2562047h"), (None, "1h30m")] {
            denies("stage-wait", "spec.stages[0].afterStageTasks[0].waitTime", wait, [bad, Some(good)]);
        }

        // An empty selector must survive pruning, since an absent one means the opposite.
        let select = |selector| create(json!({"labelSelector": selector}));
        warns("stage-no-selector", "spec.stages[0].labelSelector", select, [Value::Null, json!({})]);
    }
}
