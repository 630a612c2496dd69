//! Whether a placement is frozen, and until when.

use std::fmt;
use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Policy;
use crate::api::{RESTORES_RELEASE, Run, Safeguard, time_zone};
use crate::text::quoted;

/// Windows that touch are followed this far. Weekly ones can cover all time.
const MAX_WINDOWS_IN_A_ROW: usize = 100;

pub struct Frozen<'a> {
    pub policy: &'a str,
    pub window: &'a str,
    zone: TimeZone,
    /// When this window and all that touch it are over; `None` if that is not in sight.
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
        format!("freezes rollouts ({}) {end}", quoted(self.window))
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

impl<'a> Policy<'a> {
    pub fn frozen(self, exempt: &Exempt, now: Timestamp) -> Option<Frozen<'a>> {
        let longest_at = |time| {
            let current = self.spans(exempt, time).into_iter().filter(|span| span.time.contains(&time));
            current.max_by_key(|span| span.time.end)
        };
        let Span { policy, window, zone, time } = longest_at(now)?;
        let ends = std::iter::successors(Some(time.end), |&end| Some(longest_at(end)?.time.end));
        let (count, last) = ends.take(MAX_WINDOWS_IN_A_ROW + 1).enumerate().last()?;
        let until = (count < MAX_WINDOWS_IN_A_ROW).then_some(last);
        Some(Frozen { policy, window, zone, until, review_at: time.end })
    }

    pub fn next_freeze(self, exempt: &Exempt, now: Timestamp) -> Option<Timestamp> {
        self.spans(exempt, now).iter().map(|span| span.time.start).filter(|&start| start > now).min()
    }

    /// The windows near `now`.
    fn spans(self, exempt: &Exempt, now: Timestamp) -> Vec<Span<'a>> {
        let mut spans = Vec::new();
        for (policy, spec) in self.each() {
            if exempt.policies.iter().any(|name| name == policy)
                || (exempt.only_restores && spec.skips_gates())
            {
                continue;
            }
            let Some(freeze) = &spec.freeze else { continue };
            let Ok(zone) = time_zone(&freeze.time_zone) else { continue };
            for window in &freeze.windows {
                let times = window.spans(&zone, now).into_iter().flatten();
                spans.extend(times.map(|time| Span {
                    policy,
                    window: &window.name,
                    zone: zone.clone(),
                    time,
                }));
            }
        }
        spans
    }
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
            .frozen(&Exempt::default(), now.parse().unwrap())
            .map(|frozen| frozen.to_string())
    }

    #[test]
    fn a_freeze_ends_when_every_window_that_touches_it_has() {
        let windows =
            [("Europe/Berlin", "2026-12-24 00:00", "2026-12-26 00:00"), ("UTC", "Fri 16:00", "Mon 08:00")];
        assert_eq!(says(&windows, "2026-12-23T22:59:59Z"), None);
        assert_eq!(
            says(&windows, "2026-12-23T23:00:00Z").unwrap(),
            "policy \"p0\" freezes rollouts (\"w0\") until Mon 2026-12-28 09:00 Europe/Berlin \
             (2026-12-28T08:00:00Z)"
        );
        assert_eq!(says(&windows, "2026-12-28T08:00:00Z"), None);
        let always = [("UTC", "Mon 00:00", "Fri 00:00"), ("UTC", "Fri 00:00", "Mon 00:00")];
        assert!(says(&always, "2026-12-23T00:00:00Z").unwrap().ends_with("with no end in sight"));
    }
}
