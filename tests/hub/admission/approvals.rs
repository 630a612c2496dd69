//! Approval requests.

use serde_json::{Value, json};

use super::{assert_says, soon_denied};
use crate::support::{
    SCOPES, Scope, World, condition, find_condition, guarded, merged, now, text, wait_until,
};

const CONDITIONS: &str = "status.conditions";
const APPROVED_BY: &str = "fleetgate.dev/ApprovedBy";

/// Stage a has an approval after it, and stage b one before it.
fn gated(scope: Scope, test: &str) -> World<'static> {
    let world = World::staged(guarded(), scope, test, &[("a", 1), ("b", 1)]);
    let approval = json!([{"type": "Approval"}]);
    world.set_stages(&[
        world.stage("a", json!({"afterStageTasks": approval})),
        world.stage("b", json!({"beforeStageTasks": approval})),
    ]);
    world.add_snapshot(0);
    world
}

fn approver(request: &Value) -> &Value {
    &find_condition(&request["status"], APPROVED_BY)["message"]
}

#[test]
fn a_request_cannot_be_made_or_approved_before_its_stage_asks() {
    for scope in SCOPES {
        let world = gated(scope, "early");
        let run = world.run_of("one", "Run", "0");
        let after_a = world.request(&run, "after", "a");
        let before_b = world.request(&run, "before", "b");
        let create = |request: &Value| world.alice.create(request);
        assert_says(&create(&after_a).denied("approval-early", "spec.targetStage"), &["does not exist"]);

        world.initialized_run("one", "Run", "0");
        assert_says(&create(&before_b).denied("approval-early", "spec.targetStage"), &["has not reached"]);
        assert_says(
            &create(&world.request(&run, "before", "a")).denied("approval-early", "spec.targetStage"),
            &["no such gate"],
        );
        create(&after_a).denied("approval-early", "spec.targetStage");
        world.hub.break_glass().create(&before_b).ok();
        world.approve(&world.alice, &before_b).denied("approval-early", CONDITIONS);

        world.mark(&run, "/stagesStatus/0/clusters/0", "Started");
        create(&merged(&after_a, json!({"metadata": {"name": "mine"}})))
            .denied("approval-identity", "metadata.name");
        create(&merged(&after_a, json!({"metadata": {"labels": null}})))
            .denied("approval-identity", "metadata.labels");
        create(&after_a).clean();
        world.approve(&world.alice, &after_a).denied("approval-early", CONDITIONS);

        // The controller asks as soon as it sees the binding succeed, before the run's status says so.
        let binding = world.hub.hub_agent().patch(&world.binding("a-1"), world.binding_to(0)).ok();
        let available = condition("Available", "True", binding["metadata"]["generation"].clone());
        world.hub.hub_agent().patch_status(&binding, json!({"conditions": [available]})).ok();
        world.approve(&world.alice, &after_a).clean();
    }
}

#[test]
fn a_request_left_by_an_earlier_run_of_the_same_name_never_counts() {
    for scope in SCOPES {
        let world = gated(scope, "leftover");
        let run = world.run_of("one", "Run", "0");
        let leftover = world.hub.hub_agent().create(&world.request(&run, "after", "a")).ok();
        let message =
            soon_denied("run-leftover-approval", "metadata.name", || world.alice.dry_run().create(&run));
        assert_says(&message, &["kubectl delete"]);
        world.alice.dry_run().create(&world.run_of("two", "Run", "0")).clean();

        wait_until("the next second", now, |now| {
            now.as_str() > text(&leftover["metadata"]["creationTimestamp"])
        });
        world.hub.break_glass().create(&run).ok();
        world.hub.hub_agent().patch_status(&run, world.initial_status(&run)).ok();
        world.mark(&run, "/stagesStatus/0/afterStageTaskStatus/0", "ApprovalRequestCreated");
        assert_says(
            &world.approve(&world.alice, &leftover).denied("approval-early", CONDITIONS),
            &["left by an earlier run"],
        );

        // One that was approved ahead of time, behind fleetgate's back, keeps the run from starting.
        world.set_state(&run, "Stop").ok();
        let ahead = world.hub.break_glass().create(&world.request(&run, "before", "b")).ok();
        world.approve(&world.hub.break_glass(), &ahead).ok();
        soon_denied("run-leftover-approval", "metadata.name", || {
            world.alice.dry_run().patch(&run, json!({"spec": {"state": "Run"}}))
        });
    }
}

