//! Stored policies, runs and bindings that this version cannot understand.

use serde_json::{Value, json};

use super::{freeze, is_blocked, policy, wait_for_state};
use crate::admission::{assert_says, soon_denied};
use crate::release::annotation;
use crate::rolling::{rolled, rolling_world, settles};
use crate::staged::{approval, wait_for_bound, wait_for_event_saying};
use crate::support::{
    GROUP, Gate, Hub, SCOPES, World, driven, guarded, in_both_scopes, merged, name_of, text, wait_until,
};

const RULE: &str = "rollout-policy-unreadable";

/// Its window is far ahead, so only the fault can hold anything.
fn store_misspelt_zone(world: &World) -> Value {
    let spec = merged(&freeze(86_400, 90_000), json!({"freeze": {"timeZone": "Europe/Berln"}}));
    world.hub.break_glass().create(&policy(world, spec)).ok()
}

fn repair(world: &World, rules: &Value) {
    world.alice.patch(rules, json!({"spec": {"freeze": {"timeZone": "Europe/Berlin"}}})).ok();
}

#[test]
fn under_a_misspelt_policy_a_run_starts_no_cluster_and_takes_no_approval_until_the_repair() {
    in_both_scopes(|scope| {
        let world = World::staged(driven(), scope, "misspelt", &[("a", 2), ("b", 1)]);
        world.set_stages(&[
            world.stage("a", json!({})),
            world.stage("b", json!({"beforeStageTasks": approval()})),
        ]);
        world.tell("a-1", "hang");
        let run = world.start("one");
        wait_for_bound(&world, 0, &["a-1"]);

        let rules = store_misspelt_zone(&world);
        let says = ["spec.freeze.timeZone", "did you mean \"Europe/Berlin\"", "kubectl edit rolloutpolicy"];
        assert_says(&is_blocked(&world, &run, "PolicyUnreadable"), &says);
        world.tell("a-1", "succeed");
        let status = || world.cli(&["status", &world.name, "-o", "json"]).json();
        let shown = wait_until("a-1 to finish", status, |status| status["clusters"]["done"] == 1);
        assert_says(text(&shown["policyFault"]), &says);
        world.cli(&["stop", &world.name]).ok();
        world.reaches(&run, "Progressing", "UpdateRunStopped");
        world.cli(&["start", name_of(&run)]).fails_with(&[RULE, "no run starts"]);
        assert_eq!(world.on_snapshot(0), ["a-1"]);

        repair(&world, &rules);
        world.cli(&["start", name_of(&run)]).ok();
        let request = world.asks(&run, "before", "b");
        let lower_case = json!({"matchExpressions": [{"key": "stage", "operator": "in", "values": ["b"]}]});
        world
            .hub
            .break_glass()
            .patch(&rules, json!({"spec": {"approvals": [{"requiredBefore": lower_case}]}}))
            .ok();
        let refusal = world.approve(&world.hub.user("bob"), &request).denied(RULE, "status.conditions");
        assert_says(&refusal, &["spec.approvals[0].requiredBefore", "is not an operator"]);

        world.alice.delete(&rules).ok();
        world.approve(&world.alice, &request).ok();
        world.succeeds(&run);
    });
}

#[test]
fn in_guard_mode_the_leader_holds_a_run_under_it_and_resumes_it_after_the_repair() {
    in_both_scopes(|scope| {
        let world = World::staged(guarded(), scope, "misspelt", &[("a", 1)]);
        let run = world.start_first("one");
        let rules = store_misspelt_zone(&world);
        assert_says(
            text(annotation(&wait_for_state(&world, &run, "Stop"), "hold")),
            &["cannot be understood"],
        );
        repair(&world, &rules);
        assert_eq!(annotation(&wait_for_state(&world, &run, "Run"), "hold"), &Value::Null);
    });
}

#[test]
fn a_rolling_update_waits_for_the_repair() {
    in_both_scopes(|scope| {
        let world = rolling_world(rolled(), scope, "misspelt", 1, json!({}));
        let rules = store_misspelt_zone(&world);
        world.edit_app("2");
        wait_for_event_saying(&world, &world.placement(), "RolloutStalled", &["cannot be understood"]);
        assert_eq!(world.on_snapshot(0), ["a-1"]);
        repair(&world, &rules);
        settles(&world, 1, 1, "Available");
    });
}

