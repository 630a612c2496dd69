//! Time zones by name, and what to write in place of a name that is none.

use std::sync::LazyLock;

use jiff::tz::{TimeZone, TimeZoneDatabase};

use crate::text::{nearest, quoted};

/// The built-in rules and not the host's, so that every replica and `check` give the same answer.
static ZONES: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

/// What people most often mean by these. An abbreviation that is one letter off is another zone altogether.
const ABBREVIATIONS: [(&str, &str); 12] = [
    ("PST PDT PT", "America/Los_Angeles"),
    ("MST MDT MT", "America/Denver"),
    ("CST CDT CT", "America/Chicago"),
    ("EST EDT ET", "America/New_York"),
    ("BRT", "America/Sao_Paulo"),
    ("BST", "Europe/London"),
    ("CEST", "Europe/Berlin"),
    ("IST", "Asia/Kolkata"),
    ("SGT", "Asia/Singapore"),
    ("JST", "Asia/Tokyo"),
    ("KST", "Asia/Seoul"),
    ("AEST AEDT", "Australia/Sydney"),
];

pub fn time_zone(name: &str) -> Result<TimeZone, String> {
    ZONES.get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let hint = zone_meant_by(name).map(Into::into).or_else(|| similar(name));
        let hint = hint.map(|zone| format!(" (did you mean {}?)", quoted(&zone))).unwrap_or_default();
        format!("{} is no time zone{hint}. Use an IANA name such as Europe/Berlin or UTC", quoted(name))
    })
}

/// `EST` and `MST` are zones too, but without daylight saving time.
pub fn zone_meant_by(abbreviation: &str) -> Option<&'static str> {
    let has_it = |names: &str| names.split(' ').any(|name| name.eq_ignore_ascii_case(abbreviation));
    ABBREVIATIONS.iter().find(|(names, _)| has_it(names)).map(|(_, zone)| *zone)
}

/// The zone of a city, or the one that a full name is a slip for. Offsets get none, as `Etc/GMT+2` is west of UTC.
fn similar(name: &str) -> Option<String> {
    let all = ZONES.available().map(|zone| zone.to_string());
    let places: Vec<String> = all.filter(|zone| zone.contains('/') && !zone.starts_with("Etc/")).collect();
    let city = name.rsplit('/').next()?.replace(' ', "_");
    let of_city =
        places.iter().find(|zone| zone.rsplit('/').next().is_some_and(|it| it.eq_ignore_ascii_case(&city)));
    of_city.map(String::as_str).or_else(|| nearest(name, places.iter().map(String::as_str))).map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_is_the_zone_that_was_meant_or_none() {
        let hint = |name| {
            Some(time_zone(name).unwrap_err().split_once("did you mean \"")?.1.split_once('"')?.0.to_owned())
        };
        for (name, meant) in [
            ("PST", "America/Los_Angeles"),
            ("Europe/Berlim", "Europe/Berlin"),
            ("new york", "America/New_York"),
        ] {
            assert_eq!(hint(name).as_deref(), Some(meant));
        }
        assert_eq!(["UTC+2", "GMT+2", "WAT"].map(hint), [None, None, None]);
        assert!(ABBREVIATIONS.iter().all(|(_, zone)| time_zone(zone).is_ok()));
    }
}
