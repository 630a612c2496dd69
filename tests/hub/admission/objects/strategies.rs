//! The fields of a strategy.

use serde_json::{Value, json};

use super::{Deny, Warn, case, spec};
use crate::support::{SCOPES, World, merged, on_generated_crds};

#[test]
fn strategies() {
    let stages = |stages: Vec<Value>| {
        spec(
            json!({"stages": Vec::from_iter(stages.into_iter().map(|stage| merged(&json!({"name": "a", "labelSelector": {}}), stage)))}),
        )
    };
    let stage = |stage| stages(vec![stage]);
    let wait = |time| stage(json!({"afterStageTasks": [{"type": "TimedWait", "waitTime": time}]}));
    let many = |count| stages((0..count).map(|n| json!({"name": format!("s{n}")})).collect());
    let (approval, soak) = (json!({"type": "Approval"}), json!({"type": "TimedWait", "waitTime": "1h"}));
    let wait_time = "spec.stages[0].afterStageTasks[0].waitTime";
    let concurrency = |limit| stage(json!({"maxConcurrency": limit}));
    let cases = [
        case("stage-count", Deny, "spec.stages", many, 0, 1),
        case("stage-count", Deny, "spec.stages", many, 32, 31),
        case(
            "stage-name",
            Deny,
            "spec.stages[0].name",
            |name| stage(json!({"name": name})),
            "pre-prod",
            "preprod",
        ),
        case(
            "stage-name",
            Deny,
            "spec.stages[1].name",
            |name| stages(vec![json!({}), json!({"name": name})]),
            "a",
            "b",
        ),
        case(
            "stage-tasks",
            Deny,
            "spec.stages[0].afterStageTasks[1]",
            |task| stage(json!({"afterStageTasks": [approval, task]})),
            &approval,
            &soak,
        ),
        case(
            "stage-tasks",
            Deny,
            "spec.stages[0].beforeStageTasks[0].type",
            |task| stage(json!({"beforeStageTasks": [task]})),
            &soak,
            &approval,
        ),
        case(
            "stage-tasks",
            Deny,
            wait_time,
            |t| stage(json!({"afterStageTasks": [{"type": t, "waitTime": "1h"}]})),
            "Approval",
            "TimedWait",
        ),
        case("stage-wait", Deny, wait_time, wait, json!("0s"), json!("1s")),
        case("stage-wait", Deny, wait_time, wait, json!("0.5s"), json!("0.5m")),
        case("stage-wait", Deny, wait_time, wait, json!("9999999999h"), json!("2562047h")),
        case("stage-wait", Deny, wait_time, wait, Value::Null, json!("1h30m")),
        case("stage-concurrency", Deny, "spec.stages[0].maxConcurrency", concurrency, json!(0), json!(1)),
        case(
            "stage-concurrency",
            Deny,
            "spec.stages[0].maxConcurrency",
            concurrency,
            json!("0%"),
            json!("100%"),
        ),
        case(
            "stage-sorting-key",
            Deny,
            "spec.stages[0].sortingLabelKey",
            |key| stage(json!({"sortingLabelKey": key})),
            "a b",
            "a/b",
        ),
        case(
            "label-selector",
            Deny,
            "spec.stages[0].labelSelector",
            |op| stage(json!({"labelSelector": {"matchExpressions": [{"key": "a", "operator": op}]}})),
            "In",
            "Exists",
        ),
        case(
            "stage-no-selector",
            Warn,
            "spec.stages[0].labelSelector",
            |selector| stage(json!({"labelSelector": selector})),
            Value::Null,
            json!({}),
        ),
    ];
    for scope in SCOPES {
        let world = World::empty(on_generated_crds(), scope, "strategies");
        cases.iter().for_each(|case| {
            case.check(|patch| world.alice.dry_run().create(&merged(&world.strategy(), patch.clone())))
        });
    }
}
