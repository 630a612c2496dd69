//! One input as text, decoded as kubectl decodes it, and positions in it.

use std::ops::Range;

use super::report::{Excerpt, Place};
use crate::text::steers_display;

pub const MAX_BYTES: usize = 64 << 20;
/// The bytes between landmarks. Lines would not do, since a whole JSON export may be on one.
const STRIDE: usize = 1024;
/// In characters, on either side of the start of a span.
const SHOWN: usize = 160;

pub struct Source {
    pub name: String,
    pub text: String,
    landmarks: Vec<Landmark>,
}

#[derive(Clone, Copy)]
struct Landmark {
    offset: usize,
    line: usize,
    column: usize,
}

impl Landmark {
    fn after(self, c: char) -> Self {
        let (line, column) = if c == '\n' { (self.line + 1, 1) } else { (self.line, self.column + 1) };
        Self { offset: self.offset + c.len_utf8(), line, column }
    }
}

impl Source {
    pub fn decode(name: &str, bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() > MAX_BYTES {
            return Err(format!("it is over the limit of {} MiB. Split it", MAX_BYTES >> 20));
        }
        let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
        // Documents that were joined from several files may have a byte order mark each.
        let text = text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n");
        let is_garbled = |c| c == '\0' || (has_errors && c == char::REPLACEMENT_CHARACTER);
        if let Some(at) = text.split('\n').position(|line| line.contains(is_garbled)) {
            let wanted = "text in UTF-8, or in UTF-16 with a byte order mark";
            return Err(format!("line {} is not {wanted}. Save the file as UTF-8", at + 1));
        }
        Ok(Self { name: name.to_owned(), landmarks: landmarks(&text), text })
    }

    /// The line and column alone, for text that may be a secret.
    pub fn position(&self, offset: usize) -> Place {
        let start = self.text.floor_char_boundary(offset);
        let mark = self.landmarks[self.landmarks.partition_point(|mark| mark.offset <= start) - 1];
        let Landmark { line, column, .. } = self.text[mark.offset..start].chars().fold(mark, Landmark::after);
        Place { file: self.name.clone(), line: Some(line), column: Some(column), excerpt: None }
    }

    /// The position of `span`, with as much of its line as is `quotable`.
    pub fn place(&self, span: &Range<usize>, quotable: Option<&Range<usize>>) -> Place {
        let excerpt = quotable.and_then(|quotable| self.excerpt(span, quotable));
        Place { excerpt, ..self.position(span.start) }
    }

    /// `None` if the span lies elsewhere, as what an alias stands for may.
    fn excerpt(&self, span: &Range<usize>, within: &Range<usize>) -> Option<Excerpt> {
        let start = self.text.floor_char_boundary(span.start);
        let head = self.text.get(within.start..start)?;
        let tail = self.text.get(start..within.end)?;
        let in_line = |c: &char| *c != '\n';
        let before: Vec<char> = head.chars().rev().take_while(in_line).take(SHOWN).collect();
        let after: String = tail.chars().take_while(in_line).take(SHOWN).collect();
        let (marked, rest) = after.split_at(after.floor_char_boundary(span.end.saturating_sub(start)));
        let before: String = before.iter().rev().collect();
        Some(Excerpt { before: visible(&before), marked: visible(marked), after: visible(rest) })
    }

    /// Whether the line at `offset` has a template's braces.
    pub fn is_templated_at(&self, offset: usize) -> bool {
        let line = self.excerpt(&(offset..offset), &(0..self.text.len()));
        line.is_some_and(|excerpt| excerpt.line().contains("{{"))
    }
}

fn visible(text: &str) -> String {
    text.replace('\t', " ").replace(steers_display, "\u{fffd}")
}

fn landmarks(text: &str) -> Vec<Landmark> {
    let mut here = Landmark { offset: 0, line: 1, column: 1 };
    let mut marks = vec![here];
    for c in text.chars() {
        here = here.after(c);
        if here.offset >= marks.len() * STRIDE {
            marks.push(here);
        }
    }
    marks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_count_characters_even_far_into_a_line() {
        let source = Source::decode("f", format!("a\r\n{}x", "é".repeat(5000)).as_bytes()).unwrap();
        let place = source.place(&(10_002..10_003), Some(&(0..10_003)));
        assert_eq!((place.line, place.column), (Some(2), Some(5001)));
        assert_eq!(place.excerpt.unwrap().marked, "x");
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        let fault = Source::decode("f", b"a: 1\n# caf\xe9\n").err().unwrap();
        let wanted = "text in UTF-8, or in UTF-16 with a byte order mark";
        assert_eq!(fault, format!("line 2 is not {wanted}. Save the file as UTF-8"));
    }
}
