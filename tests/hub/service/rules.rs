//! The rules on a set of files, without a hub.

use serde_json::{Value, json};

use super::{
    CLUSTERS, NONE, PLACEMENT, RUN, STRATEGY, check, fed, found, joined, messages, offline, report_of,
};
use crate::admission::assert_says;
use crate::admission::cases::cases;
use crate::support::{items, text};

const OVERLAP: &str = include_str!("../../../examples/refused/run-overlap.yaml");
const SECOND_RUN: &str = include_str!("../../../examples/refused/second-run.yaml");

#[test]
fn every_create_case_gives_its_verdict_and_field_unless_it_needs_discovery() {
    let mut undecided = Vec::new();
    for case in cases().iter().filter(|case| case["operation"] == "CREATE") {
        let report = check(case["object"].to_string());
        let names_it = |notes: &str| items(&report[notes]).iter().any(|note| note["field"] == case["field"]);
        if case["allowed"] == false && report["verdict"] == "allowed" && names_it("unchecked") {
            undecided.push(text(&case["id"]).to_owned());
        } else {
            assert_eq!(report["verdict"] == "allowed", case["allowed"], "{}: {report:#}", case["id"]);
            assert!(case["allowed"] == true || names_it("findings"), "{}: {report:#}", case["id"]);
        }
    }
    let need_discovery = [
        "rp-v1-unknown-kind-in-second-selector",
        "crp-v1beta1-known-kind-in-unserved-version",
        "crp-v1-selector-mode-with-unknown-kind",
    ];
    assert_eq!(undecided, need_discovery);
}

#[test]
fn a_set_is_judged_together_in_any_order() {
    let mut documents = [PLACEMENT, CLUSTERS, OVERLAP, RUN, STRATEGY];
    for turn in 0..10 {
        if turn == 5 {
            documents.reverse()
        } else {
            documents.rotate_left(1)
        }
        let mut errors = found(&check(joined(&documents)), "error");
        errors.sort();
        let [unstaged, overlap] = ["run-cluster-unstaged", "run-stage-overlap"]
            .map(|rule| format!("{rule} spec.stagedRolloutStrategyName"));
        assert_eq!(errors, [&*unstaged, "run-conflict spec.state", "run-conflict spec.state", &overlap]);
    }
}

#[test]
fn what_is_not_in_the_files_is_unchecked_and_not_denied() {
    let report = check(format!("{RUN}  resourceSnapshotIndex: \"7\"\n"));
    assert_eq!(report["findings"], json!([]));
    assert_says(
        &messages(&report["unchecked"]).concat(),
        &[r#"placement "web""#, r#"strategy "three-stages""#, "another active run"],
    );

    let pinned =
        check(joined(&[PLACEMENT, STRATEGY, CLUSTERS, &format!("{RUN}  resourceSnapshotIndex: \"7\"\n")]));
    assert_eq!(pinned["findings"], json!([]));
    assert_says(&messages(&pinned["unchecked"]).concat(), &["this snapshot"]);

    let picking = format!("{PLACEMENT}  policy: {{placementType: PickN, numberOfClusters: 1}}\n");
    let report = check(joined(&[&picking, CLUSTERS, OVERLAP]));
    assert_eq!(found(&report, "error"), NONE);
    assert_eq!(found(&report, "warning"), ["run-stage-overlap spec.stagedRolloutStrategyName"]);
    assert_says(&messages(&report["unchecked"]).concat(), &["which clusters the scheduler picks"]);
}

#[test]
fn a_crd_among_the_files_settles_its_kind() {
    let placement = PLACEMENT.replace("\"\"", "example.com").replace("kind: Namespace", "kind: Widget");
    assert_eq!(
        messages(&check(&placement)["unchecked"]),
        [r#"whether the hub serves kind "Widget" in "example.com/v1""#]
    );
    let crd = "kind: CustomResourceDefinition\nspec: {group: example.com, scope: Namespaced, names: {kind: Widget}, versions: [{name: v1, served: true}]}\n";
    assert_eq!(
        found(&check(joined(&[&placement, crd])), "error"),
        ["selector-scope spec.resourceSelectors[0]"]
    );
}

#[test]
fn a_run_may_follow_or_supersede_one_that_comes_later_in_the_files() {
    let judge = |link: &str, flags: &[&str]| {
        let linked = SECOND_RUN
            .replace("metadata:\n", &format!("metadata:\n  annotations: {{fleetgate.dev/{link}: web-v1}}\n"));
        found(
            &report_of(fed(
                offline(&[&["check", "-o", "json", "-"], flags].concat()),
                joined(&[&linked, RUN]),
            )),
            "error",
        )
    };
    assert_eq!(judge("supersedes", &[]), NONE);
    assert_eq!(judge("follows", &["--loops", "staged"]), NONE);
    assert_says(&judge("follows", &[]).concat(), &["run-follows-needs-loop"]);
}

#[test]
fn rule_levels_are_those_of_the_flags() {
    let rivals = joined(&[RUN, SECOND_RUN]);
    let judge = |level: &str| -> Value {
        report_of(fed(offline(&["check", "-o", "json", "--rule", level, "-"]), &rivals))
    };
    let softened = judge("run-conflict=warn");
    assert_eq!((&softened["verdict"], found(&softened, "warning").len()), (&json!("allowed"), 2));
    assert_eq!(judge("run-conflict=off")["findings"], json!([]));
}

#[test]
fn one_object_may_be_given_twice_only_with_the_same_content() {
    assert_eq!(check(joined(&[RUN, RUN]))["findings"], json!([]));
    let report = check(joined(&[STRATEGY, &STRATEGY.replace("2s", "3s")]));
    assert_eq!(found(&report, "error"), ["object-duplicate metadata.name"]);
    assert_says(messages(&report["findings"])[0], &["<stdin>:5"]);
}

#[test]
fn a_new_run_in_a_freeze_is_denied_once_with_a_way_out_that_needs_no_stored_run() {
    let policy = include_str!("../../../examples/policy.yaml");
    let at = |time: &str| {
        let files = joined(&[policy, PLACEMENT, STRATEGY, CLUSTERS, RUN]);
        report_of(fed(offline(&["check", "-o", "json", "--at", time, "-"]), files))
    };
    let is_left_open =
        |report: &Value| messages(&report["unchecked"]).iter().any(|note| note.contains("freeze"));
    let saturday = at("2026-12-12T09:00:00Z");
    let tuesday = at("2026-12-08T09:00:00Z");
    assert_eq!(found(&saturday, "error"), ["freeze spec.state"]);
    assert!(
        messages(&saturday["findings"])
            .concat()
            .contains("add --exempt REASON to fleetgate start or rollback")
    );
    assert_eq!((is_left_open(&saturday), is_left_open(&tuesday)), (false, true));

    let always = policy.replace("from: 2036-12-23", "from: 2000-01-01");
    let unknown = check(joined(&[&always, PLACEMENT, STRATEGY, CLUSTERS, RUN]));
    assert_eq!((found(&unknown, "error").len(), is_left_open(&unknown)), (0, true));
}
