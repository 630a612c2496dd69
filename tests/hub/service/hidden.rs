//! Slips that would hide an object from the check.

use serde_json::json;

use super::{NONE, PLACEMENT, RUN, check, found, joined, messages, stream};
use crate::admission::assert_says;
use crate::support::{GROUP, guarded, text};

const NAMESPACE: &str = "apiVersion: v1\nkind: Namespace\nmetadata: {name: z}\n";

#[test]
fn a_slip_in_what_an_object_is_does_not_get_it_skipped() {
    let kind = |name| PLACEMENT.replace("ClusterResourcePlacement", name);
    let group = |name| PLACEMENT.replace(GROUP, name);
    let list = |rest| format!("apiVersion: v1\nkind: List\n{rest}\n");
    let cases = [
        (format!("{PLACEMENT}{NAMESPACE}"), "apiVersion", "--- missing"),
        (format!("{RUN}{RUN}"), "apiVersion", "--- missing"),
        (format!("{RUN}kind: List\nitems: []\n"), "kind", "--- missing"),
        (kind("Placement"), "kind", "give its CRD"),
        (kind("ClusterResourceOveride"), "kind", "Did you mean ClusterResourceOverride?"),
        (kind("InternalMemberCluster"), "apiVersion", "cluster.kubernetes-fleet.io"),
        (group("kubernetes-fleet.io"), "apiVersion", GROUP),
        (group("placement.kubefleet.io"), "apiVersion", GROUP),
        (PLACEMENT.replace("\nkind:", "\nKind:"), "Kind", "Write kind"),
        (PLACEMENT.replace("\nkind:", "\nKind:").replace("apiV", "ApiV"), "ApiVersion", "Write apiVersion"),
        (list("item: [{kind: Namespace}]"), "item", "under \"items\""),
        (list("items: {kind: Namespace}"), "items", "must be a list"),
        (list("items: [{spec: {}}]"), "kind", "required"),
    ];
    for (input, field, words) in cases {
        let report = check(&input);
        assert_eq!(found(&report, "error"), [format!("object-undecodable {field}")], "{input}");
        assert_says(messages(&report["findings"])[0], &[words]);
    }
    let foreign = "apiVersion: example.com/v1\nkind: AllowList\nspec: {}\n";
    for input in [group("example.com"), foreign.into(), list("items: []"), NAMESPACE.into()] {
        assert_eq!(check(&input)["verdict"], "allowed", "{input}");
    }
}

#[test]
fn a_kind_exists_if_the_hub_or_a_later_file_has_its_crd() {
    let newer = format!("apiVersion: {GROUP}/v1\nkind: Widget\n");
    let crd = format!(
        "kind: CustomResourceDefinition\nspec: {{group: {GROUP}, names: {{kind: Widget}}, versions: [{{name: v1, served: true}}]}}\n"
    );
    let report = check(joined(&[&newer, &crd]));
    assert_eq!((&report["findings"], &report["summary"]["skipped"]), (&json!([]), &json!(1)));

    let like = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"});
    let crds = guarded().admin.list(&like, "");
    let objects = crds.iter().map(|crd| {
        json!({"apiVersion": format!("{}/v1beta1", text(&crd["spec"]["group"])), "kind": crd["spec"]["names"]["kind"]})
    });
    let report = check(stream(&objects.into_iter().collect::<Vec<_>>()));
    assert!(report["summary"]["checked"].as_u64() > Some(8), "{report:#}");
    let mut unknown = found(&report, "error");
    unknown.retain(|finding| finding.ends_with(" kind"));
    assert_eq!(unknown, NONE);
}

#[test]
fn lists_lose_no_object() {
    assert_eq!(found(&check(format!("{PLACEMENT}items: []\n")), "error"), ["field-unknown items"]);
    let typed = format!(
        "apiVersion: {GROUP}/v1\nkind: ClusterStagedUpdateRunList\nitems:\n- metadata: {{name: a}}\n  spec: {{placementName: a, stagedRolloutStrategyName: a, bogus: 1}}\n"
    );
    let report = check(typed);
    assert_eq!(found(&report, "error"), ["field-unknown spec.bogus"]);
    assert_eq!(report["findings"][0]["object"], "ClusterStagedUpdateRun a");
}

#[test]
fn a_stream_without_an_object_is_unusable() {
    for input in ["Error: helm failed\n", "# only a comment", "---\n", "not found", "[]"] {
        assert_eq!(
            messages(&check(input)["unusable"]),
            ["it holds no Kubernetes object. Did the command that feeds it fail?"]
        );
    }
    let hub = guarded();
    let commented = format!("# A comment\n{RUN}");
    for (body, cause) in [(&*commented, "--data-binary"), (NAMESPACE, "this is not valid YAML")] {
        let (_, answer) = hub.replicas[0].post(hub, "/v1/check", body.replace('\n', "").as_bytes());
        assert_says(&answer, &[r#""verdict":"unusable""#, cause]);
    }
}
