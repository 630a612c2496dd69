//! Builds documents from a YAML parser's events, within limits. JSON is read as the YAML that it is.
//!
//! A deserializer would hide what `check` needs: which scalars were quoted, and where each key is.

use std::collections::HashMap;
use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::Value;
use serde_saphyr::granit_parser::{self, ErrorKind, Event, Parser, ScalarStyle, StrInput, Tag};

use super::node::{self, Data, Entry, Node, Origin};
use crate::text::one_line;

const MAX_DEPTH: usize = 100;
/// What the aliases of one document may expand to.
const MAX_ALIASED: usize = 100_000;
/// A long string counts as several values, so that aliases cannot multiply it for free.
const BYTES_PER_VALUE: usize = 256;

const NO_SUCH_NUMBER: &str = "JSON has no such number, so kubectl refuses it. Put it in quotes";
const STRAY_CHARACTER: &str =
    "this is not valid YAML: unexpected character. If it is part of a value, put that in quotes";
const OPEN_BRACKET: &str =
    "this is not valid YAML: a bracket or brace has no match. If it is part of a value, put that in quotes";

#[derive(Debug)]
pub struct Fault {
    pub span: Range<usize>,
    pub message: String,
}

/// How many values all inputs together may hold.
#[derive(Clone, Copy, Default)]
pub struct Budget {
    pub limit: usize,
    pub used: usize,
}

/// Hands over each document up to the first fault.
pub fn read(text: &str, budget: &mut Budget, mut each: impl FnMut(Node)) -> Result<(), Fault> {
    for part in json_stream(text).unwrap_or_else(|| Some(0..text.len()).into_iter().collect::<Vec<_>>()) {
        let options = granit_parser::options! { emit_comments: false };
        let mut reader = Reader {
            base: part.start,
            end: part.start,
            parser: Parser::new_from_str_with_options(&text[part], options),
            budget,
            anchors: HashMap::new(),
            aliased: 0,
        };
        loop {
            match reader.next()? {
                (Event::StreamEnd { .. }, _) => break,
                (Event::DocumentStart { .. }, _) => {
                    reader.anchors.clear();
                    reader.aliased = 0;
                }
                (event, span) if event.is_node() => each(reader.node(event, span, 0)?.0),
                _ => {}
            }
        }
    }
    Ok(())
}

/// kubectl takes JSON objects one after another, as jq prints them, which is not YAML.
fn json_stream(text: &str) -> Option<Vec<Range<usize>>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut parts = Vec::new();
    let mut rest = text.trim_start();
    while rest.starts_with(['{', '[']) {
        stream.next()?.ok()?;
        parts.push(text.len() - rest.len()..stream.byte_offset());
        rest = text[stream.byte_offset()..].trim_start();
    }
    rest.is_empty().then_some(parts)
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    base: usize,
    budget: &'a mut Budget,
    anchors: HashMap<usize, Anchored>,
    aliased: usize,
    /// Where the last event ended.
    end: usize,
}

#[derive(Clone)]
struct Anchored {
    data: Data,
    values: usize,
    height: usize,
}

fn fault<T>(span: &Range<usize>, message: impl Into<String>) -> Result<T, Fault> {
    Err(Fault { span: span.clone(), message: message.into() })
}

fn too_deep() -> String {
    format!("this is nested deeper than the limit of {MAX_DEPTH} levels")
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Range<usize>), Fault> {
        let offset = |marker: &granit_parser::Marker| self.base + marker.byte_offset().unwrap_or(0);
        match self.parser.next() {
            Some(Ok((event, span))) => {
                let span = offset(&span.start)..offset(&span.end);
                self.end = span.end;
                Ok((event, span))
            }
            Some(Err(error)) => {
                let at = offset(error.marker());
                let message = match error.kind() {
                    // The parser looks ahead, and so may reach its own limit before we reach ours.
                    ErrorKind::RecursionLimitExceeded => too_deep(),
                    // The parser's words for these quote a character, which may be one of a Secret's value.
                    ErrorKind::UnexpectedCharacter { .. } => STRAY_CHARACTER.into(),
                    ErrorKind::MismatchedFlowCollectionEnd { .. }
                    | ErrorKind::UnclosedFlowCollection { .. } => OPEN_BRACKET.into(),
                    _ => format!("this is not valid YAML: {}", one_line(&error.info(), 200)),
                };
                fault(&(at..at + 1), message)
            }
            None => fault(&(self.base..self.base), "the input ends early"),
        }
    }

    fn charge(&mut self, values: usize, depth: usize, span: &Range<usize>) -> Result<(), Fault> {
        self.budget.used += values;
        if depth > MAX_DEPTH {
            return fault(span, too_deep());
        }
        if self.budget.used > self.budget.limit {
            let limit = self.budget.limit;
            return fault(span, format!("the input is over the limit of {limit} values. Split it"));
        }
        Ok(())
    }

    /// The node that `event` begins, and its height.
    fn node(&mut self, event: Event, span: Range<usize>, depth: usize) -> Result<(Node, usize), Fault> {
        let anchor = event.anchor_id();
        let used = self.budget.used;
        self.charge(1 + event.scalar().map_or(0, |(text, _)| text.len() / BYTES_PER_VALUE), depth, &span)?;
        let (data, height) = match event {
            Event::Scalar { value, style, tag, .. } => match typed(&value, style, tag.as_deref()) {
                Some(value) => (Data::Scalar(value), 0),
                None => return fault(&span, NO_SUCH_NUMBER),
            },
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, &span, depth)?,
            Event::SequenceStart { .. } => {
                let (items, height) = self.children(depth)?;
                (Data::List(items.into()), height)
            }
            _ => {
                let (children, height) = self.children(depth)?;
                (map(children)?, height)
            }
        };
        if let Some(anchor) = anchor {
            let values = self.budget.used - used;
            self.anchors.insert(anchor, Anchored { data: data.clone(), values, height });
        }
        Ok((Node { span: span.start..self.end, data }, height))
    }

    fn children(&mut self, depth: usize) -> Result<(Vec<Node>, usize), Fault> {
        let mut children = Vec::new();
        let mut height = 0;
        loop {
            let (event, span) = self.next()?;
            if !event.is_node() {
                return Ok((children, height + 1));
            }
            let (child, child_height) = self.node(event, span, depth + 1)?;
            children.push(child);
            height = height.max(child_height);
        }
    }

    fn alias(&mut self, anchor: usize, span: &Range<usize>, depth: usize) -> Result<(Data, usize), Fault> {
        let Some(Anchored { data, values, height }) = self.anchors.get(&anchor).cloned() else {
            return fault(span, "this alias is inside its own anchor");
        };
        self.aliased += values;
        if self.aliased > MAX_ALIASED {
            let message = format!("the document's aliases expand past the limit of {MAX_ALIASED} values");
            return fault(span, message);
        }
        self.charge(values, depth + height, span)?;
        Ok((data, height))
    }
}

