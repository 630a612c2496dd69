//! Freeze windows.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{freeze, is_blocked, member_of, policy, wait_for_state};
use crate::admission::{assert_says, soon_denied};
use crate::release::{annotated, annotation, wait_for_the_leader_to_look};
use crate::rolling::{rolled, rolling_world, settles};
use crate::staged::{approval, wait_for_bound, wait_for_event, wait_for_event_saying};
use crate::support::{
    Printed, SCOPES, World, driven, guarded, in_both_scopes, merged, name_of, text, wait_until,
};

const EXEMPTION: &str = "metadata.annotations[fleetgate.dev/freeze-exemption]";

fn begin_freeze(world: &World) -> Value {
    let rules = world.alice.create(&policy(world, freeze(-5, 3600))).ok();
    // Whichever replica leads has to have heard of it.
    (0..6).for_each(|_| {
        drop(soon_denied("freeze", "spec.state", || world.alice.dry_run().create(&world.run("probe", "Run"))))
    });
    rules
}

/// Returns a time before which the freeze is not over.
fn end_freeze_soon(world: &World, rules: &Value) -> Timestamp {
    let earliest = Timestamp::now() + jiff::SignedDuration::from_secs(2);
    world.alice.patch(rules, json!({"spec": freeze(-5, 3)})).ok();
    earliest
}

#[test]
fn a_run_in_flight_starts_no_cluster_in_a_window_and_goes_on_when_it_ends() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "frozen", &[("a", 2)]);
        world.tell("a-1", "hang");
        let run = world.start("one");
        wait_for_bound(&world, 0, &["a-1"]);
        let rules = begin_freeze(&world);
        assert_says(&is_blocked(&world, &run, "FreezeWindow"), &[&world.name, "\"sale\"", "Asia/Kathmandu"]);
        world.tell("a-1", "succeed");
        let status = || world.cli(&["status", &world.name, "-o", "json"]).json();
        let shown = wait_until("a-1 to finish", status, |status| status["clusters"]["done"] == 1);
        assert_eq!((&shown["phase"], text(&shown["freeze"]["policy"])), (&json!("Waiting"), &*world.name));
        assert_eq!(world.on_snapshot(0), ["a-1"]);

        let earliest = end_freeze_soon(&world, &rules);
        wait_for_bound(&world, 0, &["a-1", "a-2"]);
        assert!(Timestamp::now() >= earliest);
        world.succeeds(&run);
    }
}

#[test]
fn in_a_window_nothing_starts_or_is_approved_but_for_one_exempted_run() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "exempt", &[("a", 1)]);
        world.set_stages(&[world.stage("a", json!({"beforeStageTasks": approval()}))]);
        world.edit_app("1");
        let run = world.start("one");
        let request = world.asks(&run, "before", "a");
        begin_freeze(&world);
        let refusal = world.approve(&world.alice, &request).denied("freeze", "status.conditions");
        assert_says(&refusal, &[") until ", "Asia/Kathmandu", "member of \"commanders\"", "--exempt REASON"]);
        world.cli(&["stop", &world.name]).ok();
        world.cli(&["start", name_of(&run)]).fails_with(&["[freeze]"]);

        let reason = |text: &str| annotated(&json!({}), "freeze-exemption", text);
        assert_says(
            &world.alice.patch(&run, reason("mine")).denied("freeze-exemption", EXEMPTION),
            &["only members of \"commanders\""],
        );
        member_of(&world, "carol", "commanders")
            .patch(&run, reason(" "))
            .denied("freeze-exemption", EXEMPTION);
        let forged = annotated(
            &world.run("two", "Run"),
            "freeze-exempted",
            json!([{"user": "carol", "policy": world.name, "reason": ""}]).to_string(),
        );
        world.alice.create(&forged).denied("freeze", "spec.state");

        let as_carol = ["--as=carol", "--as-group=commanders", "--as-group=system:masters"];
        Printed::of(world.command(&["start", name_of(&run), "--exempt", "outage"]).args(as_carol)).ok();
        assert_says(&world.cli(&["status", &world.name]).ok(), &["by carol: outage"]);
        world.approve(&world.alice, &request).clean();
        world.succeeds(&run);
        world.alice.create(&world.run("two", "Run")).denied("freeze", "spec.state");

        let stricter =
            policy(&world, merged(&freeze(-5, 3600), json!({"freeze": {"exemptGroups": ["directors"]}})));
        world.alice.create(&merged(&stricter, json!({"metadata": {"name": world.named("strict")}}))).ok();
        let exempted = annotated(&world.run("two", "Run"), "freeze-exemption", "outage");
        let create = || member_of(&world, "carol", "commanders").dry_run().create(&exempted);
        assert_says(
            &soon_denied("freeze", "spec.state", create),
            &[&world.named("strict"), "member of \"directors\""],
        );
        let prepared = member_of(&world, "carol", "commanders")
            .create(&merged(&exempted, json!({"spec": {"state": "Initialize"}})))
            .ok();
        let as_dave = ["--as=dave", "--as-group=directors", "--as-group=system:masters"];
        Printed::of(world.command(&["start", name_of(&prepared), "--exempt", "outage"]).args(as_dave)).ok();
        assert_says(&world.cli(&["status", &world.name]).ok(), &["by carol", "by dave"]);
        world
            .alice
            .delete(&world.confirm_deletion())
            .warned("placement-delete-under-policy", "metadata.name");
    }
}

