use serde_json::{Value, json};

use super::*;

const END: i64 = 120_000;
const NAN: f64 = f64::NAN;

/// It passes after ten minutes, and fails after two.
fn check(more: Value) -> Check {
    let mut check = json!({
        "name": "errors", "requiredBefore": {}, "source": "metrics", "query": "up",
        "max": 0.01, "for": "10m", "failAfter": "2m",
    });
    json_patch::merge(&mut check, &more);
    serde_json::from_value(check).unwrap()
}

/// A cluster, how many minutes ago it finished, and its value in each minute. The last value goes on for ever.
type Row<'a> = (&'a str, Option<i64>, &'a [f64]);

fn judge(check: &Check, rows: &[Row]) -> Assessment {
    let at = |second| Timestamp::from_second(second).unwrap();
    let window = Window::of(check, SignedDuration::from_mins(1), at(END + 59));
    let mut subjects = Subjects::default();
    let mut series = HashMap::new();
    for &(cluster, age, values) in rows {
        match age {
            Some(minutes) => subjects.updated.push((cluster, at(END - 60 * minutes))),
            None => subjects.unreached.push(cluster),
        }
        let Some(&last) = values.last() else { continue };
        let values = values.iter().copied().chain(std::iter::repeat(last)).take(window.steps as usize + 1);
        series
            .entry(cluster.into())
            .and_modify(|it| *it = Series::Several)
            .or_insert(Series::One(values.collect()));
    }
    assess(check, &subjects, &Samples { window, series, strangers: Default::default() })
}

#[track_caller]
fn assert_says(check: &Check, rows: &[Row], verdict: Verdict, evidence: &str) {
    let found = judge(check, rows);
    assert_eq!((found.verdict, found.evidence.as_str()), (verdict, evidence));
}

#[test]
fn a_pass_takes_the_whole_time_in_bounds_after_the_warm_up() {
    let plain = check(json!({}));
    let warming = check(json!({"warmUp": "2m"}));
    assert_says(
        &plain,
        &[("a", Some(10), &[0.01])],
        Verdict::Passed,
        "1 of 1 in bounds for 10 minutes; closest: a at 0.01 (max 0.01)",
    );
    assert_says(&plain, &[("a", Some(9), &[0.0])], Verdict::Waiting, "1 of 1 in bounds for 9 of 10 minutes");
    assert_says(
        &warming,
        &[("a", Some(11), &[0.0])],
        Verdict::Waiting,
        "1 of 1 in bounds for 9 of 10 minutes",
    );
    assert_says(&warming, &[("a", Some(1), &[0.5])], Verdict::Waiting, "0 of 1 in bounds; a warming up");
    for interruption in [0.5, NAN] {
        let values = [0.0, 0.0, 0.0, 0.0, interruption, 0.0];
        assert_says(
            &plain,
            &[("a", Some(60), &values)],
            Verdict::Waiting,
            "1 of 1 in bounds for 3 of 10 minutes",
        );
    }
}

#[test]
fn a_failure_takes_enough_time_out_of_bounds_since_the_update() {
    let check = check(json!({"min": 0}));
    let evidence = "0 of 1 in bounds; a at 0.04 (max 0.01)";
    assert_says(&check, &[("a", Some(60), &[0.04, 1.0, 1.0, 0.0])], Verdict::Failed, evidence);
    assert_says(&check, &[("a", Some(60), &[0.04, 1.0, 0.0])], Verdict::Waiting, evidence);
    assert_says(&check, &[("a", Some(60), &[0.04, NAN, 1.0, 0.0])], Verdict::Waiting, evidence);
    for pause in [0.0, NAN] {
        assert_says(&check, &[("a", Some(60), &[0.04, 1.0, pause, 1.0, 0.0])], Verdict::Failed, evidence);
    }
    assert_says(&check, &[("a", Some(1), &[0.04])], Verdict::Waiting, evidence);
    let worst_first = "0 of 2 in bounds; b at -3.142 (min 0), a at 0.02 (max 0.01)";
    assert_says(
        &check,
        &[("a", Some(2), &[0.02]), ("b", Some(2), &[-3.14171])],
        Verdict::Failed,
        worst_first,
    );
}

#[test]
fn no_evidence_neither_passes_nor_fails_whatever_the_budget() {
    for budget in [json!(0), json!("100%")] {
        let check = check(json!({"failureBudget": budget}));
        for values in [&[][..], &[NAN], &[f64::INFINITY], &[f64::NEG_INFINITY]] {
            assert_says(&check, &[("a", Some(60), values)], Verdict::Waiting, "0 of 1 in bounds; a silent");
        }
        let mut twice = judge(&check, &[("a", Some(60), &[0.0]), ("a", None, &[0.0])]);
        assert_eq!(
            (twice.verdict, &*twice.evidence),
            (Verdict::Waiting, "0 of 1 in bounds; a with several series")
        );
        twice = judge(&check, &[("a", None, &[0.0])]);
        assert_eq!(twice.verdict, Verdict::Waiting);
    }
}

#[test]
fn the_budget_is_for_bad_and_silent_clusters_and_not_for_those_that_have_had_no_time() {
    let names: Vec<_> = (0..198).map(|number| format!("c-{number}")).collect();
    let model = |age| {
        let good = names.iter().map(|name| (name.as_str(), Some(age), &[0.0][..]));
        good.chain([("eu-7", Some(age), &[0.04][..]), ("ap-2", Some(age), &[][..])]).collect::<Vec<_>>()
    };
    let one = check(json!({"failureBudget": 1}));
    let two = check(json!({"failureBudget": "1%"}));
    let evidence =
        |time| format!("198 of 200 in bounds for {time} minutes; eu-7 at 0.04 (max 0.01); ap-2 silent");
    assert_says(&two, &model(6), Verdict::Waiting, &evidence("6 of 10"));
    assert_says(&two, &model(10), Verdict::Passed, &evidence("10"));
    assert_says(&one, &model(10), Verdict::Waiting, &evidence("10"));
    assert_eq!(judge(&check(json!({})), &model(10)).verdict, Verdict::Failed);
    assert_eq!(judge(&one, &[("a", Some(60), &[0.0]), ("b", Some(1), &[0.0])]).verdict, Verdict::Waiting);
}

#[test]
fn others_are_as_bad_in_an_outage_and_not_for_one_bad_cluster_among_many() {
    let as_bad = |others: &[&'static [f64]]| {
        let others = std::iter::zip(["x", "y", "z"], others).map(|(name, values)| (name, None, *values));
        let rows: Vec<_> = [("a", Some(60), &[0.5][..])].into_iter().chain(others).collect();
        judge(&check(json!({})), &rows).others_are_as_bad
    };
    assert!(as_bad(&[&[0.5, 0.0], &[0.5], &[0.0]]) && as_bad(&[&[0.5], &[], &[NAN]]));
    assert!(!as_bad(&[&[0.5], &[0.0], &[0.0]]) && !as_bad(&[]));
}

#[test]
fn the_gist_ignores_values_and_a_long_window_stays_small() {
    let gist =
        |value, age| judge(&check(json!({})), &[("a", Some(60), &[value]), ("b", Some(age), &[0.0])]).gist;
    assert_eq!(gist(0.2, 20), gist(0.3, 30));
    assert_ne!(gist(0.0, 3), gist(0.0, 4));
    let window =
        Window::of(&check(json!({"for": "24h"})), SignedDuration::from_secs(1), Timestamp::UNIX_EPOCH);
    assert_eq!((window.step, window.steps), (360, 240));
}
