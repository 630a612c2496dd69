//! Gates that take several people.

use serde_json::{Value, json};

use super::{member_of, policy};
use crate::admission::assert_says;
use crate::staged::approval;
use crate::support::{
    Client, Guarded, Hub, Printed, Reply, Scope, World, condition, driven, find_condition, in_both_scopes,
    items, merged, name_of, text, wait_until,
};

fn gate_prod(world: &World, entries: Value) {
    world.set_stages(&[
        world.stage("a", json!({})),
        world.stage("prod", json!({"beforeStageTasks": approval()})),
    ]);
    world.alice.create(&policy(world, json!({"approvals": entries}))).clean();
}

fn approve_as(world: &World, run: &Value, user: &str, group: &str) -> Printed {
    let who = ["--as", user, "--as-group", group, "--as-group=system:masters"];
    Printed::of(world.command(&["approve", name_of(run), "--message", &format!("{user} agrees")]).args(who))
}

/// A merge patch, which has no resourceVersion and replaces the whole list.
fn vote(voter: &Client, request: &Value) -> Reply {
    voter.patch_status(
        request,
        json!({"conditions": [merged(&condition("Approved", "True", 1), json!({"reason": "Vote"}))]}),
    )
}

fn voters(request: &Value) -> Vec<String> {
    let conditions = items(&request["status"]["conditions"]).iter();
    let votes = conditions.filter(|it| text(&it["type"]).starts_with("fleetgate.dev/Vote-"));
    votes
        .map(|it| text(&serde_json::from_str::<Value>(text(&it["message"])).unwrap()["user"]).to_owned())
        .collect()
}

/// Also run under KubeFleet's controller.
pub fn two_people_open_a_gate(world: &World) {
    gate_prod(world, json!([{"stage": "prod", "groups": ["managers"], "count": 2}]));
    let run = world.start("one");
    let request = world.asks(&run, "before", "prod");
    approve_as(world, &run, "alice", "managers").fails_with(&["started this run"]);
    approve_as(world, &run, "frank", "dev").fails_with(&["only members of \"managers\""]);
    for _ in 0..2 {
        assert_says(
            &approve_as(world, &run, "bob", "managers").ok(),
            &["has your vote", "Still needed: 1 of the members of \"managers\""],
        );
    }
    let plain = world.approve(&member_of(world, "bob", "managers"), &request);
    assert_says(&plain.denied("approver", "status.conditions"), &["other than those who have voted"]);
    assert_says(&world.cli(&["status", &world.name]).ok(), &["bob", "1 of the members of \"managers\""]);
    assert_eq!(world.on_snapshot(0), ["a-1"]);

    assert_says(&approve_as(world, &run, "carol", "managers").ok(), &["approved"]);
    world.succeeds(&run);
    assert_eq!(world.on_snapshot(0), ["a-1", "prod-1"]);
    assert_says(&world.cli(&["history", &world.name]).ok(), &["bob agrees", "carol agrees"]);
}

#[test]
fn a_count_takes_that_many_different_people() {
    in_both_scopes(|scope| {
        two_people_open_a_gate(&World::staged(driven(), scope, "two-people", &[("a", 1), ("prod", 1)]))
    });
}

#[test]
fn one_member_of_each_group_opens_a_gate_one_rejection_is_final_and_no_vote_carries_over() {
    in_both_scopes(|scope| {
        let world = World::staged(driven(), scope, "two-groups", &[("a", 1), ("prod", 1)]);
        gate_prod(&world, json!([{"stage": "prod", "groups": ["sre"]}, {"stage": "prod", "groups": ["qa"]}]));
        let first = world.start("one");
        world.asks(&first, "before", "prod");
        assert_says(&approve_as(&world, &first, "bob", "sre").ok(), &["members of \"qa\""]);
        let as_carol = ["--as=carol", "--as-group=qa", "--as-group=system:masters"];
        Printed::of(world.command(&["reject", name_of(&first), "--message", "no"]).args(as_carol)).ok();
        approve_as(&world, &first, "dave", "qa").fails_with(&["rejected"]);

        let again = json!({"metadata": {"annotations": {"fleetgate.dev/confirm-rolled-back": "explained"}}});
        wait_until("the stop", || world.alice.get(&first), |run| run["spec"]["state"] == "Stop");
        let second = world.alice.create_patiently(&merged(&world.run("two", "Run"), again)).ok();
        world.asks(&second, "before", "prod");
        assert_says(&approve_as(&world, &second, "dave", "qa").ok(), &["members of \"sre\""]);
        approve_as(&world, &second, "bob", "sre").ok();
        world.succeeds(&second);
    });
}

#[test]
fn simultaneous_votes_on_two_replicas_are_all_kept_and_outlive_the_leader() {
    let Guarded { hub, replicas } = Guarded::start(Hub::start(), &["--loops=staged", "--lease-duration=4s"]);
    let world = World::staged(&hub, Scope::Cluster, "ballot", &[("a", 1), ("prod", 1)]);
    gate_prod(&world, json!([{"stage": "prod", "groups": ["managers"], "count": 13}]));
    let run = world.start("one");
    let request = world.asks(&run, "before", "prod");
    let users: Vec<String> = (10..22).map(|number| format!("user-{number}")).collect();
    std::thread::scope(|threads| {
        for (at, user) in users.iter().enumerate() {
            let (world, run, request) = (&world, &run, &request);
            threads.spawn(move || match at % 2 {
                0 => drop(approve_as(world, run, user, "managers").ok()),
                _ => drop(vote(&member_of(world, user, "managers"), request).ok()),
            });
        }
    });

    let (leader, others): (Vec<_>, Vec<_>) = replicas.into_iter().partition(crate::support::Gate::leads);
    drop(leader);
    wait_until("another leader", || others[0].leads(), |&leads| leads);
    let stored = world.alice.get(&request);
    let mut voted = voters(&stored);
    voted.sort();
    assert_eq!(voted, users);
    assert_eq!(find_condition(&stored["status"], "Approved")["status"], "Unknown");
    assert_eq!(world.on_snapshot(0), ["a-1"]);
    wait_until("the last vote", || vote(&member_of(&world, "bob", "managers"), &request), Reply::is_ok).ok();
    world.succeeds(&run);
}
