//! Writes that were admitted and never stored, and what `rollback` and `start` do about them.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{annotation, soaking_world, wait_until_held};
use crate::admission::assert_says;
use crate::admission::claim::{all_at_once, claim_of};
use crate::support::{
    Balancer, GROUP, Gate, Hub, Reply, SCOPES, Scope, World, driven, guarded, in_both_scopes, items, merged,
    name_of, text, wait_until,
};

fn attempts(world: &World) -> Value {
    serde_json::from_str(text(annotation(&claim_of(world).unwrap(), "attempts"))).unwrap()
}

/// Ages every attempt past the minute for which it is pending.
fn let_a_minute_pass(world: &World) {
    let mut attempts = attempts(world);
    for attempt in attempts.as_array_mut().unwrap() {
        attempt["time"] = json!(Timestamp::now() - SignedDuration::from_secs(60));
    }
    let lease =
        merged(&claim_of(world).unwrap(), json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}));
    world.hub.admin.patch(&lease, super::annotated(&json!({}), "attempts", attempts.to_string())).ok();
}

/// Another webhook, which refuses the real writes of this world's runs for which a CEL condition holds.
struct Veto<'h>(&'h Hub, Value);

impl<'h> Veto<'h> {
    fn of(world: &World<'h>, condition: &str) -> Self {
        let is_probe = format!("object.metadata.name == '{}'", world.named("probe"));
        let condition = format!(
            "object.spec.placementName == '{}' && ({is_probe} || (!request.dryRun && {condition}))",
            world.name
        );
        let hook = json!({
            "name": "veto.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": Balancer::start().url()},
            "matchConditions": [{"name": "vetoed", "expression": condition}],
            "rules": [{
                "apiGroups": [GROUP],
                "apiVersions": ["*"],
                "resources": ["clusterstagedupdateruns", "stagedupdateruns"],
                "operations": ["CREATE", "UPDATE"],
            }],
        });
        let configuration = json!({"metadata": {"name": world.name}, "webhooks": [hook]});
        let stored = world.hub.admin.create(&merged(&Gate::configuration("Validating"), configuration)).ok();
        let _ = wait_until(
            "the veto",
            || world.alice.dry_run().create(&world.run("probe", "Stop")),
            |it| it.code == 500,
        );
        Self(world.hub, stored)
    }
}

impl Drop for Veto<'_> {
    fn drop(&mut self) {
        let _ = self.0.admin.delete(&self.1);
    }
}

#[track_caller]
fn assert_vetoed(reply: Reply) {
    assert_says(text(&reply.body["message"]), &["veto.example.com"]);
}

/// Starts a command, and returns once it has said that it waits. The text is what it said until then.
pub fn waiting(world: &World, arguments: &[&str]) -> (Child, String) {
    let mut command = world.command(arguments);
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stderr = BufReader::new(child.stderr.as_mut().unwrap());
    let mut said = String::new();
    while !said.contains("waiting for that") {
        assert_ne!(stderr.read_line(&mut said).unwrap(), 0, "it ended without waiting: {said}");
    }
    (child, said)
}

/// A placement on the hub in guard mode, with snapshot 0 to go back to.
fn world(scope: Scope, test: &str) -> World<'static> {
    let world = World::staged(guarded(), scope, test, &[("a", 1)]);
    world.add_snapshot(0);
    world
}

fn rollback<'a>(world: &'a World) -> [&'a str; 5] {
    ["rollback", &world.name, "--snapshot=0", "--strategy", &world.name]
}

fn state(world: &World, suffix: &str) -> Value {
    world.alice.get(&world.run(suffix, "Run"))["spec"]["state"].take()
}

