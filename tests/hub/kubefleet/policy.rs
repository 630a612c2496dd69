//! Policies beside the real scheduler and the stock run controller.

use serde_json::json;

use super::{drive_mode, guard_mode, in_both_scopes, real_world};
use crate::admission::{assert_says, soon_denied};
use crate::policy::partial_freeze::freeze_of;
use crate::policy::{freeze, health, policy, votes};
use crate::staged::approval;
use crate::support::wait_until;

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

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn the_stock_controller_waits_for_the_second_vote() {
    in_both_scopes(|scope| {
        votes::two_people_open_a_gate(&real_world(guard_mode(), scope, "votes", &[("a", 1), ("prod", 1)]))
    });
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn under_the_stock_controller_staging_goes_on_while_production_is_frozen() {
    in_both_scopes(|scope| {
        let world = real_world(guard_mode(), scope, "prod-frozen", &[("a", 1), ("prod", 1)]);
        let prod = json!({"world": world.name, "stage": "prod"});
        let rules = world.alice.create(&policy(&world, freeze_of(prod, -5, 3600))).ok();
        let start = || world.alice.dry_run().create(&world.run("one", "Run"));
        assert_says(&soon_denied("freeze", "spec.state", start), &["It takes an approval before them"]);

        world.set_stages(&[
            world.stage("a", json!({})),
            world.stage("prod", json!({"beforeStageTasks": approval()})),
        ]);
        let run = world.start("one");
        let request = world.asks(&run, "before", "prod");
        assert_says(
            &world.approve(&world.alice, &request).denied("freeze", "status.conditions"),
            &[&world.named("prod-1"), "until"],
        );
        assert_eq!(world.on_snapshot(0), ["a-1"]);

        world.alice.patch(&rules, json!({"spec": freeze(-5, 3)})).ok();
        wait_until("the thaw", || world.approve(&world.alice, &request), |reply| reply.is_ok()).ok();
        world.succeeds(&run);
    });
}