fn typed(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Option<Value> {
    let is_resolved = match tag {
        Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
        None => matches!(style, ScalarStyle::Plain { .. }),
    };
    if is_resolved { node::resolve_scalar(text) } else { Some(text.into()) }
}

/// kubectl applies a merge key where it stands, so it overrides the keys above it.
fn map(children: Vec<Node>) -> Result<Data, Fault> {
    let mut entries = Vec::new();
    let mut children = children.into_iter();
    while let (Some(Node { span: key_span, data }), Some(value)) = (children.next(), children.next()) {
        let key = match data {
            Data::Scalar(Value::String(key)) => key,
            Data::Scalar(key) if !key.is_null() => key.to_string(),
            _ => return fault(&key_span, "a key must be text or a number"),
        };
        if key != "<<" {
            entries.push(Entry { key, key_span, value, origin: Origin::Written });
            continue;
        }
        let sources = if let Data::List(items) = &value.data { items } else { std::slice::from_ref(&value) };
        for source in sources.iter().rev() {
            let Data::Map(merged) = &source.data else {
                return fault(&source.span, "the merge key << takes a mapping, or a list of mappings");
            };
            entries.extend(merged.iter().map(|entry| Entry { origin: Origin::Merged, ..entry.clone() }));
        }
    }
    Ok(Data::map(entries))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::check::source::Source;

    fn values(text: &str) -> Result<Value, String> {
        let mut documents = Vec::new();
        read(text, &mut Budget { limit: 1_000_000, used: 0 }, |node| documents.push(node.to_value()))
            .map_err(|fault| fault.message)?;
        Ok(documents.into())
    }

    #[test]
    fn merges_tags_and_keys_are_read_as_kubectl_reads_them() {
        let text =
            "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {p: 0, <<: [*a, *b], r: !!str 3, on: '4', s: ~}";
        assert_eq!(values(text).unwrap()[0]["c"], json!({"p": 1, "q": 1, "r": "3", "true": "4"}));
    }

    #[test]
    fn json_may_be_a_stream_with_tabs_and_surrogate_pairs() {
        let text = "{\n\t\"a\":\t\"\\ud83d\\ude00\\/\"}\n{\"b\":1}";
        assert_eq!(values(text), Ok(json!([{"a": "😀/"}, {"b": 1}])));
    }

    #[test]
    fn nesting_through_aliases_counts_towards_the_depth() {
        let nested = |inner: &str| format!("{}{inner}{}", "[".repeat(60), "]".repeat(60));
        let fault = values(&format!("a: &a {}\nb: {}", nested("1"), nested("*a"))).unwrap_err();
        assert_eq!(fault, "this is nested deeper than the limit of 100 levels");
        assert_eq!(values("&a [*a]").unwrap_err(), "this alias is inside its own anchor");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(9),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_document_and_fault_has_a_place_in_its_file(
            text in r#"([-:,\[\]{}"'#|>?!é\t\r\n ]|&a |\*a|<<: |a: |---\n){0,40}"#,
        ) {
            let source = Source::decode("f", text.as_bytes()).unwrap();
            let mut spans = Vec::new();
            let mut budget = Budget { limit: 1000, used: 0 };
            let fault = read(&source.text, &mut budget, |node| spans.push(node.locate("a[0].a")));
            for span in spans.into_iter().chain(fault.err().map(|fault| fault.span)) {
                prop_assert!(source.place(&span, Some(&(0..source.text.len()))).line <= Some(source.text.split('\n').count()));
            }
        }
    }
}
