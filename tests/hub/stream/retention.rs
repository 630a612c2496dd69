//! Releases are kept, builds are pruned, and nothing is left on a finalizer.

use serde_json::{Value, json};

use super::{at_gate, delete, finish, gated, release};
use crate::admission::assert_says;
use crate::content::{in_namespace, rule, store_with_snapshot, tuning};
use crate::support::*;

fn indexes(world: &World) -> Vec<u32> {
    let stored =
        world.hub.admin.list(&world.object("ResourceSnapshot", "", json!({})), &world.parent_label());
    let index =
        |it: &Value| text(&it["metadata"]["labels"]["kubernetes-fleet.io/resource-index"]).parse().unwrap();
    let mut indexes: Vec<u32> = stored.iter().map(index).collect();
    indexes.sort_unstable();
    indexes
}

fn wait_until_kept(world: &World, snapshot: &Value) {
    let finalizers = || world.alice.get(snapshot)["metadata"]["finalizers"].take();
    wait_until("the finalizer", finalizers, |it| *it == json!(["fleetgate.dev/kept"]));
}

#[test]
fn builds_are_pruned_and_the_way_back_is_not() {
    in_both_scopes(|scope| {
        let world = gated(driven(), scope, "pruned");
        world.alice.patch(&world.placement(), json!({"spec": {"revisionHistoryLimit": 2}})).ok();
        for version in ["v0", "v1", "v2"] {
            release(&world, version);
        }
        for version in ["v3", "v4", "v5", "v6"] {
            world.edit_app(version);
            at_gate(&world, version);
        }
        wait_until("pruning", || indexes(&world), |stored| *stored == [1, 2, 6]);
        world.cli(&["rollback", &world.name, "--stage", "prod"]).ok();
        finish(&world, &world.run("rollback-1", "Run"));
        assert_eq!(world.on_snapshot(1), ["a-1", "prod-1"]);
    });
}

#[test]
fn in_guard_mode_a_snapshot_in_use_outlives_its_deletion_but_not_its_placement() {
    in_both_scopes(|scope| {
        let world = World::staged(guarded(), scope, "held-on", &[("a", 1)]);
        let used = world.add_snapshot(0);
        world.hub.hub_agent().patch(&world.binding("a-1"), world.binding_to(0)).ok();
        let build = world.add_snapshot(1);
        wait_until_kept(&world, &world.add_snapshot(2));
        wait_until_kept(&world, &used);
        for snapshot in [&used, &build] {
            world.hub.hub_agent().delete(snapshot).ok();
        }
        wait_until("the build to go", || indexes(&world), |stored| *stored == [0, 2]);
        world.alice.dry_run().create(&world.run_of("again", "Run", "0")).ok();

        world.confirm_deletion();
        delete(&world, &world.placement());
        wait_until("the snapshots to go", || indexes(&world), Vec::is_empty);
    });
}

#[test]
fn the_snapshot_of_a_deleted_override_serves_only_a_rollback_and_does_not_hold_up_its_namespace() {
    in_both_scopes(|scope| {
        let world = gated(driven(), scope, "untuned");
        let it = tuning(&world, &[rule("prod", "add", "/data/mood", json!("calm"))]);
        world.edit_app("v0");
        let snapshot = store_with_snapshot(&world, &it);
        release(&world, "v0");
        wait_until_kept(&world, &snapshot);
        let overrides = || world.binding("prod-1")["spec"]["resourceOverrideSnapshots"].take();

        delete(&world, &it);
        world.hub.admin.delete(&snapshot).ok();
        let is_latest = || {
            world.alice.get(&snapshot)["metadata"]["labels"]["kubernetes-fleet.io/is-latest-snapshot"].take()
        };
        wait_until("the label", is_latest, |it| it == "false");
        release(&world, "v1");
        assert_eq!(overrides(), Value::Null);
        world.cli(&["rollback", &world.name]).ok();
        finish(&world, &world.run("rollback-1", "Run"));
        assert_eq!(overrides()[0]["name"], "tune-0");

        world
            .hub
            .admin
            .delete(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": world.name}}))
            .ok();
        wait_until("the snapshot to go", || world.alice.get(&snapshot), Value::is_null);
    });
}

#[test]
fn doctor_reports_lost_snapshots_and_finalizers_that_are_left_and_one_command_removes_those() {
    let hub = Hub::start();
    let world = World::staged(&hub, Scope::Namespaced, "left", &[("a", 1)]);
    let kept = json!({"metadata": {"finalizers": ["fleetgate.dev/kept"]}});
    let snapshot = hub.admin.patch(&world.add_snapshot(0), kept.clone()).ok();
    hub.admin
        .patch(&store_with_snapshot(&world, &tuning(&world, &[rule("a", "add", "/data", json!({}))])), kept)
        .ok();
    let lost = json!({"spec": {"resourceOverrideSnapshots": [{"namespace": world.name, "name": "gone-0"}]}});
    hub.admin.patch(&world.binding("a-1"), merged(&world.binding_to(0), lost)).ok();
    hub.admin.delete(&snapshot).ok();
    let doctor = || Printed::of(&mut hub.command(&["doctor", "-o", "json"])).out;
    assert_says(&doctor(), &["2 snapshots", "fleetgate remove-finalizers", r#"gone-0\" is gone"#]);

    Printed::of(&mut hub.command(&["remove-finalizers"])).ok();
    let tuned =
        in_namespace(&world, &format!("{GROUP}/v1beta1"), "ResourceOverrideSnapshot", "tune-0", json!({}));
    assert_eq!((indexes(&world), &hub.admin.get(&tuned)["metadata"]["finalizers"]), (vec![], &Value::Null));
    let said = doctor();
    assert!(said.contains(r#"0-snapshot\" is gone"#) && !said.contains("remove-finalizers"), "{said}");
}
