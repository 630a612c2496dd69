//! Seeded property tests: mangled reviews go through the rules and mutation, and any text through parsers.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::api::quantity::Quantity;
use crate::api::{Catalog, Kind, LabelSelector, PLACEMENT_GROUP, Requirement, WaitTime};
use crate::model::PlacementModel;
use crate::release::snapshot::ApiList;
use crate::rules::mutate::{self, Part};
use crate::rules::{self, Context, Settings};
use crate::webhook::decode;
use crate::webhook::review::Request;

/// The old and new object of a write, and its subresource.
static WRITES: LazyLock<Vec<(Value, Value, &str)>> = LazyLock::new(|| {
    let cases = include_str!("../../../tests/cases/placements.jsonl")
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let placements = cases.step_by(3).map(|mut case| (case["oldObject"].take(), case["object"].take(), ""));
    let object = |kind: &str, spec: Value, status: Value| {
        let metadata = json!({
            "name": "r-after-a",
            "generation": 1,
            "labels": {"kubernetes-fleet.io/parent-CRP": "p"},
            "annotations": {"fleetgate.dev/started-by": "bob"},
        });
        json!({"kind": kind, "metadata": metadata, "spec": spec, "status": status})
    };
    let conditions = |name: &str| {
        json!([{
            "type": name,
            "status": "True",
            "reason": "R",
            "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }])
    };
    let strategy = serde_saphyr::from_str::<Value>(include_str!("../../../examples/strategy.yaml")).unwrap()
        ["spec"]
        .take();
    let status = json!({
        "stagedUpdateStrategySnapshot": strategy,
        "stagesStatus": [{"stageName": "a", "clusters": [{"clusterName": "c"}]}],
        "conditions": conditions("Initialized"),
    });
    let run = |state: &str| {
        object(
            "StagedUpdateRun",
            json!({"placementName": "p", "stagedRolloutStrategyName": "s", "state": state}),
            status.clone(),
        )
    };
    let request =
        |status| object("ApprovalRequest", json!({"parentStageRollout": "r", "targetStage": "a"}), status);
    let decision = json!({"clusterName": "c", "selected": true, "reason": ""});
    let binding = object(
        "ResourceBinding",
        json!({
            "state": "Scheduled",
            "targetCluster": "c",
            "schedulingPolicySnapshotName": "p-0",
            "resourceSnapshotName": "",
            "clusterDecision": decision,
        }),
        json!({}),
    );
    let others = [
        (Value::Null, object("StagedUpdateStrategy", strategy.clone(), json!({})), ""),
        (Value::Null, run("Run"), ""),
        (run("Stop"), run("Run"), ""),
        (run("Run"), run("Run"), "status"),
        (request(json!({})), request(json!({"conditions": conditions("Approved")})), "status"),
        (Value::Null, binding.clone(), ""),
        (binding.clone(), binding, ""),
    ];
    placements.chain(others.iter().cycle().take(42).cloned()).collect()
});

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                pointers(field, format!("{at}/{}", key.replace('/', "~1")), all);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                pointers(item, format!("{at}/{index}"), all);
            }
        }
        _ => {}
    }
    all.push(at);
}

fn junk() -> impl Strategy<Value = Value> {
    let odd = [
        json!(null),
        json!({}),
        json!([]),
        json!([{}]),
        json!(""),
        json!("100%"),
        json!("Run"),
        json!("External"),
        json!(true),
        json!(0.5),
        json!(i64::MIN),
        json!(u64::MAX),
    ];
    let text = any::<String>().prop_map(Value::from);
    let number = any::<i64>().prop_map(Value::from);
    prop_oneof![3 => select(odd.to_vec()), 1 => text, 1 => number]
}

