//! Which clusters a plan from files has, and what its verdict covers.

use serde_json::{Value, json};

use super::{
    CLUSTERS, NONE, PLACEMENT, RUN, STRATEGY, check, fed, found, joined, messages, offline, report_of,
};
use crate::admission::assert_says;
use crate::support::{GROUP, items, text};

const PROD: &str = "affinity: {clusterAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {clusterSelectorTerms: [{labelSelector: {matchLabels: {env: prod}}}]}}}";
const PROD_ONLY: &str = "apiVersion: placement.kubernetes-fleet.io/v1\nkind: ClusterStagedUpdateStrategy\nmetadata: {name: three-stages}\nspec: {stages: [{name: prod, labelSelector: {matchLabels: {env: prod}}}]}\n";

fn plan(documents: &[&str]) -> Value {
    report_of(fed(offline(&["plan", "-o", "json", "-"]), joined(documents)))
}

fn placement(policy: &str) -> String {
    format!("{PLACEMENT}  policy: {{{policy}}}\n")
}

/// Clusters by name, each in the environment that its name is.
fn members(names: &[&str]) -> String {
    let member = |name| json!({"apiVersion": "cluster.kubernetes-fleet.io/v1", "kind": "MemberCluster", "metadata": {"name": name, "labels": {"env": name}}});
    format!("{}\n", Value::from_iter(names.iter().map(member)))
}

fn bindings(names: &[&str]) -> String {
    let binding = |name| {
        json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": "ClusterResourceBinding",
            "metadata": {"name": name, "labels": {"kubernetes-fleet.io/parent-CRP": "web"}},
            "spec": {
                "state": "Bound", "targetCluster": name, "resourceSnapshotName": "web-0-snapshot", "schedulingPolicySnapshotName": "web-0",
                "clusterDecision": {"clusterName": name, "selected": true, "reason": ""},
            },
        })
    };
    format!("{}\n", Value::from_iter(names.iter().map(binding)))
}

/// The clusters that are updated, and those that are emptied.
fn moves(report: &Value) -> (Vec<&str>, Vec<&str>) {
    let waves = items(&report["plan"]["stages"]).iter().flat_map(|stage| items(&stage["waves"]));
    (
        waves.flat_map(items).map(|cluster| text(&cluster["name"])).collect(),
        items(&report["plan"]["emptied"]).iter().map(|cluster| text(&cluster["name"])).collect(),
    )
}

#[test]
fn a_changed_policy_outranks_exported_bindings() {
    let members = members(&["staging", "prod"]);
    let bound = bindings(&["staging", "prod"]);
    let narrowed = plan(&[&placement(PROD), &members, &bound, PROD_ONLY]);
    assert_eq!(
        (moves(&narrowed), &narrowed["verdict"]),
        ((vec!["prod"], vec!["staging"]), &json!("allowed"))
    );

    let pick = |rest: &str| {
        check(joined(&[
            &placement(&format!("placementType: PickN, {rest}")),
            &members,
            &bound,
            PROD_ONLY,
            RUN,
        ]))
    };
    for outdated in [pick("numberOfClusters: 1"), pick(&format!("numberOfClusters: 2, {PROD}"))] {
        assert_eq!(found(&outdated, "error"), NONE);
        assert_says(&messages(&outdated["unchecked"]).concat(), &["which clusters the scheduler picks"]);
    }
    let fitting = pick("numberOfClusters: 2");
    assert_eq!(found(&fitting, "error"), ["run-cluster-unstaged spec.stagedRolloutStrategyName"]);
    assert_says(&messages(&fitting["unchecked"]).concat(), &["made under this policy"]);
}

#[test]
fn a_cluster_without_its_member_cluster_is_named_as_unchecked() {
    let fixed = placement("placementType: PickFixed, clusterNames: [prod, staging]");
    for other in [joined(&[PLACEMENT, &bindings(&["staging", "prod"])]), fixed] {
        let report = plan(&[&other, &members(&["prod"]), STRATEGY]);
        assert_eq!((moves(&report), &report["findings"]), ((vec!["prod"], vec![]), &json!([])));
        assert_says(
            &messages(&report["unchecked"]).concat(),
            &["1 cluster with no MemberCluster", "staging"],
        );
    }
}

#[test]
fn a_plan_is_denied_with_its_placement_strategy_or_policy_and_with_no_other() {
    let placement = format!("{PLACEMENT}  revisionHistoryLimit: 5000\n");
    let strategy = STRATEGY.replace("maxConcurrency: 2", "maxConcurrency: 0");
    let policy = include_str!("../../../examples/policy.yaml").replace("Europe/Berlin", "Europe/Nowhere");
    let cases = [
        (joined(&[&placement, STRATEGY]), "ClusterResourcePlacement web"),
        (joined(&[PLACEMENT, &strategy]), "ClusterStagedUpdateStrategy three-stages"),
        (joined(&[PLACEMENT, STRATEGY, &policy]), "RolloutPolicy production"),
    ];
    for (documents, object) in cases {
        let report = plan(&[&documents, CLUSTERS, RUN]);
        let is_denial = |note: &Value| note["object"] == object && note["severity"] == "error";
        assert!(items(&report["findings"]).iter().any(is_denial), "{report:#}");
        assert_eq!(report["findings"], check(joined(&[&documents, CLUSTERS, RUN]))["findings"]);
    }
    let unrelated = strategy.replace("three-stages", "other");
    assert_eq!(plan(&[PLACEMENT, STRATEGY, CLUSTERS, RUN, &unrelated])["verdict"], "allowed");
}
