//! Bindings written by hand.

use serde_json::{Value, json};

use super::{assert_says, soon_denied};
use crate::support::{SCOPES, World, condition, guarded, merged, wait_until};

const SNAPSHOT: &str = "spec.resourceSnapshotName";
const PREVIOUS_STATE: &str = "kubernetes-fleet.io/previous-binding-state";

fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

fn unschedule(previous: Value) -> Value {
    json!({"metadata": {"annotations": {PREVIOUS_STATE: previous}}, "spec": {"state": "Unscheduled"}})
}

#[test]
fn hand_edits_keep_the_invariants_of_the_controllers() {
    for scope in SCOPES {
        let world = World::empty(guarded(), scope, "invariants");
        let rolling = json!({"metadata": {"labels": {"sandbox.fleetgate.dev/simulate": "false"}}, "spec": {"strategy": {"type": "RollingUpdate", "applyStrategy": {"type": "ServerSideApply"}}}});
        world.alice.create(&merged(&world.placement(), rolling)).ok();
        let create = |patch| world.alice.dry_run().create(&merged(&world.new_binding("a-1"), patch));
        let filled = wait_until(
            "the placement to be cached",
            || create(json!({})).clean()["spec"]["applyStrategy"].take(),
            Value::is_object,
        );
        assert_eq!(
            (&filled, &filled["serverSideApplyConfig"]),
            (&world.apply_strategy(), &json!({"force": false}))
        );

        create(json!({"metadata": {"labels": null}})).denied("binding-identity", "metadata.labels");
        create(spec(json!({"clusterDecision": {"clusterName": "other"}})))
            .denied("binding-identity", "spec.clusterDecision");
        create(spec(json!({"schedulingPolicySnapshotName": "other-0"})))
            .denied("binding-identity", "spec.schedulingPolicySnapshotName");
        create(spec(json!({"state": "Ready"}))).denied("binding-state", "spec.state");
        create(world.binding_to(0)).denied("binding-state", "spec.state");
        create(spec(json!({"clusterResourceOverrideSnapshots": ["o-0"]}))).denied("binding-snapshot", "spec");
        soon_denied("binding-apply-strategy", "spec.applyStrategy", || {
            create(spec(json!({"applyStrategy": {"type": "ReportDiff"}})))
        });

        let binding = world.alice.create(&world.new_binding("a-1")).clean();
        soon_denied("binding-duplicate", "spec.targetCluster", || create(json!({})));
        world.alice.dry_run().create(&world.new_binding("a-2")).clean();

        let far_future =
            merged(&condition("Applied", "True", 1), json!({"lastTransitionTime": "9999-12-31T23:59:59Z"}));
        world.alice.patch_status(&binding, json!({"conditions": [far_future]})).ok();
        let edit = |patch| world.alice.patch(&binding, patch);
        edit(spec(json!({"state": "Bound"}))).denied("binding-snapshot", SNAPSHOT);
        edit(spec(json!({"state": "Bound", "resourceSnapshotName": "other-0-snapshot"})))
            .denied("binding-snapshot", SNAPSHOT);
        edit(merged(&world.binding_to(0), spec(json!({"clusterDecision": {"reason": "mine"}}))))
            .denied("binding-mixed-write", "spec");
        edit(spec(json!({"clusterDecision": {"reason": "mine"}}))).clean();
        edit(world.binding_to(0)).clean();
        edit(spec(json!({"targetCluster": "other", "clusterDecision": {"clusterName": "other"}})))
            .denied("binding-identity", "spec.targetCluster");
        edit(json!({"metadata": {"labels": {"kubernetes-fleet.io/parent-CRP": "other"}}}))
            .denied("binding-identity", "metadata.labels");
        edit(spec(json!({"state": "Scheduled", "resourceSnapshotName": ""})))
            .denied("binding-state", "spec.state");
        edit(spec(json!({"applyStrategy": null}))).denied("binding-apply-strategy", "spec.applyStrategy");
        soon_denied("binding-apply-strategy", "spec.applyStrategy", || {
            world
                .alice
                .dry_run()
                .patch(&binding, spec(json!({"applyStrategy": {"serverSideApplyConfig": null}})))
        });

        edit(unschedule(Value::Null)).denied("binding-state", "spec.state");
        edit(merged(&unschedule("Bound".into()), spec(json!({"clusterDecision": {"reason": "gone"}}))))
            .denied("binding-state", "spec.state");
        edit(unschedule("Bound".into())).clean();
        edit(world.binding_to(1)).denied("binding-snapshot", SNAPSHOT);
        edit(spec(json!({"state": "Scheduled"}))).denied("binding-state", "spec.state");
        edit(spec(json!({"state": "Bound"}))).clean();
    }
}

#[test]
fn a_hand_edit_cannot_jump_a_stage_or_an_approval() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "jump", &[("a", 1), ("b", 1)]);
        world.set_stages(&[
            world.stage("a", json!({})),
            world.stage("b", json!({"beforeStageTasks": [{"type": "Approval"}]})),
        ]);
        for index in [0, 1] {
            world.add_snapshot(index);
        }
        let bind = |short, index| world.alice.dry_run().patch(&world.binding(short), world.binding_to(index));
        let jumps = |short, index| soon_denied("binding-stage-jump", SNAPSHOT, || bind(short, index));
        assert_says(&jumps("a-1", 0), &["none is active"]);

        let run = world.initialized_run("one", "Run", "0");
        bind("a-1", 0).clean();
        assert_says(&jumps("a-1", 1), &[&format!("releases {:?}", world.snapshot_name(0))]);
        assert_says(&jumps("b-1", 0), &["has not reached", "stage a, 0 of 1 cluster"]);
        let report_diff = spec(json!({"applyStrategy": {"type": "ReportDiff"}}));
        soon_denied("binding-apply-strategy", "spec.applyStrategy", || {
            world.alice.dry_run().patch(&world.binding("a-1"), report_diff.clone())
        });

        world.mark(&run, "/stagesStatus/0", "Succeeded");
        let request = world.hub.hub_agent().create(&world.request(&run, "before", "b")).ok();
        jumps("b-1", 0);
        world.approve(&world.alice, &request).clean();
        bind("b-1", 0).clean();
        world.set_state(&run, "Stop").ok();
        jumps("b-1", 0);
    }
}
