//! The files of `tests/inputs`. The first line of each gives its right outcome, which is model-labelled.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::admission::assert_says;
use crate::support::{FLEETGATE, Hub, Printed, Scope, World, find_condition, items, text, wait_until};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/inputs");

/// The verdict, the rules that were broken, and the whole report.
fn check(name: &str) -> (Option<i32>, Vec<String>, String) {
    let mut command = std::process::Command::new(FLEETGATE);
    let printed = Printed::of(command.args(["check", "-o", "json", name]).current_dir(FOLDER));
    let report: Value = serde_json::from_str(&printed.out).unwrap();
    let rules = items(&report["findings"]).iter().map(|it| text(&it["rule"]).to_owned());
    (printed.code, rules.collect(), printed.out)
}

#[test]
fn check_gives_each_its_outcome_without_a_hub() {
    for (name, code, rules, says) in [
        ("approval-messages-disagree.yaml", 1, &["approval-identity"][..], "shop-1-canary"),
        ("budget-pickall.yaml", 1, &["budget-blocks-evictions"], "PickAll"),
        ("check-query-never-works.yaml", 0, &["check-query"; 4], "in check \\\"scalar"),
        ("envelope-wrong-namespace.yaml", 1, &["envelope-entry"], "other/limits"),
        ("eviction-invalid.yaml", 1, &["eviction-invalid"], "no-such-placement"),
        ("nodeport-dropped.yaml", 0, &["run-field-dropped"], "add it with an override"),
        ("one-member-is-not-the-fleet.yaml", 0, &["rolling-too-few-clusters"], "among the files"),
        ("override-missing-path.yaml", 0, &["override-fails"], "/metadata/labels/zone"),
        ("override-name-too-long.yaml", 1, &["name-too-long"], "63"),
        ("override-no-policy.yaml", 1, &["object-undecodable"], "spec.policy"),
        ("override-replaces-list.yaml", 0, &["override-overwrites"], "containers/0/env/-"),
        ("override-scope-omitted.yaml", 0, &["override-misaimed"], "scope: Namespaced"),
        ("override-unescaped-slash.yaml", 1, &["override-path"], "example.com~1zone"),
        ("placement-in-kube-system.yaml", 0, &["placement-unwatched"], "kube-system"),
        ("retired-api-group.yaml", 1, &["object-undecodable"], "placement.kubernetes-fleet.io/v1"),
        ("two-crps-one-namespace.yaml", 0, &["placement-shares-object"; 2], "real-1"),
        ("chart-beside", 0, &[], "helm template chart-beside/chart | fleetgate check -"),
        ("kustomize", 0, &[], "kubectl kustomize kustomize/prod | fleetgate check -"),
    ] {
        let (exit, found, report) = check(name);
        assert!(exit == Some(code) && found == rules && report.contains(says), "{name}: {report}");
    }
}

#[test]
fn each_has_its_outcome_on_a_hub_in_drive_mode() {
    apply_all(&Hub::as_shipped(), true);
}

