//! From a stored run to a frozen plan.

use serde_json::{Value, json};

use super::{message, wait_for_event};
use crate::admission::assert_says;
use crate::support::{SCOPES, Scope, World, driven, items, merged, reason, wait_until};

#[test]
fn a_run_applied_before_its_placement_and_strategy_waits_and_says_for_what() {
    for scope in SCOPES {
        let world = World::with_clusters(driven(), scope, "first", &[("a", 1)]);
        let run = world.run("one", "Run");
        world.alice.create(&run).warned("run-placement-missing", "spec.placementName");
        let waits_for = |cause: &str| {
            let status = wait_until(
                cause,
                || world.alice.get(&run)["status"].take(),
                |status| message(status, "Initialized").contains(cause),
            );
            assert_eq!(
                (reason(&status, "Initialized"), reason(&status, "Progressing")),
                ("UpdateRunInitializing", "UpdateRunWaiting")
            );
        };
        waits_for("placement");
        world
            .alice
            .create(&merged(
                &world.placement(),
                json!({"spec": {"policy": {"placementType": "PickN", "numberOfClusters": 2}}}),
            ))
            .ok();
        waits_for("found 1 of 2 clusters");
        world.alice.create(&world.cluster("a-2")).ok();
        world.wait_until_scheduled(2);
        waits_for("strategy");
        world.alice.create(&world.strategy()).ok();
        world.succeeds(&run);
        assert_eq!(world.on_snapshot(0), ["a-1", "a-2"]);
    }
}

#[test]
fn a_doomed_run_stored_behind_the_webhooks_back_fails_with_the_cause() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "doomed", &[("a", 1), ("b", 1)]);
        let fails = |run: Value, cause: &str| {
            world.hub.break_glass().create(&run).ok();
            let status = world.reaches(&run, "Initialized", "UpdateRunInitializedFailed");
            assert_eq!(items(&status["conditions"]).len(), 1);
            assert_says(message(&status, "Initialized"), &[cause]);
            assert_says(&wait_for_event(&world, &run, "UpdateRunInitializedFailed"), &[cause]);
        };
        fails(world.run_of("index", "Run", "01"), "no resource snapshot");
        world.edit_app("1");
        let twice = [(); 2].map(|()| world.placement()["spec"]["resourceSelectors"][0].take());
        world.hub.break_glass().patch(&world.placement(), json!({"spec": {"resourceSelectors": twice}})).ok();
        fails(world.run("twice", "Run"), "is selected twice");
        world.set_stages(&[world.stage("a", json!({}))]);
        fails(world.run("unstaged", "Run"), "no stage matches");
        assert!(world.bindings().iter().all(|binding| binding["spec"]["state"] == "Scheduled"));
    }
}

#[test]
fn a_run_in_initialize_freezes_its_strategy_and_overrides_and_moves_nothing() {
    for scope in SCOPES {
        let world = World::staged(driven(), scope, "freeze", &[("a", 1), ("b", 1)]);
        world.edit_app("1");
        let store = |scope: Scope, name: &str, placement: Value, selector: &Value, terms: Value| {
            let rules =
                json!([{"clusterSelector": {"clusterSelectorTerms": terms}, "overrideType": "Delete"}]);
            let selectors =
                if scope == Scope::Cluster { "clusterResourceSelectors" } else { "resourceSelectors" };
            world.add_override(
                scope,
                &world.named(name),
                json!({"placement": placement, selectors: [selector], "policy": {"overrideRules": rules}}),
            )
        };
        let settings = json!({"group": "", "version": "v1", "kind": "ConfigMap", "name": "settings"});
        let namespace = json!({"group": "", "version": "v1", "kind": "Namespace", "name": world.name});
        let named_in = |wanted| json!({"name": world.name, "scope": if wanted == Scope::Cluster { "Cluster" } else { "Namespaced" }});
        let other_scope = SCOPES.into_iter().find(|other| *other != scope).unwrap();
        let only_b = json!([{"labelSelector": {"matchLabels": {"stage": "b"}}}]);
        store(Scope::Namespaced, "mine", named_in(scope), &settings, only_b);
        store(Scope::Namespaced, "namesake", named_in(other_scope), &settings, json!([]));
        store(
            Scope::Namespaced,
            "elsewhere",
            Value::Null,
            &merged(&settings, json!({"name": "other"})),
            json!([]),
        );
        let [live, everywhere] = store(Scope::Cluster, "all", Value::Null, &namespace, json!([]));

        // The first run makes the snapshot, and the second reads it.
        let runs = [world.run("one", "Initialize"), world.run_of("two", "Initialize", "0")];
        for run in &runs {
            world.alice.create(run).ok();
            let status = world.reaches(run, "Initialized", "UpdateRunInitializedSuccessfully");
            let cluster =
                |at: usize| merged(&status["stagesStatus"][at]["clusters"][0], json!({"clusterName": null}));
            let all = json!({"clusterResourceOverrideSnapshots": [world.named("all-0")]});
            let mine = json!({"resourceOverrideSnapshots": [{"name": world.named("mine-0"), "namespace": world.name}]});
            assert_eq!([cluster(0), cluster(1)], [all.clone(), merged(&all, mine)]);
        }
        assert_eq!(world.on_snapshot(0), Vec::<String>::new());

        world.alice.delete(&world.strategy()).ok();
        world.hub.admin.delete(&live).ok();
        world.lose(&everywhere);
        world.set_state(&runs[0], "Run").warned("content-unchecked", "spec.placementName");
        world.succeeds(&runs[0]);
        assert_eq!(
            world.binding("b-1")["spec"]["clusterResourceOverrideSnapshots"],
            json!([world.named("all-0")])
        );

        world.alice.create(&world.strategy()).ok();
        world.succeeds(&world.start("three"));
        let spec = world.binding("b-1")["spec"].take();
        assert_eq!(
            (spec.get("clusterResourceOverrideSnapshots"), items(&spec["resourceOverrideSnapshots"]).len()),
            (None, 1)
        );
    }
}

/// Their live reads are shared, and each must get its own part of them.
#[test]
fn runs_that_start_together_each_plan_their_own_clusters() {
    let scopes = [
        Scope::Cluster,
        Scope::Cluster,
        Scope::Cluster,
        Scope::Cluster,
        Scope::Namespaced,
        Scope::Namespaced,
    ];
    let worlds: Vec<_> = scopes
        .into_iter()
        .enumerate()
        .map(|(number, scope)| World::staged(driven(), scope, &format!("together{number}"), &[("a", 1)]))
        .collect();
    std::thread::scope(|threads| {
        for world in &worlds {
            threads.spawn(move || {
                let status = world.succeeds(&world.start("one"));
                let planned =
                    items(&status["stagesStatus"][0]["clusters"]).iter().map(|it| &it["clusterName"]);
                assert_eq!(planned.into_iter().collect::<Vec<_>>(), [&json!(world.named("a-1"))]);
                assert_eq!(world.on_snapshot(0), ["a-1"]);
            });
        }
    });
}
