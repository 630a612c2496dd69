//! What good, bad and missing metrics do to a run. The scenarios also run beside the real hub agent.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::*;
use crate::admission::assert_says;
use crate::policy::{freeze, wait_for_state};
use crate::release::linked;
use crate::support::{
    Answer, CREDENTIAL, Endpoint, Monitored, Recorder, Reply, SCOPES, in_both_scopes, name_of, reason,
};

const HOLD: &str = "fleetgate.dev/hold";
const CANARIES: [&str; 2] = ["canary-1", "canary-2"];

pub fn good_metrics_open_the_gate(hub: &Hub, scope: Scope) {
    let world = canary_world(hub, scope, "passes");
    let tasks = json!([{"type": "Approval"}, {"type": "TimedWait", "waitTime": "8s"}]);
    world.set_stages(&[
        world.stage("canary", json!({"afterStageTasks": tasks})),
        world.stage("prod", json!({})),
    ]);
    let trial = check(json!({"name": "trial", "max": 0, "onFailure": "Report"}));
    set_policy(&world, json!({"checks": [check(json!({"approves": true})), trial]}));
    let run = world.start("one");
    let status = world.succeeds(&run);
    assert_eq!(world.on_snapshot(0), ["canary-1", "canary-2", "prod-1"]);

    let request = world.alice.get(&world.request(&run, "after", "canary"))["status"].take();
    assert_eq!([reason(&request, "Approved"), reason(&request, CHECKS)], ["ChecksPassed", "Passed"]);
    let evidence = text(&find_condition(&request, CHECKS)["message"]);
    assert_says(
        evidence,
        &[
            "errors: 2 of 2 in bounds for 2 seconds; closest: ",
            "(max 0.01)\ntrial (report only): 0 of 2 in bounds;",
            "at 0.002 (max 0)",
        ],
    );
    let time = |holder, name| text(&find_condition(holder, name)["lastTransitionTime"]).to_owned();
    let waited = time(&status["stagesStatus"][0]["afterStageTaskStatus"][1], "WaitTimeElapsed");
    assert!(!waited.is_empty() && waited <= time(&request, "Approved"), "{status:#}");
}

pub fn bad_metrics_hold_a_run_that_waits_for_a_person(hub: &Hub, scope: Scope) {
    let world = canary_world(hub, scope, "spoils");
    let named = json!([{"stage": "canary", "users": ["bob"]}]);
    set_policy(&world, json!({"checks": [check(json!({"approves": true}))], "approvals": named}));
    let run = world.start("one");
    let bob = hub.user("bob");
    let request = world.asks(&run, "after", "canary");
    wait_for_verdict(&world, &request, "Passed", "2 of 2 in bounds");
    assert_says(
        &world.cli(&["status", name_of(&run)]).ok(),
        &["Passed after stage canary", "fleetgate approve"],
    );

    set_error_rate(&world, "canary-2", "0.04");
    let evidence = format!("errors: 1 of 2 in bounds; {} at 0.04 (max 0.01)", world.named("canary-2"));
    assert_eq!(wait_for_annotation(&world, &run, HOLD, "check failed"), format!("check failed: {evidence}"));
    wait_for_state(&world, &run, "Stop");
    assert_says(
        &world.approve(&bob, &request).denied("check", "status.conditions"),
        &["It has failed", &evidence],
    );
    let shown = world.cli(&["status", name_of(&run), "-o", "json"]).json();
    assert_eq!(
        [&shown["run"]["checks"][0]["verdict"], &shown["run"]["checks"][0]["evidence"][0]],
        ["Failed", &evidence]
    );

    set_error_rate(&world, "canary-2", Value::Null);
    wait_for_verdict(&world, &request, "Passed", "2 of 2 in bounds");
    assert_eq!(world.alice.get(&run)["spec"]["state"], "Stop");
    assert_eq!(world.on_snapshot(0), CANARIES);
    world.cli(&["start", name_of(&run)]).ok();
    // A merge patch replaces the list of conditions, and the verdict must outlive that.
    assert_eq!(reason(&world.approve(&bob, &request).ok()["status"], CHECKS), "Passed");
    world.succeeds(&run);
    assert_eq!(world.on_snapshot(0).len(), 3);
}

