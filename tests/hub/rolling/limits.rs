//! `maxUnavailable`, `maxSurge`, stalls and the apply strategy.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{annotated, holds, rolled, rolling_world, settles};
use crate::admission::assert_says;
use crate::staged::{message, wait_for_event_saying};
use crate::support::{
    Gate, Hub, SCOPES, Scope, World, guarded, merged, name_of, reason, version_of, wait_until,
};

/// The extremes that a watch on the bindings has seen.
#[derive(Clone, Copy, Debug, Default)]
struct Extremes {
    /// Clusters that have reported their present snapshot available, since that was first true of all.
    fewest_serving: Option<usize>,
    /// Clusters that hold the workload, until their binding is gone.
    most_holding: usize,
    watched_to: u64,
}

fn watch_extremes(world: &World, wanted: usize) -> Arc<Mutex<Extremes>> {
    let extremes = Arc::<Mutex<Extremes>>::default();
    let events = world.hub.admin.watch(&world.any_binding(), &world.parent_label());
    let shared = Arc::clone(&extremes);
    std::thread::spawn(move || {
        let mut holding: HashMap<String, (Value, bool)> = HashMap::new();
        for event in events {
            let binding = &event["object"];
            let snapshot = &event["object"]["spec"]["resourceSnapshotName"];
            let served =
                holding.remove(name_of(binding)).is_some_and(|(was, served)| served && was == *snapshot);
            let serves =
                (served || holds(binding, "Available")) && binding["metadata"]["deletionTimestamp"].is_null();
            if event["type"] != "DELETED" && snapshot != "" {
                holding.insert(name_of(binding).to_owned(), (snapshot.clone(), serves));
            }
            let serving = holding.values().filter(|(_, serves)| *serves).count();
            let mut seen = shared.lock().unwrap();
            *seen = Extremes {
                fewest_serving: seen
                    .fewest_serving
                    .or((serving == wanted).then_some(wanted))
                    .map(|least| least.min(serving)),
                most_holding: seen.most_holding.max(holding.len()),
                watched_to: version_of(binding),
            };
        }
    });
    extremes
}

#[test]
fn forty_clusters_go_through_a_version_a_bad_one_its_fix_a_move_and_report_diff_within_both_limits() {
    for scope in SCOPES {
        let world = World::with_clusters(rolled(), scope, "forty", &[("a", 40), ("b", 40)]);
        let extremes = watch_extremes(&world, 40);
        let placement = world.placement();
        let forty_except = |stage| json!({"spec": {"policy": merged(&world.policy(stage), json!({"placementType": "PickN", "numberOfClusters": 40}))}});
        let limits =
            annotated(json!({"maxUnavailable": 4, "maxSurge": "15%", "unavailablePeriodSeconds": 1}));
        let bad = json!({"metadata": {"annotations": {"sandbox.fleetgate.dev/bad-snapshot": world.snapshot_name(2)}}});
        world.edit_app("1");
        let placement = world
            .alice
            .create(
                &[limits, bad, forty_except("b")].into_iter().fold(placement, |all, part| merged(&all, part)),
            )
            .clean();
        settles(&world, 40, 0, "Available");
        world.edit_app("2");
        settles(&world, 40, 1, "Available");

        world.edit_app("bad");
        wait_for_event_saying(
            &world,
            &placement,
            "RolloutStalled",
            &["4 clusters that failed", "told to fail"],
        );
        assert!(rolled().metric(&["fleetgate_rollouts_stalled", "FailingClusters"]) >= 1.0);
        assert_eq!(world.on_snapshot(2).len(), 4);
        let held = &world.binding(&world.on_snapshot(1)[0])["status"];
        assert_eq!(
            (reason(held, "RolloutStarted"), message(held, "RolloutStarted")),
            ("RolloutNotStartedYet", "Held back: maxUnavailable requires 36 of 40 clusters to stay ready")
        );
        world.edit_app("fixed");
        settles(&world, 40, 3, "Available");

        world.alice.patch(&placement, forty_except("a")).ok();
        wait_until(
            "the move",
            || world.on_snapshot(3),
            |on| on.iter().all(|cluster| cluster.starts_with("b-")),
        );
        settles(&world, 40, 3, "Available");

        for (apply, outcome) in [("ReportDiff", "DiffReported"), ("ClientSideApply", "Available")] {
            let switch = json!({"spec": {"strategy": {"applyStrategy": {"type": apply}}}});
            let warning = world
                .alice
                .patch(&placement, switch)
                .warned("apply-strategy-reach", "spec.strategy.applyStrategy");
            assert_says(&warning, &["40 clusters at once"]);
            let arrival = format!("apply strategy {apply} has reached 40 bindings");
            wait_until(
                &arrival,
                || world.alice.events(&placement, "ApplyStrategySynced"),
                |said| said.contains(&arrival),
            );
            settles(&world, 40, 3, outcome);
        }
        let last = world.bindings().iter().map(version_of).max().unwrap();
        let seen = wait_until("the watch", || *extremes.lock().unwrap(), |seen| seen.watched_to >= last);
        assert_eq!(seen.fewest_serving, Some(36));
        assert!((41..=46).contains(&seen.most_holding), "{seen:?}");
    }
}

