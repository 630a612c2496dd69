//! Which clusters of a placement are frozen, and until when.

use std::collections::HashSet;
use std::fmt;
use std::iter::successors;
use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Policy;
use crate::api::{Freeze, MemberCluster, RESTORES_RELEASE, Run, Safeguard, time_zone};
use crate::model::Named;
use crate::text::{counted_names, quoted};

/// Windows that touch are followed this far. Weekly ones can cover all time.
const MAX_WINDOWS_IN_A_ROW: usize = 100;

/// Of windows that overlap or touch, this is the one that ends last.
pub struct Frozen<'a> {
    pub policy: &'a str,
    pub window: &'a str,
    zone: TimeZone,
    /// The policy whose window is open now, and from which a run would have to be exempted.
    pub policy_now: &'a str,
    /// Those that were asked about and are frozen now. Empty if every cluster is.
    pub clusters: Vec<String>,
    /// `None` if that is not in sight.
    pub until: Option<Timestamp>,
    /// When to look again.
    pub review_at: Timestamp,
}

impl Frozen<'_> {
    /// The rest of a sentence about the policy.
    pub fn effect(&self) -> String {
        let end = self.until.map_or("with no end in sight".into(), |until| {
            format!(
                "until {} ({until:.0})",
                until.to_zoned(self.zone.clone()).strftime("%a %Y-%m-%d %H:%M %Q")
            )
        });
        let to = match self.clusters.is_empty() {
            true => String::new(),
            false => format!(" to {}", counted_names(&self.clusters, "cluster")),
        };
        format!("freezes rollouts ({}){to} {end}", quoted(self.window))
    }
}

impl fmt::Display for Frozen<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "policy {} {}", quoted(self.policy), self.effect())
    }
}

struct Span<'a> {
    policy: &'a str,
    window: &'a str,
    zone: TimeZone,
    time: Range<Timestamp>,
}

/// One policy's.
#[derive(Clone, Copy)]
struct Terms<'a> {
    policy: &'a str,
    freeze: &'a Freeze,
}

/// The freezes that a run need not keep to. The default, which is none, is for a rolling update.
#[derive(Default)]
pub struct Exempt {
    /// The policies from which someone has exempted it.
    policies: Vec<String>,
    /// It does nothing but restore a release, and so passes the freezes of policies with `skipGates`.
    only_restores: bool,
}

impl Exempt {
    /// By what is recorded on the run.
    pub fn of(run: &Run) -> Self {
        Self {
            policies: run.exemptions_from(Safeguard::Freeze).into_iter().map(|it| it.policy).collect(),
            only_restores: run.status.conditions.is_true(RESTORES_RELEASE),
        }
    }

    /// For a run that our loop is yet to initialize, by what it is about to record.
    pub fn expected(run: &Run, only_restores: bool) -> Self {
        Self { only_restores, ..Self::of(run) }
    }
}

/// The freezes that one rollout has to keep to, at one time.
pub struct Freezes<'a> {
    all: Vec<Terms<'a>>,
    /// Those with a window that is open now.
    open: Vec<Terms<'a>>,
    members: &'a Named<MemberCluster>,
    now: Timestamp,
}

impl<'a> Policy<'a> {
    pub fn freezes(self, exempt: &Exempt, now: Timestamp) -> Freezes<'a> {
        let mut all = Vec::new();
        for (policy, spec) in self.each() {
            let is_exempt = exempt.policies.iter().any(|name| name == policy)
                || (exempt.only_restores && spec.skips_gates());
            all.extend(spec.freeze.as_ref().filter(|_| !is_exempt).map(|freeze| Terms { policy, freeze }));
        }
        let open = all.iter().copied().filter(|terms| last_to_end(&[*terms], now).is_some()).collect();
        Freezes { all, open, members: self.clusters, now }
    }
}

impl<'a> Freezes<'a> {
    pub fn next_start(&self) -> Option<Timestamp> {
        spans(&self.all, self.now).iter().map(|span| span.time.start).filter(|&start| start > self.now).min()
    }

    /// When the first of the windows that are open now ends.
    pub fn next_end(&self) -> Option<Timestamp> {
        spans(&self.open, self.now)
            .iter()
            .filter(|span| span.time.contains(&self.now))
            .map(|span| span.time.end)
            .min()
    }

    pub fn is_frozen(&self, cluster: &str) -> bool {
        self.open.iter().any(|terms| self.covers(terms, cluster))
    }

