//! The fields of a strategy.

use serde_json::{Value, json};

use super::hub::*;
use super::objects::*;
use super::table::*;

pub fn pairs(t: &mut Table) {
    stages(t);
    tasks(t);
}

/// Sets a field of the first stage.
fn stage(path: &str, value: Value) -> Write {
    hub().create(strategy().set(&format!("spec.stages.0.{path}"), value))
}

fn stages(t: &mut Table) {
    let many = |count| {
        let stages = (0..count).map(|n| json!({"name": format!("s{n}"), "labelSelector": {}}));
        hub().create(strategy().set("spec.stages", Value::from_iter(stages)))
    };
    t.denies("stage-count", "spec.stages", "there are 0 stages").when(many(0)).but_not(many(1));
    t.denies("stage-count", "spec.stages", "there are 32 stages").when(many(32)).but_not(many(31));
    t.denies("stage-name", "spec.stages[1].name", r#"two stages are named "prod""#)
        .when(stage("name", json!("prod")))
        .but_not(stage("name", json!("prod2")));

    let expression = |operator| json!({"matchExpressions": [{"key": "a", "operator": operator}]});
    for (rule, field, says, bad, good) in [
        ("stage-name", "name", "is no stage name", json!("pre-prod"), json!("preprod")),
        ("stage-name", "name", "is no stage name", json!("a".repeat(64)), json!("a".repeat(63))),
        ("stage-concurrency", "maxConcurrency", "0 is no concurrency", json!(0), json!(1)),
        ("stage-concurrency", "maxConcurrency", r#""0%" is no concurrency"#, json!("0%"), json!("100%")),
        ("stage-concurrency", "maxConcurrency", "without quotes", json!("2"), json!(2)),
        ("stage-sorting-key", "sortingLabelKey", r#"the label "a b""#, json!("a b"), json!("a/b")),
        ("label-selector", "labelSelector", "at least one value", expression("In"), expression("Exists")),
        ("label-selector", "labelSelector", "not an operator", expression("exists"), expression("Exists")),
    ] {
        t.denies(rule, &format!("spec.stages[0].{field}"), says)
            .when(stage(field, bad))
            .but_not(stage(field, good));
    }
    t.warns("stage-no-selector", "spec.stages[0].labelSelector", "matches no cluster")
        .when(stage("labelSelector", NULL))
        .but_not(stage("labelSelector", json!({})));

    let stored = strategy().set("spec.stages.0.name", "pre-prod");
    t.denies("stage-name", "spec.stages[0].name", r#""pre-live" is no"#)
        .when(hub().edit(&stored, "spec.stages.0.name", "pre-live"))
        .but(
            hub().edit(&stored, "spec.stages.0.maxConcurrency", 2),
            [warning("stage-name", "spec.stages[0].name", r#""pre-prod" is no"#)],
        );
}

fn tasks(t: &mut Table) {
    let approval = json!({"type": "Approval"});
    let soak = json!({"type": "TimedWait", "waitTime": "1h"});
    t.denies("stage-tasks", "spec.stages[0].afterStageTasks[1]", "a second Approval task after the stage")
        .when(stage("afterStageTasks", json!([approval, approval])))
        .but_not(stage("afterStageTasks", json!([approval, soak])));
    t.denies("stage-tasks", "spec.stages[0].beforeStageTasks[0].type", "only an Approval can come before")
        .when(stage("beforeStageTasks", json!([soak])))
        .but_not(stage("beforeStageTasks", json!([approval])));

    let wait_time = "spec.stages[0].afterStageTasks[0].waitTime";
    let task = |kind, time: Option<&str>| stage("afterStageTasks.0", json!({"type": kind, "waitTime": time}));
    t.denies("stage-tasks", wait_time, "an Approval takes no waitTime")
        .when(task("Approval", Some("1h")))
        .but_not(task("TimedWait", Some("1h")));
    for (says, bad, good) in [
        ("Wait at least 1s", Some("0s"), "1s"),
        ("Wait at least 1s", Some("0.5s"), "0.5m"),
        ("292 years", Some("9999999999h"), "2562047h"),
        ("is not a duration", Some("1d"), "24h"),
        ("has no waitTime", None, "1h30m"),
    ] {
        t.denies("stage-wait", wait_time, says)
            .when(task("TimedWait", bad))
            .but_not(task("TimedWait", Some(good)));
    }
}