/// Judges the write, and returns the patch for it.
fn review(
    old: &Value,
    new: &Value,
    kind: &Value,
    subresource: &str,
) -> Result<json_patch::Patch, TestCaseError> {
    let operation = if old.is_null() { "CREATE" } else { "UPDATE" };
    let kind = json!({"group": PLACEMENT_GROUP, "version": "v1beta1", "kind": kind});
    let request = json!({
        "uid": "u",
        "kind": kind,
        "subResource": subresource,
        "operation": operation,
        "object": new,
        "oldObject": old,
    });
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
        .to_string();
    let request = Request::parse(body.as_bytes()).map_err(TestCaseError::fail)?;
    let kind =
        Kind::parse(PLACEMENT_GROUP, &request.kind.kind).ok_or(TestCaseError::fail("an unknown kind"))?;
    let Ok(Some(subject)) = decode::subject(kind, &request) else { return Ok(Default::default()) };
    let settings = Settings::default();
    let catalog = Catalog::default();
    let model = PlacementModel::default();
    let context = Context {
        groups: &[],
        is_own: false,
        now: jiff::Timestamp::UNIX_EPOCH,
        user: "alice",
        is_trusted: false,
        dry_run: false,
        settings: &settings,
        catalog: Some(&catalog),
        model: &model,
        other_placements: &[],
        content: &crate::content::ContentCache::default(),
    };
    let verdict = rules::judge(&subject, context);
    for finding in verdict.denials.iter().chain(&verdict.warnings) {
        prop_assert!(!finding.to_string().contains(char::is_control), "{finding:?}");
    }
    let raw = Part::of(&subject).zip(request.object).and_then(|(part, object)| decode::part(object, part));
    Ok(raw.map(|raw| mutate::patch(&subject, raw, None, context)).unwrap_or_default())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_mangled_review_panics_and_every_patch_applies_and_is_idempotent(
        write in any::<Index>(),
        edits in prop::collection::vec((any::<Index>(), junk()), 0..4),
    ) {
        let (old, new, subresource) = write.get(&WRITES);
        let mut both = json!([old, new]);
        for (place, junk) in edits {
            let mut all = Vec::new();
            pointers(&both[0], "/0".into(), &mut all);
            pointers(&both[1], "/1".into(), &mut all);
            if let Some(place) = both.pointer_mut(place.get::<String>(&all)) {
                *place = junk;
            }
        }
        let old = both[0].take();
        let mut mangled = both[1].take();
        let patch = review(&old, &mangled, &new["kind"], subresource)?;
        prop_assert!(json_patch::patch(&mut mangled, &patch).is_ok(), "{patch}");
        prop_assert_eq!(review(&old, &mangled, &new["kind"], subresource)?, json_patch::Patch::default());
    }

    #[test]
    fn parsers_take_any_text(text in prop_oneof![
        any::<String>(),
        "[-+0-9.eEinumkKMGhs%/,;v]{0,40}",
        r"([0-9]{1,3}(\.[0-9]{1,3})?[smhk]){1,2}",
    ]) {
        let among = Requirement { key: text.clone(), operator: "In".into(), values: vec![text.clone()] };
        let selector = LabelSelector {
            match_labels: [(text.clone(), text.clone())].into(),
            match_expressions: vec![among],
        };
        prop_assert!(selector.matches(&selector.match_labels));
        prop_assert!(selector.covers(&selector) && !selector.excludes(&selector));
        prop_assert!(selector.faults().iter().all(|fault| !fault.contains(char::is_control)));
        // A sign negates a quantity, and a term adds to a duration, whatever else the text holds.
        if let Some(Quantity::Nanos(nanos)) = Quantity::parse(&text)
            && !text.starts_with(['+', '-'])
        {
            prop_assert_eq!(Quantity::parse(&format!("-{text}")), Some(Quantity::Nanos(-nanos)));
        }
        let wait = |text: String| WaitTime(text).parse().map(|wait| wait.as_nanos());
        let alone = if text.is_empty() { Ok(0) } else { wait(text.clone()) };
        prop_assert_eq!(wait(format!("1s{text}")), alone.map(|nanos| nanos + 1_000_000_000));
        prop_assert!(text.parse::<ApiList>().err().is_none_or(|error| !error.contains(char::is_control)));
    }

    #[test]
    fn durations_and_quantities_have_their_value(
        hours in 0..2_000_000_u64,
        seconds in 0..1_000_000_u64,
        millis in any::<i32>(),
    ) {
        let wait = WaitTime(format!("{hours}h{seconds}s")).parse();
        prop_assert_eq!(wait.map(|wait| wait.as_secs()), Ok(hours * 3600 + seconds));
        let nanos = i128::from(millis) * 1_000_000;
        prop_assert_eq!(Quantity::parse(&format!("{millis}m")), Some(Quantity::Nanos(nanos)));
        let nanos = i128::from(seconds) * 1024 * 1_000_000_000;
        prop_assert_eq!(Quantity::parse(&format!("{seconds}Ki")), Some(Quantity::Nanos(nanos)));
    }
}
