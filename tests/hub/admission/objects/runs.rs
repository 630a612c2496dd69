//! The fields of a run.

use serde_json::{Value, json};

use super::{Deny, Warn, case, name, spec};
use crate::support::{SCOPES, World, merged, on_generated_crds};

#[test]
fn the_fields_of_a_run() {
    let index = |index| spec(json!({"resourceSnapshotIndex": index}));
    let state = |state| spec(json!({"state": state}));
    let at_index = "spec.resourceSnapshotIndex";
    for scope in SCOPES {
        let world = World::staged(on_generated_crds(), scope, "run-fields", &[("a", 1)]);
        world.add_snapshot(1);
        let created = [
            case("name-too-long", Deny, "metadata.name", |length| name("a".repeat(length)), 64, 63),
            case(
                "run-reference",
                Deny,
                "spec.placementName",
                |name| spec(json!({"placementName": name})),
                "",
                &world.name,
            ),
            case(
                "run-reference",
                Deny,
                "spec.stagedRolloutStrategyName",
                |name| spec(json!({"stagedRolloutStrategyName": name})),
                "../a",
                &world.name,
            ),
            case("run-index", Deny, at_index, index, json!("latest"), json!("")),
            case("run-index", Deny, at_index, index, json!("01"), json!("1")),
            case("run-not-started", Warn, "spec.state", state, Value::Null, json!("Stop")),
        ];
        created.iter().for_each(|case| {
            case.check(|patch| world.alice.dry_run().create(&merged(&world.run("new", "Run"), patch.clone())))
        });

        let (bare, indexed) = (world.run("bare", "Initialize"), world.run_of("indexed", "Stop", "1"));
        let changed = [
            (&bare, case("run-spec-change", Deny, at_index, index, json!("1"), json!(""))),
            (&indexed, case("run-spec-change", Deny, at_index, index, Value::Null, json!("1"))),
            (
                &bare,
                case(
                    "run-spec-change",
                    Deny,
                    "spec.placementName",
                    |name| spec(json!({"placementName": name})),
                    "other",
                    &world.name,
                ),
            ),
            (&bare, case("run-state-change", Deny, "spec.state", state, json!("Stop"), json!("Run"))),
            (&indexed, case("run-state-change", Deny, "spec.state", state, Value::Null, json!("Run"))),
        ];
        for run in [&bare, &indexed] {
            world.alice.create(run).ok();
        }
        changed
            .iter()
            .for_each(|(run, case)| case.check(|patch| world.alice.dry_run().patch(run, patch.clone())));
    }
}
