//! Times on the command line.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, Zoned};

use crate::api::time_zone;

/// It takes a zone, because a freeze has its own, and that is seldom this machine's.
pub fn moment(text: &str) -> Result<Timestamp, String> {
    let text = text.trim();
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    if let Ok(time) = text.parse::<DateTime>() {
        let time = time.strftime("%F %H:%M");
        return Err(format!(r#"add the time zone, as in "{time} UTC" or "{time} Europe/Berlin""#));
    }
    match text.rsplit_once(' ').map(|(time, zone)| (time.parse::<DateTime>(), zone)) {
        Some((Ok(time), zone)) => in_zone(time, time_zone(zone)?),
        _ => Err(r#"write a time such as "2026-12-24 09:00 Europe/Berlin" or 2026-12-24T08:00:00Z"#.into()),
    }
}

/// How long ago, or a moment, which without a zone is in this machine's.
pub fn past(text: &str) -> Result<Timestamp, String> {
    let text = text.trim();
    if let Some(time) = text.parse::<Span>().ok().and_then(|span| Zoned::now().checked_sub(span.abs()).ok()) {
        return Ok(time.timestamp());
    }
    moment(text).or_else(|advice| match text.parse() {
        Ok(time) => in_zone(time, TimeZone::system()),
        Err(_) => Err(format!("{advice}, or a duration such as 30d or 12h")),
    })
}

fn in_zone(time: DateTime, zone: TimeZone) -> Result<Timestamp, String> {
    Ok(time.to_zoned(zone).map_err(|error| error.to_string())?.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_for_a_time_without_a_zone_works() {
        let advice = moment("2026-12-24 00:00").unwrap_err();
        let offered: Vec<_> =
            advice.split('"').skip(1).step_by(2).map(|it| moment(it).unwrap().to_string()).collect();
        assert_eq!(offered, ["2026-12-24T00:00:00Z", "2026-12-23T23:00:00Z"]);
        assert!(moment("26-12-24 00:00 UTC").unwrap_err().contains("write a time such as"));
    }
}
