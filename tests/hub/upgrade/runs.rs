//! Runs that were under way, and the policies and exemptions that apply to them.

use serde_json::{Value, json};

use super::Mode;
use crate::admission::assert_says;
use crate::policy::member_of;
use crate::release::{annotation, wait_for_the_leader_to_look};
use crate::staged::message;
use crate::support::{World, name_of};

fn request_uids(world: &World, run: &Value) -> Vec<Value> {
    let label = format!("kubernetes-fleet.io/targetUpdateRun={}", name_of(run));
    let requests = world.alice.list(&world.request(run, "before", "prod"), &label);
    requests.iter().map(|request| request["metadata"]["uid"].clone()).collect()
}

#[test]
fn a_run_at_a_gate_is_approved_under_its_policy_and_finishes_without_asking_again() {
    for mode in Mode::BOTH {
        let upgraded = mode.upgraded();
        for world in mode.worlds("gate") {
            let run = world.run("one", "Run");
            let request = upgraded.before_named(&world.request(&run, "before", "prod"));
            wait_for_the_leader_to_look(&world);
            assert_eq!(world.binding("prod-1")["spec"]["state"], "Scheduled");
            assert_says(&world.cli(&["status", name_of(&run)]).ok(), &["members of \"managers\""]);
            let second = world.alice.create(&world.run("two", "Run"));
            assert_says(&second.denied("run-conflict", "spec.state"), &[name_of(&run)]);

            let approve = |user: &str, group: &str| world.approve(&member_of(&world, user, group), request);
            let refusal = |user, group| approve(user, group).denied("approver", "status.conditions");
            assert_says(&refusal("bob", "developers"), &["only members of \"managers\""]);
            assert_says(&refusal("alice", "managers"), &["started this run"]);
            let approved = approve("carol", "managers").clean();
            assert_eq!(message(&approved["status"], "fleetgate.dev/ApprovedBy"), "carol");
            if mode == Mode::Guard {
                continue;
            }
            world.succeeds(&run);
            assert_eq!(world.on_snapshot(0), ["a-1", "prod-1"]);
            assert_eq!(request_uids(&world, &run), [request["metadata"]["uid"].clone()]);
            let finished = world.binding("a-1");
            assert_eq!(&finished, upgraded.before_named(&finished), "a finished cluster was written again");
        }
    }
}

#[test]
fn a_follower_stays_in_line_and_both_runs_finish() {
    for world in Mode::Drive.worlds("line") {
        let first = world.run("one", "Run");
        let second = world.run("two", "Run");
        wait_for_the_leader_to_look(&world);
        let behind = format!("waiting behind run {:?}", name_of(&first));
        assert_says(message(&world.alice.get(&second)["status"], "Progressing"), &[&behind]);
        assert_eq!([0, 1].map(|index| world.on_snapshot(index)), [["b-1"], ["a-1"]]);

        world.approve(&world.alice, &world.request(&first, "after", "b")).clean();
        world.succeeds(&first);
        let request = world.asks(&second, "after", "b");
        assert_eq!([0, 1].map(|index| world.on_snapshot(index)), [vec!["c-1"], vec!["a-1", "b-1"]]);
        world.approve(&world.alice, &request).clean();
        world.succeeds(&second);
        assert_eq!(world.on_snapshot(1), ["a-1", "b-1", "c-1"]);
    }
}

#[test]
fn an_exempted_run_goes_on_in_a_freeze_that_refuses_any_other() {
    for mode in Mode::BOTH {
        for world in mode.worlds("exempt") {
            let run = world.run("one", "Run");
            wait_for_the_leader_to_look(&world);
            let stored = world.alice.get(&run);
            assert_eq!(
                (&stored["spec"]["state"], annotation(&stored, "hold")),
                (&json!("Run"), &Value::Null)
            );
            assert_says(&world.cli(&["status", name_of(&run)]).ok(), &["by carol: outage"]);
            world.approve(&world.alice, &world.request(&run, "before", "prod")).clean();
            if mode == Mode::Drive {
                world.succeeds(&run);
            }
            let refusal = world.alice.create(&world.run("two", "Run")).denied("freeze", "spec.state");
            assert_says(&refusal, &["\"sale\"", "Europe/Berlin"]);
        }
    }
}
