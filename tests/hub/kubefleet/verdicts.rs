//! fleetgate's verdicts on runs, against what KubeFleet's run controller then does with them.

use serde_json::{Value, json};

use super::{guard_mode, in_both_scopes, real_world};
use crate::admission::soon_denied;
use crate::staged::message;
use crate::support::{Client, World, eventually, merged, name_of, reason, wait_until};

const PLACEMENT: &str = "spec.placementName";
const STRATEGY: &str = "spec.stagedRolloutStrategyName";
const INDEX: &str = "spec.resourceSnapshotIndex";

struct Trial<'w> {
    world: &'w World<'w>,
    runs: std::cell::Cell<usize>,
}

impl Trial<'_> {
    /// Strategies are stored one for each run, so that the controller cannot see an earlier version.
    fn run(&self, spec: &Value, stages: &[Value]) -> Value {
        let world = self.world;
        let suffix = self.runs.replace(self.runs.get() + 1).to_string();
        let strategy = world.object("StagedUpdateStrategy", &world.named(&suffix), json!({"stages": stages}));
        world.hub.break_glass().create(&strategy).ok();
        let own_strategy = merged(
            &world.run(&suffix, "Initialize"),
            json!({"spec": {"stagedRolloutStrategyName": name_of(&strategy)}}),
        );
        merged(&own_strategy, json!({"spec": spec}))
    }

    /// KubeFleet fails a run for good if its cache still lacks the strategy, so such a run is made again.
    #[track_caller]
    fn submit(&self, client: &Client, run: &Value) -> Value {
        let world = self.world;
        let has_own_strategy = run["spec"]["stagedRolloutStrategyName"] == name_of(run);
        eventually("the hub agent to know the strategy", || {
            let stored = client.create_patiently(run).ok();
            let has_verdict = |status: &Value| !reason(status, "Initialized").is_empty();
            let status = wait_until("its verdict", || client.get(run)["status"].take(), has_verdict);
            if !has_own_strategy || !message(&status, "Initialized").contains("updateStrategy not found") {
                return Ok(stored);
            }
            world.alice.delete(run).ok();
            wait_until("the run to go", || world.alice.get(run), Value::is_null);
            Err(status)
        })
    }

    #[track_caller]
    fn doomed(&self, rule: &str, field: &str, spec: Value, stages: &[Value]) {
        let world = self.world;
        let run = self.run(&spec, stages);
        world.alice.create(&run).denied(rule, field);
        self.submit(&world.hub.break_glass(), &run);
        world.reaches(&run, "Initialized", "UpdateRunInitializedFailed");
    }

    #[track_caller]
    fn sound(&self, spec: Value, stages: &[Value]) -> Value {
        let run = self.submit(&self.world.alice, &self.run(&spec, stages));
        self.world.reaches(&run, "Initialized", "UpdateRunInitializedSuccessfully");
        run
    }
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn each_run_denied_as_doomed_fails_on_kubefleet_and_each_admitted_one_initializes() {
    in_both_scopes(|scope| {
        let world = real_world(guard_mode(), scope, "doomed", &[("a", 2), ("b", 1)]);
        let trial = Trial { world: &world, runs: 0.into() };
        let a = |extra| world.stage("a", extra);
        let b = world.stage("b", json!({}));
        let all = json!({"name": "all", "labelSelector": {}});
        let none = || json!({});
        let fits = [a(none()), b.clone()];
        let other_placement = |suffix: &str, spec: Value| {
            // KubeFleet would not schedule a placement whose selectors are bad from the start.
            let scheduled = if spec.get("resourceSelectors").is_some() { json!({}) } else { spec.clone() };
            let placement = merged(
                &world.placement(),
                json!({"metadata": {"name": world.named(suffix)}, "spec": scheduled}),
            );
            world.hub.break_glass().create(&placement).ok();
            let snapshot =
                world.object("SchedulingPolicySnapshot", &world.named(&format!("{suffix}-0")), none());
            wait_until(
                "the scheduler",
                || world.alice.get(&snapshot),
                |snapshot| snapshot["status"]["conditions"].is_array(),
            );
            if let Some(selectors) = spec.get("resourceSelectors") {
                world
                    .hub
                    .break_glass()
                    .patch(&placement, json!({"spec": {"resourceSelectors": selectors}}))
                    .ok();
            }
            json!({"placementName": world.named(suffix)})
        };
        let after = |tasks: Value| [a(json!({"afterStageTasks": tasks})), b.clone()];
        let own_selector = world.placement()["spec"]["resourceSelectors"][0].take();

        trial.doomed("run-placement-missing", PLACEMENT, json!({"placementName": "absent"}), &fits);
        trial.doomed("run-strategy-missing", STRATEGY, json!({"stagedRolloutStrategyName": "absent"}), &fits);
        trial.doomed(
            "run-placement-type",
            PLACEMENT,
            other_placement("rolling", json!({"strategy": null})),
            &fits,
        );
        trial.doomed(
            "run-not-scheduled",
            PLACEMENT,
            other_placement("short", json!({"policy": {"placementType": "PickN", "numberOfClusters": 9}})),
            &fits,
        );
        trial.doomed(
            "run-not-scheduled",
            PLACEMENT,
            other_placement("zero", json!({"policy": {"placementType": "PickN", "numberOfClusters": 0}})),
            &fits,
        );
        trial.doomed(
            "run-selection",
            PLACEMENT,
            other_placement(
                "gizmo",
                json!({"resourceSelectors": [{"group": "", "version": "v1", "kind": "Gizmo"}]}),
            ),
            &fits,
        );
        trial.doomed(
            "run-selection",
            PLACEMENT,
            other_placement("twice", json!({"resourceSelectors": [own_selector, own_selector]})),
            &fits,
        );
        trial.doomed("run-stage-overlap", STRATEGY, none(), &[a(none()), all.clone()]);
        trial.doomed("run-cluster-unstaged", STRATEGY, none(), &[a(none())]);
        trial.doomed("run-cluster-unstaged", STRATEGY, none(), &[json!({"name": "unselected"})]);
        trial.doomed(
            "run-sorting-label",
            STRATEGY,
            none(),
            &[a(json!({"sortingLabelKey": "stage"})), b.clone()],
        );
        trial.doomed(
            "run-strategy-invalid",
            STRATEGY,
            none(),
            &after(json!([{"type": "Approval"}, {"type": "Approval"}])),
        );
        trial.doomed(
            "run-strategy-invalid",
            STRATEGY,
            none(),
            &after(json!([{"type": "TimedWait", "waitTime": "0s"}])),
        );
        trial.doomed(
            "run-strategy-invalid",
            STRATEGY,
            none(),
            &[a(json!({"labelSelector": {"matchLabels": {"a b": "c"}}})), all.clone()],
        );
        trial.doomed("run-snapshot-missing", INDEX, json!({"resourceSnapshotIndex": "7"}), &fits);

        let planned = trial.sound(none(), &fits);
        trial.doomed("run-index", INDEX, json!({"resourceSnapshotIndex": "00"}), &fits);
        trial.sound(json!({"resourceSnapshotIndex": "0"}), &[all]);
        trial.sound(
            none(),
            &[
                a(json!({"sortingLabelKey": "order", "maxConcurrency": "1%"})),
                world.stage("none", none()),
                b.clone(),
            ],
        );
        trial.sound(none(), &after(json!([{"type": "Approval"}, {"type": "TimedWait", "waitTime": "1.5s"}])));
        trial.sound(none(), &[a(none()), merged(&b, json!({"name": "a"}))]);

        world.alice.patch(&world.cluster("a-2"), json!({"metadata": {"labels": {"stage": "b"}}})).ok();
        let start = json!({"spec": {"state": "Run"}});
        soon_denied("run-plan-outdated", "spec.state", || {
            world.alice.dry_run().patch(&planned, start.clone())
        });
        world.hub.break_glass().patch(&planned, start).ok();
        world.reaches(&planned, "Succeeded", "UpdateRunFailed");
    });
}
