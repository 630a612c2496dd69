//! A parsed document that remembers where each part was written.

use std::ops::Range;
use std::rc::Rc;

use serde_json::{Number, Value};

/// Cloning shares the children, so that an alias costs nothing until it is expanded.
#[derive(Clone)]
pub struct Node {
    /// All of its text, with that of its children.
    pub span: Range<usize>,
    pub data: Data,
}

#[derive(Clone)]
pub enum Data {
    Scalar(Value),
    List(Rc<[Node]>),
    /// In key order, each key once.
    Map(Rc<[Entry]>),
}

#[derive(Clone)]
pub struct Entry {
    pub key: String,
    pub key_span: Range<usize>,
    pub value: Node,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Written,
    /// Written more than once; this is the last.
    Repeated,
    Merged,
}

impl Data {
    /// Of several entries with one key, the last counts, as it does for kubectl.
    pub fn map(mut entries: Vec<Entry>) -> Self {
        entries.reverse();
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        entries.dedup_by(|earlier, kept| {
            let is_same = earlier.key == kept.key;
            if is_same && earlier.origin == Origin::Written && kept.origin == Origin::Written {
                kept.origin = Origin::Repeated;
            }
            is_same
        });
        Self::Map(entries.into())
    }
}

impl Node {
    pub fn entries(&self) -> &[Entry] {
        if let Data::Map(entries) = &self.data { entries } else { &[] }
    }

    pub fn items(&self) -> &[Self] {
        if let Data::List(items) = &self.data { items } else { &[] }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Scalar(Value::Null))
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        let entries = self.entries();
        entries.get(entries.binary_search_by(|entry| entry.key.as_str().cmp(key)).ok()?)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).map(|entry| &entry.value).filter(|value| !value.is_null())
    }

    /// The string at this path; empty if there is none.
    pub fn text(&self, path: &[&str]) -> &str {
        match path.iter().try_fold(self, |node, key| node.get(key)).map(|node| &node.data) {
            Some(Data::Scalar(Value::String(text))) => text,
            _ => "",
        }
    }

    /// Without null fields, which the API server drops.
    pub fn to_value(&self) -> Value {
        match &self.data {
            Data::Scalar(value) => value.clone(),
            Data::List(items) => items.iter().map(Self::to_value).collect(),
            Data::Map(entries) => {
                let set = entries.iter().filter(|entry| !entry.value.is_null());
                set.map(|entry| (entry.key.clone(), entry.value.to_value())).collect()
            }
        }
    }

    /// With null fields, by which an apply removes what is stored. A list is replaced whole.
    pub fn to_patch(&self) -> Value {
        let Data::Map(entries) = &self.data else { return self.to_value() };
        entries.iter().map(|entry| (entry.key.clone(), entry.value.to_patch())).collect()
    }

    /// Where a finding's field is written, or the nearest parent that is.
    pub fn locate(&self, field: &str) -> Range<usize> {
        let mut node = self;
        let mut rest = field;
        let mut span = self.head();
        while let Some((step, after)) = first_step(rest) {
            let item = step.parse().ok().and_then(|at: usize| node.items().get(at));
            (node, span) = match (node.entry(step), item) {
                (Some(entry), _) => (&entry.value, entry.span()),
                (_, Some(item)) => (item, item.head()),
                _ => break,
            };
            rest = after;
        }
        span
    }

    /// A scalar, or the first line of a collection.
    fn head(&self) -> Range<usize> {
        let first_entry = self.entries().iter().map(Entry::span).find(|span| span.start == self.span.start);
        let end = if matches!(self.data, Data::Scalar(_)) { self.span.end } else { usize::MAX };
        first_entry.unwrap_or(self.span.start..end)
    }
}

impl Entry {
    fn span(&self) -> Range<usize> {
        let has_value = matches!(self.value.data, Data::Scalar(_)) && !self.value.is_null();
        self.key_span.start..self.key_span.end.max(if has_value { self.value.span.end } else { 0 })
    }
}

/// Splits `.name` or `[name]` off the front of a field path.
fn first_step(path: &str) -> Option<(&str, &str)> {
    if let Some(bracketed) = path.strip_prefix('[') {
        return bracketed.split_once(']');
    }
    let path = path.strip_prefix('.').unwrap_or(path);
    if path.is_empty() {
        return None;
    }
    Some(path.split_at(path.find(['.', '[']).unwrap_or(path.len())))
}

/// An unquoted scalar as kubectl reads it, which is YAML 1.1 without sexagesimals and timestamps.
/// `None` for an infinity or a NaN, which JSON cannot carry.
pub fn resolve_scalar(text: &str) -> Option<Value> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        ".nan" | ".NaN" | ".NAN" => return None,
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => return None,
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text = text.replace('_', "").to_ascii_lowercase();
    integer(&text).or_else(|| {
        let float: f64 = text.parse().ok()?;
        // On the way to JSON, 3.0 becomes 3.
        float.to_string().parse::<i64>().map(Number::from).ok().or_else(|| Number::from_f64(float))
    })
}

fn integer(text: &str) -> Option<Number> {
    let strip = |(prefix, radix)| Some((unsigned(text).strip_prefix(prefix)?, radix));
    let (digits, radix) =
        [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)].into_iter().find_map(strip)?;
    if digits.starts_with('+') {
        return None;
    }
    let size = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Number::from_i128(if text.starts_with('-') { -size } else { size })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn plain_scalars_have_the_values_that_kubectl_sends() {
        let texts = "0 0755 0o17 0x1F 08 1_000 -3 3.0 1e3 1.10 no On ~ 1:30 2026-01-01 25% 1h -inf 0x nO";
        let read: Value = texts.split(' ').map(|text| resolve_scalar(text).unwrap()).collect();
        let numbers = json!([0, 493, 15, 31, 8, 1000, -3, 3, 1000, 1.1, false, true, null]);
        let texts = json!(["1:30", "2026-01-01", "25%", "1h", "-inf", "0x", "nO"]);
        assert_eq!(read.as_array().unwrap()[..13], numbers.as_array().unwrap()[..]);
        assert_eq!(read.as_array().unwrap()[13..], texts.as_array().unwrap()[..]);
        assert_eq!(resolve_scalar("-.inf"), None);
    }
}
