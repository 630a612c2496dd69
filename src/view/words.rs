//! The wording that the terminal and the web page share.

use std::collections::BTreeMap;

use jiff::fmt::friendly::{Spacing, SpanPrinter};
use jiff::{RoundMode, Span, SpanRound, Timestamp, Unit};

use super::model::Trouble;

/// Each cause with its clusters, the commonest first.
pub fn by_cause(troubles: &[Trouble]) -> Vec<(&str, Vec<&str>)> {
    let mut groups = BTreeMap::<&str, Vec<&str>>::new();
    for trouble in troubles {
        groups.entry(&trouble.cause).or_default().push(&trouble.cluster);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, clusters)| std::cmp::Reverse(clusters.len()));
    groups
}

pub fn capitalized(text: &str) -> String {
    text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).collect()
}

pub fn age(since: Timestamp, now: Timestamp) -> String {
    span(now.duration_since(since).as_secs())
}

/// The two largest units, as kubectl shows ages.
pub fn span(seconds: i64) -> String {
    let smallest = match seconds {
        86_400.. => Unit::Hour,
        3600.. => Unit::Minute,
        _ => Unit::Second,
    };
    let rounding =
        SpanRound::new().largest(Unit::Day).smallest(smallest).mode(RoundMode::Trunc).days_are_24_hours();
    let span = Span::new().try_seconds(seconds.max(0)).and_then(|span| span.round(rounding));
    SpanPrinter::new().spacing(Spacing::None).span_to_string(&span.unwrap_or_default())
}
