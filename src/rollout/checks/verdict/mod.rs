//! What one check's samples say of the clusters that a run has updated.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};

use crate::api::{Check, Verdict};
use crate::text::listed;

/// Bounds the size of an answer. A longer window is sampled more coarsely.
const MAX_STEPS: u64 = 240;
/// On its way to a pass, a check reports its progress this many times.
const PROGRESS_REPORTS: u64 = 10;

/// The times at which a query is evaluated: `end`, and `steps` more before it.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// In seconds, like the step.
    pub end: i64,
    pub step: u64,
    pub steps: u64,
}

impl Window {
    /// It ends on a multiple of its step, to which query frontends would otherwise move it.
    pub fn of(check: &Check, interval: SignedDuration, until: Timestamp) -> Self {
        let length = seconds(check.pass_after().max(check.fail_after()));
        let step = seconds(interval).max(length.div_ceil(MAX_STEPS)).max(1);
        let end = until.as_second() - until.as_second().rem_euclid(step.cast_signed());
        Self { end, step, steps: length.div_ceil(step) }
    }

    pub fn start(self) -> i64 {
        self.end.saturating_sub_unsigned(self.step * self.steps)
    }

    /// How many samples in a row it takes to cover this long.
    fn samples_over(self, length: SignedDuration) -> u64 {
        seconds(length).div_ceil(self.step) + 1
    }

    fn samples_since(self, time: Timestamp) -> u64 {
        u64::try_from(self.end - time.as_second()).map_or(0, |age| age / self.step + 1)
    }
}

fn seconds(length: SignedDuration) -> u64 {
    length.as_secs().unsigned_abs()
}

pub struct Samples {
    pub window: Window,
    /// By cluster.
    pub series: HashMap<String, Series>,
    /// Values of the cluster label that name no member.
    pub strangers: BTreeSet<String>,
}

pub enum Series {
    /// Newest first, with NaN where there is no sample.
    One(Vec<f64>),
    Several,
}

/// The clusters that a check looks at.
#[derive(Default)]
pub struct Subjects<'a> {
    /// With the time at which each finished.
    pub updated: Vec<(&'a str, Timestamp)>,
    /// They have an earlier release, and show whether a fault is this run's doing.
    pub unreached: Vec<&'a str>,
}

#[derive(Clone, Debug)]
pub struct Assessment {
    pub verdict: Verdict,
    pub evidence: String,
    /// The evidence without what changes at every reading. While this stays, there is nothing to write.
    pub gist: String,
    pub others_are_as_bad: bool,
}

impl Assessment {
    pub fn waiting(cause: String) -> Self {
        Self { verdict: Verdict::Waiting, gist: cause.clone(), evidence: cause, others_are_as_bad: false }
    }
}

/// A value beside the bound that it has crossed, or is nearest to.
struct Reading {
    value: f64,
    bound: f64,
    /// "max" or "min".
    side: &'static str,
}

impl Reading {
    /// `None` for a value in bounds. Infinity comes of dividing by nothing, so like NaN it is no evidence.
    fn breach(value: f64, check: &Check) -> Option<Self> {
        let is_beyond = |it: &Self| if it.side == "max" { value > it.bound } else { value < it.bound };
        Self::each(value, check).find(is_beyond).filter(|_| value.is_finite())
    }

    fn each(value: f64, check: &Check) -> impl Iterator<Item = Self> {
        let bounds = [(check.max, "max"), (check.min, "min")];
        bounds.into_iter().filter_map(move |(bound, side)| Some(Self { value, bound: bound?, side }))
    }

    fn size(&self) -> f64 {
        (self.value - self.bound).abs()
    }

    fn describe(&self, cluster: &str) -> String {
        format!("{cluster} at {} ({} {})", number(self.value), self.side, number(self.bound))
    }
}

/// With four significant digits.
fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    format!("{rounded:?}").trim_end_matches(".0").into()
}

