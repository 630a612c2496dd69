//! A stop, a freeze and an approval hold against writes that go round runs.

use serde_json::{Value, json};

use super::{STAGES, from_stdin, released_world};
use crate::admission::{assert_says, soon_denied};
use crate::content::{rule, store_with_snapshot, tuning};
use crate::policy::{freeze, policy};
use crate::release::{annotated, annotation, linked, wait_until_held};
use crate::rolling::{holds, rolled, rolling_world, settles};
use crate::staged::{approval, wait_for_event};
use crate::support::{Scope, World, driven, guarded, in_both_scopes, merged, name_of, wait_until};

#[test]
fn kubectl_replace_does_not_restart_a_superseded_run_and_removing_only_the_hold_lifts_it() {
    in_both_scopes(|scope| {
        let world = World::staged(driven(), scope, "replaced", &STAGES);
        world.tell("a-1", "hang");
        world.edit_app("bad");
        let bad = world.start("bad");
        world.starts_cluster(&bad, "a-1");
        world.edit_app("fixed");
        let fix = world.alice.create(&linked(&world.run("fix", "Run"), "supersedes", &bad)).ok();
        wait_until_held(&world, &bad);
        world.tell("a-1", "succeed");
        world.succeeds(&fix);

        let before = world.alice.get(&bad);
        for state in ["Stop", "Run"] {
            let (is_ok, said) = world.hub.kubectl(&from_stdin(&["replace"]), &world.run("bad", state));
            assert!(is_ok && said.contains("[run-held]") == (state == "Run"), "{said}");
            let after = world.alice.get(&bad);
            assert_eq!(after["spec"]["state"], "Stop");
            assert_eq!(after["metadata"]["annotations"], before["metadata"]["annotations"]);
        }
        assert_eq!(world.on_snapshot(1).len(), 3);

        let lifted =
            world.alice.patch(&bad, json!({"metadata": {"annotations": {"fleetgate.dev/hold": null}}})).ok();
        assert_eq!(annotation(&lifted, "hold"), &Value::Null);
    });
}

#[test]
fn a_backups_label_lets_no_bound_binding_in() {
    in_both_scopes(|scope| {
        let world = released_world(guarded(), scope, "labelled");
        let restored = merged(
            &world.new_binding("b-3"),
            json!({"metadata": {"labels": {"velero.io/restore-name": "x"}}}),
        );
        let said =
            world.alice.create(&merged(&restored, world.binding_to(0))).denied("binding-state", "spec.state");
        assert_says(&said, &["--restoring"]);
        world.alice.dry_run().create(&restored).clean();
    });
}

#[test]
fn a_frozen_rolling_placement_does_not_begin_to_apply_and_is_evicted_only_with_a_reason() {
    in_both_scopes(|scope| {
        let world = rolling_world(rolled(), scope, "reporting", 2, json!({"maxUnavailable": "100%"}));
        let with_type = |name: &str| json!({"spec": {"strategy": {"applyStrategy": {"type": name}}}});
        world.alice.patch(&world.placement(), with_type("ReportDiff")).ok();
        settles(&world, 2, 0, "DiffReported");
        let frozen = world.alice.create(&policy(&world, freeze(-60, 3600))).ok();
        let apply = || world.alice.dry_run().patch(&world.placement(), with_type("ClientSideApply"));
        soon_denied("apply-strategy-under-policy", "spec.strategy.applyStrategy", apply);
        world.alice.delete(&world.binding("a-1")).denied("eviction-under-policy", "spec.targetCluster");
        if scope == Scope::Cluster {
            let spec = json!({"placementName": world.name, "clusterName": world.named("a-1")});
            let eviction = world.object("ResourcePlacementEviction", &world.name, spec);
            world.alice.create(&eviction).denied("eviction-under-policy", "spec.clusterName");
            world.alice.dry_run().create(&annotated(&eviction, "confirm-removal", "drain")).clean();

            let set_taints = |taints: Value| {
                world.alice.patch(&world.cluster("a-1"), json!({"spec": {"taints": taints}})).ok()
            };
            let cordon = json!([{"key": "cordon-key", "value": "cordon-value", "effect": "NoSchedule"}]);
            let evict = || world.alice.dry_run().create(&eviction);
            world
                .alice
                .patch(&world.cluster("a-1"), annotated(&json!({}), "confirm-removal", "new disks"))
                .ok();
            set_taints(cordon.clone());
            evict().clean();
            set_taints(Value::Null);
            set_taints(cordon);
            soon_denied("eviction-under-policy", "spec.clusterName", evict);
        }
        world.alice.delete(&frozen).ok();
        apply().warned("apply-strategy-reach", "spec.strategy.applyStrategy");
    });
}

