//! New and changed placements.

use serde_json::{Value, json};

use super::policies::{pick_n, policy, policy_cases};
use super::selectors::{kind, selector_cases, selectors};
use super::{Case, Deny, Warn, case, name, spec};
use crate::admission::assert_says;
use crate::support::{Reply, SCOPES, Scope, World, merged, on_generated_crds, wait_until};

fn strategy(strategy: Value) -> Value {
    spec(json!({"strategy": strategy}))
}

fn rolling(limits: Value) -> Value {
    strategy(json!({"type": "RollingUpdate", "rollingUpdate": limits}))
}

fn rollout_cases() -> Vec<Case> {
    let surge = "spec.strategy.rollingUpdate.maxSurge";
    let server_side =
        |apply| strategy(json!({"applyStrategy": {"type": apply, "serverSideApplyConfig": {}}}));
    vec![
        case("name-too-long", Deny, "metadata.name", |length| name("a".repeat(length)), 64, 63),
        case("name-has-dot", Deny, "metadata.name", |at| name(format!("{}.b", "a".repeat(at))), 25, 26),
        case(
            "revision-history",
            Deny,
            "spec.revisionHistoryLimit",
            |limit| spec(json!({"revisionHistoryLimit": limit})),
            1001,
            1000,
        ),
        case(
            "report-back",
            Deny,
            "spec.strategy.reportBackStrategy.destination",
            |t| strategy(json!({"reportBackStrategy": {"type": t}})),
            "Mirror",
            "Disabled",
        ),
        case(
            "rolling-update-limit",
            Deny,
            surge,
            |limit| rolling(json!({"maxSurge": limit})),
            json!("2"),
            json!(2),
        ),
        case(
            "rolling-update-limit",
            Deny,
            surge,
            |limit| rolling(json!({"maxSurge": limit})),
            1_i64 << 31,
            (1 << 31) - 1,
        ),
        case(
            "rolling-update-stalls",
            Warn,
            "spec.strategy.rollingUpdate.maxUnavailable",
            |u| rolling(json!({"maxUnavailable": u, "maxSurge": 0})),
            "0%",
            "1%",
        ),
        case(
            "rolling-update-unused",
            Deny,
            "spec.strategy.rollingUpdate",
            |t| strategy(json!({"type": t, "rollingUpdate": {}})),
            "External",
            "RollingUpdate",
        ),
        case(
            "server-side-config",
            Deny,
            "spec.strategy.applyStrategy.serverSideApplyConfig",
            server_side,
            "ClientSideApply",
            "ServerSideApply",
        ),
    ]
}

#[test]
fn new_placements() {
    for scope in SCOPES {
        let world = World::empty(on_generated_crds(), scope, "new-placements");
        for case in [selector_cases(scope), policy_cases(), rollout_cases()].iter().flatten() {
            case.check(|patch| world.alice.dry_run().create(&merged(&world.placement(), patch.clone())));
        }
    }
}

#[test]
fn changed_placements() {
    for scope in SCOPES {
        let world = World::empty(on_generated_crds(), scope, "changed-placements");
        let tolerations = |keys: &[&str]| {
            spec(
                json!({"policy": {"tolerations": Vec::from_iter(keys.iter().map(|key| json!({"key": key})))}}),
            )
        };
        let placement = merged(&world.placement(), tolerations(&["a"]));
        world.alice.create(&placement).clean();
        let counted = |placement_type| {
            spec(
                json!({"policy": {"placementType": placement_type, "numberOfClusters": (placement_type == "PickN").then_some(1)}}),
            )
        };
        let mut cases = vec![
            case("policy-type-change", Deny, "spec.policy.placementType", counted, "PickN", "PickAll"),
            case("toleration-removed", Deny, "spec.policy.tolerations", tolerations, &["b"], &["b", "a"]),
            case(
                "rollout-type-change",
                Deny,
                "spec.strategy.type",
                strategy,
                Value::Null,
                json!({"applyStrategy": null}),
            ),
        ];
        if scope == Scope::Cluster {
            let reporting = |scope| spec(json!({"statusReportingScope": scope}));
            cases.push(case(
                "reporting-scope",
                Deny,
                "spec.statusReportingScope",
                reporting,
                "NamespaceAccessible",
                "ClusterScopeOnly",
            ));
        }
        cases
            .iter()
            .for_each(|case| case.check(|patch| world.alice.dry_run().patch(&placement, patch.clone())));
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
        edit(names(&["good"])).clean();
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
        let unscheduled = json!({"metadata": {"labels": {"sandbox.fleetgate.dev/simulate": "false"}}, "spec": {"policy": null}});
        let placement = merged(&world.placement(), unscheduled);
        world.hub.break_glass().create(&placement).ok();
        let stored = world.alice.patch(&placement, json!({"metadata": {"labels": {"a": "b"}}})).clean();
        assert_eq!(
            (stored["spec"].get("policy"), &stored["spec"]["strategy"]["applyStrategy"]["type"]),
            (None, &json!("ClientSideApply"))
        );
        world
            .alice
            .patch(&placement, pick_n(json!({})))
            .denied("policy-type-change", "spec.policy.placementType");
    }
}

#[test]
fn discovery_finds_a_crd_installed_a_moment_ago_and_does_not_guess_about_a_group_that_is_down() {
    let world = World::empty(on_generated_crds(), Scope::Namespaced, "discovery");
    let select = |group, name| {
        world.alice.dry_run().create(&merged(&world.placement(), selectors(json!([kind(group, "v1", name)]))))
    };
    let at = "spec.resourceSelectors[0]";
    assert_says(
        &select("", "deployment").denied("selector-unknown-kind", at),
        &[r#"Did you mean group "apps", version "v1", kind "Deployment"?"#],
    );
    select("new.example.com", "Widget").denied("selector-unknown-kind", at);

    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let definition = json!({"group": "new.example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.new.example.com"}, "spec": definition});
    world.hub.admin.create(&crd).ok();
    select("new.example.com", "Widget").clean();

    let absent = json!({"group": "down.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": {"namespace": "default", "name": "absent"}});
    let service = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.down.example.com"}, "spec": absent});
    world.hub.admin.create(&service).ok();
    wait_until("the group to be listed", || select("down.example.com", "Widget"), Reply::is_ok)
        .warned("selector-unchecked", at);
    world.hub.admin.delete(&service).ok();
}
