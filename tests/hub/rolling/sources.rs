//! What a rolling placement releases: snapshots and overrides.

use serde_json::{Value, json};

use super::{annotated, rolled, rolling_world, settles};
use crate::staged::{assert_steps_write_nothing, wait_for_event_saying};
use crate::support::{Gate, Hub, Recorder, SCOPES, Scope, Turn, World, items, merged, sandbox, wait_until};

fn add_latest_snapshot(world: &World, index: u32) {
    let latest = json!({"metadata": {"labels": {"kubernetes-fleet.io/is-latest-snapshot": "true"}}});
    world.hub.hub_agent().patch(&world.add_snapshot(index), latest).ok();
}

fn stock_placement(world: &World) -> Value {
    world.alice.create(&merged(&world.placement(), json!({"spec": {"strategy": null}}))).ok()
}

#[test]
fn under_scope_all_a_rolling_update_placement_follows_its_latest_snapshot() {
    for scope in SCOPES {
        let world = World::with_clusters(rolled(), scope, "stock", &[("a", 3)]);
        stock_placement(&world);
        for index in 0..2 {
            add_latest_snapshot(&world, index);
            settles(&world, 3, index, "Available");
        }
    }
}

#[test]
fn by_default_only_annotated_placements_are_rolled_changes_are_batched_and_an_idle_one_costs_no_write() {
    let hub = Hub::start();
    let gate = Gate::start(&hub, &["--loops=staged,rolling", "--snapshot-delay=6s"]);
    let stock = World::with_clusters(&hub, Scope::Cluster, "stock", &[("a", 1)]);
    stock_placement(&stock);
    add_latest_snapshot(&stock, 0);
    let world = World::staged(&hub, Scope::Cluster, "handed-over", &[("a", 2)]);
    world.edit_app("1");
    world.succeeds(&world.start("one"));

    let field = "metadata.annotations[fleetgate.dev/rolling-update]";
    world.edit_app("2");
    world.alice.patch(&world.placement(), annotated(json!({}))).warned("rolling-replaces-runs", field);
    settles(&world, 2, 1, "Available");
    // Each watch begins with a look at the objects. Once this edit is out, those looks are over.
    world.edit_app("3");
    settles(&world, 2, 2, "Available");
    assert_steps_write_nothing(&world, std::slice::from_ref(&gate));

    for version in ["4", "5", "6"] {
        world.edit_app(version);
    }
    settles(&world, 2, 3, "Available");
    let snapshot = world.alice.get(&world.object("ResourceSnapshot", &world.snapshot_name(3), json!({})));
    assert!(
        items(&snapshot["spec"]["selectedResources"]).iter().any(|object| object["data"]["version"] == "6")
    );
    assert_eq!(stock.binding("a-1")["spec"]["state"], "Scheduled");
}

#[test]
fn an_override_that_names_no_placement_is_rolled_out_and_taken_back() {
    for scope in SCOPES {
        let world = rolling_world(rolled(), scope, "override", 2, json!({}));
        let terms = json!([{"labelSelector": {"matchLabels": {"order": "2"}}}]);
        let spec = json!({
            "resourceSelectors": [{"group": "", "version": "v1", "kind": "ConfigMap", "name": "settings"}],
            "policy": {"overrideRules": [{"clusterSelector": {"clusterSelectorTerms": terms}, "overrideType": "Delete"}]},
        });

        let counts = || {
            ["a-1", "a-2"]
                .map(|cluster| items(&world.binding(cluster)["spec"]["resourceOverrideSnapshots"]).len())
        };
        let stored = world.add_override(Scope::Namespaced, "o", spec);
        wait_until("the override", counts, |counts| *counts == [0, 1]);
        for object in &stored {
            world.hub.hub_agent().delete(object).ok();
        }
        wait_until("its removal", counts, |counts| *counts == [0, 0]);
        settles(&world, 2, 0, "Available");
    }
}

#[test]
fn a_selection_that_cannot_be_snapshotted_is_reported_and_leaves_clusters_as_they_are() {
    for scope in SCOPES {
        let world = rolling_world(rolled(), scope, "unselectable", 1, json!({}));
        let placement = world.alice.get(&world.placement());
        let select = |selectors: Value| {
            world.hub.break_glass().patch(&placement, json!({"spec": {"resourceSelectors": selectors}})).ok()
        };
        select(json!([{"group": "example.com", "version": "v1", "kind": "Gizmo"}]));
        wait_for_event_saying(&world, &placement, "RolloutStalled", &["cannot be released", "Gizmo"]);
        world.edit_app("2");
        settles(&world, 1, 0, "Available");

        // A cluster that joins now must not get what the placement no longer selects.
        let recorder = Recorder::start(&world);
        world.hub.hub_agent().create(&world.cluster("a-2")).ok();
        world.wait_until_scheduled(2);
        wait_until(
            "the loop to see it",
            || world.binding("a-2"),
            |it| it["spec"]["applyStrategy"].is_object(),
        );
        select(placement["spec"]["resourceSelectors"].clone());
        settles(&world, 2, 1, "Available");
        wait_until("the watch", || recorder.ever_on_snapshot(&world, 1), |clusters| clusters.len() == 2);
        assert_eq!(recorder.ever_on_snapshot(&world, 0), ["a-1"]);
    }
}

#[test]
fn the_sandbox_rolls_out_both_kinds_of_placement() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
    let script = r#"set -e
        kubectl apply -f app.yaml -f rolling.yaml
        kubectl create -f - <<END
{"apiVersion": "placement.kubernetes-fleet.io/v1", "kind": "ClusterResourcePlacement", "metadata": {"name": "plain"},
 "spec": {"resourceSelectors": [{"group": "", "version": "v1", "kind": "Namespace", "name": "web"}]}}
END
        for _ in $(seq 90); do
            ready=$(kubectl get clusterresourcebindings -o json | grep -c AllWorkAreAvailable || true)
            [ "$ready" = 24 ] && exit; sleep 1
        done; exit 1"#;
    let _turn = Turn::for_heavy_work();
    let output = sandbox().current_dir(examples).args(["--", "sh", "-c", script]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}
