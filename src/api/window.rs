//! A freeze window: wall-clock times, once, every week or every day.

use std::collections::BTreeSet;
use std::ops::Range;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp, ToSpan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::quoted;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Window {
    /// Shown to whoever is refused.
    pub name: String,
    /// "18:00" for every day, "Fri 16:00" for every week, or "2026-12-24 00:00" for once.
    pub from: String,
    /// The first moment after the window, in the same form as from.
    pub until: String,
    /// The days on which a daily window begins, such as [Mon, Tue]. All by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub days: Option<Vec<String>>,
}

/// Each time of day is given as the time since midnight, so that it can be 24:00.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Once(DateTime),
    /// With the days since Monday.
    Weekly(i64, SignedDuration),
    Daily(SignedDuration),
}

impl Moment {
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::read(text.trim()).ok_or_else(|| {
            format!(
                "{} is no time. Write \"18:00\" for every day, \"Fri 16:00\" for every week or \"2026-12-24 00:00\" for \
                 once, from 00:00 to 24:00 and without an offset",
                quoted(text)
            )
        })
    }

    fn read(text: &str) -> Option<Self> {
        let parts = text.split_once(' ').or_else(|| text.split_once('T').filter(|it| it.0.len() == 10));
        let Some((day, time)) = parts else { return time_of_day(text).map(Self::Daily) };
        let time = time_of_day(time.trim_start())?;
        match weekday(day) {
            Ok(since_monday) => Some(Self::Weekly(since_monday, time)),
            Err(_) => Some(Self::Once(on(Date::strptime("%Y-%m-%d", day).ok()?, 0, time)?)),
        }
    }
}

fn time_of_day(text: &str) -> Option<SignedDuration> {
    if text == "24:00" {
        return Some(SignedDuration::from_hours(24));
    }
    // An offset would be parsed and then ignored.
    if !text.bytes().all(|b| b.is_ascii_digit() || b == b':') {
        return None;
    }
    let (hour, rest) = text.split_once(':')?;
    let time: Time = format!("{hour:0>2}:{rest}").parse().ok().filter(|_| !hour.is_empty())?;
    Some(time.duration_since(Time::midnight()))
}

/// The days since Monday.
pub fn weekday(text: &str) -> Result<i64, String> {
    let text_in_lower_case = text.to_lowercase();
    let is_meant = |name: &str| text_in_lower_case.len() >= 3 && name.starts_with(&text_in_lower_case);
    let day = (0..).zip(DAYS).find(|(_, name)| is_meant(name));
    day.map(|(since_monday, _)| since_monday).ok_or_else(|| {
        format!("{} is no day. List each of Mon, Tue, Wed, Thu, Fri, Sat or Sun that is meant", quoted(text))
    })
}

fn on(date: Date, days_later: i64, time: SignedDuration) -> Option<DateTime> {
    date.checked_add(days_later.days()).ok()?.to_datetime(Time::midnight()).checked_add(time).ok()
}

impl Window {
    /// The times that it covers in the weeks around `now`. The error completes a sentence about the window.
    pub fn spans(&self, zone: &TimeZone, now: Timestamp) -> Result<Vec<Range<Timestamp>>, String> {
        let span = |from, until| {
            Some(instant(zone, from, false)?..instant(zone, until, true).unwrap_or(Timestamp::MAX))
        };
        let today = zone.to_datetime(now).date();
        let monday = -i64::from(today.weekday().to_monday_zero_offset());
        // Each begins and ends so many days after a Monday.
        let weekly = |(first_day, from), (last_day, until)| {
            let in_week = move |week: i64| {
                span(
                    on(today, monday + week * 7 + first_day, from)?,
                    on(today, monday + week * 7 + last_day, until)?,
                )
            };
            [-1, 0, 1].into_iter().filter_map(in_week)
        };
        match (Moment::parse(&self.from)?, Moment::parse(&self.until)?) {
            (Moment::Daily(from), Moment::Daily(until)) if from == until => {
                Err("ends when it begins. For whole days, write from 00:00 until 24:00".into())
            }
            (from, until) if from == until => Err("ends when it begins".into()),
            (Moment::Daily(from), Moment::Daily(until)) => {
                let days: Vec<i64> = match &self.days {
                    None => (0..7).collect(),
                    Some(days) if days.is_empty() => {
                        return Err("has no day. Leave days out for every day".into());
                    }
                    Some(days) => days.iter().map(|day| weekday(day)).collect::<Result<_, _>>()?,
                };
                let overnight = i64::from(until < from);
                Ok(BTreeSet::from_iter(days)
                    .into_iter()
                    .flat_map(|day| weekly((day, from), (day + overnight, until)))
                    .collect())
            }
            _ if self.days.is_some() => {
                Err("has days, so its ends must be times of day alone, such as \"18:00\"".into())
            }
            (Moment::Once(from), Moment::Once(until)) if until < from => Err("ends before it begins".into()),
            (Moment::Once(from), Moment::Once(until)) => Ok(Vec::from_iter(span(from, until))),
            (Moment::Weekly(first_day, from), Moment::Weekly(last_day, until)) => {
                let last_day = last_day + if (last_day, until) < (first_day, from) { 7 } else { 0 };
                Ok(weekly((first_day, from), (last_day, until)).collect())
            }
            (Moment::Daily(_), _) | (_, Moment::Daily(_)) => Err("has a day at only one end".into()),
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
    use crate::api::time_zone;

    /// The span that holds `now` or comes next, in UTC.
    fn span(zone: &str, from: &str, until: &str, now: &str) -> String {
        let window = Window { name: String::new(), from: from.into(), until: until.into(), days: None };
        let now = now.parse().unwrap();
        match window.spans(&time_zone(zone).unwrap(), now) {
            Ok(spans) => spans
                .iter()
                .filter(|span| now < span.end)
                .min_by_key(|span| span.start)
                .map(|span| format!("{span:?}"))
                .unwrap_or_default(),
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
    fn a_daily_window_begins_on_its_days_and_times_are_read_as_people_type_them() {
        let nights = Window {
            name: String::new(),
            from: "18:00".into(),
            until: "8:00".into(),
            days: Some(vec!["Thurs".into(), "sun".into()]),
        };
        let is_frozen = |time: &str| {
            let now = format!("2026-12-{time}+09:00").parse().unwrap();
            nights
                .spans(&time_zone("Asia/Tokyo").unwrap(), now)
                .unwrap()
                .iter()
                .any(|span| span.contains(&now))
        };
        // The 24th is a Thursday.
        assert_eq!(
            ["24T17:59", "24T18:00", "25T07:59", "25T08:00", "25T18:00", "28T07:00"].map(is_frozen),
            [false, true, true, false, false, true]
        );
        let now = "2026-12-25T01:00:00Z";
        assert_eq!(span("UTC", "00:00", "24:00", now), "2026-12-25T00:00:00Z..2026-12-26T00:00:00Z");
        assert_eq!(span("UTC", "Fri  9:30", "Fri 24:00", now), "2026-12-25T09:30:00Z..2026-12-26T00:00:00Z");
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
            "Fri 24:01",
            "Fri 4pm",
            "Fri :30",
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
        assert_eq!(fault("18:00", "Mon 08:00"), "has a day at only one end");
    }
}
