//! Named approvers and required gates.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{is_blocked, member_of, policy, wait_for_state};
use crate::admission::{assert_says, soon_denied};
use crate::release::annotation;
use crate::rolling::annotated;
use crate::staged::{approval, message, wait_for_bound};
use crate::support::{
    SCOPES, World, condition, driven, guarded, in_both_scopes, merged, name_of, text, wait_until,
};

const CONDITIONS: &str = "status.conditions";
const STRATEGY: &str = "spec.stagedRolloutStrategyName";

fn guarding_prod(world: &World) -> Value {
    let rule = json!({"requiredBefore": {"matchLabels": {"world": world.name, "stage": "prod"}}, "groups": ["managers"]});
    policy(world, json!({"approvals": [rule]}))
}

fn gated(world: &World) -> [Value; 2] {
    [world.stage("a", json!({})), world.stage("prod", json!({"beforeStageTasks": approval()}))]
}

#[test]
fn an_approval_that_is_no_vote_has_to_meet_every_entry_alone() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "approvers", &[("a", 1), ("prod", 1)]);
        world.set_stages(&[
            world.stage("a", json!({"beforeStageTasks": approval()})),
            gated(&world)[1].clone(),
        ]);
        world.alice.create(&guarding_prod(&world)).clean();
        let by_name = policy(
            &world,
            json!({"approvals": [{"stage": "pro*", "users": ["carol", "erin"], "allowStarter": true}]}),
        );
        world.alice.create(&merged(&by_name, json!({"metadata": {"name": world.named("names")}}))).clean();
        let [carol, dave, erin] = ["carol", "dave", "erin"].map(|user| member_of(&world, user, "managers"));
        let run = erin.create(&world.run("one", "Run")).ok();
        // No entry covers the first gate.
        world.approve(&erin, &world.asks(&run, "before", "a")).clean();

        let request = world.asks(&run, "before", "prod");
        let refusal =
            |user: &crate::support::Client| world.approve(user, &request).denied("approver", CONDITIONS);
        assert_says(&refusal(&world.hub.user("frank")), &["only members of \"managers\""]);
        assert_says(&refusal(&dave), &["besides \"dave\"", "1 of \"carol\", \"erin\"", "fleetgate approve"]);
        assert_says(&refusal(&erin), &["besides \"erin\"", "members of \"managers\""]);
        assert_says(&world.cli(&["status", &world.name]).ok(), &["Approvers", "members of \"managers\""]);
        assert_eq!(world.on_snapshot(0), ["a-1"]);
        world.approve(&carol, &request).clean();
        world.succeeds(&run);
    }
}

#[test]
fn a_required_gate_cannot_be_dodged() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "dodge", &[("a", 1), ("prod", 1)]);
        world.alice.create(&guarding_prod(&world)).clean();
        let run = world.run("one", "Run");
        let start = || world.alice.dry_run().create(&run);
        assert_says(
            &soon_denied("required-gate", STRATEGY, start),
            &["before stage \"prod\" updates 1 cluster"],
        );
        // KubeFleet skips the first of these, and the second comes too late.
        world.set_stages(&[
            world.stage("none", json!({"afterStageTasks": approval()})),
            world.stage("prod", json!({"afterStageTasks": approval()})),
            world.stage("a", json!({})),
        ]);
        start().denied("required-gate", STRATEGY);

        world.set_stages(&gated(&world));
        world.alice.create(&run).ok();
        let ungated = world.strategy();
        assert_says(
            &world
                .alice
                .patch(&ungated, json!({"spec": ungated["spec"]}))
                .denied("required-gate", "spec.stages"),
            &[name_of(&run)],
        );
        let honest = world.initial_status(&run);
        world.alice.delete(&ungated).ok();
        world.alice.create(&ungated).denied("required-gate", "spec.stages");

        let mut forged = honest.clone();
        forged["stagedUpdateStrategySnapshot"] = ungated["spec"].clone();
        world.alice.patch_status(&run, forged).denied("required-gate", "status.stagesStatus");
        let mut forged = honest.clone();
        forged["stagesStatus"][1]["clusters"][0]["conditions"] = json!([condition("Succeeded", "True", 1)]);
        world.alice.patch_status(&run, forged).denied("run-gate-forged", "status.stagesStatus");
        world.hub.hub_agent().patch_status(&run, honest).ok();
        world.alice.create(&ungated).ok();

        world.set_state(&run, "Stop").ok();
        let field = "metadata.annotations[fleetgate.dev/rolling-update]";
        assert_says(
            &world.alice.patch(&world.placement(), annotated(json!({}))).denied("required-gate", field),
            &["a rolling update has none"],
        );
        world.alice.delete(&world.placement()).ok();
        crate::support::wait_until(
            "the placement to go",
            || world.alice.get(&world.placement()),
            Value::is_null,
        );
        let rolling = merged(&world.placement(), json!({"spec": {"strategy": null}}));
        world.alice.create(&rolling).denied("required-gate", "spec.strategy.type");
        world.alice.create(&merged(&rolling, json!({"spec": {"policy": world.policy("prod")}}))).clean();
    }
}

