//! Puts users' text into messages so that it stays text: escaped, bounded, and safe to paste.

use std::fmt::{self, Display};

const MAX_QUOTE: usize = 120;
/// No Kubernetes name is longer.
const MAX_NAME: usize = 253;
const LISTED_ITEMS: usize = 5;

/// `text` in double quotes, with control characters escaped and a long tail cut.
pub fn quoted(text: &str) -> String {
    format!("{:?}", cut(text, MAX_QUOTE))
}

/// `text` on one line, without control characters, and at most about `limit` characters long.
pub fn one_line(text: &str, limit: usize) -> String {
    cut(text, limit).chars().map(|c| if steers_display(c) { ' ' } else { c }).collect()
}

/// As [`one_line`], but it cuts the middle: an error's cause comes last.
pub fn both_ends(text: &str, limit: usize) -> String {
    let head = limit / 3;
    let excess = text.chars().count().saturating_sub(limit);
    if excess == 0 {
        return one_line(text, limit);
    }
    one_line(text, head) + &one_line(&text.chars().skip(head + excess).collect::<String>(), limit)
}

/// Control characters, and the marks that reorder or break a line.
pub fn steers_display(c: char) -> bool {
    let reorders = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2066}'..='\u{2069}');
    c.is_control() || reorders || matches!(c, '\u{2028}'..='\u{202e}')
}

fn cut(text: &str, limit: usize) -> String {
    let mut chars = text.chars();
    let head: String = chars.by_ref().take(limit).collect();
    if chars.next().is_some() { head + "..." } else { head }
}

/// `text` as one word of a command that the user may paste into a shell.
pub fn shell_word(text: &str) -> String {
    // Quoting fails only on a NUL, which `one_line` has removed.
    shlex::try_quote(&one_line(text, MAX_NAME)).unwrap_or_default().into_owned()
}

/// The first few items and a count of the rest.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(LISTED_ITEMS).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

pub fn listed_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    listed(names.into_iter().map(|name| quoted(name.as_ref())))
}

/// "1 cluster", "2 clusters".
pub fn counted(count: usize, noun: &str) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{count} {noun}{}", if count == 1 { "" } else { "s" }))
}

/// `2 clusters ("a", "b")`.
pub fn counted_names(names: &[impl AsRef<str>], noun: &str) -> String {
    format!("{} ({})", counted(names.len(), noun), listed_names(names))
}

/// The candidate that `name` is most likely a slip for.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Edit distance takes quadratic time.
    if name.len() > MAX_NAME {
        return None;
    }
    let name = name.to_lowercase();
    let tolerance = (name.len() / 3).clamp(1, 3);
    let similar =
        candidates.into_iter().filter(|candidate| candidate.len().abs_diff(name.len()) <= tolerance);
    let distance = |candidate: &str| strsim::osa_distance(&name, &candidate.to_lowercase());
    let (distance, best) = similar.map(|candidate| (distance(candidate), candidate)).min()?;
    (distance <= tolerance).then_some(best)
}

/// ` (did you mean "x"?)`, or nothing.
pub fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(name, candidates).map(|near| format!(" (did you mean {}?)", quoted(near))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoting_defuses_escapes_and_bounds_length() {
        assert_eq!(quoted("a\u{1b}[2J\nb"), r#""a\u{1b}[2J\nb""#);
        assert_eq!(quoted(&"é".repeat(500)), format!("\"{}...\"", "é".repeat(120)));
    }

    #[test]
    fn a_long_error_keeps_its_beginning_and_its_cause() {
        assert_eq!(both_ends("abcdefghijklmnöp\nq", 9), "abc...mnöp q");
        assert_eq!(both_ends("abcdefghi", 9), "abcdefghi");
    }

    #[test]
    fn shell_words_cannot_run_anything() {
        assert_eq!(shell_word("web-v42"), "web-v42");
        assert_eq!(shell_word("a'; $(id)"), r#""a'; "'$(id)'"#);
        assert_eq!(shell_word(""), "''");
    }

    #[test]
    fn long_lists_are_cut_to_a_count() {
        assert_eq!(listed(1..=3), "1, 2, 3");
        assert_eq!(listed(1..=400), "1, 2, 3, 4, 5 and 395 more");
    }

    #[test]
    fn only_near_names_are_suggested() {
        assert_eq!(nearest("stroefront", ["checkout", "storefront"]), Some("storefront"));
        assert_eq!(nearest("web", ["api", "db"]), None);
    }
}