#[test]
fn an_approved_run_ships_with_the_labels_that_it_was_approved_with() {
    in_both_scopes(|scope| {
        let world = World::staged(driven(), scope, "relabel", &STAGES);
        world.set_stages(&[
            world.stage("a", json!({})),
            world.stage("b", json!({"beforeStageTasks": approval()})),
        ]);
        world.edit_app("1");
        let by_label = rule("b", "add", "/data/order", json!("${MEMBER-CLUSTER-LABEL-KEY-order}"));
        store_with_snapshot(&world, &tuning(&world, &[by_label]));
        world.tell("b-1", "hang");
        let run = world.start("one");
        let request = world.asks(&run, "before", "b");
        let relabel = |key: &str| {
            world.alice.dry_run().patch(&world.cluster("b-2"), json!({"metadata": {"labels": {key: "9"}}}))
        };
        relabel("order").ok();

        world.approve(&world.alice, &request).ok();
        let said = soon_denied("cluster-changes-approved-run", "metadata.labels", || relabel("order"));
        assert_says(&said, &[name_of(&run), "/tune"]);
        relabel("team").ok();
        world.tell("b-1", "succeed");
        world.succeeds(&run);
        relabel("order").ok();
    });
}

#[test]
fn a_run_whose_status_cannot_be_written_moves_no_further_and_says_why() {
    in_both_scopes(|scope| {
        let world = World::staged(driven(), scope, "unwritable", &[("a", 4)]);
        world.edit_app("1");
        world.tell("a-1", "hang");
        world.tell("a-2", "hang");
        let run = world.start("one");
        world.starts_cluster(&run, "a-1");

        let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": world.name}, "spec": spec});
        let resources = ["clusterstagedupdateruns/status", "stagedupdateruns/status"];
        let writes = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": resources, "resourceNames": [name_of(&run)]});
        let refusing = json!({"matchConstraints": {"resourceRules": [writes]}, "validations": [{"expression": "false", "message": "no room"}]});
        let obstacle = [
            object("ValidatingAdmissionPolicy", refusing),
            object(
                "ValidatingAdmissionPolicyBinding",
                json!({"policyName": world.name, "validationActions": ["Deny"]}),
            ),
        ];
        for it in &obstacle {
            world.hub.admin.create(it).ok();
        }
        let probe = || world.hub.break_glass().dry_run().patch_status(&run, json!({}));
        wait_until("the API server to refuse", || probe().is_ok(), |passes| !passes);

        world.tell("a-1", "succeed");
        let status = || world.cli(&["status", &world.name, "-o", "json"]).json();
        let says_why = |status: &Value| status["message"].as_str().is_some_and(|it| it.contains("no room"));
        assert_eq!(wait_until("the cause", status, says_why)["phase"], "Stuck");
        world.tell("a-2", "succeed");
        wait_until("a free slot", || world.binding("a-2"), |binding| holds(binding, "Available"));
        wait_for_event(&world, &run, "StepFailed");
        let retries = || driven().metric(&["fleetgate_loop_steps_total", "retried"]);
        let before = retries();
        wait_until("further steps", retries, |&count| count >= before + 3.0);
        assert_eq!(world.on_snapshot(0), ["a-1", "a-2"]);

        for it in &obstacle {
            world.hub.admin.delete(it).ok();
        }
        world.succeeds(&run);
        assert_eq!(annotation(&world.alice.get(&run), "status-error"), &Value::Null);
    });
}