#[test]
fn our_loop_keeps_a_run_that_got_past_admission_off_protected_clusters() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "backstop", &[("a", 1), ("prod", 1)]);
        world.tell("a-1", "hang");
        let older = world.start("one");
        wait_for_bound(&world, 0, &["a-1"]);
        world.alice.create(&guarding_prod(&world)).warned("rollout-policy-cannot-hold", "spec.approvals");
        soon_denied("required-gate", STRATEGY, || world.alice.dry_run().create(&world.run("two", "Run")));
        world.tell("a-1", "succeed");
        assert_says(&is_blocked(&world, &older, "RequiredApprovalMissing"), &["requires an approval"]);
        world.alice.delete(&older).ok();

        let smuggled = world.hub.break_glass().create(&world.run("two", "Run")).ok();
        assert_says(
            message(&world.reaches(&smuggled, "Initialized", "UpdateRunInitializedFailed"), "Initialized"),
            &["requires an approval"],
        );
        assert_eq!(world.on_snapshot(0), ["a-1"]);
    }
}

#[test]
fn in_guard_mode_the_leader_holds_such_a_run() {
    let world = World::staged(guarded(), SCOPES[0], "held-gate", &[("a", 1), ("prod", 1)]);
    let run = world.start_first("one");
    let rules = world.alice.create(&guarding_prod(&world)).ok();
    assert_says(text(annotation(&wait_for_state(&world, &run, "Stop"), "hold")), &["requires an approval"]);
    world.alice.delete(&rules).ok();
    wait_for_state(&world, &run, "Run");
}

#[test]
fn a_run_whose_starter_is_not_recorded_is_approved_only_after_someone_has_started_it_again() {
    in_both_scopes(|scope| {
        let world = World::staged(driven(), scope, "unrecorded", &[("a", 1)]);
        world.set_stages(&[world.stage("a", json!({"beforeStageTasks": approval()}))]);
        world.alice.create(&policy(&world, json!({"approvals": [{"stage": "a"}]}))).ok();
        let run = world.hub.break_glass().create(&world.run("one", "Run")).ok();
        let request = world.asks(&run, "before", "a");
        let refusal = world.approve(&world.alice, &request).denied("approver", "status.conditions");
        assert_says(&refusal, &["nobody is recorded", "fleetgate stop", "&& fleetgate start"]);

        world.set_state(&run, "Stop").ok();
        world.set_state(&run, "Run").ok();
        let refusal = world.approve(&world.alice, &request).denied("approver", "status.conditions");
        assert_says(&refusal, &["\"alice\" started this run"]);
        world.approve(&world.hub.user("bob"), &request).ok();
        world.succeeds(&run);
    });
}

#[test]
fn a_stopped_run_does_not_carry_its_approvals_over_to_a_new_placement_of_the_same_name() {
    in_both_scopes(|scope| {
        let world = World::staged(guarded(), scope, "replaced", &[("a", 1)]);
        world.add_snapshot(0);
        let run = world.initialized_run("one", "Run", "0");
        world.set_state(&run, "Stop").ok();
        world.alice.dry_run().patch(&run, json!({"spec": {"state": "Run"}})).ok();
        // The clocks of two API servers may differ by 2 s, and stored times are cut to the second.
        let distinct = Timestamp::now() + SignedDuration::from_secs(4);
        world.alice.delete(&world.placement()).ok();
        wait_until("the bindings to go", || world.bindings(), Vec::is_empty);
        wait_until("a later time", Timestamp::now, |now| *now > distinct);
        world.alice.create(&world.placement()).ok();
        let resume = || world.alice.dry_run().patch(&run, json!({"spec": {"state": "Run"}}));
        assert_says(&soon_denied("run-plan-outdated", "spec.state", resume), &["deleted and created again"]);
    });
}
