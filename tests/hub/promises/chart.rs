//! What the chart grants and whom it lets in. A unit test keeps its rules equal to the code's.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Printed, items, text};

/// `verb resource[/name]` for all in these groups of the chart's rules, with both scopes of a kind as one.
fn granted(groups: &[&str], verbs: &[&str]) -> BTreeSet<String> {
    let rbac: Value = serde_json::from_str(include_str!("../../../deploy/chart/files/rbac.json")).unwrap();
    let roles = groups.iter().flat_map(|group| ["ClusterRole", "Role"].map(|role| &rbac[group][role]));
    let mut granted = BTreeSet::new();
    for rule in roles.flat_map(items) {
        let name = items(&rule["resourceNames"]).iter().map(|name| format!("/{}", text(name)));
        let name: String = name.into_iter().collect();
        for verb in items(&rule["verbs"]).iter().map(text).filter(|verb| verbs.contains(verb)) {
            let resources = items(&rule["resources"]).iter().map(|it| text(it).trim_start_matches("cluster"));
            granted.extend(resources.map(|resource| format!("{verb} {resource}{name}")));
        }
    }
    granted
}

const READS: [&str; 4] = ["get", "list", "watch", "*"];
const WRITES: [&str; 6] = ["create", "update", "patch", "delete", "deletecollection", "*"];

fn beyond_rollouts(reads: BTreeSet<String>) -> Vec<String> {
    reads.into_iter().filter(|read| read.contains("secrets") || read.contains('*')).collect::<Vec<_>>()
}

#[test]
fn guard_mode_may_write_only_runs_snapshots_and_its_own_objects_and_read_no_secret_but_its_own() {
    let with_cert_manager = [
        "create events",
        "create leases",
        "create subjectaccessreviews",
        "delete leases",
        "delete resourcesnapshots",
        "patch resourceoverridesnapshots",
        "patch resourcesnapshots",
        "patch stagedupdateruns",
        "update leases",
    ];
    assert_eq!(granted(&["always"], &WRITES).into_iter().collect::<Vec<_>>(), with_cert_manager);
    assert_eq!(beyond_rollouts(granted(&["always"], &READS)), [""; 0]);

    let own_certificates = ["keepsSecret", "publishesCA"];
    let writes = [
        "create secrets",
        "update mutatingwebhookconfigurations/fleetgate",
        "update secrets/fleetgate-tls",
        "update validatingwebhookconfigurations/fleetgate",
    ];
    assert_eq!(granted(&own_certificates, &WRITES).into_iter().collect::<Vec<_>>(), writes);
    let reads = ["get", "list", "watch"].map(|verb| format!("{verb} secrets/fleetgate-tls"));
    assert_eq!(beyond_rollouts(granted(&own_certificates, &READS)), reads);
}

#[test]
fn the_rights_to_write_verdicts_and_to_create_runs_are_given_only_on_request() {
    assert_eq!(
        granted(&["endpoints"], &WRITES).into_iter().collect::<Vec<_>>(),
        ["patch approvalrequests/status"]
    );
    assert_eq!(
        granted(&["autoRollback"], &WRITES).into_iter().collect::<Vec<_>>(),
        ["create stagedupdateruns"]
    );
    let to_release = [
        "create resourcesnapshots",
        "create stagedupdateruns",
        "delete stagedupdateruns",
        "patch resourcebindings",
        "patch resourcebindings/status",
        "patch resourceplacements",
    ];
    assert_eq!(granted(&["autoRelease"], &WRITES).into_iter().collect::<Vec<_>>(), to_release);
    assert_eq!(beyond_rollouts(granted(&["autoRelease"], &READS)), ["list *", "watch *"]);
}

#[test]
fn drive_mode_may_read_everything_and_write_only_what_its_loops_do() {
    let loops = ["staged", "rolling"];
    let written = granted(&loops, &WRITES);
    let resources: BTreeSet<_> = written.iter().filter_map(|write| write.split(' ').nth(1)).collect();
    let expected = [
        "approvalrequests",
        "approvalrequests/status",
        "resourcebindings",
        "resourcebindings/status",
        "resourceplacements",
        "resourcesnapshots",
        "stagedupdateruns/status",
    ];
    assert_eq!(resources.into_iter().collect::<Vec<_>>(), expected);
    assert_eq!(beyond_rollouts(granted(&loops, &READS)), ["list *", "watch *"]);
}

fn render(values: Value) -> Vec<Value> {
    let mut helm = Command::new("helm");
    helm.current_dir(env!("CARGO_MANIFEST_DIR")).env("KUBECONFIG", "/dev/null");
    helm.args(["template", "fleetgate", "deploy/chart", "--kube-version=1.34.0"]);
    serde_saphyr::from_str_multiple(&Printed::of(helm.arg(format!("--set-json={values}"))).ok()).unwrap()
}

#[test]
#[ignore = "needs helm"]
fn auto_release_brings_its_flag_its_rights_and_the_trust_in_its_writes_together() {
    let among_trusted = r#"in ["system:serviceaccount:default:fleetgate"]"#;
    for is_on in [false, true] {
        let rendered = render(json!({"autoRelease": is_on}));
        let of_kind = |kind: &'static str| rendered.iter().filter(move |document| document["kind"] == kind);
        let has_flag = of_kind("Deployment")
            .flat_map(|it| items(&it["spec"]["template"]["spec"]["containers"][0]["args"]))
            .any(|argument| argument == "--auto-release");
        let watches_all = of_kind("ClusterRole")
            .flat_map(|role| items(&role["rules"]))
            .any(|rule| rule["resources"] == json!(["*"]));
        let is_trusted = of_kind("ValidatingWebhookConfiguration")
            .flat_map(|configuration| items(&configuration["webhooks"]))
            .flat_map(|hook| items(&hook["matchConditions"]))
            .any(|condition| text(&condition["expression"]).contains(among_trusted));
        assert_eq!([has_flag, watches_all, is_trusted], [is_on; 3]);
    }
}

#[test]
#[ignore = "needs helm"]
fn each_port_lets_in_only_its_peers_and_with_cert_manager_no_configuration_can_be_written() {
    let peers = |cidr| json!([{"ipBlock": {"cidr": cidr}}]);
    let api_servers = peers("192.0.2.0/24");
    let scrapers = peers("198.51.100.0/24");
    let rendered = render(json!({
        "networkPolicy": {"webhookFrom": api_servers, "metricsFrom": scrapers},
        "tls": {"secretName": "s", "certManagerCertificate": "c"},
    }));
    let policy = rendered.iter().find(|document| document["kind"] == "NetworkPolicy").unwrap();
    let ingress =
        items(&policy["spec"]["ingress"]).iter().map(|rule| (text(&rule["ports"][0]["port"]), &rule["from"]));
    assert_eq!(ingress.into_iter().collect::<Vec<_>>(), [("ops", &scrapers), ("webhook", &api_servers)]);

    let rules = rendered.iter().flat_map(|document| items(&document["rules"]));
    let on_configurations = rules.filter(|rule| rule["apiGroups"][0] == "admissionregistration.k8s.io");
    assert_eq!(
        on_configurations.map(|rule| &rule["verbs"]).collect::<Vec<_>>(),
        [&json!(["get", "list", "watch"]), &json!(["get"])]
    );
}