/// Makes a CRD take any value and any field, as a later version's might. Returns the CRD as it was.
fn loosen(hub: &Hub, name: &str) -> Value {
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name}});
    let before = hub.admin.get(&crd);
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let open_up = |crd: &mut Value| {
        for version in crd["spec"]["versions"].as_array_mut().unwrap() {
            version["schema"]["openAPIV3Schema"] = anything.clone();
        }
    };
    hub.admin.update(&crd, "", open_up).ok();
    before
}

#[test]
fn what_a_later_version_stored_still_protects_counts_shows_and_stops() {
    let hub = Hub::borrowed();
    let mut crds = vec![loosen(&hub, "rolloutpolicies.fleetgate.dev")];
    for plural in [
        "clusterstagedupdateruns",
        "stagedupdateruns",
        "clusterresourcebindings",
        "resourcebindings",
        "clusterresourceplacements",
        "resourceplacements",
    ] {
        crds.push(loosen(&hub, &format!("{plural}.{GROUP}")));
    }
    let gate = Gate::start(&hub, &["--loops=staged"]);
    for scope in SCOPES {
        let world = World::staged(&hub, scope, "later", &[("a", 2)]);
        later_policies_protect(&world, &gate);
        a_later_binding_is_not_left_out(&world);
        later_runs_count(&world);
    }
    for crd in crds {
        hub.admin.update(&crd, "", |stored| stored["spec"] = crd["spec"].clone()).ok();
    }
}

fn later_policies_protect(world: &World, gate: &Gate) {
    let alarm = || gate.metric(&["fleetgate_policy_unreadable", &world.name]);
    for (spec, field) in [
        (json!({"fleetChanges": "Pause"}), "spec.fleetChanges"),
        (json!({"health": {"onFailure": "Hold"}}), "spec.health.onFailure"),
    ] {
        let rules = policy(world, spec);
        soon_denied("object-undecodable", field, || world.alice.dry_run().create(&rules));
        world.hub.break_glass().create(&rules).ok();
        let start = || world.alice.dry_run().create(&world.run("one", "Run"));
        assert_says(&soon_denied(RULE, "spec.state", start), &[field, "Upgrade fleetgate"]);
        wait_until("the metric", alarm, |&count| count == 1.0);
        world.alice.delete(&rules).ok();
        wait_until("the metric to go", alarm, |&count| count == 0.0);
    }
}

fn a_later_binding_is_not_left_out(world: &World) {
    let teleport = json!({"spec": {"applyStrategy": {"type": "Teleport"}}});
    world.hub.hub_agent().patch(&world.binding("a-2"), teleport).ok();
    world.succeeds(&world.start("one"));
    assert_eq!(world.on_snapshot(0), ["a-1", "a-2"]);
}

fn later_runs_count(world: &World) {
    world.tell("a-1", "hang");
    world.edit_app("2");
    let run = world.start("two");
    world.starts_cluster(&run, "a-1");
    let later =
        world.hub.hub_agent().patch_status(&run, json!({"appliedStrategy": {"type": "Teleport"}})).ok();
    let second = world.alice.create(&world.run("three", "Run"));
    assert_says(&second.denied("run-conflict", "spec.state"), &[name_of(&run)]);
    assert_says(
        &world.cli(&["status", &world.name]).ok(),
        &[name_of(&run), "cannot read the run", "Teleport"],
    );
    wait_for_event_saying(world, &run, "StepFailed", &["status.appliedStrategy.type"]);
    let retype = |name| {
        world
            .hub
            .break_glass()
            .patch(&world.placement(), json!({"spec": {"strategy": {"applyStrategy": {"type": name}}}}))
            .ok()
    };
    retype("Teleport");
    assert_says(&world.cli(&["status", &world.name]).ok(), &[name_of(&run)]);
    assert_says(&world.cli(&["stop", &world.name]).ok(), &["stopped and held"]);
    retype("ClientSideApply");
    let stopped = wait_for_state(world, &run, "Stop");
    assert_eq!(stopped["status"], later["status"]);
    world.cli(&["start", name_of(&run)]).fails_with(&["object-undecodable", "Teleport"]);

    world.hub.break_glass().patch(&run, json!({"spec": {"state": "Pause"}})).ok();
    soon_denied("run-conflict", "spec.state", || world.alice.dry_run().create(&world.run("three", "Run")));
    world.cli(&["stop", &world.name]).ok();
    wait_for_state(world, &run, "Stop");
    world.alice.delete(&run).ok();
    wait_until("the run to go", || world.alice.get(&run), Value::is_null);
}
