//! The rolling loop as the last judge of a required approval.

use serde_json::{Value, json};

use super::policy;
use crate::admission::{assert_says, soon_denied};
use crate::rolling::{annotated, rolled, settles};
use crate::staged::{wait_for_bound, wait_for_event_saying};
use crate::support::{World, in_both_scopes, merged, wait_until};

const ANNOTATION: &str = "metadata.annotations[fleetgate.dev/rolling-update]";

fn protect_prod(world: &World) -> Value {
    let rule = json!({"requiredBefore": {"matchLabels": {"stage": "prod"}}});
    world.alice.create(&policy(world, json!({"approvals": [rule]}))).ok()
}

#[track_caller]
fn stalls_before_prod(world: &World) {
    let says = ["requires an approval before", &world.named("prod-1"), "release it with a run"];
    wait_for_event_saying(world, &world.placement(), "RolloutStalled", &says);
    let status = world.cli(&["status", &world.name, "-o", "json"]).json();
    assert_eq!((&status["phase"], &status["rolling"]["stall"]), (&json!("Stuck"), &json!("NeedsApproval")));
}

#[test]
fn a_protected_cluster_that_is_no_longer_selected_is_neither_emptied_nor_changed() {
    in_both_scopes(|scope| {
        let world = World::with_clusters(rolled(), scope, "narrowed", &[("a", 1), ("prod", 1)]);
        let limits = json!({"maxUnavailable": "100%"});
        world.edit_app("1");
        world.alice.create(&merged(&world.placement(), annotated(limits.clone()))).ok();
        settles(&world, 2, 0, "Available");
        let staged = json!({"metadata": {"annotations": {"fleetgate.dev/rolling-update": null}}});
        world.alice.patch(&world.placement(), staged).ok();
        protect_prod(&world);
        world.alice.patch(&world.placement(), json!({"spec": {"policy": world.policy("prod")}})).ok();
        let before = wait_until(
            "the scheduler",
            || world.binding("prod-1"),
            |it| it["spec"]["state"] == "Unscheduled",
        );

        let annotate = || world.alice.dry_run().patch(&world.placement(), annotated(limits.clone()));
        assert_says(&soon_denied("required-gate", ANNOTATION, annotate), &[&world.named("prod-1")]);

        world.edit_app("2");
        let other_strategy = json!({"spec": {"strategy": {"applyStrategy": {"allowCoOwnership": true}}}});
        world.hub.break_glass().patch(&world.placement(), merged(&annotated(limits), other_strategy)).ok();
        wait_for_bound(&world, 1, &["a-1"]);
        stalls_before_prod(&world);
        assert_eq!(world.binding("prod-1")["spec"], before["spec"]);
    });
}

#[test]
fn a_cluster_that_was_named_before_it_joined_as_protected_is_not_reached() {
    in_both_scopes(|scope| {
        let world = World::with_clusters(rolled(), scope, "late-prod", &[("a", 1)]);
        let rules = protect_prod(&world);
        let names = [world.named("a-1"), world.named("prod-1")];
        let fixed = json!({"spec": {"policy": {"placementType": "PickFixed", "clusterNames": names, "affinity": null}}});
        world.edit_app("1");
        world.alice.create(&merged(&merged(&world.placement(), fixed), annotated(json!({})))).ok();
        wait_for_bound(&world, 0, &["a-1"]);

        world.hub.hub_agent().create(&world.cluster("prod-1")).ok();
        stalls_before_prod(&world);
        assert_eq!(world.binding("prod-1")["spec"]["state"], "Scheduled");
        world.alice.delete(&rules).ok();
        settles(&world, 2, 0, "Available");
    });
}
