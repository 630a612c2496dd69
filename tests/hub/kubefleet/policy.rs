//! Policies beside the real scheduler and the stock run controller.

use serde_json::json;

use super::{drive_mode, guard_mode, in_both_scopes, real_world};
use crate::policy::{freeze, health, policy};

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn the_stock_controller_stands_still_for_a_freeze_and_then_finishes() {
    in_both_scopes(|scope| {
        let world = real_world(guard_mode(), scope, "frozen", &[("a", 2)]);
        world.tell("a-1", "hang");
        let run = world.start("one");
        world.starts_cluster(&run, "a-1");
        let rules = world.alice.create(&policy(&world, freeze(0, 3600))).ok();
        world.reaches(&run, "Progressing", "UpdateRunStopping");
        world.tell("a-1", "succeed");
        world.reaches(&run, "Progressing", "UpdateRunStopped");
        assert_eq!(world.on_snapshot(0), ["a-1"]);
        world.alice.patch(&rules, json!({"spec": freeze(-5, 3)})).ok();
        world.succeeds(&run);
    });
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn a_run_outlives_churn_as_the_real_scheduler_reports_it() {
    in_both_scopes(|scope| {
        health::outlives_churn(&real_world(drive_mode(), scope, "tolerant", &[("a", 1), ("b", 2)]))
    });
}