pub fn metrics_that_spoil_after_the_approval_hold_the_run(hub: &Hub, scope: Scope) {
    let world = canary_world(hub, scope, "late");
    let tasks = json!([{"type": "Approval"}, {"type": "TimedWait", "waitTime": "1h"}]);
    world.set_stages(&[
        world.stage("canary", json!({"afterStageTasks": tasks})),
        world.stage("prod", json!({})),
    ]);
    set_policy(&world, json!({"checks": [check(json!({"exemptGroups": ["sre"]}))]}));
    let run = world.start("one");
    let request = world.asks(&run, "after", "canary");
    wait_until("an approval", || world.approve(&world.alice, &request), Reply::is_ok).ok();
    set_error_rate(&world, "canary-1", "1");
    wait_for_annotation(&world, &run, HOLD, "check failed");

    let start = ["start", name_of(&run)];
    world
        .cli(&start)
        .fails_with(&["before the approved run goes on. It has failed", "--exempt-checks REASON"]);
    let exempt =
        [&start[..], &["--exempt-checks", "known noise", "--as", "carol", "--as-group", "system:masters"]]
            .concat();
    world.cli(&exempt).fails_with(&[r#"only members of "sre" may exempt"#]);
    world.cli(&[&exempt[..], &["--as-group", "sre"]].concat()).ok();
    wait_for_verdict(&world, &request, "Failed", "errors (exempt): 1 of 2 in bounds");
    assert_eq!(world.alice.get(&run)["spec"]["state"], "Run");
    let exempted =
        json!([{"policy": world.name, "check": "errors", "user": "carol", "reason": "known noise"}]);
    assert_eq!(world.cli(&["status", name_of(&run), "-o", "json"]).json()["run"]["exemptions"], exempted);
}

/// The clusters are sound throughout, so to take any fault for an answer would open the gate.
pub fn no_evidence_neither_passes_nor_rolls_back(monitored: &Monitored) {
    let Monitored { hub, prometheus, .. } = monitored;
    let relay = Endpoint::start(Answer::Relay(prometheus.clone()));
    let set_source = |world: &World, source: &str| {
        set_policy(
            world,
            json!({"checks": [check(json!({"source": source, "approves": true, "onFailure": "RollBack"}))]}),
        )
    };
    let runs = SCOPES.map(|scope| {
        let world = canary_world(hub, scope, "unsure");
        set_error_rate(&world, "canary-1", "none");
        set_error_rate(&world, "canary-2", "NaN");
        set_source(&world, "relayed");
        let recorder = Recorder::start(&world);
        let run = world.start("one");
        (world, run, recorder)
    });
    let all_wait = |evidence: &str| {
        for (world, run, recorder) in &runs {
            let request =
                wait_for_verdict(world, &world.request(run, "after", "canary"), "Waiting", evidence);
            assert!(!request.to_string().contains(CREDENTIAL), "{request:#}");
            let stored = world.alice.get(run);
            let annotations = stored["metadata"]["annotations"].to_string();
            assert!(stored["spec"]["state"] == "Run" && !annotations.contains("rolled-back"), "{stored:#}");
            assert_eq!(recorder.ever_on_snapshot(world, 0), CANARIES);
        }
    };
    all_wait(r#"source "relayed" is not in the endpoints file"#);
    monitored.add("sources", "relayed", json!({"url": relay.url, "interval": "1s", "delay": "0s"}));
    all_wait("-canary-2 silent");
    all_wait("0 of 2 in bounds");

    relay.answer(Answer::status(500));
    all_wait(r#"source "relayed" answered with status 500"#);
    for (world, ..) in &runs {
        CANARIES.into_iter().for_each(|short| set_error_rate(world, short, Value::Null));
    }
    let partial = json!({"data": {"result": []}, "warnings": [CREDENTIAL]}).to_string();
    for (answer, evidence) in [
        (
            Answer::Status(307, "location", format!("{prometheus}/api/v1/query_range").leak()),
            "answered with status 307",
        ),
        (Answer::Body(partial.into()), "may be partial"),
        (Answer::Body(" ".repeat(17 << 20).into()), "an answer of over 16 MiB"),
        (Answer::Body(CREDENTIAL.into()), "not that of a Prometheus range query"),
        (Answer::Silence, "did not answer in time"),
    ] {
        relay.answer(answer);
        all_wait(evidence);
    }

    let mut again = hub.stop_server("prometheus", Signal::KILL);
    runs.iter().for_each(|(world, ..)| set_source(world, "metrics"));
    all_wait(r#"source "metrics" cannot be reached"#);
    *monitored.restarted.lock().unwrap() = Some(again.spawn().unwrap());
    for (world, run, _) in &runs {
        world.succeeds(run);
        assert_eq!(world.on_snapshot(0).len(), 3);
    }
    assert!(!monitored.gate.log().contains(CREDENTIAL));
}

#[test]
fn good_metrics_open_the_gate_after_its_timed_wait_and_a_report_has_no_effect() {
    let monitored = Monitored::shared();
    in_both_scopes(|scope| good_metrics_open_the_gate(&monitored.hub, scope));
}

#[test]
fn bad_metrics_hold_a_run_before_and_after_a_person_has_approved() {
    let monitored = Monitored::shared();
    in_both_scopes(|scope| {
        bad_metrics_hold_a_run_that_waits_for_a_person(&monitored.hub, scope);
        metrics_that_spoil_after_the_approval_hold_the_run(&monitored.hub, scope);
    });
}

#[test]
fn a_run_waits_out_every_fault_of_its_source_and_then_goes_on() {
    no_evidence_neither_passes_nor_rolls_back(&Monitored::shared());
}

#[test]
fn a_freeze_keeps_a_pass_from_approving_and_a_follower_leaves_the_canaries_to_the_check() {
    let monitored = Monitored::shared();
    let world = canary_world(&monitored.hub, Scope::Namespaced, "patient");
    world.set_stages(&[
        world.stage("canary", json!({})),
        world.stage("prod", json!({"beforeStageTasks": approval()})),
    ]);
    set_policy(&world, json!({"checks": [check(json!({}))]}));
    let first = world.start("one");
    let request = world.asks(&first, "before", "prod");
    world.edit_app("2");
    let second = world.alice.create(&linked(&world.run("two", "Run"), "follows", &first)).ok();
    world.reaches(&second, "Progressing", "UpdateRunWaiting");

    // The run ahead is judged also while it is stopped.
    world.cli(&["stop", name_of(&first)]).ok();
    set_error_rate(&world, "canary-1", "1");
    wait_for_verdict(&world, &request, "Failed", "1 of 2 in bounds");
    set_error_rate(&world, "canary-1", Value::Null);
    wait_for_verdict(&world, &request, "Passed", "2 of 2 in bounds");
    world.cli(&["start", name_of(&first)]).ok();

    set_policy(
        &world,
        merged(&freeze(-5, 3600), json!({"checks": [check(json!({"name": "auto", "approves": true}))]})),
    );
    let passed = wait_for_verdict(&world, &request, "Passed", "auto: 2 of 2 in bounds");
    assert_eq!((reason(&passed["status"], "Approved"), world.on_snapshot(1).len()), ("", 0));
    set_policy(&world, freeze(-10, -5));
    world.succeeds(&second);
    assert_eq!(world.on_snapshot(1).len(), 3);
}