#[test]
fn an_approval_is_completed_recorded_and_final_once_accepted() {
    for scope in SCOPES {
        let world = gated(scope, "approve");
        let run = world.initialized_run("one", "Run", "0");
        world.mark(&run, "/stagesStatus/0/afterStageTaskStatus/0", "ApprovalRequestCreated");
        let request = world.hub.hub_agent().create(&world.request(&run, "after", "a")).ok();
        let bob = world.hub.user("bob");
        let write = |conditions: &[Value]| bob.patch_status(&request, json!({"conditions": conditions}));
        let approved = condition("Approved", "True", 1);
        let accepted = condition("ApprovalAccepted", "True", 1);
        let signed = |user: &str| merged(&condition(APPROVED_BY, "True", 1), json!({"message": user}));

        write(&[condition("Approved", "True", 7)]).denied("approval-generation", CONDITIONS);
        write(std::slice::from_ref(&accepted)).denied("approval-acceptance", CONDITIONS);
        write(&[condition("ApprovalAccepted", "True", 2)]).denied("approval-acceptance", CONDITIONS);
        let as_trusted = world
            .hub
            .hub_agent()
            .dry_run()
            .patch_status(&request, json!({"conditions": [approved, signed("alice")]}));
        assert_eq!(approver(&as_trusted.ok()), "system:serviceaccount:fleet-system:hub-agent-sa");
        write(&[approved.clone(), signed("alice")]).denied("actor-forged", CONDITIONS);

        let stored = write(&[condition("Approved", "True", Value::Null)]).clean();
        assert_eq!(
            (&find_condition(&stored["status"], "Approved")["observedGeneration"], approver(&stored)),
            (&json!(1), &json!("bob"))
        );
        assert_eq!(approver(&write(&[condition("Approved", "Unknown", 1)]).clean()), &Value::Null);
        assert_eq!(approver(&world.approve(&world.alice, &request).clean()), "alice");
        write(&[approved.clone(), signed("bob")]).denied("actor-forged", CONDITIONS);

        assert_eq!(approver(&write(&[approved.clone(), accepted.clone()]).clean()), "alice");
        let repeated = write(std::slice::from_ref(&approved)).clean();
        assert_eq!(
            (approver(&repeated), &find_condition(&repeated["status"], "ApprovalAccepted")["status"]),
            (&json!("alice"), &json!("True"))
        );
        write(&[condition("Approved", "False", 1), accepted]).denied("approval-withdrawn", CONDITIONS);
        write(&[]).denied("approval-withdrawn", CONDITIONS);
    }
}

#[test]
fn a_stopped_run_that_never_asked_is_no_way_round_the_first_gate() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "never-asked", &[("a", 1)]);
        world.set_stages(&[world.stage("a", json!({"beforeStageTasks": [{"type": "Approval"}]}))]);
        world.add_snapshot(0);
        let run = world.initialized_run("one", "Stop", "0");
        let request = world.request(&run, "before", "a");
        world.alice.create(&request).denied("approval-early", "spec.targetStage");
        world.hub.break_glass().create(&request).ok();
        world.approve(&world.alice, &request).denied("approval-early", CONDITIONS);
        world.approve(&world.hub.break_glass(), &request).ok();
        soon_denied("run-leftover-approval", "metadata.name", || {
            world.alice.dry_run().patch(&run, json!({"spec": {"state": "Run"}}))
        });
    }
}

#[test]
fn a_gate_cannot_be_passed_by_writing_the_runs_status() {
    for scope in SCOPES {
        let world = gated(scope, "forged-gate");
        let run = world.initialized_run("one", "Run", "0");
        let marks = [
            ("/stagesStatus/0/afterStageTaskStatus/0", "ApprovalRequestApproved"),
            ("/stagesStatus/0", "Succeeded"),
        ];
        let write = |(pointer, name): (&str, &str)| {
            world.alice.dry_run().update(&run, "/status", |run| {
                run["status"].pointer_mut(pointer).unwrap()["conditions"] =
                    json!([condition(name, "True", 1)])
            })
        };
        marks.into_iter().for_each(|mark| drop(write(mark).denied("run-gate-forged", "status.stagesStatus")));
        world.mark(&run, marks[0].0, "ApprovalRequestCreated");
        world
            .approve(&world.alice, &world.hub.hub_agent().create(&world.request(&run, "after", "a")).ok())
            .clean();
        marks.into_iter().for_each(|mark| drop(write(mark).clean()));
    }
}
