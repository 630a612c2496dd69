//! Times on the command line.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, Zoned};

/// Without an offset, a time is in the time zone of this machine.
pub fn moment(text: &str) -> Result<Timestamp, String> {
    let text = text.trim();
    let local = || text.parse::<DateTime>().ok()?.to_zoned(TimeZone::system()).ok();
    let time = text.parse().ok().or_else(|| Some(local()?.timestamp()));
    time.ok_or_else(|| {
        r#"write a time such as 2026-12-24, "2026-12-24 09:00" or 2026-12-24T09:00:00Z"#.into()
    })
}

/// A moment, or how long ago it was.
pub fn past(text: &str) -> Result<Timestamp, String> {
    let ago = text.trim().parse::<Span>().ok().and_then(|span| Zoned::now().checked_sub(span.abs()).ok());
    match ago {
        Some(time) => Ok(time.timestamp()),
        None => moment(text).map_err(|advice| format!("{advice}, or a duration such as 30d or 12h")),
    }
}
