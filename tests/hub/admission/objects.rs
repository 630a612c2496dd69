//! Rules that need only the object. Each has a case that it catches and a near miss that it lets through.

use serde_json::{Value, json};

use super::assert_says;
use crate::support::{Reply, SCOPES, Scope, World, merged, on_generated_crds, wait_until};

#[derive(Clone, Copy)]
enum Outcome {
    Deny,
    Warn,
}
use Outcome::{Deny, Warn};

/// A rule, its outcome and field, and two patches: one that it catches, and one that it does not.
struct Case(&'static str, Outcome, String, Value, Value);

impl Case {
    #[track_caller]
    fn check(&self, write: impl Fn(&Value) -> Reply) {
        let Self(rule, outcome, field, bad, good) = self;
        match outcome {
            Deny => write(bad).denied(rule, field),
            Warn => write(bad).warned(rule, field),
        };
        write(good).passes(rule);
    }
}

/// A case whose two patches differ in one value.
fn case<T>(
    rule: &'static str,
    outcome: Outcome,
    field: &str,
    patch: impl Fn(T) -> Value,
    bad: T,
    good: T,
) -> Case {
    Case(rule, outcome, field.into(), patch(bad), patch(good))
}

fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

fn name(name: String) -> Value {
    json!({"metadata": {"name": name}})
}

fn selectors(selectors: Value) -> Value {
    spec(json!({"resourceSelectors": selectors}))
}

fn kind(group: &str, version: &str, kind: &str) -> Value {
    json!({"group": group, "version": version, "kind": kind})
}

/// Replaces the fixture's affinity, unless `policy` has its own.
fn policy(mut policy: Value) -> Value {
    policy["affinity"] = policy["affinity"].take();
    spec(json!({"policy": policy}))
}

fn strategy(strategy: Value) -> Value {
    spec(json!({"strategy": strategy}))
}

fn rolling(limits: Value) -> Value {
    strategy(json!({"type": "RollingUpdate", "rollingUpdate": limits}))
}

const REQUIRED: &str = "spec.policy.affinity.clusterAffinity.requiredDuringSchedulingIgnoredDuringExecution.clusterSelectorTerms";
const PREFERRED: &str =
    "spec.policy.affinity.clusterAffinity.preferredDuringSchedulingIgnoredDuringExecution";

fn required(terms: Value) -> Value {
    policy(
        json!({"affinity": {"clusterAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"clusterSelectorTerms": terms}}}}),
    )
}

fn properties(expressions: &[(&str, &str, &str)]) -> Value {
    let expressions: Vec<_> = expressions
        .iter()
        .map(|(name, operator, value)| json!({"name": name, "operator": operator, "values": [value]}))
        .collect();
    required(json!([{"propertySelector": {"matchExpressions": expressions}}]))
}

fn pick_n(extra: Value) -> Value {
    policy(merged(&json!({"placementType": "PickN", "numberOfClusters": 1}), extra))
}

fn selector_cases(scope: Scope) -> Vec<Case> {
    let (own, other) = match scope {
        Scope::Cluster => (kind("storage.k8s.io", "v1", "StorageClass"), kind("", "v1", "Secret")),
        Scope::Namespaced => (kind("", "v1", "Secret"), kind("storage.k8s.io", "v1", "StorageClass")),
    };
    let one = |extra| selectors(json!([merged(&own, extra)]));
    let two = |[a, b]: [Value; 2]| selectors(json!([merged(&own, a), merged(&own, b)]));
    let many =
        |count| selectors((0..count).map(|n| merged(&own, json!({"name": format!("n{n}")}))).collect());
    let labels = |labels| json!({"labelSelector": {"matchLabels": labels}});
    let (first, second) = ("spec.resourceSelectors[0]", "spec.resourceSelectors[1]");
    let mut cases = vec![
        case("selector-count", Deny, "spec.resourceSelectors", many, 0, 1),
        case("selector-count", Deny, "spec.resourceSelectors", many, 101, 100),
        case(
            "selector-name-and-labels",
            Deny,
            first,
            |name| one(json!({"name": name, "labelSelector": {}})),
            "a",
            "",
        ),
        case(
            "label-selector",
            Deny,
            &format!("{first}.labelSelector"),
            |value| one(labels(json!({"app": value}))),
            "a b",
            "a.b",
        ),
        case("selector-unknown-kind", Deny, first, |version| one(json!({"version": version})), "../v1", "v1"),
        case("selector-scope", Deny, first, |kind| selectors(json!([kind])), &other, &own),
        case(
            "selector-overlap",
            Deny,
            second,
            |name| two([json!({"name": "a"}), json!({"name": name})]),
            "a",
            "b",
        ),
        case(
            "selector-overlap",
            Deny,
            second,
            |first| two([first, json!({"name": "a"})]),
            json!({}),
            json!({"name": "b"}),
        ),
        case(
            "selector-overlap",
            Deny,
            second,
            |app| two([labels(json!({"app": "a"})), labels(json!({"app": app, "env": "x"}))]),
            "a",
            "b",
        ),
        case(
            "selector-may-overlap",
            Warn,
            second,
            |key: &str| two([labels(json!({"app": "a"})), labels(json!({key: "b"}))]),
            "env",
            "app",
        ),
        case(
            "selector-no-effect",
            Warn,
            &format!("{first}.name"),
            |name| one(json!({"name": name})),
            "team/a",
            "system:a",
        ),
        case(
            "selector-no-effect",
            Warn,
            &format!("{first}.selectionScope"),
            |s| one(json!({"selectionScope": s})),
            "NamespaceOnly",
            "NamespaceWithResources",
        ),
    ];
    let namespace = |extra| merged(&kind("", "v1", "Namespace"), extra);
    let of_kind = |(group, version, name)| selectors(json!([kind(group, version, name)]));
    let autoscaler = |version| ("autoscaling", version, "HorizontalPodAutoscaler");
    let selector_mode = |name| {
        selectors(json!([namespace(
            json!({"name": name, "selectionScope": "NamespaceWithResourceSelectors"})
        )]))
    };
    let kube_system =
        |scope| selectors(json!([namespace(json!({"name": "kube-system", "selectionScope": scope}))]));
    let reporting = |selector| {
        merged(&selectors(json!([selector])), spec(json!({"statusReportingScope": "NamespaceAccessible"})))
    };
    cases.extend(match scope {
        Scope::Cluster => vec![
            case("selector-namespace-mode", Deny, first, selector_mode, "", "web"),
            case(
                "selector-reserved-namespace",
                Deny,
                &format!("{first}.name"),
                selector_mode,
                "fleet-system",
                "fleetwood",
            ),
            case(
                "selector-reserved-namespace",
                Deny,
                &format!("{first}.name"),
                kube_system,
                "NamespaceWithResources",
                "NamespaceOnly",
            ),
            case(
                "selector-reserved-namespace",
                Deny,
                first,
                |l| selectors(json!([namespace(labels(l))])),
                json!({}),
                json!({"a": "b"}),
            ),
            case(
                "selector-skipped-kind",
                Warn,
                first,
                of_kind,
                ("", "v1", "Node"),
                ("", "v1", "PersistentVolume"),
            ),
            case(
                "selector-skipped-kind",
                Warn,
                first,
                of_kind,
                ("authentication.k8s.io", "v1", "TokenReview"),
                ("", "v1", "PersistentVolume"),
            ),
            case(
                "reporting-scope",
                Deny,
                "spec.resourceSelectors",
                reporting,
                own.clone(),
                namespace(json!({"name": "web"})),
            ),
        ],
        Scope::Namespaced => vec![
            case(
                "selector-skipped-kind",
                Warn,
                first,
                of_kind,
                ("", "v1", "Pod"),
                ("apps", "v1", "Deployment"),
            ),
            case(
                "selector-version",
                Warn,
                &format!("{first}.version"),
                of_kind,
                autoscaler("v1"),
                autoscaler("v2"),
            ),
        ],
    });
    cases
}

fn policy_cases() -> Vec<Case> {
    let fixed = |names| policy(json!({"placementType": "PickFixed", "clusterNames": names}));
    let weighted = |weight| {
        pick_n(
            json!({"affinity": {"clusterAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": weight, "preference": {}}]}}}),
        )
    };
    let spread = |constraint| {
        pick_n(json!({"topologySpreadConstraints": [merged(&json!({"topologyKey": "zone"}), constraint)]}))
    };
    let expressions = format!("{REQUIRED}[0].propertySelector.matchExpressions");
    let resource = |name: &str| properties(&[(&format!("resources.kubernetes-fleet.io/{name}"), "Gt", "1")]);
    vec![
        case(
            "policy-shape",
            Deny,
            "spec.policy.numberOfClusters",
            |t| pick_n(json!({"placementType": t})),
            "PickAll",
            "PickN",
        ),
        case("cluster-name", Deny, "spec.policy.clusterNames[1]", |name| fixed(json!(["a", name])), "a", "b"),
        case(
            "name-has-dot",
            Deny,
            "spec.policy.clusterNames[0]",
            |at| fixed(json!([format!("{}.b", "a".repeat(at))])),
            26,
            27,
        ),
        case("affinity", Deny, REQUIRED, |count| required(vec![json!({}); count].into()), 11, 10),
        case("affinity", Deny, &format!("{PREFERRED}[0].weight"), weighted, 101, 100),
        case(
            "property-name",
            Deny,
            &format!("{expressions}[0].name"),
            resource,
            "total-ephemeral-storage",
            "total-memory",
        ),
        case(
            "property-expression",
            Deny,
            &format!("{expressions}[0].operator"),
            |op| properties(&[("n", op, "1")]),
            "Gte",
            "Ge",
        ),
        case(
            "property-contradiction",
            Deny,
            &expressions,
            |not| properties(&[("n", "Ge", "2"), ("n", "Le", "2"), ("n", "Ne", not)]),
            "2000m",
            "2001m",
        ),
        case(
            "topology-skew",
            Deny,
            "spec.policy.topologySpreadConstraints[0].maxSkew",
            |skew| spread(json!({"maxSkew": skew})),
            0,
            1,
        ),
        case(
            "topology-key",
            Warn,
            "spec.policy.topologySpreadConstraints[0].topologyKey",
            |key| spread(json!({"topologyKey": key})),
            "",
            "a/b",
        ),
        case(
            "toleration",
            Deny,
            "spec.policy.tolerations[0].value",
            |op| policy(json!({"tolerations": [{"key": "k", "operator": op, "value": "v"}]})),
            "Exists",
            "Equal",
        ),
    ]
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
fn strategies() {
    let stages = |stages: Vec<Value>| {
        spec(
            json!({"stages": Vec::from_iter(stages.into_iter().map(|stage| merged(&json!({"name": "a", "labelSelector": {}}), stage)))}),
        )
    };
    let stage = |stage| stages(vec![stage]);
    let wait = |time| stage(json!({"afterStageTasks": [{"type": "TimedWait", "waitTime": time}]}));
    let many = |count| stages((0..count).map(|n| json!({"name": format!("s{n}")})).collect());
    let (approval, soak) = (json!({"type": "Approval"}), json!({"type": "TimedWait", "waitTime": "1h"}));
    let wait_time = "spec.stages[0].afterStageTasks[0].waitTime";
    let concurrency = |limit| stage(json!({"maxConcurrency": limit}));
    let cases = [
        case("stage-count", Deny, "spec.stages", many, 0, 1),
        case("stage-count", Deny, "spec.stages", many, 32, 31),
        case(
            "stage-name",
            Deny,
            "spec.stages[0].name",
            |name| stage(json!({"name": name})),
            "pre-prod",
            "preprod",
        ),
        case(
            "stage-name",
            Deny,
            "spec.stages[1].name",
            |name| stages(vec![json!({}), json!({"name": name})]),
            "a",
            "b",
        ),
        case(
            "stage-tasks",
            Deny,
            "spec.stages[0].afterStageTasks[1]",
            |task| stage(json!({"afterStageTasks": [approval, task]})),
            &approval,
            &soak,
        ),
        case(
            "stage-tasks",
            Deny,
            "spec.stages[0].beforeStageTasks[0].type",
            |task| stage(json!({"beforeStageTasks": [task]})),
            &soak,
            &approval,
        ),
        case(
            "stage-tasks",
            Deny,
            wait_time,
            |t| stage(json!({"afterStageTasks": [{"type": t, "waitTime": "1h"}]})),
            "Approval",
            "TimedWait",
        ),
        case("stage-wait", Deny, wait_time, wait, json!("0s"), json!("1s")),
        case("stage-wait", Deny, wait_time, wait, json!("0.5s"), json!("0.5m")),
        case("stage-wait", Deny, wait_time, wait, json!("9999999999h"), json!("2562047h")),
        case("stage-wait", Deny, wait_time, wait, Value::Null, json!("1h30m")),
        case("stage-concurrency", Deny, "spec.stages[0].maxConcurrency", concurrency, json!(0), json!(1)),
        case(
            "stage-concurrency",
            Deny,
            "spec.stages[0].maxConcurrency",
            concurrency,
            json!("0%"),
            json!("100%"),
        ),
        case(
            "stage-sorting-key",
            Deny,
            "spec.stages[0].sortingLabelKey",
            |key| stage(json!({"sortingLabelKey": key})),
            "a b",
            "a/b",
        ),
        case(
            "label-selector",
            Deny,
            "spec.stages[0].labelSelector",
            |op| stage(json!({"labelSelector": {"matchExpressions": [{"key": "a", "operator": op}]}})),
            "In",
            "Exists",
        ),
        case(
            "stage-no-selector",
            Warn,
            "spec.stages[0].labelSelector",
            |selector| stage(json!({"labelSelector": selector})),
            Value::Null,
            json!({}),
        ),
    ];
    for scope in SCOPES {
        let world = World::empty(on_generated_crds(), scope, "strategies");
        cases.iter().for_each(|case| {
            case.check(|patch| world.alice.dry_run().create(&merged(&world.strategy(), patch.clone())))
        });
    }
}

#[test]
fn the_fields_of_a_run() {
    let index = |index| spec(json!({"resourceSnapshotIndex": index}));
    let state = |state| spec(json!({"state": state}));
    let at_index = "spec.resourceSnapshotIndex";
    for scope in SCOPES {
        let world = World::staged(on_generated_crds(), scope, "run-fields", &[("a", 1)]);
        world.add_snapshot(1);
        let created = [
            case("name-too-long", Deny, "metadata.name", |length| name("a".repeat(length)), 64, 63),
            case(
                "run-reference",
                Deny,
                "spec.placementName",
                |name| spec(json!({"placementName": name})),
                "",
                &world.name,
            ),
            case(
                "run-reference",
                Deny,
                "spec.stagedRolloutStrategyName",
                |name| spec(json!({"stagedRolloutStrategyName": name})),
                "../a",
                &world.name,
            ),
            case("run-index", Deny, at_index, index, json!("latest"), json!("")),
            case("run-index", Deny, at_index, index, json!("01"), json!("1")),
            case("run-not-started", Warn, "spec.state", state, Value::Null, json!("Stop")),
        ];
        created.iter().for_each(|case| {
            case.check(|patch| world.alice.dry_run().create(&merged(&world.run("new", "Run"), patch.clone())))
        });

        let (bare, indexed) = (world.run("bare", "Initialize"), world.run_of("indexed", "Stop", "1"));
        let changed = [
            (&bare, case("run-spec-change", Deny, at_index, index, json!("1"), json!(""))),
            (&indexed, case("run-spec-change", Deny, at_index, index, Value::Null, json!("1"))),
            (
                &bare,
                case(
                    "run-spec-change",
                    Deny,
                    "spec.placementName",
                    |name| spec(json!({"placementName": name})),
                    "other",
                    &world.name,
                ),
            ),
            (&bare, case("run-state-change", Deny, "spec.state", state, json!("Stop"), json!("Run"))),
            (&indexed, case("run-state-change", Deny, "spec.state", state, Value::Null, json!("Run"))),
        ];
        for run in [&bare, &indexed] {
            world.alice.create(run).ok();
        }
        changed
            .iter()
            .for_each(|(run, case)| case.check(|patch| world.alice.dry_run().patch(run, patch.clone())));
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
