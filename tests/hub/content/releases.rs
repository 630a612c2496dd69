//! Harmful content is refused at admission, by the loops, and under KubeFleet's controller by a hold.

use serde_json::{Value, json};

use super::{misfit, store_with_snapshot, typo};
use crate::admission::{assert_says, soon_denied, soon_warned};
use crate::policy::wait_for_state;
use crate::release::annotation;
use crate::staged::message;
use crate::support::{SCOPES, World, driven, guarded, in_both_scopes, merged, text};

const STAGES: [(&str, usize); 2] = [("a", 1), ("b", 2)];
const PLACEMENT: &str = "spec.placementName";

fn confirmed(object: &Value) -> Value {
    merged(object, json!({"metadata": {"annotations": {"fleetgate.dev/confirm-removal": "retired"}}}))
}

#[test]
fn a_patch_that_does_not_fit_warns_on_the_override_and_no_run_of_it_starts() {
    in_both_scopes(|scope| {
        let world = World::staged(driven(), scope, "misfit", &STAGES);
        world.edit_app("1");
        let said = soon_warned("override-fails", "spec.policy.overrideRules", || {
            world.alice.dry_run().create(&misfit(&world))
        });
        store_with_snapshot(&world, &misfit(&world));
        let denial = world.alice.create(&world.run("one", "Run")).denied("run-render-fails", PLACEMENT);
        let run = world.hub.break_glass().create(&world.run("two", "Run")).ok();
        let status = world.reaches(&run, "Initialized", "UpdateRunInitializedFailed");
        for told in [&said, &denial, message(&status, "Initialized")] {
            assert_says(
                told,
                &["/tune", "/settings", "/metadata/labels/zone", "2 clusters", &world.named("b-2")],
            );
            assert!(!told.contains("hunter2"), "{told}");
        }
        assert_eq!(world.on_snapshot(0), [""; 0]);
    });
}

#[test]
fn emptying_every_cluster_takes_a_reason_on_the_edit_and_another_on_the_run() {
    in_both_scopes(|scope| {
        let world = World::staged(driven(), scope, "emptying", &STAGES);
        world.edit_app("1");
        world.succeeds(&world.start("one"));
        let said = world
            .alice
            .patch(&world.placement(), typo(&world))
            .denied("placement-leaves-nothing", "spec.resourceSelectors");
        assert_says(&said, &["/settings", "3 clusters", "fleetgate.dev/confirm-removal"]);
        world
            .alice
            .patch(&world.placement(), confirmed(&typo(&world)))
            .warned("placement-removes", "spec.resourceSelectors");

        world.cli(&["start", &world.name]).fails_with(&["remove every object from 3 clusters"]);
        soon_denied("run-removes-everything", PLACEMENT, || {
            world.alice.dry_run().create(&world.run("two", "Run"))
        });
        let run = world.hub.break_glass().create(&world.run("two", "Run")).ok();
        world.reaches(&run, "Initialized", "UpdateRunInitializedFailed");
        assert_eq!(world.on_snapshot(0).len(), 3);

        world.cli(&["start", &world.name, "--confirm-removal=retired", "--name", &world.named("three")]).ok();
        world.succeeds(&world.run("three", "Run"));
        assert_eq!(world.on_snapshot(1).len(), 3);
    });
}

#[test]
fn in_guard_mode_a_run_that_got_past_admission_is_stopped_once_its_content_is_known() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "content-hold", &STAGES);
        let agent = world.hub.hub_agent();
        for binding in world.bindings() {
            agent.patch(&binding, world.binding_to(0)).ok();
        }
        world.add_snapshot(0);
        world.add_snapshot_of(1, &[]);
        let run = world.hub.break_glass().create(&world.run_of("one", "Run", "1")).ok();
        agent.patch_status(&run, world.initial_status(&run)).ok();
        let held = wait_for_state(&world, &run, "Stop");
        assert_says(
            text(annotation(&held, "hold")),
            &["content refused: ", "remove every object from 3 clusters"],
        );
    }
}

#[test]
fn a_property_that_no_member_reports_would_empty_the_fleet() {
    let world = World::staged(guarded(), SCOPES[1], "property", &STAGES);
    let agent = world.hub.hub_agent();
    for binding in world.bindings() {
        agent.patch(&binding, world.binding_to(0)).ok();
    }
    let properties = json!({"example.com/nodes": {"value": "3", "observationTime": "2026-01-01T00:00:00Z"}});
    agent.patch_status(&world.cluster("a-1"), json!({"properties": properties})).ok();
    let require = |name: &str| {
        let terms = json!([{"propertySelector": {"matchExpressions": [{"name": name, "operator": "Ge", "values": ["1"]}]}}]);
        let affinity = json!({"clusterAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"clusterSelectorTerms": terms}}});
        world.alice.dry_run().patch(&world.placement(), json!({"spec": {"policy": {"affinity": affinity}}}))
    };
    let said = soon_denied("placement-leaves-nothing", "spec.policy", || require("example.com/nodse"));
    assert_says(&said, &[r#"did you mean "example.com/nodes"?"#, "3 clusters"]);
    require("example.com/nodes").warned("content-unchecked", "spec.policy");
}