/// The updated clusters by their newest sample. The counts are of good samples in a row, and of all the bad ones.
#[derive(Default)]
struct Tally<'a> {
    in_bounds: Vec<u64>,
    /// Of those, the one that is nearest to a bound.
    closest: Option<(&'a str, Reading)>,
    out_of_bounds: Vec<(&'a str, Reading, u64)>,
    warming_up: Vec<&'a str>,
    silent: Vec<&'a str>,
    ambiguous: Vec<&'a str>,
    /// Some cluster has not had the time to pass. The budget is not for those.
    is_early: bool,
}

impl<'a> Tally<'a> {
    fn of(check: &Check, updated: &[(&'a str, Timestamp)], Samples { window, series, .. }: &Samples) -> Self {
        let mut tally = Self::default();
        for &(cluster, finished) in updated {
            let usable =
                window.samples_since(finished.checked_add(check.warm_up()).unwrap_or(Timestamp::MAX));
            tally.is_early |= usable < window.samples_over(check.pass_after());
            if usable == 0 {
                tally.warming_up.push(cluster);
                continue;
            }
            let values = match series.get(cluster) {
                Some(Series::Several) => {
                    tally.ambiguous.push(cluster);
                    continue;
                }
                Some(Series::One(values)) => &values[..],
                None => &[],
            };
            let since_update = || {
                values
                    .iter()
                    .take(usable as usize)
                    .map(|value| (value.is_finite(), Reading::breach(*value, check).is_some()))
            };
            let good_in_a_row =
                since_update().take_while(|&(is_known, is_bad)| is_known && !is_bad).count() as u64;
            // A fault that comes and goes adds up.
            let bad_in_all = since_update().filter(|&(_, is_bad)| is_bad).count() as u64;
            match (values.first().and_then(|newest| Reading::breach(*newest, check)), good_in_a_row) {
                (Some(breach), _) => tally.out_of_bounds.push((cluster, breach, bad_in_all)),
                (None, 0) => tally.silent.push(cluster),
                (None, count) => {
                    tally.in_bounds.push(count);
                    let readings = values
                        .iter()
                        .take(1)
                        .flat_map(|newest| Reading::each(*newest, check))
                        .map(|it| (cluster, it));
                    tally.closest = tally
                        .closest
                        .take()
                        .into_iter()
                        .chain(readings)
                        .min_by(|(_, a), (_, b)| a.size().total_cmp(&b.size()));
                }
            }
        }
        tally
    }

    fn remarks(&self) -> String {
        let groups = [
            (&self.silent, "silent"),
            (&self.ambiguous, "with several series"),
            (&self.warming_up, "warming up"),
        ];
        let groups = groups.into_iter().filter(|(clusters, _)| !clusters.is_empty());
        groups.map(|(clusters, state)| format!("; {} {state}", listed(clusters))).collect()
    }
}

pub fn assess(check: &Check, subjects: &Subjects, samples: &Samples) -> Assessment {
    let window = samples.window;
    let total = subjects.updated.len();
    if total == 0 {
        return Assessment::waiting("no cluster has this run's release, so there is nothing to judge".into());
    }
    let mut tally = Tally::of(check, &subjects.updated, samples);
    let budget = check.failure_budget.as_ref().map_or(0, |budget| budget.at_most_of(total));
    let to_pass = window.samples_over(check.pass_after());
    let to_fail = window.samples_over(check.fail_after());
    let passing = tally.in_bounds.iter().filter(|&&count| count >= to_pass).count();
    let failing = tally.out_of_bounds.iter().filter(|(.., count)| *count >= to_fail).count();
    let needed = seconds(check.pass_after());
    let shortest = tally.in_bounds.iter().min().map_or(0, |count| ((count - 1) * window.step).min(needed));
    let (verdict, good, so_far) = if failing > budget {
        (Verdict::Failed, tally.in_bounds.len(), None)
    } else if passing > 0 && total - passing <= budget && !tally.is_early {
        (Verdict::Passed, passing, Some(needed))
    } else {
        (Verdict::Waiting, tally.in_bounds.len(), (!tally.in_bounds.is_empty()).then_some(shortest))
    };

    let remarks = tally.remarks();
    let bad = listed(tally.out_of_bounds.iter().map(|(cluster, ..)| cluster));
    let progress = so_far.map(|so_far| so_far * PROGRESS_REPORTS / needed.max(1));
    let gist = format!("{verdict:?} {good} {total} {progress:?} {bad}{remarks}");
    let mut evidence = format!("{good} of {total} in bounds");
    evidence.extend(so_far.map(|so_far| time_in_bounds(so_far, needed)));
    if !tally.out_of_bounds.is_empty() {
        tally.out_of_bounds.sort_by(|(_, a, _), (_, b, _)| b.size().total_cmp(&a.size()));
        let worst = tally.out_of_bounds.iter().map(|(cluster, breach, _)| breach.describe(cluster));
        evidence += &format!("; {}", listed(worst));
    }
    if verdict == Verdict::Passed && tally.out_of_bounds.is_empty() {
        evidence.extend(
            tally.closest.map(|(cluster, closest)| format!("; closest: {}", closest.describe(cluster))),
        );
    }
    evidence += &remarks;
    let others_are_as_bad = are_as_bad(check, &subjects.unreached, samples, failing, total);
    Assessment { verdict, evidence, gist, others_are_as_bad }
}

fn time_in_bounds(so_far: u64, needed: u64) -> String {
    let (unit, name) =
        if needed >= 120 && needed.is_multiple_of(60) { (60, "minutes") } else { (1, "seconds") };
    if so_far == needed {
        format!(" for {} {name}", needed / unit)
    } else {
        format!(" for {} of {} {name}", so_far / unit, needed / unit)
    }
}

/// Whether the share of `others` that is out of bounds now is at least half the share that fails. So an
/// outage of the whole fleet counts, and one cluster among hundreds that is always bad does not.
fn are_as_bad(check: &Check, others: &[&str], samples: &Samples, failing: usize, total: usize) -> bool {
    let newest = others.iter().filter_map(|cluster| match samples.series.get(*cluster)? {
        Series::One(values) => values.first().copied().filter(|value| value.is_finite()),
        Series::Several => None,
    });
    let newest: Vec<_> = newest.into_iter().collect();
    let bad = newest.iter().filter(|value| Reading::breach(**value, check).is_some()).count();
    bad > 0 && 2 * bad * total >= failing * newest.len()
}

#[cfg(test)]
mod tests;