/// On a hub with the sandbox's twelve clusters.
pub fn apply_all(hub: &Hub, reads_objects: bool) {
    let world = World::empty(hub, Scope::Cluster, "inputs");
    let path = |name: &str| format!("{FOLDER}/{name}.yaml");
    // kubectl goes on after a refusal, and prints each finding with its rule in brackets.
    let apply = |name: &str, is_admitted: bool, rules: &[&str], says: &[&str]| {
        let (has_passed, said) = hub.kubectl(&["apply", "-f", &path(name)], &Value::Null);
        let cited: BTreeSet<_> =
            said.lines().filter_map(|line| line.strip_suffix(']')?.rsplit('[').next()).collect();
        assert!(has_passed == is_admitted && rules.iter().all(|rule| cited.contains(rule)), "{name}: {said}");
        assert_says(&said, says);
    };
    let settled = |placement: &str, clusters: usize, condition: &str| {
        let bindings =
            || hub.admin.list(&world.any_binding(), &format!("kubernetes-fleet.io/parent-CRP={placement}"));
        let is_there = |binding: &&Value| {
            condition.is_empty() || find_condition(&binding["status"], condition)["status"] == "True"
        };
        wait_until(placement, || bindings().iter().filter(is_there).count(), |&count| count >= clusters);
    };
    let fleetgate = |arguments: &[&str]| Printed::of(&mut hub.command(arguments));

    for name in ["affinity-typo-before", "selector-typo-before", "empty-run-before"] {
        apply(name, true, &[], &[]);
    }
    apply("namespace-not-on-hub", true, &["selector-namespace-missing"], &["nons"]);
    apply("pickfixed-unknown-cluster", true, &["cluster-unknown"], &[r#""prod4" (did you mean "prod-4"?)"#]);
    apply("two-crps-one-namespace", true, &["placement-shares-object"], &["real-1"]);
    apply("budget-pickall", false, &["budget-blocks-evictions"], &[]);
    apply("envelope-wrong-namespace", false, &["envelope-entry"], &[]);
    apply("eviction-invalid", false, &["eviction-invalid"], &["is PickFixed", "no-such-placement"]);
    apply("override-name-too-long", false, &["name-too-long"], &[]);
    apply("override-unescaped-slash", false, &["override-path"], &[]);
    // Its placement comes after it, so that is all that can be said at first.
    apply("override-scope-omitted", true, &["override-ignored"], &["scope: Namespaced"]);

    settled("afftypo", 4, "Available");
    apply("affinity-typo-edit", false, &["placement-leaves-nothing"], &[r#"did you mean "east"?"#]);
    settled("seltypo", 12, "Available");
    apply(
        "selector-typo-edit",
        false,
        &["placement-leaves-nothing"],
        &[r#"did you mean "seltypo"?"#, "12 clusters"],
    );

    settled("runtypo", 12, "");
    wait_until(
        "a start",
        || fleetgate(&["start", "runtypo", "--strategy=runtypo"]),
        |printed| printed.code == Some(0),
    )
    .ok();
    fleetgate(&["status", "runtypo", "--watch", "--timeout=3m"]).ok();
    apply("empty-run-edit", false, &["placement-leaves-nothing"], &[]);
    let past_admission = ["--as=on-call", "--as-group=system:masters", "--as-group=fleetgate:break-glass"];
    assert!(
        hub.kubectl(&[&["apply", "-f", &path("empty-run-edit")], &past_admission[..]].concat(), &Value::Null)
            .0
    );
    fleetgate(&["start", "runtypo"]).fails_with(&["remove every object from 12 clusters"]);

    let file = path("override-missing-path");
    let (manifests, run) = std::fs::read_to_string(&file)
        .unwrap()
        .rsplit_once("---")
        .map(|(a, b)| (a.to_owned(), b.to_owned()))
        .unwrap();
    let apply_text = |text: &str| {
        let part = hub.dir.join("part.yaml");
        std::fs::write(&part, text).unwrap();
        hub.kubectl(&["apply", "-f", part.to_str().unwrap()], &Value::Null)
    };
    assert!(apply_text(&manifests).0);
    settled("ovpath", 12, "");
    let (is_admitted, said) = wait_until(
        "the schedule",
        || apply_text(&run),
        |(_, said)| !said.contains("run-not-scheduled") || reads_objects,
    );
    assert_eq!(is_admitted, !reads_objects, "{said}");
    // Guard mode sees the objects only once KubeFleet has made their snapshot.
    let held = || {
        hub.admin.get(&world.object("StagedUpdateRun", "ovpath-1", json!({})))["metadata"]["annotations"]["fleetgate.dev/hold"].take()
    };
    let told = if reads_objects {
        said
    } else {
        text(&wait_until("the hold", held, |hold| text(hold).starts_with("content refused"))).to_owned()
    };
    assert_says(&told, &["ovpath/tune", "ConfigMap ovpath/settings", "/metadata/labels/zone", "7 clusters"]);
}

#[test]
fn what_members_would_make_of_them_is_said_before_the_release() {
    let hub = Hub::as_shipped();
    let path = |name: &str| format!("{FOLDER}/{name}.yaml");
    let kubectl = |words: &[&str], name: &str| {
        let (is_ok, said) = hub.kubectl(&[words, &["-f", &path(name)]].concat(), &Value::Null);
        assert!(is_ok, "{said}");
        said
    };
    let fleetgate = |arguments: &[&str]| Printed::of(&mut hub.command(arguments));
    let finish = |name: &str| fleetgate(&["status", name, "--watch", "--timeout=3m"]).ok();

    kubectl(&["apply"], "job-not-waited-for");
    finish("job");
    wait_until(
        "its record",
        || fleetgate(&["status", "job", "-o", "json"]).out,
        |it| it.contains("Job job/migrate and does not wait"),
    );
    kubectl(&["delete"], "job-immutable-edit");
    kubectl(&["apply"], "job-immutable-edit");
    assert_says(
        &fleetgate(&["diff", "job"]).out,
        &["spec.template in Job job/migrate, which is fixed once it is created"],
    );
    assert_says(&fleetgate(&["start", "job", "--dry-run"]).err, &["[run-change-refused]"]);

    assert_says(&kubectl(&["apply"], "nodeport-dropped"), &["[run-field-dropped]"]);
    finish("nodeport");
    let edited = hub.dir.join("nodeport.yaml");
    std::fs::write(
        &edited,
        std::fs::read_to_string(path("nodeport-dropped")).unwrap().replace("30432", "30433"),
    )
    .unwrap();
    assert_says(
        &fleetgate(&["diff", "nodeport", "-f", edited.to_str().unwrap()]).out,
        &["no change", "drops the nodePort"],
    );
    let unpinned = ["-n", "nodeport", "create", "service", "nodeport", "any", "--tcp=80"];
    assert!(hub.kubectl(&unpinned, &Value::Null).0);
    assert!(!fleetgate(&["diff", "nodeport"]).out.contains("nodePort of Service nodeport/any"));

    kubectl(&["apply"], "diff-crlf-before");
    finish("crlf");
    let diff = fleetgate(&["diff", "crlf", "-f", &path("diff-crlf-edit")]).out;
    let changed: Vec<_> =
        diff.lines().filter(|line| line.starts_with("+ ") || line.starts_with("- ")).collect();
    assert_eq!(changed, ["-    option_6 = 6␍", "+    option_6 = 99␍"], "{diff}");
    for command in [&["diff", "crlf"][..], &["render", "crlf", "--cluster=prod-1"]] {
        let shown = fleetgate(&[command, &["-f", &path("secret-copy-in-annotation")]].concat()).out;
        assert!(shown.contains("kapp.k14s.io/original") && !shown.contains("made-up-one"), "{shown}");
    }

    assert_says(&kubectl(&["apply"], "placement-in-kube-system"), &["[placement-unwatched]"]);
    let status = || fleetgate(&["status", "leader", "-n", "kube-system", "-o", "json"]).out;
    assert!(!wait_until("its status", status, |it| it.contains("does not watch")).contains("up to date"));
}
