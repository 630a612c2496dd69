//! Nothing empties the fleet unless someone has said so for that very act.

use serde_json::{Value, json};

use super::{STAGES, from_stdin, released_world};
use crate::admission::{assert_says, soon_denied};

use crate::policy::policy;
use crate::release::annotated;
use crate::rolling::{self, rolled, settles};
use crate::staged::wait_for_event_saying;
use crate::support::{GROUP, Gate, Hub, SCOPES, Scope, World, guarded, in_both_scopes, merged};

const NAME: &str = "metadata.name";

fn abandoning() -> Value {
    json!({"spec": {"strategy": {"deleteStrategy": {"propagationPolicy": "Abandon"}}}})
}

fn in_v1(world: &World) -> Value {
    merged(&world.placement(), json!({"apiVersion": format!("{GROUP}/v1")}))
}

fn confirm(world: &World, key: &str, reason: impl Into<Value>) {
    let annotations = json!({format!("fleetgate.dev/{key}"): reason.into()});
    world.alice.patch(&world.placement(), json!({"metadata": {"annotations": annotations}})).ok();
}

#[test]
fn a_forced_apply_of_another_placement_type_deletes_nothing() {
    in_both_scopes(|scope| {
        let world = released_world(guarded(), scope, "forced");
        confirm(&world, "confirm-removal", "long ago");
        soon_denied("placement-delete-unconfirmed", NAME, || {
            world.alice.dry_run().delete(&world.placement())
        });
        let before = world.alice.get(&world.placement())["metadata"]["uid"].take();
        let names = ["a-1", "b-1", "b-2"].map(|short| world.named(short));
        let mut fixed = world.placement();
        fixed["spec"]["policy"] = json!({"placementType": "PickFixed", "clusterNames": names});
        let (is_ok, said) = world.hub.kubectl(&from_stdin(&["apply", "--force"]), &fixed);
        assert!(!is_ok, "{said}");
        assert_eq!(world.alice.get(&world.placement())["metadata"]["uid"], before);
        assert_eq!(world.on_snapshot(0).len(), 3);

        confirm(&world, "confirm-deletion", "retired");
        world.alice.delete(&world.placement()).clean();
    });
}

#[test]
fn a_reason_from_before_a_placements_creation_or_its_last_edit_confirms_no_deletion() {
    in_both_scopes(|scope| {
        let world = World::with_clusters(guarded(), scope, "reborn", &STAGES);
        world.alice.create(&annotated(&world.placement(), "confirm-deletion", "last time")).ok();
        world.wait_until_scheduled(3);
        world.add_snapshot(0);
        world.hub.hub_agent().patch(&world.binding("a-1"), world.binding_to(0)).ok();
        let delete = || world.alice.dry_run().delete(&world.placement());
        assert_says(&soon_denied("placement-delete-unconfirmed", NAME, delete), &["NEW-REASON"]);
        confirm(&world, "confirm-deletion", "this time");
        delete().clean();
        world.alice.patch(&world.placement(), json!({"spec": {"policy": world.policy("b")}})).ok();
        delete().denied("placement-delete-unconfirmed", NAME);
    });
}

#[test]
fn abandon_confirms_nothing_and_controllers_pass_unless_protected() {
    in_both_scopes(|scope| {
        let world = released_world(guarded(), scope, "abandon");
        let placement = world.placement();
        let collector = world
            .hub
            .admin
            .acting_as("system:serviceaccount:kube-system:generic-garbage-collector", &[])
            .dry_run();
        soon_denied("placement-delete-unconfirmed", NAME, || world.alice.dry_run().delete(&placement));
        collector.delete(&placement).clean();
        world.alice.create(&policy(&world, json!({"protectDeletion": true}))).ok();
        soon_denied("placement-delete-protected", NAME, || collector.delete(&placement));

        world.alice.patch(&placement, abandoning()).ok();
        for version in [in_v1(&world), placement.clone()] {
            let said = world.alice.delete(&version).denied("placement-delete-protected", NAME);
            assert_says(&said, &["does not act on deleteStrategy Abandon"]);
        }
        collector.delete(&world.confirm_deletion()).clean();
    });
}

#[test]
fn while_fleetgate_is_down_only_a_delete_that_is_meant_passes_and_abandon_is_kept() {
    let hub = Hub::borrowed();
    let gate = Gate::start(&hub, &[]);
    let worlds = SCOPES.map(|scope| ["kept", "left"].map(|test| released_world(&hub, scope, test)));
    let label = json!({"metadata": {"labels": {"a": "b"}}});
    for [_, left] in &worlds {
        left.alice.patch(&left.placement(), abandoning()).ok();
        left.alice.patch(&in_v1(left), json!({"metadata": {"labels": {"a": "before"}}})).ok();
    }
    drop(gate);
    for [kept, left] in &worlds {
        kept.alice.delete(&kept.placement()).unreachable();
        kept.alice.patch(&in_v1(kept), label.clone()).ok();
        confirm(kept, "confirm-deletion", "retired");
        kept.alice.delete(&in_v1(kept)).ok();

        left.alice.patch(&in_v1(left), label.clone()).unreachable();
        let stored = left.alice.patch(&left.placement(), label.clone()).ok();
        assert_eq!(stored["spec"]["strategy"]["deleteStrategy"]["propagationPolicy"], "Abandon");
        left.alice.delete(&left.placement()).unreachable();
    }
}

#[test]
fn a_reason_lets_the_rolling_loop_empty_the_fleet_once_however_often_a_sync_puts_it_back() {
    in_both_scopes(|scope| {
        let world = World::with_clusters(rolled(), scope, "spent", &[("a", 2)]);
        let kind = if scope == Scope::Cluster { "ClusterRole" } else { "Role" };
        let group = "rbac.authorization.k8s.io";
        let mut role = world.object("Role", &world.name, Value::Null);
        role = merged(&role, json!({"apiVersion": format!("{group}/v1"), "spec": null}));
        world.alice.create(&role).ok();
        let selector = json!({"group": group, "version": "v1", "kind": kind, "name": world.name});
        let placement = merged(&world.placement(), json!({"spec": {"resourceSelectors": [selector]}}));
        world.alice.create(&merged(&placement, rolling::annotated(json!({"maxUnavailable": "100%"})))).ok();
        settles(&world, 2, 0, "Available");

        confirm(&world, "confirm-removal", "first");
        world.alice.delete(&role).ok();
        settles(&world, 2, 1, "Available");
        world.alice.create(&role).ok();
        settles(&world, 2, 2, "Available");

        for reason in [Value::Null, json!("first")] {
            confirm(&world, "confirm-removal", reason);
        }
        world.alice.delete(&role).ok();
        let says = ["remove every object from 2 clusters", "a new reason"];
        wait_for_event_saying(&world, &world.placement(), "RolloutStalled", &says);
        assert_eq!(world.on_snapshot(2).len(), 2);

        confirm(&world, "confirm-removal", "second");
        settles(&world, 2, 3, "Available");
    });
}