#[test]
fn a_run_submitted_several_times_at_once_is_admitted_once_and_rolled_back_without_a_wait() {
    for scope in SCOPES {
        let world = world(scope, "twice");
        let replies = all_at_once(&[(); 4], |()| world.alice.create(&world.run_of("bad", "Run", "0")));
        let (stored, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(Reply::is_ok);
        let reasons: Vec<_> = refused.iter().map(|reply| (reply.code, text(&reply.body["reason"]))).collect();
        assert_eq!(reasons, [(409, "AlreadyExists"); 3]);
        let attempts = attempts(&world);
        let uids: Vec<_> = items(&attempts).iter().map(|attempt| &attempt["uid"]).collect();
        assert_eq!(uids, [&stored[0].body["metadata"]["uid"]]);

        let printed = world.cli(&rollback(&world));
        assert!(!printed.err.contains("waiting"), "{printed:#?}");
        printed.ok();
        assert_eq!([state(&world, "bad"), state(&world, "rollback-1")], ["Stop", "Run"]);
    }
}

#[test]
fn a_run_that_was_deleted_before_a_replica_started_holds_nothing() {
    let hub = Hub::borrowed();
    let gate = Gate::start(&hub, &[]);
    let worlds = SCOPES.map(|scope| World::staged(&hub, scope, "forgotten", &[("a", 1)]));
    let runs = worlds.each_ref().map(|world| world.start("one"));
    drop(gate);
    for run in &runs {
        hub.admin.delete(run).ok();
    }
    let _gate = Gate::start(&hub, &[]);
    for (world, run) in worlds.iter().zip(&runs) {
        let attempt = attempts(world)[0].take();
        assert_eq!(attempt["uid"], run["metadata"]["uid"]);
        world.start("two");
    }
}

#[test]
fn a_rollback_waits_out_a_write_that_may_still_land_and_stops_nothing_until_it_can_start() {
    in_both_scopes(|scope| {
        let world = world(scope, "outwaits");
        let _veto = Veto::of(&world, "object.metadata.name.endsWith('ghost')");
        let bad = world.start_first("bad");
        assert_vetoed(world.alice.create(&super::linked(
            &world.run_of_first("ghost", "Run"),
            "supersedes",
            &bad,
        )));

        let (mut killed, said) = waiting(&world, &rollback(&world));
        let stop = format!("To stop it now: fleetgate stop {}", name_of(&bad));
        assert_says(&said, &[&world.named("ghost"), "may still be stored", &stop]);
        killed.kill().unwrap();
        killed.wait().unwrap();
        assert_eq!([state(&world, "bad"), state(&world, "rollback-1")], [json!("Run"), Value::Null]);

        let (mut patient, _) = waiting(&world, &rollback(&world));
        let_a_minute_pass(&world);
        assert!(patient.wait().unwrap().success());
        assert_eq!([state(&world, "bad"), state(&world, "rollback-1")], ["Stop", "Run"]);
    });
}

#[test]
fn a_refused_resume_holds_the_placement_only_until_its_run_is_written_and_never_against_its_successor() {
    in_both_scopes(|scope| {
        let world = world(scope, "unresumed");
        let _veto = Veto::of(&world, "object.metadata.name.endsWith('ghost') && object.spec.state == 'Run'");
        let [ghost, other] =
            ["ghost", "other"].map(|name| world.alice.create(&world.run_of_first(name, "Stop")).ok());
        assert_vetoed(world.set_state(&ghost, "Run"));
        let (mut resume, _) = waiting(&world, &["start", name_of(&other)]);
        world.cli(&["stop", name_of(&ghost)]).ok();
        assert!(world.initializing(&other, || resume.wait()).unwrap().success());
        assert_eq!(state(&world, "other"), "Run");

        world.set_state(&other, "Stop").ok();
        world.cli(&["start", name_of(&ghost)]).fails_with(&["veto.example.com"]);
        world.alice.create(&super::linked(&world.run_of_first("next", "Run"), "supersedes", &ghost)).ok();
    });
}

#[test]
fn a_replacement_that_is_refused_after_its_dry_run_leaves_the_old_run_going() {
    for scope in SCOPES {
        let world = world(scope, "unreplaced");
        world.start_first("bad");
        let _veto = Veto::of(&world, "request.operation == 'CREATE'");
        let supersede = ["start", &world.name, "--supersede", "--strategy", &world.name, "--name"];
        let name = world.named("rollback-1");
        for arguments in [&rollback(&world)[..], &[&supersede[..], &[&name]].concat()] {
            world.cli(arguments).fails_with(&["was not stopped", "veto.example.com"]);
            assert_eq!(state(&world, "bad"), "Run");
        }
    }
}

#[test]
fn runs_in_line_go_on_until_the_new_one_is_stored() {
    let world = soaking_world(driven(), Scope::Namespaced, "in-line");
    let first = world.start("one");
    world.asks(&first, "after", "b");
    world.cli(&["start", &world.name, "--follow"]).ok();
    let _veto = Veto::of(&world, "object.metadata.name.endsWith('vetoed')");
    let behind = world.named("run-1");
    world.cli(&["start", &world.name, "--supersede", "--name", &world.named("vetoed")]).fails_with(&[
        "was not stopped",
        name_of(&first),
        &behind,
    ]);
    assert_eq!([state(&world, "one"), state(&world, "run-1")], ["Run", "Run"]);

    let_a_minute_pass(&world);
    world.cli(&["start", &world.name, "--supersede"]).ok();
    assert_eq!(annotation(&world.alice.get(&world.run("run-2", "Run")), "supersedes"), "*");
    for replaced in [first, world.run("run-1", "Run")] {
        wait_until_held(&world, &replaced);
    }
}

#[test]
fn a_rollback_that_the_hub_would_hold_stops_nothing() {
    let hub = Hub::borrowed();
    let world = World::staged(&hub, Scope::Cluster, "would-hold", &[("a", 1)]);
    world.add_snapshot(0);
    world.start("bad");
    let _gate = Gate::start(&hub, &["--restoring"]);
    world.cli(&rollback(&world)).fails_with(&["would hold the new run (\"restored\")"]);
    assert_eq!([state(&world, "bad"), state(&world, "rollback-1")], [json!("Run"), Value::Null]);
}
