//! A run from its first cluster to its last.

use std::time::Duration;

use serde_json::{Value, json};

use super::{approval, message, require_of_bindings, wait_for_bound, wait_for_event, wait_for_event_saying};
use crate::admission::assert_says;
use crate::support::{
    Recorder, SCOPES, World, condition, driven, find_condition, items, merged, name_of, reason, text,
    version_of, wait_until,
};

#[test]
fn a_release_follows_its_stages_order_concurrency_approvals_and_waits() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "release", &[("a", 3), ("b", 5)]);
        world.alice.patch(&world.cluster("a-1"), json!({"metadata": {"labels": {"order": "10"}}})).ok();
        world.set_stages(&[
            world.stage("a", json!({"sortingLabelKey": "order", "afterStageTasks": [{"type": "TimedWait", "waitTime": "2s"}]})),
            world.stage("none", json!({})),
            world.stage("b", json!({"maxConcurrency": "50%", "beforeStageTasks": approval(), "afterStageTasks": approval()})),
        ]);
        world.tell("b-1", "hang");
        let recorder = Recorder::start(&world);
        let run = world.start("one");

        let request = world.asks(&run, "before", "b");
        assert_eq!(request["metadata"]["labels"], world.request(&run, "before", "b")["metadata"]["labels"]);
        let status = world.reaches(&run, "Progressing", "UpdateRunWaiting");
        assert_eq!(reason(&status["stagesStatus"][2], "Progressing"), "StageUpdatingWaiting");
        world.approve(&world.hub.user("bob"), &request).clean();
        // The window slides past the cluster that hangs.
        wait_for_bound(&world, 0, &["a-1", "a-2", "a-3", "b-1", "b-2", "b-3", "b-4", "b-5"]);
        world.tell("b-1", "succeed");
        world.approve(&world.alice, &world.asks(&run, "after", "b")).clean();
        let status = world.succeeds(&run);

        assert_eq!(recorder.peaks(&world, 0), [1, 2]);
        let spans = recorder.spans(&world, 0);
        assert!(["a-2", "a-3", "a-1"].map(|name| spans[name].bound.0).is_sorted());
        assert!(version_of(&world.alice.get(&request)) < spans["b-1"].bound.0);
        let [a, none, b] = [0, 1, 2].map(|at| &status["stagesStatus"][at]);
        let time = |holder: &Value, name| {
            text(&find_condition(holder, name)["lastTransitionTime"]).parse::<jiff::Timestamp>().unwrap()
        };
        assert!(
            time(&a["afterStageTaskStatus"][0], "WaitTimeElapsed")
                >= time(&a["clusters"][2], "Succeeded") + Duration::from_secs(3)
        );

        for (holder, condition, wanted) in [
            (&status, "Initialized", "UpdateRunInitializedSuccessfully"),
            (&status, "Progressing", "UpdateRunSucceeded"),
            (a, "Progressing", "StageUpdatingSucceeded"),
            (&a["clusters"][0], "Started", "ClusterUpdatingStarted"),
            (&a["clusters"][0], "Succeeded", "ClusterUpdatingSucceeded"),
            (none, "Succeeded", "StageUpdatingSkippedNoClusters"),
            (&b["beforeStageTaskStatus"][0], "ApprovalRequestApproved", "StageTaskApprovalRequestApproved"),
            (&status["deletionStageStatus"], "Succeeded", "StageUpdatingSucceeded"),
            (&world.alice.get(&request)["status"], "ApprovalAccepted", "ApprovalRequestApprovalAccepted"),
        ] {
            assert_eq!(reason(holder, condition), wanted);
        }
        assert!(
            [a, none, b].iter().all(|stage| text(&stage["startTime"]) <= text(&stage["endTime"])
                && stage["startTime"].is_string())
        );
        assert_eq!(
            (&status["policyObservedClusterCount"], &status["appliedStrategy"]),
            (&json!(8), &world.apply_strategy())
        );
        assert_eq!(world.binding("b-5")["spec"]["applyStrategy"], world.apply_strategy());

        assert_says(&wait_for_event(&world, &run, "UpdateRunSucceeded"), &["8 clusters"]);
        assert_says(
            &wait_for_event(&world, &run, "StageTaskApprovalRequestApproved"),
            &[r#"approved by "bob""#],
        );
        for stage in ["stage a ", "stage b "] {
            wait_for_event_saying(&world, &run, "StageUpdatingStarted", &[stage]);
        }
        check_metrics_and_deletion(&world, &run);
    }
}

