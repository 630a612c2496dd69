//! The rolling loop beside KubeFleet's own rollout controller.

use serde_json::json;

use super::{drive_mode, in_both_scopes};
use crate::rolling::{annotated, rolling_world, settles};
use crate::support::{Client, Scope, World, merged, wait_until};

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent"]
fn an_annotated_placement_is_rolled_switched_to_report_diff_and_scaled_down() {
    in_both_scopes(|scope| {
        let world = rolling_world(drive_mode(), scope, "rolled", 3, json!({"maxUnavailable": 1}));
        world.edit_app("2");
        settles(&world, 3, 1, "Available");
        for (apply, outcome) in [("ReportDiff", "DiffReported"), ("ServerSideApply", "Available")] {
            world
                .alice
                .patch(&world.placement(), json!({"spec": {"strategy": {"applyStrategy": {"type": apply}}}}))
                .ok();
            wait_until(
                "the sync",
                || world.bindings(),
                |all| all.iter().all(|one| one["spec"]["applyStrategy"]["type"] == apply),
            );
            settles(&world, 3, 1, outcome);
        }
        let nowhere = json!({"spec": {"policy": world.policy("a")}});
        world
            .alice
            .patch(&world.placement(), crate::release::annotated(&nowhere, "confirm-removal", "retired"))
            .ok();
        settles(&world, 0, 1, "Available");
    });
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent"]
fn an_edit_on_the_hub_is_rolled_to_a_real_member() {
    let member = Client::from_kubeconfig(&drive_mode().dir.join("member-kubeconfig"));
    let world = World::empty(drive_mode(), Scope::Cluster, "rolled-real");
    let settings = merged(&world.edit_app("1"), json!({"apiVersion": "v1", "kind": "ConfigMap"}));
    let fixed = json!({"spec": {"policy": {"affinity": null, "placementType": "PickFixed", "clusterNames": ["real-1"]}}});
    world.alice.create(&merged(&merged(&world.placement(), fixed), annotated(json!({})))).clean();
    for version in ["1", "2"] {
        world.edit_app(version);
        wait_until("the member", || member.get(&settings), |applied| applied["data"]["version"] == version);
    }
}
