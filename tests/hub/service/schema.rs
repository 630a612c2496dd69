//! What the API server's schema would refuse, and nothing that it would take.

use serde_json::{Value, json};

use super::{NONE, PLACEMENT, RUN, STRATEGY, check, found, messages, stream};
use crate::admission::assert_says;
use crate::support::{GROUP, guarded, items, merged, text};

#[test]
fn a_malformed_field_is_named_with_its_fix() {
    let index = format!("{RUN}  resourceSnapshotIndex: 3\n");
    let cases = [
        (index, "object-undecodable spec.resourceSnapshotIndex", r#"Put it in quotes: "3""#),
        (
            STRATEGY.replace("env: prod", "env: no"),
            "object-undecodable spec.stages[2].labelSelector.matchLabels.env",
            r#"boolean false. Put it in quotes: "no""#,
        ),
        (
            format!("{PLACEMENT}  revisionHistoryLimit: \"3\"\n"),
            "object-undecodable spec.revisionHistoryLimit",
            "without quotes",
        ),
        (
            include_str!("../../../examples/policy.yaml").replace("Tolerate", "tolerate"),
            "object-undecodable spec.fleetChanges",
            r#"did you mean "Tolerate"?"#,
        ),
        (RUN.replace("state: Run", "state: run"), "object-undecodable spec.state", r#"did you mean "Run"?"#),
        (RUN.replace("  placementName: web\n", ""), "object-undecodable spec.placementName", "required"),
        (RUN.replace("web-v1", "Web_1"), "object-undecodable metadata.name", "no object name"),
        (
            RUN.replace("UpdateRun", "UpdateRn"),
            "object-undecodable kind",
            "Did you mean ClusterStagedUpdateRun?",
        ),
        (
            RUN.replace("io/v1", "io/v2"),
            "object-undecodable apiVersion",
            "Use placement.kubernetes-fleet.io/v1",
        ),
        (RUN.replace("io/v1", "io/v1alpha1"), "legacy-version apiVersion", "has no spec.state"),
        (
            STRATEGY.replace("sortingLabelKey", "sortLabelKey"),
            "field-unknown spec.stages[1].sortLabelKey",
            r#""sortingLabelKey"?"#,
        ),
        (
            format!("{PLACEMENT}  numberOfClusters: 3\n"),
            "field-unknown spec.numberOfClusters",
            r#"Indent it under "policy""#,
        ),
        (
            format!("{PLACEMENT}    deleteStrategy: {{}}\n"),
            "field-unknown spec.strategy.deleteStrategy",
            "Only apiVersion v1beta1",
        ),
    ];
    for (input, finding, fix) in cases {
        let report = check(input);
        assert_eq!(found(&report, "error"), [finding]);
        assert_says(&messages(&report["findings"]).concat(), &[fix]);
    }
}

#[test]
fn a_repeated_key_is_a_warning_and_the_last_one_counts() {
    let report = check(format!("{RUN}  state: Stop\n"));
    assert_eq!(
        (found(&report, "error").len(), found(&report, "warning")),
        (0, vec!["object-undecodable spec.state".into()])
    );
    assert!(!messages(&report["unchecked"]).concat().contains("another active run"));
}

/// A value with every field of `schema`, and the `choice`-th value of each enum.
fn filled(schema: &Value, choice: usize) -> Value {
    let choices = items(&schema["enum"]);
    match (text(&schema["type"]), &schema["properties"]) {
        _ if !choices.is_empty() => choices[choice % choices.len()].clone(),
        (_, Value::Object(fields)) => {
            fields.iter().map(|(name, field)| (name, filled(field, choice))).collect()
        }
        ("object", _) if schema["additionalProperties"]["type"] == "object" => json!({"a": {}}),
        ("object", _) => json!({"a": "b"}),
        ("array", _) => json!([filled(&schema["items"], choice)]),
        ("string", _) => json!("a"),
        ("boolean", _) => json!(true),
        _ => json!(1),
    }
}

/// The hub has KubeFleet's own CRDs when `KUBEFLEET_CRDS` is set.
#[test]
fn no_field_or_enum_value_of_the_hubs_crds_is_refused() {
    let like = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"});
    let mut objects = Vec::new();
    for crd in guarded().admin.list(&like, "").iter().map(|crd| &crd["spec"]) {
        for version in
            items(&crd["versions"]).iter().filter(|_| text(&crd["group"]).ends_with(".kubernetes-fleet.io"))
        {
            let api_version = format!("{}/{}", text(&crd["group"]), text(&version["name"]));
            let schema = &version["schema"];
            for choice in 0..4 {
                let fields = &schema["openAPIV3Schema"]["properties"];
                let body = if fields["data"].is_object() { "data" } else { "spec" };
                let metadata = json!({"name": format!("n{}", objects.len())});
                objects.push(json!({"apiVersion": api_version, "kind": crd["names"]["kind"], "metadata": metadata, body: filled(&fields[body], choice)}));
            }
        }
    }
    // The generated CRDs give this kind no schema to fill.
    objects.retain(|object| {
        !text(&object["kind"]).ends_with("PolicySnapshot") || object["spec"]["policyHash"].is_string()
    });
    let report = check(stream(&objects));
    assert!(report["summary"]["checked"].as_u64() > Some(80), "{}", report["summary"]);
    let mut refused = found(&report, "error");
    refused
        .retain(|finding| finding.starts_with("field-unknown") || finding.starts_with("object-undecodable"));
    assert_eq!(refused, NONE);
}

#[test]
fn the_scope_of_each_built_in_kind_is_the_api_servers() {
    let mut placements = Vec::new();
    let mut wrong = Vec::new();
    let groups = [
        "",
        "apps",
        "batch",
        "policy",
        "apiextensions.k8s.io",
        "networking.k8s.io",
        "rbac.authorization.k8s.io",
        "scheduling.k8s.io",
        "storage.k8s.io",
    ];
    for group in groups {
        let path = if group.is_empty() { "/api/v1".into() } else { format!("/apis/{group}/v1") };
        for resource in items(&guarded().admin.send("GET", &path, None).ok()["resources"]) {
            let name = format!("p{}", placements.len());
            let spec = json!({"resourceSelectors": [{"group": group, "version": "v1", "kind": resource["kind"], "name": "a"}]});
            if !text(&resource["name"]).contains('/') {
                wrong.extend(
                    (resource["namespaced"] == true).then(|| format!("ClusterResourcePlacement {name}")),
                );
                placements.push(json!({"apiVersion": format!("{GROUP}/v1"), "kind": "ClusterResourcePlacement", "metadata": {"name": name}, "spec": spec}));
            }
        }
    }
    let report = check(stream(&placements));
    wrong.retain(|object| !items(&report["unchecked"]).iter().any(|note| note["object"] == *object));
    let denied = items(&report["findings"]).iter().filter(|finding| finding["severity"] == "error");
    let denied: Vec<_> = denied.map(|finding| (text(&finding["object"]), text(&finding["rule"]))).collect();
    assert!(wrong.len() > 20);
    assert_eq!(denied, wrong.iter().map(|object| (object.as_str(), "selector-scope")).collect::<Vec<_>>());
}

#[test]
fn metadata_that_the_api_server_refuses_is_refused() {
    let strategy: Value = serde_saphyr::from_str(STRATEGY).unwrap();
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": "x"});
    let cases = [
        (json!({"resourceVersion": 123}), "resourceVersion", "resourceVersion"),
        (json!({"ownerReferences": [owner]}), "ownerReferences[0].uid", "uid"),
        (json!({"finalizers": ["a b"]}), "finalizers[0]", "finalizers"),
        (json!({"annotations": {"a": "x".repeat(256 << 10)}}), "annotations", "262144"),
    ];
    for (metadata, field, words) in cases {
        let object = merged(&strategy, json!({"metadata": metadata}));
        assert_eq!(
            found(&check(object.to_string()), "error"),
            [format!("object-undecodable metadata.{field}")]
        );
        let path = format!("/apis/{GROUP}/v1/clusterstagedupdatestrategies?dryRun=All");
        let (created, said) = guarded().kubectl(&["create", "--raw", &path, "-f", "-"], &object);
        assert!(!created && said.contains(words), "{said}");
    }
}
