//! The example layout, applied the way Flux applies: a dry run of the whole set, then by kind, up to the first error.

use serde_json::{Value, json};

use super::sync;
use crate::admission::assert_says;
use crate::support::{Gate, Hub, SCOPES, World, eventually, merged, text};

fn build(hub: &Hub, folder: &str) -> Vec<Value> {
    let (built, yaml) = hub.kubectl(
        &["kustomize", &format!("{}/examples/gitops/by-hand/{folder}", env!("CARGO_MANIFEST_DIR"))],
        &Value::Null,
    );
    assert!(built, "{yaml}");
    serde_saphyr::from_str_multiple::<Value, Vec<_>>(&yaml).unwrap()
}

fn reconcile(hub: &Hub, objects: &[Value]) -> Result<(), String> {
    let (first, mut rest): (Vec<_>, Vec<_>) =
        objects.iter().partition(|object| object["kind"] == "Namespace");
    rest.sort_by_key(|object| text(&object["kind"]));
    for (set, is_dry) in [(&first, true), (&first, false), (&rest, true), (&rest, false)] {
        for object in set {
            let (passed, printed) = sync(hub, object, is_dry);
            passed.then_some(()).ok_or(printed)?;
        }
    }
    Ok(())
}

#[test]
fn the_example_layout_applies_in_both_modes_and_a_flat_one_is_told_the_fix() {
    let hub = Hub::start_with(|sandbox| _ = sandbox.arg("--clusters=6"));
    let app = build(&hub, "app");
    let mut runs = build(&hub, "runs");
    runs.push(
        serde_saphyr::from_str(include_str!("../../../examples/gitops/by-hand/runs/shop-v2.yaml")).unwrap(),
    );
    let guard = Gate::start(&hub, &["--lease-duration=4s"]);
    let flat = reconcile(&hub, &[&app[..], &runs[..1]].concat()).unwrap_err();
    assert_says(&flat, &["strategy \"shop\" does not exist", "In Git: keep runs in a Kustomization"]);

    reconcile(&hub, &app).unwrap();
    eventually("the first release", || reconcile(&hub, &runs[..1]));
    let unlinked = merged(&runs[1], json!({"metadata": {"annotations": null}}));
    let swap = [merged(&runs[0], json!({"spec": {"state": "Stop"}})), unlinked];
    assert_says(
        &reconcile(&hub, &swap).unwrap_err(),
        &["fleetgate.dev/supersedes: shop-v1", "In Git: annotate the new run's manifest"],
    );
    let reused =
        merged(&runs[0], json!({"metadata": {"annotations": {"fleetgate.dev/supersedes": "shop-v0"}}}));
    assert_says(&reconcile(&hub, &[reused]).unwrap_err(), &["In Git: give the run a new metadata.name"]);
    reconcile(&hub, &runs).unwrap();
    let mut world = World::empty(&hub, SCOPES[0], "git");
    world.name = "shop".into();
    // With no run controller, neither gets past starting until the loop is on.
    for run in &runs {
        assert_eq!(world.alice.get(run)["spec"]["state"], "Initialize");
    }
    drop(guard);
    let _drive = Gate::start(&hub, &["--loops=staged", "--lease-duration=4s"]);
    world.asks(&runs[1], "before", "prod");
    [&app, &runs].into_iter().for_each(|set| reconcile(&hub, set).unwrap());
    world.cli(&["approve", "shop"]).ok();
    world.succeeds(&runs[1]);
    assert_eq!(super::annotation(&world.alice.get(&runs[0]), "hold"), "superseded by shop-v2");
}
