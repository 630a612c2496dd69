//! A stage's `waitTime` or a policy's `clusterDeadline`: the part of Go's durations that the CRDs allow.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct WaitTime(pub String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WaitTimeError {
    #[error("is not a duration. Write numbers with s, m or h, such as 90s or 1h30m")]
    Syntax,
    #[error("is longer than the limit of 292 years. Use a shorter time")]
    TooLong,
}

impl WaitTime {
    pub fn signed(&self) -> Option<jiff::SignedDuration> {
        self.parse().ok()?.try_into().ok()
    }

    pub fn parse(&self) -> Result<Duration, WaitTimeError> {
        if self.0.is_empty() {
            return Err(WaitTimeError::Syntax);
        }
        let mut total: u128 = 0;
        for term in self.0.split_inclusive(['s', 'm', 'h']) {
            total = total.saturating_add(term_nanos(term).ok_or(WaitTimeError::Syntax)?);
        }
        let nanos = i64::try_from(total).map_err(|_| WaitTimeError::TooLong)?;
        Ok(Duration::from_nanos(nanos.unsigned_abs()))
    }
}

fn term_nanos(term: &str) -> Option<u128> {
    let strip = |(unit, seconds)| Some((term.strip_suffix(unit)?, seconds));
    let (number, seconds) = [('s', 1), ('m', 60), ('h', 3600)].into_iter().find_map(strip)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
    if !is_digits(whole) || !is_digits(fraction) || (whole.len() > 1 && whole.starts_with('0')) {
        return None;
    }
    let billionths = format!("{whole}{fraction:0<9.9}").parse().unwrap_or(u128::MAX);
    Some(billionths.saturating_mul(seconds))
}

/// By value, because the hub agent writes `1h` back as `1h0m0s`.
impl PartialEq for WaitTime {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || self.parse().is_ok_and(|wait| other.parse() == Ok(wait))
    }
}

/// A duration that may count days.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Age(pub String);

impl Age {
    /// `None` also for months and years, whose lengths vary.
    pub fn parse(&self) -> Option<jiff::SignedDuration> {
        let span: jiff::Span = self.0.parse().ok()?;
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok().filter(|age| age.is_positive())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Duration, WaitTimeError> {
        WaitTime(text.into()).parse()
    }

    #[test]
    fn terms_add_up() {
        assert_eq!(parse("1h30m"), Ok(Duration::from_secs(5400)));
        assert_eq!(parse("1.5m0.25s"), Ok(Duration::from_millis(90_250)));
        assert_eq!(WaitTime("1h".into()), WaitTime("1h0m0s".into()));
    }

    #[test]
    fn the_limit_is_that_of_a_go_duration() {
        assert_eq!(parse("2562047h"), Ok(Duration::from_secs(2_562_047 * 3600)));
        assert_eq!(parse("2562048h"), Err(WaitTimeError::TooLong));
        assert_eq!(parse(&format!("{}h", "9".repeat(60))), Err(WaitTimeError::TooLong));
    }

    #[test]
    fn other_spellings_are_refused() {
        for bad in ["", "0", "5", "500ms", "1d", "-1s", "01s", "1.s", ".5s", "1h 30m", "s"] {
            assert_eq!(parse(bad), Err(WaitTimeError::Syntax), "{bad}");
        }
    }
}