fn check_metrics_and_deletion(world: &World, run: &Value) {
    let name = format!("name={:?}", name_of(run));
    let metric = |parts: &[&str]| driven().metric(&[&["fleet_workload_update_run_", &name], parts].concat());
    let succeeded =
        r#"state="Run",condition="Succeeded",status="True",reason="UpdateRunSucceeded",failureType="none""#;
    wait_until(
        "the status metric",
        || metric(&["status_last_timestamp_seconds", succeeded]),
        |&time| time > 0.0,
    );
    assert_eq!(metric(&["approval_request_latency_seconds_count", r#"taskType="beforeStage""#]), 1.0);
    assert_eq!(metric(&["stage_cluster_updating_duration_seconds_count"]), 2.0);

    assert_eq!(
        world.alice.get(run)["metadata"]["finalizers"],
        json!(["kubernetes-fleet.io/stagedupdaterun-finalizer"])
    );
    let bindings = world.bindings();
    world.alice.delete(run).ok();
    wait_until("the run to go", || world.alice.get(run), Value::is_null);
    assert_eq!(
        ["before", "after"].map(|side| world.alice.get(&world.request(run, side, "b"))),
        [Value::Null, Value::Null]
    );
    assert_eq!(world.bindings(), bindings);
    wait_until("its metrics to go", || metric(&[]), |&sum| sum == 0.0);
}

#[test]
fn a_failing_cluster_makes_the_run_stuck_in_the_members_words_until_it_recovers() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "stuck", &[("a", 3)]);
        world.tell("a-1", "diff");
        world.tell("a-2", "fail");
        let run = world.start("one");
        let cause = "ConfigMap simulated: the simulated member was told to fail";
        // On a slow machine the run may be stuck on a-1 for a moment first.
        let is_stuck_on_it = |status: &Value| {
            reason(status, "Progressing") == "UpdateRunStuck"
                && message(status, "Progressing").contains(cause)
        };
        let status =
            wait_until("the run to be stuck", || world.alice.get(&run)["status"].take(), is_stuck_on_it);
        assert_says(message(&status, "Progressing"), &[&world.named("a-2"), "after 5s", cause]);
        assert_eq!(message(&status["stagesStatus"][0]["clusters"][1], "Started"), cause);
        assert_eq!(world.on_snapshot(0), ["a-1", "a-2"]);
        wait_for_event_saying(&world, &run, "UpdateRunStuck", &[cause]);
        world.tell("a-2", "succeed");
        world.succeeds(&run);
    }
}

#[test]
fn success_on_an_earlier_generation_does_not_count_and_a_missed_snapshot_is_retried() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "hazard", &[("a", 1)]);
        world.succeeds(&world.start("one"));
        world.tell("a-1", "hang");
        world.edit_app("2");
        let run = world.start("two");
        let started = |binding: &Value| {
            find_condition(&binding["status"], "RolloutStarted")["observedGeneration"]
                == binding["metadata"]["generation"]
        };
        let binding = wait_until(
            "the second release",
            || world.binding("a-1"),
            |b| b["spec"]["resourceSnapshotName"] == world.snapshot_name(1) && started(b),
        );
        assert_eq!(find_condition(&binding["status"], "Available")["status"], "True");

        let generation = binding["metadata"]["generation"].as_i64().unwrap();
        let gave_up = merged(
            &condition("Overridden", "False", generation),
            json!({"message": "Failed: the master resource snapshot is not found"}),
        );
        let conditions = [find_condition(&binding["status"], "RolloutStarted").clone(), gave_up];
        world.hub.hub_agent().patch_status(&binding, json!({"conditions": conditions})).ok();
        let retried = wait_until(
            "a new generation",
            || world.binding("a-1"),
            |b| b["metadata"]["generation"] == generation + 1 && started(b),
        );
        assert_eq!(
            merged(&retried["spec"], json!({"clusterDecision": binding["spec"]["clusterDecision"]})),
            binding["spec"]
        );
        assert_eq!(reason(&world.alice.get(&run)["status"], "Succeeded"), "");
        world.tell("a-1", "succeed");
        world.succeeds(&run);
    }
}