#[test]
fn a_leader_that_is_killed_in_the_middle_is_followed_within_the_limit() {
    let hub = Hub::start();
    let start = || Gate::start(&hub, &["--loops=rolling", "--snapshot-delay=1s", "--lease-duration=4s"]);
    let mut gate = start();
    let world = rolling_world(&hub, Scope::Namespaced, "killed", 12, json!({"maxUnavailable": 2}));
    let extremes = watch_extremes(&world, 12);
    let slow = json!({"metadata": {"annotations": {"sandbox.fleetgate.dev/delay": "500ms"}}});
    (1..=12).for_each(|number| {
        drop(hub.hub_agent().patch(&world.cluster(&format!("a-{number}")), slow.clone()).ok())
    });
    world.edit_app("2");
    for moved in [1, 5, 9] {
        wait_until("progress", || world.on_snapshot(1).len(), |&on| on >= moved);
        drop(gate);
        gate = start();
    }
    settles(&world, 12, 1, "Available");
    assert_eq!(extremes.lock().unwrap().fewest_serving, Some(10));
}

#[test]
fn limits_that_cannot_move_are_reported_and_an_edit_of_them_takes_effect() {
    for scope in SCOPES {
        let world = rolling_world(rolled(), scope, "stall", 3, json!({}));
        let placement = world.alice.get(&world.placement());
        let field = "metadata.annotations[fleetgate.dev/rolling-update].maxUnavailable";
        world
            .alice
            .patch(&placement, annotated(json!({"maxUnavailable": 0})))
            .warned("rolling-update-stalls", field);
        world.edit_app("2");
        wait_for_event_saying(&world, &placement, "RolloutStalled", &["maxUnavailable is 0"]);
        let stalled = || rolled().metric(&["fleetgate_rollouts_stalled", "ZeroUnavailable"]);
        assert_eq!((stalled(), world.on_snapshot(1).len()), (1.0, 0));

        world.alice.patch(&placement, annotated(json!({"maxUnavailable": 1}))).clean();
        settles(&world, 3, 1, "Available");
        assert_eq!(stalled(), 0.0);
    }
}

#[test]
fn a_silent_cluster_is_named_a_departed_one_is_removed_and_scaling_to_zero_finishes() {
    for scope in SCOPES {
        let world = rolling_world(rolled(), scope, "silent", 3, json!({"maxUnavailable": 1}));
        let placement = world.alice.get(&world.placement());
        world.tell("a-1", "hang");
        world.edit_app("2");
        wait_for_event_saying(&world, &placement, "RolloutStalled", &["a report from", &world.named("a-1")]);
        world.hub.admin.delete(&world.cluster("a-1")).ok();
        settles(&world, 2, 1, "Available");

        let nowhere =
            json!({"clusterSelectorTerms": [{"labelSelector": {"matchLabels": {"world": "none"}}}]});
        let policy = json!({"affinity": {"clusterAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": nowhere}}});
        let metadata = json!({"annotations": {"fleetgate.dev/confirm-removal": "retired"}});
        world.alice.patch(&placement, json!({"metadata": metadata, "spec": {"policy": policy}})).ok();
        settles(&world, 0, 1, "Available");
    }
}

#[test]
fn guard_mode_shows_when_another_controller_has_synced_the_apply_strategy() {
    for scope in SCOPES {
        let world = World::with_clusters(guarded(), scope, "arrival", &[("a", 2)]);
        let placement =
            world.alice.create(&merged(&world.placement(), json!({"spec": {"strategy": null}}))).ok();
        world.wait_until_scheduled(2);
        world
            .alice
            .patch(&placement, json!({"spec": {"strategy": {"applyStrategy": {"type": "ReportDiff"}}}}))
            .ok();
        wait_until(
            "the gauge",
            || guarded().metric(&["fleetgate_bindings_out_of_sync", "rolling"]),
            |&behind| behind >= 2.0,
        );
        for binding in world.bindings() {
            let arrivals = world.alice.events(&placement, "ApplyStrategySynced");
            assert!(arrivals.iter().all(|said| !said.contains("ReportDiff")), "{arrivals:?}");
            world
                .hub
                .hub_agent()
                .patch(&binding, json!({"spec": {"applyStrategy": world.apply_strategy()}}))
                .ok();
        }
        let arrival = "apply strategy ReportDiff has reached 2 bindings".to_owned();
        wait_until(
            "the Event",
            || world.alice.events(&placement, "ApplyStrategySynced"),
            |said| said.contains(&arrival),
        );
    }
}