#[test]
fn in_guard_mode_the_leader_holds_a_run_for_a_window_and_releases_only_its_own_hold() {
    let worlds = SCOPES.map(|scope| World::staged(guarded(), scope, "thaw", &[("a", 1)]));
    let runs = worlds.each_ref().map(|world| world.start_first("one"));
    // The window lies ahead, so that a timer brings the hold. That comes 2 s before it, and no sooner.
    let earliest = Timestamp::now() + jiff::SignedDuration::from_secs(5);
    let rules = worlds.each_ref().map(|world| world.alice.create(&policy(world, freeze(8, 3600))).ok());
    for (world, run) in worlds.iter().zip(&runs) {
        assert_says(text(annotation(&wait_for_state(world, run, "Stop"), "hold")), &["freezes rollouts"]);
        assert!(Timestamp::now() >= earliest);
        soon_denied("freeze", "spec.state", || {
            world.alice.dry_run().create(&world.run_of_first("probe", "Run"))
        });
        assert_says(&world.cli(&["status", &world.name]).ok(), &["Waiting: policy", &world.name]);
    }
    worlds[0].cli(&["stop", &worlds[0].name]).ok();
    end_freeze_soon(&worlds[0], &rules[0]);
    let earliest = end_freeze_soon(&worlds[1], &rules[1]);
    let resumed = wait_for_state(&worlds[1], &runs[1], "Run");
    assert!(Timestamp::now() >= earliest);
    assert_eq!(
        (annotation(&resumed, "started-by"), annotation(&resumed, "hold")),
        (&json!("alice"), &Value::Null)
    );
    wait_for_event(&worlds[1], &runs[1], "ReleasedByPolicy");
    wait_for_the_leader_to_look(&worlds[0]);
    assert_eq!(worlds[0].alice.get(&runs[0])["spec"]["state"], "Stop");
}

#[test]
fn a_run_that_cannot_be_resumed_after_a_window_says_why_and_needs_attention() {
    in_both_scopes(|scope| {
        let world = World::staged(guarded(), scope, "no-thaw", &[("a", 1)]);
        let run = world.start_first("one");
        let rules = world.alice.create(&policy(&world, freeze(-5, 3600))).ok();
        wait_for_state(&world, &run, "Stop");
        world.alice.delete(&world.strategy()).ok();
        soon_denied("run-strategy-missing", "spec.stagedRolloutStrategyName", || {
            world.alice.create(&world.run_of_first("probe", "Run"))
        });
        end_freeze_soon(&world, &rules);
        assert_says(&wait_for_event(&world, &run, "NotResumed"), &["[run-strategy-missing]"]);
        assert_says(text(annotation(&world.alice.get(&run), "hold")), &["not resumed: "]);

        // The freeze's hold showed in the metric too, so the leader must have seen the one that replaced it.
        wait_for_the_leader_to_look(&world);
        let series = ["fleetgate_run_needs_attention", name_of(&run), "state=\"Held\""];
        wait_until("the metric", || guarded().metric(&series), |&shown| shown == 1.0);
    });
}

#[test]
fn a_rolling_update_waits_out_a_window() {
    for scope in SCOPES {
        let world = rolling_world(rolled(), scope, "roll-frozen", 2, json!({}));
        let rules = world.alice.create(&policy(&world, freeze(-5, 3600))).clean();
        let before = world.binding("a-1")["spec"].take();
        let other_strategy = json!({"spec": {"strategy": {"applyStrategy": {"allowCoOwnership": true}}}});
        world.hub.break_glass().patch(&world.placement(), other_strategy).ok();
        world.edit_app("2");
        wait_for_event_saying(&world, &world.placement(), "RolloutStalled", &["freezes rollouts"]);
        assert_eq!(world.binding("a-1")["spec"], before);
        assert_eq!(world.on_snapshot(0), ["a-1", "a-2"]);
        end_freeze_soon(&world, &rules);
        settles(&world, 2, 1, "Available");
    }
}
