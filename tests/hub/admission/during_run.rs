//! Changes to placements, clusters and bindings while a run is under way.

use serde_json::{Value, json};

use super::{assert_says, soon_denied, soon_warned};
use crate::support::{Reply, SCOPES, Scope, World, guarded, merged, name_of, wait_until};

const APPLY_STRATEGY: &str = "spec.strategy.applyStrategy";

fn apply_type(apply_type: &str) -> Value {
    json!({"spec": {"strategy": {"applyStrategy": {"type": apply_type}}}})
}

#[test]
fn an_edit_that_would_abort_a_run_is_denied_while_it_is_active_and_warned_about_while_it_is_not() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "mid-run", &[("a", 2), ("b", 1)]);
        world.add_snapshot(0);
        let edit = |patch: &Value| world.alice.dry_run().patch(&world.placement(), patch.clone());
        let edits = [
            (APPLY_STRATEGY, apply_type("ReportDiff")),
            ("spec.policy", json!({"spec": {"policy": world.policy("b")}})),
        ];
        let run = world.alice.create(&world.run_of("one", "Run", "0")).ok();
        edits.iter().for_each(|(_, patch)| drop(edit(patch).clean()));

        world.hub.hub_agent().patch_status(&run, world.initial_status(&run)).ok();
        for (field, patch) in &edits {
            let message = soon_denied("placement-edit-during-run", field, || edit(patch));
            assert_says(
                &message,
                &[&format!("run {:?} (stage a, 0 of 2 clusters)", name_of(&run)), "fleetgate stop"],
            );
        }
        edit(&json!({"spec": {"revisionHistoryLimit": 3, "strategy": {"applyStrategy": null}, "policy": {"tolerations": []}}})).clean();
        assert_says(
            &soon_warned("placement-delete-during-run", "metadata.name", || {
                world.alice.dry_run().delete(&world.placement())
            }),
            &["3 clusters"],
        );

        world.set_state(&run, "Stop").ok();
        edits.iter().for_each(|(field, patch)| drop(edit(patch).warned("placement-edit-aborts-run", field)));
        world.mark(&run, "", "Succeeded");
        for (_, patch) in &edits {
            wait_until("the run to be seen as finished", || edit(patch), |reply| reply.warnings.is_empty())
                .clean();
        }
        world.alice.delete(&world.placement()).passes("placement-delete-during-run");
    }
}

#[test]
fn an_absent_policy_differs_from_the_default_one() {
    for scope in SCOPES {
        let world = World::with_clusters(guarded(), scope, "absent-policy", &[("a", 1)]);
        let bare = json!({"metadata": {"labels": {"sandbox.fleetgate.dev/simulate": "false"}}, "spec": {"policy": null, "strategy": {"applyStrategy": {}}}});
        let placement = merged(&world.placement(), bare);
        let run = world.run("one", "Run");
        for object in [&placement, &world.strategy(), &run] {
            world.hub.break_glass().create(object).ok();
        }
        world.hub.hub_agent().patch_status(&run, world.initial_status(&run)).ok();
        let explicit = json!({"spec": {"policy": {"placementType": "PickAll"}}});
        soon_denied("placement-edit-during-run", "spec.policy", || {
            world.alice.dry_run().patch(&placement, explicit.clone())
        });
        world.alice.patch(&placement, json!({"metadata": {"labels": {"a": "b"}}})).clean();
    }
}

#[test]
fn a_change_of_apply_strategy_on_a_rolling_placement_says_how_many_clusters_it_reaches() {
    for scope in SCOPES {
        let world = World::with_clusters(guarded(), scope, "reach", &[("a", 3)]);
        let placement =
            world.alice.create(&merged(&world.placement(), json!({"spec": {"strategy": null}}))).ok();
        world.wait_until_scheduled(3);
        let edit = |to| world.alice.dry_run().patch(&placement, apply_type(to));
        let reply = wait_until(
            "all bindings to be cached",
            || edit("ReportDiff"),
            |reply| reply.warnings.concat().contains("3 clusters at once"),
        );
        reply.warned("apply-strategy-reach", APPLY_STRATEGY);
        edit("ClientSideApply").clean();
    }
}

#[test]
fn joins_relabels_departures_and_evictions_that_abort_a_run_are_warned_about() {
    const RULE: &str = "cluster-change-aborts-run";
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "churn", &[("a", 2), ("b", 1)]);
        world.add_snapshot(0);
        let bystander = world.alice.create(&world.cluster("none-1")).ok();
        let run = world.initialized_run("one", "Run", "0");
        let alice = world.alice.dry_run();
        // Other tests' runs share the hub, so only warnings about this one count.
        let is_about_run = |warning: &String| warning.contains(name_of(&run));
        let is_quiet =
            |reply: Reply| assert!(reply.is_ok() && !reply.warnings.iter().any(is_about_run), "{reply:#?}");
        let warns = |field: &str, write: &dyn Fn() -> Reply| {
            wait_until(RULE, write, |reply| reply.warnings.iter().any(is_about_run)).warned(RULE, field);
        };
        let label =
            |cluster: &Value, labels: Value| alice.patch(cluster, json!({"metadata": {"labels": labels}}));

        warns("metadata.name", &|| alice.create(&world.cluster("a-3")));
        is_quiet(alice.create(&world.cluster("none-2")));
        is_quiet(alice.create(&merged(
            &world.cluster("a-3"),
            json!({"spec": {"taints": [{"key": "new", "effect": "NoSchedule"}]}}),
        )));
        warns("metadata.labels", &|| label(&world.cluster("a-2"), json!({"stage": "b"})));
        warns("metadata.labels", &|| label(&bystander, json!({"stage": "b"})));
        is_quiet(label(&world.cluster("a-2"), json!({"owner": "x"})));
        warns("metadata.name", &|| alice.delete(&world.cluster("b-1")));
        is_quiet(alice.delete(&bystander));

        soon_warned("eviction-aborts-run", "spec.targetCluster", || alice.delete(&world.binding("a-1")));
        if scope == Scope::Cluster {
            let evict = |short| {
                alice.create(&world.object(
                    "ResourcePlacementEviction",
                    &world.name,
                    json!({"placementName": world.name, "clusterName": world.named(short)}),
                ))
            };
            soon_denied("eviction-aborts-run", "spec.clusterName", || evict("a-1"));
            evict("none-1").warned("eviction-invalid", "spec.clusterName");
        }
        world.set_state(&run, "Stop").ok();
        wait_until(
            "the stop to be seen",
            || alice.delete(&world.binding("a-1")),
            |reply| reply.warnings.is_empty(),
        )
        .clean();
    }
}