#[test]
fn an_approval_given_in_advance_does_not_count_and_an_empty_stage_keeps_its_gate() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "in-advance", &[("a", 1)]);
        world.set_stages(&[
            world.stage("none", json!({"afterStageTasks": approval()})),
            world.stage("a", json!({})),
        ]);
        let run = world.run("one", "Run");
        let planted = world.hub.break_glass().create(&world.request(&run, "after", "none")).ok();
        let conditions = [condition("Approved", "True", 1), condition("ApprovalAccepted", "True", 1)];
        world.hub.break_glass().patch_status(&planted, json!({"conditions": conditions})).ok();
        world.alice.create(&run).ok();

        let request = world.asks(&run, "after", "none");
        assert!(
            request["metadata"]["uid"] != planted["metadata"]["uid"]
                && items(&request["status"]["conditions"]).is_empty()
        );
        world.alice.delete(&request).ok();
        let again =
            wait_until("the request to be made again", || world.alice.get(&request), Value::is_object);
        assert_eq!(world.on_snapshot(0), Vec::<String>::new());
        world.approve(&world.alice, &again).clean();
        world.succeeds(&run);
    }
}

#[test]
fn a_new_apply_strategy_reaches_bindings_whole_with_the_next_run() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "apply", &[("a", 1)]);
        let strategies = [
            json!({"type": "ServerSideApply", "allowCoOwnership": true}),
            json!({"type": "ReportDiff", "allowCoOwnership": null}),
        ];
        for (n, strategy) in strategies.into_iter().enumerate() {
            world
                .alice
                .patch(&world.placement(), json!({"spec": {"strategy": {"applyStrategy": strategy}}}))
                .ok();
            assert_ne!(world.binding("a-1")["spec"]["applyStrategy"], world.apply_strategy());
            world.succeeds(&world.start(&format!("r{n}")));
            assert_eq!(world.binding("a-1")["spec"]["applyStrategy"], world.apply_strategy());
        }
    }
}

#[test]
fn work_in_progress_is_not_reported_as_trouble() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "at-work", &[("a", 1)]);
        world
            .alice
            .patch(
                &world.cluster("a-1"),
                json!({"metadata": {"annotations": {"sandbox.fleetgate.dev/delay": "1h"}}}),
            )
            .ok();
        let run = world.start("one");
        wait_until(
            "the member to be at work",
            || world.binding("a-1"),
            |binding| reason(&binding["status"], "Applied") == "NotAllWorkHaveBeenApplied",
        );
        assert!(
            message(&world.reaches(&run, "Progressing", "UpdateRunStuck"), "Progressing")
                .ends_with(&world.named("a-1"))
        );
    }
}

#[test]
fn a_bind_that_keeps_being_refused_makes_the_run_stuck_and_says_why() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "refused", &[("a", 1)]);
        let policy = require_of_bindings(&world, "UPDATE", "object.spec.state != 'Bound'");
        wait_until(
            "the policy",
            || world.hub.hub_agent().dry_run().patch(&world.binding("a-1"), world.binding_to(0)).code,
            |&code| code == 422,
        );
        let run = world.start("one");
        world.reaches(&run, "Progressing", "UpdateRunStuck");
        assert_says(&wait_for_event(&world, &run, "StepFailed"), &["ValidatingAdmissionPolicy"]);
        world.hub.admin.delete(&policy).ok();
        world.succeeds(&run);
    }
}
