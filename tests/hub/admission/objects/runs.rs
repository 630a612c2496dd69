//! The fields of a run.

use serde_json::{Value, json};

use super::{denies, spec, warns};
use crate::support::{SCOPES, World, merged, on_generated_crds};

const INDEX: &str = "spec.resourceSnapshotIndex";

#[test]
fn the_fields_of_a_run() {
    let index = |index: Value| spec(json!({"resourceSnapshotIndex": index}));
    let state = |state: Value| spec(json!({"state": state}));
    for scope in SCOPES {
        let world = World::staged(on_generated_crds(), scope, "run-fields", &[("a", 1)]);
        world.add_snapshot(1);
        let create = |patch| world.alice.dry_run().create(&merged(&world.run("new", "Run"), patch));
        denies("run-index", INDEX, create, [json!("01"), json!("1")].map(index));
        // The CRD defaults a missing state to Initialize.
        warns("run-not-started", "spec.state", create, [Value::Null, json!("Stop")].map(state));
        // Names that are no path must not reach the API server in a live read.
        for (field, bad) in [("placementName", ""), ("stagedRolloutStrategyName", "../a")] {
            let naming = |name| create(spec(json!({field: name})));
            denies("run-reference", &format!("spec.{field}"), naming, [bad, &world.name]);
        }

        let bare = world.run("bare", "Initialize");
        let indexed = world.run_of("indexed", "Stop", "1");
        for run in [&bare, &indexed] {
            world.alice.create(run).ok();
        }
        let edit_bare = |patch| world.alice.dry_run().patch(&bare, patch);
        let edit_indexed = |patch| world.alice.dry_run().patch(&indexed, patch);
        denies("run-spec-change", INDEX, edit_bare, [json!("1"), json!("")].map(index));
        denies("run-spec-change", INDEX, edit_indexed, [Value::Null, json!("1")].map(index));
        // An update reaches the hook only if its match conditions notice the change.
        let placed_by = |name| edit_bare(spec(json!({"placementName": name})));
        denies("run-spec-change", "spec.placementName", placed_by, ["other", &world.name]);
        denies("run-state-change", "spec.state", edit_bare, [json!("Stop"), json!("Run")].map(state));
        denies("run-state-change", "spec.state", edit_indexed, [Value::Null, json!("Run")].map(state));
    }
}
