//! The result of a check. Its serialized form is the JSON of `check -o json` and `/v1/check`.

use std::fmt;

use serde::Serialize;

use crate::rules::{Finding, Verdict};

/// A field, and what is not known about it.
pub type Unknown = (String, String);

#[derive(Default, Serialize)]
pub struct Report {
    pub verdict: Outcome,
    pub summary: Summary,
    pub findings: Vec<Note>,
    /// What could not be known.
    pub unchecked: Vec<Note>,
    /// Input that could not be read.
    pub unusable: Vec<Note>,
    /// Templates and patches, which are no manifests as they stand.
    #[serde(rename = "leftOut", skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<Note>,
    #[serde(skip)]
    pub is_live: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    #[default]
    Allowed,
    Denied,
    Unusable,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Summary {
    pub files: usize,
    pub checked: usize,
    pub context: usize,
    pub skipped: usize,
    pub errors: usize,
    pub warnings: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Default, Serialize)]
pub struct Note {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<&'static str>,
    #[serde(flatten)]
    pub place: Place,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    pub message: String,
}

#[derive(Clone, Default, Serialize)]
pub struct Place {
    pub file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<usize>,
    #[serde(skip)]
    pub excerpt: Option<Excerpt>,
}

/// The line around a place, without anything that a terminal would act on.
#[derive(Clone)]
pub struct Excerpt {
    pub before: String,
    pub marked: String,
    pub after: String,
}

impl Excerpt {
    pub fn line(&self) -> String {
        [&*self.before, &self.marked, &self.after].concat()
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}", self.file),
            None => f.write_str(&self.file),
        }
    }
}

impl Note {
    pub fn on_file(file: &str, message: String) -> Self {
        Self::new(Place { file: file.to_owned(), ..Place::default() }, message)
    }

    pub fn new(place: Place, message: String) -> Self {
        Self { place, message, ..Self::default() }
    }
}

pub fn graded(verdict: Verdict) -> impl Iterator<Item = (Severity, Finding)> {
    let denials = verdict.denials.into_iter().map(|finding| (Severity::Error, finding));
    denials.chain(verdict.warnings.into_iter().map(|finding| (Severity::Warning, finding)))
}

impl Report {
    pub fn notes(&self) -> usize {
        self.findings.len() + self.unchecked.len()
    }

    pub(super) fn add(&mut self, verdict: Verdict, object: Option<&str>, place: impl Fn(&str) -> Place) {
        self.findings.extend(graded(verdict).map(|(severity, finding)| Note {
            severity: Some(severity),
            rule: Some(finding.rule.id()),
            place: place(&finding.field),
            object: object.map(str::to_owned),
            field: Some(finding.field),
            message: finding.message,
        }));
    }

    pub(super) fn concluded(mut self) -> Self {
        fn position(note: &Note) -> (&str, Option<usize>, Option<usize>) {
            (&note.place.file, note.place.line, note.place.column)
        }
        for notes in [&mut self.findings, &mut self.unchecked] {
            notes.sort_by(|a, b| position(a).cmp(&position(b)));
        }
        self.summary.errors =
            self.findings.iter().filter(|note| note.severity == Some(Severity::Error)).count();
        self.summary.warnings = self.findings.len() - self.summary.errors;
        self.verdict = if !self.unusable.is_empty() {
            Outcome::Unusable
        } else if self.summary.errors > 0 {
            Outcome::Denied
        } else {
            Outcome::Allowed
        };
        self
    }
}
