//! The annotation that hands a placement to the rolling loop.

use serde_json::{Value, json};

use super::{annotated, rolled};
use crate::admission::{assert_says, soon_denied, soon_warned};
use crate::support::{SCOPES, World, guarded, merged, wait_until};

const ANNOTATION: &str = "metadata.annotations[fleetgate.dev/rolling-update]";

#[test]
fn the_annotation_is_validated_for_every_writer() {
    for scope in SCOPES {
        let world = World::staged(rolled(), scope, "annotation", &[("a", 1)]);
        let write = |text: &str| {
            let patch = json!({"metadata": {"annotations": {"fleetgate.dev/rolling-update": text}}});
            world.hub.hub_agent().dry_run().patch(&world.placement(), patch)
        };
        for (text, says) in [
            ("", "no JSON object"),
            ("[1, 2, 3]", "no JSON object"),
            ("maxSurge: 1", "no JSON object"),
            (r#"{"maxsurge": 1}"#, "maxSurge"),
            (r#"{"maxSurge": true}"#, "maxSurge: expected a whole number"),
        ] {
            assert_says(&write(text).denied("rolling-annotation", ANNOTATION), &[says]);
        }
        write(r#"{"maxSurge": "2"}"#).denied("rolling-update-limit", &format!("{ANNOTATION}.maxSurge"));
        write("{\"maxSurge\": \"2%\"}\n").passes("rolling-annotation");

        let stock = merged(
            &world.placement(),
            json!({"metadata": {"name": world.named("stock")}, "spec": {"strategy": null}}),
        );
        world.alice.create(&merged(&stock, annotated(json!({})))).denied("rolling-annotation", ANNOTATION);
    }
}

#[test]
fn a_placement_is_not_both_rolled_and_staged() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "both-ways", &[("a", 1)]);
        let run = world.start("one");
        let annotate = || world.alice.dry_run().patch(&world.placement(), annotated(json!({})));
        assert_says(
            &soon_denied("rolling-during-run", ANNOTATION, annotate),
            &[&world.named("one"), "fleetgate stop"],
        );
        world.set_state(&run, "Stop").ok();
        world.alice.patch(&world.placement(), annotated(json!({}))).warned("rolling-loop-off", ANNOTATION);

        let second = || world.alice.dry_run().create(&world.run("two", "Run"));
        assert_says(
            &soon_denied("run-placement-type", "spec.placementName", second),
            &["Remove the annotation"],
        );
        let remove = json!({"metadata": {"annotations": {"fleetgate.dev/rolling-update": null}}});
        world.alice.patch(&world.placement(), remove).clean();
        second().passes("run-placement-type");
    }
}

#[test]
fn wanting_more_clusters_than_can_stay_ready_is_warned_of() {
    for scope in SCOPES {
        let world = World::with_clusters(rolled(), scope, "too-few", &[("a", 3)]);
        world.edit_app("1");
        let create = |kind: &Value, count: u32| {
            let policy = json!({"spec": {"policy": {"placementType": "PickN", "numberOfClusters": count}}});
            world.alice.dry_run().create(&merged(&merged(&world.placement(), kind.clone()), policy))
        };
        let kinds = [annotated(json!({})), json!({"spec": {"strategy": null}})];
        for kind in &kinds {
            let says = || soon_warned("rolling-too-few-clusters", "spec.policy", || create(kind, 4));
            wait_until("the clusters to be known", says, |said| said.contains("at most 3"));
        }
        create(&annotated(json!({"maxUnavailable": 2})), 4).clean();
        create(&json!({}), 4).clean();
    }
}
