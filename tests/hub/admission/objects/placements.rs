//! New and changed placements.

use serde_json::{Value, json};

use super::{denies, spec, warns};
use crate::admission::assert_says;
use crate::support::{SCOPES, Scope, World, merged, on_generated_crds};

/// Replaces the fixture's affinity too.
fn policy(mut policy: Value) -> Value {
    policy["affinity"] = Value::Null;
    spec(json!({"policy": policy}))
}

#[test]
fn new_placements() {
    for scope in SCOPES {
        let world = World::empty(on_generated_crds(), scope, "new-placements");
        let create = |patch| world.alice.dry_run().create(&merged(&world.placement(), patch));
        let named = |length| create(json!({"metadata": {"name": "a".repeat(length)}}));
        denies("name-too-long", "metadata.name", named, [64, 63]);

        // Mutation fills in both blocks, and must not hide one that the user wrote.
        let strategy = |strategy| create(spec(json!({"strategy": strategy})));
        let limited = |rollout| strategy(json!({"type": rollout, "rollingUpdate": {}}));
        denies(
            "rolling-update-unused",
            "spec.strategy.rollingUpdate",
            limited,
            ["External", "RollingUpdate"],
        );
        let configured =
            |apply| strategy(json!({"applyStrategy": {"type": apply, "serverSideApplyConfig": {}}}));
        let field = "spec.strategy.applyStrategy.serverSideApplyConfig";
        denies("server-side-config", field, configured, ["ClientSideApply", "ServerSideApply"]);

        // The CRD takes any number or text here.
        let rolling = |limits| strategy(json!({"type": "RollingUpdate", "rollingUpdate": limits}));
        let surge = |limit| rolling(json!({"maxSurge": limit}));
        for limits in [[json!("2"), json!(2)], [json!(1_i64 << 31), json!(i32::MAX)]] {
            denies("rolling-update-limit", "spec.strategy.rollingUpdate.maxSurge", surge, limits);
        }
        let unavailable = |limit| rolling(json!({"maxUnavailable": limit, "maxSurge": 0}));
        let field = "spec.strategy.rollingUpdate.maxUnavailable";
        warns("rolling-update-stalls", field, unavailable, ["0%", "1%"]);
    }
}

#[test]
fn changed_placements() {
    for scope in SCOPES {
        let world = World::empty(on_generated_crds(), scope, "changed-placements");
        let tolerations = |keys: &[&str]| {
            let list: Vec<_> = keys.iter().map(|key| json!({"key": key})).collect();
            spec(json!({"policy": {"tolerations": list}}))
        };
        let placement = merged(&world.placement(), tolerations(&["a"]));
        world.alice.create(&placement).ok();
        let edit = |patch| world.alice.dry_run().patch(&placement, patch);

        // Each of these compares a stored default with what the write leaves out or spells out.
        let tolerate = |keys: &[&str]| edit(tolerations(keys));
        denies("toleration-removed", "spec.policy.tolerations", tolerate, [&["b"], &["b", "a"]]);
        let strategy = |strategy| edit(spec(json!({"strategy": strategy})));
        let removals = [Value::Null, json!({"applyStrategy": null})];
        denies("rollout-type-change", "spec.strategy.type", strategy, removals);
        let policy = |policy| edit(spec(json!({"policy": policy})));
        let types =
            [json!({"placementType": "PickN", "numberOfClusters": 1}), json!({"placementType": "PickAll"})];
        denies("policy-type-change", "spec.policy.placementType", policy, types);
        if scope == Scope::Cluster {
            let reporting = |scope| edit(spec(json!({"statusReportingScope": scope})));
            let scopes = ["NamespaceAccessible", "ClusterScopeOnly"];
            denies("reporting-scope", "spec.statusReportingScope", reporting, scopes);
        }
    }
}

#[test]
fn a_stored_fault_is_a_warning_until_a_write_adds_another() {
    for scope in SCOPES {
        let world = World::empty(on_generated_crds(), scope, "stored-fault");
        let names = |names: &[&str]| policy(json!({"placementType": "PickFixed", "clusterNames": names}));
        let placement = merged(&world.placement(), names(&["Bad"]));
        world.hub.break_glass().create(&placement).ok();
        let edit = |patch| world.alice.dry_run().patch(&placement, patch);
        edit(json!({"metadata": {"labels": {"a": "b"}}}))
            .warned("cluster-name", "spec.policy.clusterNames[0]");
        edit(names(&["new", "Bad"])).warned("cluster-name", "spec.policy.clusterNames[1]");
        edit(names(&["Bad", "Bad"])).denied("cluster-name", "spec.policy.clusterNames[1]");
        edit(names(&["Worse"])).denied("cluster-name", "spec.policy.clusterNames[0]");
        edit(names(&["good"])).passes("cluster-name");
    }
}

#[test]
fn defaults_that_were_filled_in_do_not_block_a_change_of_type() {
    for scope in SCOPES {
        let world = World::empty(on_generated_crds(), scope, "outgrown");
        let apply = |strategy: Value| {
            let manifest = merged(&world.placement(), spec(json!({"strategy": strategy})));
            let (applied, said) = world.hub.kubectl(&["apply", "-f", "-"], &manifest);
            assert!(applied, "{said}");
            (world.hub.admin.get(&manifest)["spec"]["strategy"].take(), said)
        };
        let (stored, said) =
            apply(json!({"type": "RollingUpdate", "applyStrategy": {"type": "ServerSideApply"}}));
        assert_eq!(
            (&stored["rollingUpdate"]["maxSurge"], &stored["applyStrategy"]["serverSideApplyConfig"]),
            (&json!("25%"), &json!({"force": false}))
        );
        assert!(!said.contains("placement-external-one-way"), "{said}");
        let (stored, said) = apply(json!({"type": "External", "applyStrategy": {"type": "ReportDiff"}}));
        assert_eq!(
            (stored.get("rollingUpdate"), stored["applyStrategy"].get("serverSideApplyConfig")),
            (None, None)
        );
        assert_says(&said, &["Warning: spec.strategy.type: ", "[placement-external-one-way]"]);
    }
}

#[test]
fn a_placement_stored_without_a_policy_is_not_given_one_and_stays_pick_all() {
    for scope in SCOPES {
        let world = World::empty(on_generated_crds(), scope, "no-policy");
        let labels = json!({"sandbox.fleetgate.dev/simulate": "false"});
        let unscheduled = json!({"metadata": {"labels": labels}, "spec": {"policy": null}});
        let placement = merged(&world.placement(), unscheduled);
        world.hub.break_glass().create(&placement).ok();
        let stored = world.alice.patch(&placement, json!({"metadata": {"labels": {"a": "b"}}})).clean();
        assert_eq!(
            (stored["spec"].get("policy"), &stored["spec"]["strategy"]["applyStrategy"]["type"]),
            (None, &json!("ClientSideApply"))
        );
        world
            .alice
            .patch(&placement, policy(json!({"placementType": "PickN", "numberOfClusters": 1})))
            .denied("policy-type-change", "spec.policy.placementType");
    }
}