    /// A freeze that names no clusters, and so stops everything.
    pub fn of_all_clusters(&self) -> Option<Frozen<'a>> {
        self.of_any(&[])
    }

    /// It lasts until all of these clusters are free at once.
    pub fn of_any(&self, clusters: &[&str]) -> Option<Frozen<'a>> {
        if self.open.is_empty() {
            return None;
        }
        let applies = |terms: &Terms| {
            terms.freeze.clusters.is_none() || clusters.iter().any(|it| self.covers(terms, it))
        };
        let applying: Vec<_> = self.all.iter().copied().filter(applies).collect();
        let current = last_to_end(&applying, self.now)?;
        let (policy_now, review_at) = (current.policy, current.time.end);
        let mut row: Vec<_> = successors(Some(current), |span| last_to_end(&applying, span.time.end))
            .take(MAX_WINDOWS_IN_A_ROW)
            .collect();
        let has_end = row.len() < MAX_WINDOWS_IN_A_ROW;
        let Span { policy, window, zone, time } = row.swap_remove(if has_end { row.len() - 1 } else { 0 });
        let clusters = self.named_if_some(clusters);
        Some(Frozen {
            policy,
            window,
            zone,
            policy_now,
            clusters,
            until: has_end.then_some(time.end),
            review_at,
        })
    }

    /// For clusters that go one by one, each as soon as it is free. It lasts until the last of them is.
    pub fn of_each(&self, clusters: &[&str]) -> Option<Frozen<'a>> {
        let mut seen = HashSet::new();
        let is_new_case = |cluster: &&&str| {
            seen.insert(self.all.iter().map(|it| self.covers(it, cluster)).collect::<Vec<_>>())
        };
        let frozen = clusters.iter().filter(|cluster| self.is_frozen(cluster));
        let cases: Vec<_> =
            frozen.filter(is_new_case).filter_map(|cluster| self.of_any(&[cluster])).collect();
        let review_at = cases.iter().map(|it| it.review_at).min()?;
        let last = cases.into_iter().max_by_key(|it| it.until.unwrap_or(Timestamp::MAX))?;
        Some(Frozen { review_at, clusters: self.named_if_some(clusters), ..last })
    }

    fn named_if_some(&self, clusters: &[&str]) -> Vec<String> {
        if self.open.iter().any(|terms| terms.freeze.clusters.is_none()) {
            return Vec::new();
        }
        clusters.iter().filter(|cluster| self.is_frozen(cluster)).map(ToString::to_string).collect()
    }

    fn covers(&self, terms: &Terms, cluster: &str) -> bool {
        let Some(selector) = &terms.freeze.clusters else { return true };
        self.members.get(cluster).is_some_and(|member| selector.matches(&member.metadata.labels))
    }
}

/// Of the windows that are open at `time`.
fn last_to_end<'a>(terms: &[Terms<'a>], time: Timestamp) -> Option<Span<'a>> {
    spans(terms, time).into_iter().filter(|span| span.time.contains(&time)).max_by_key(|span| span.time.end)
}

/// The windows near `time`.
fn spans<'a>(terms: &[Terms<'a>], time: Timestamp) -> Vec<Span<'a>> {
    let mut spans = Vec::new();
    for &Terms { policy, freeze } in terms {
        let Ok(zone) = time_zone(&freeze.time_zone) else { continue };
        for window in &freeze.windows {
            let times = window.spans(&zone, time).into_iter().flatten();
            spans.extend(times.map(|time| Span { policy, window: &window.name, zone: zone.clone(), time }));
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{PlacementModel, PlacementObjects};

    fn says(windows: &[(&str, &str, &str)], now: &str) -> Option<String> {
        let policies = windows.iter().enumerate().map(|(at, (zone, from, until))| {
            let window = json!({"name": format!("w{at}"), "from": from, "until": until});
            let spec = json!({"placements": [{}], "freeze": {"timeZone": zone, "windows": [window]}});
            serde_json::from_value(json!({"metadata": {"name": format!("p{at}")}, "spec": spec})).unwrap()
        });
        let objects =
            PlacementObjects { rollout_policies: policies.collect(), ..PlacementObjects::default() };
        PlacementModel::from(objects)
            .policy()
            .freezes(&Exempt::default(), now.parse().unwrap())
            .of_all_clusters()
            .map(|frozen| frozen.to_string())
    }

    #[test]
    fn a_freeze_is_named_after_the_last_of_the_windows_that_touch() {
        let windows =
            [("Europe/Berlin", "2026-12-24 00:00", "2026-12-26 00:00"), ("UTC", "Fri 16:00", "Mon 08:00")];
        assert_eq!(says(&windows, "2026-12-23T22:59:59Z"), None);
        assert_eq!(
            says(&windows, "2026-12-23T23:00:00Z").unwrap(),
            "policy \"p1\" freezes rollouts (\"w1\") until Mon 2026-12-28 08:00 UTC (2026-12-28T08:00:00Z)"
        );
        assert_eq!(says(&windows, "2026-12-28T08:00:00Z"), None);
        let always = [("UTC", "Mon 00:00", "Fri 00:00"), ("UTC", "Fri 00:00", "Mon 00:00")];
        assert!(says(&always, "2026-12-23T00:00:00Z").unwrap().ends_with("with no end in sight"));
    }
}
