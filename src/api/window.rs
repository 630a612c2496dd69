//! A freeze window: wall-clock times in a named zone, once or every week.

use std::ops::Range;
use std::sync::LazyLock;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, TimeZone, TimeZoneDatabase};
use jiff::{Timestamp, ToSpan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::{did_you_mean, quoted};

/// The built-in rules and not the host's, so that every replica and `check` give the same answer.
static ZONES: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);
const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Window {
    /// Shown to whoever is refused.
    pub name: String,
    /// "Fri 16:00" for every week, or "2026-12-24 00:00" for once.
    pub from: String,
    /// The first moment after the window, in the same form as from.
    pub until: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Once(DateTime),
    /// With the days since Monday.
    Weekly(i64, Time),
}

impl Moment {
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::read(text).ok_or_else(|| {
            format!(
                "{} is no time. Write \"Fri 16:00\" for every week or \"2026-12-24 00:00\" for once, \
                 from 00:00 to 23:59 and without an offset",
                quoted(text)
            )
        })
    }

    fn read(text: &str) -> Option<Self> {
        let (day, time) =
            text.split_once(' ').or_else(|| text.split_once('T').filter(|it| it.0.len() == 10))?;
        // An offset would be parsed and then ignored.
        if !time.contains(':') || !time.bytes().all(|b| b.is_ascii_digit() || b == b':') {
            return None;
        }
        let day = day.to_lowercase();
        let time: Time = time.parse().ok()?;
        match (0..).zip(DAYS).find(|(_, name)| day == *name || day == name[..3]) {
            Some((since_monday, _)) => Some(Self::Weekly(since_monday, time)),
            None => Some(Self::Once(Date::strptime("%Y-%m-%d", &day).ok()?.to_datetime(time))),
        }
    }
}

pub fn time_zone(name: &str) -> Result<TimeZone, String> {
    ZONES.get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let known: Vec<String> = ZONES.available().map(|zone| zone.to_string()).collect();
        let hint = did_you_mean(name, known.iter().map(String::as_str));
        format!("{} is no time zone{hint}. Use an IANA name such as Europe/Berlin or UTC", quoted(name))
    })
}

impl Window {
    /// The times that it covers in the weeks around `now`. The error completes a sentence about the window.
    pub fn spans(&self, zone: &TimeZone, now: Timestamp) -> Result<Vec<Range<Timestamp>>, String> {
        let span = |from, until| {
            Some(instant(zone, from, false)?..instant(zone, until, true).unwrap_or(Timestamp::MAX))
        };
        match (Moment::parse(&self.from)?, Moment::parse(&self.until)?) {
            (from, until) if from == until => Err("ends when it begins".into()),
            (Moment::Once(from), Moment::Once(until)) if until < from => Err("ends before it begins".into()),
            (Moment::Once(from), Moment::Once(until)) => {
                Ok(span(from, until).into_iter().collect::<Vec<_>>())
            }
            (Moment::Weekly(first_day, from), Moment::Weekly(last_day, until)) => {
                let today = zone.to_datetime(now).date();
                let monday = -i64::from(today.weekday().to_monday_zero_offset());
                let last_day = last_day + if (last_day, until) < (first_day, from) { 7 } else { 0 };
                let on =
                    |day: i64, time| Some(today.checked_add((monday + day).days()).ok()?.to_datetime(time));
                let shifted = |days: i64| span(on(days + first_day, from)?, on(days + last_day, until)?);
                Ok([-7, 0, 7].into_iter().filter_map(shifted).collect())
            }
            _ => Err("has a weekday at one end and a date at the other".into()),
        }
    }
}

/// A time that the clocks skip becomes the moment of their jump. Of one that they repeat, this takes the
/// reading that makes the window longer.
fn instant(zone: &TimeZone, time: DateTime, is_end: bool) -> Option<Timestamp> {
    let ambiguous = zone.to_ambiguous_timestamp(time);
    match ambiguous.offset() {
        AmbiguousOffset::Gap { .. } => Some(zone.following(ambiguous.earlier().ok()?).next()?.timestamp()),
        _ if is_end => ambiguous.later().ok(),
        _ => ambiguous.earlier().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The span that holds `now` or comes next, in UTC.
    fn span(zone: &str, from: &str, until: &str, now: &str) -> String {
        let window = Window { name: String::new(), from: from.into(), until: until.into() };
        let now = now.parse().unwrap();
        match window.spans(&time_zone(zone).unwrap(), now) {
            Ok(spans) => {
                spans.iter().find(|span| now < span.end).map(|span| format!("{span:?}")).unwrap_or_default()
            }
            Err(fault) => fault,
        }
    }

    #[test]
    fn a_weekend_keeps_its_wall_clock_times_when_the_clocks_change() {
        let weekend = |now| span("Europe/Berlin", "Fri 16:00", "monday 08:00", now);
        assert_eq!(weekend("2026-03-28T12:00:00Z"), "2026-03-27T15:00:00Z..2026-03-30T06:00:00Z");
        assert_eq!(weekend("2026-10-26T06:59:59Z"), "2026-10-23T14:00:00Z..2026-10-26T07:00:00Z");
        assert_eq!(weekend("2026-10-26T07:00:00Z"), "2026-10-30T15:00:00Z..2026-11-02T07:00:00Z");
        assert_eq!(
            span("Pacific/Auckland", "Mon 09:00", "Mon 08:00", "2026-07-05T19:00:00Z"),
            "2026-06-28T21:00:00Z..2026-07-05T20:00:00Z"
        );
    }

    #[test]
    fn skipped_times_are_the_jump_and_repeated_ones_are_covered_twice() {
        let night = |now| span("America/New_York", "Sun 01:30", "Sun 02:30", now);
        assert_eq!(night("2026-03-08T00:00:00Z"), "2026-03-08T06:30:00Z..2026-03-08T07:00:00Z");
        assert_eq!(night("2026-11-01T00:00:00Z"), "2026-11-01T05:30:00Z..2026-11-01T07:30:00Z");
        let once = span("Europe/Berlin", "2026-10-25 00:00", "2026-10-25T02:30:15", "2026-01-01T00:00:00Z");
        assert_eq!(once, "2026-10-24T22:00:00Z..2026-10-25T01:30:15Z");
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        let fault = |from, until| span("UTC", from, until, "2026-01-01T00:00:00Z");
        for bad in [
            "Fri",
            "Fri 24:00",
            "Fr 16:00",
            "2026-12-24",
            "2026-12-24T00:00:00Z",
            "2026-12-24 00:00+02:00",
            "2026-02-30 00:00",
            "é",
        ] {
            assert!(fault(bad, "Mon 08:00").contains("is no time"), "{bad}");
        }
        assert_eq!(
            fault("Fri 16:00", "2026-12-24 00:00"),
            "has a weekday at one end and a date at the other"
        );
        assert_eq!(fault("2026-12-24 00:01", "2026-12-24 00:00"), "ends before it begins");
        assert!(time_zone("Europe/Berlim").unwrap_err().contains("did you mean \"Europe/Berlin\""));
    }
}
