//! States pairs, and compares what each half expects with what is found.

use std::panic::Location;

use crate::api::Scope;
use crate::rules::Level::{self, Deny, Warn};
use crate::rules::{Finding, Rule, Settings, Verdict};

/// One topic's pairs, in one scope and mode.
pub struct Table {
    pub scope: Scope,
    /// The staged and rolling loops are on. Otherwise this is guard mode.
    pub has_loops: bool,
    pub paired: Vec<Rule>,
    pub failures: Vec<String>,
}

/// A finding. In one that is expected, `message` is a part of the message.
#[derive(Debug)]
pub struct Found {
    pub level: Level,
    pub rule: Rule,
    pub field: String,
    pub message: String,
}

pub fn found(level: Level, rule: &str, field: &str, message: &str) -> Found {
    Found { level, rule: rule.parse().unwrap(), field: field.into(), message: message.into() }
}

pub fn denial(rule: &str, field: &str, says: &str) -> Found {
    found(Deny, rule, field, says)
}

pub fn warning(rule: &str, field: &str, says: &str) -> Found {
    found(Warn, rule, field, says)
}

impl Found {
    fn is_met_by(&self, actual: &Self) -> bool {
        (self.level, self.rule, &self.field) == (actual.level, actual.rule, &actual.field)
            && actual.message.contains(&self.message)
    }

    pub fn all_in(verdict: Verdict) -> Vec<Self> {
        let at = |level| move |it: Finding| found(level, it.rule.id(), &it.field, &it.message);
        verdict.denials.into_iter().map(at(Deny)).chain(verdict.warnings.into_iter().map(at(Warn))).collect()
    }
}

/// One half of a pair.
pub trait Case {
    fn findings(self, table: &Table) -> Vec<Found>;
}

/// The answer of a function that decides one rule.
impl Case for Option<Finding> {
    fn findings(self, _: &Table) -> Vec<Found> {
        Found::all_in(Settings::default().verdict(self))
    }
}

impl Table {
    pub fn run(pairs: fn(&mut Self)) -> impl Iterator<Item = Self> {
        let settings = [Scope::Cluster, Scope::Namespaced].map(|scope| [(scope, false), (scope, true)]);
        settings.into_iter().flatten().map(move |(scope, has_loops)| {
            let mut table = Self { scope, has_loops, paired: Vec::new(), failures: Vec::new() };
            pairs(&mut table);
            table
        })
    }

    pub fn denies(&mut self, rule: &str, field: &str, says: &str) -> Expectation<'_> {
        self.finds(denial(rule, field, says))
    }

    pub fn warns(&mut self, rule: &str, field: &str, says: &str) -> Expectation<'_> {
        self.finds(warning(rule, field, says))
    }

    pub fn finds(&mut self, finding: Found) -> Expectation<'_> {
        Expectation { table: self, expected: vec![finding] }
    }

    #[track_caller]
    fn compare(&mut self, case: impl Case, expected: &[Found]) {
        let actual = case.findings(self);
        for Found { message, .. } in &actual {
            assert!(!message.contains("is immutable"), "Flux would delete the object on reading: {message}");
        }
        let mut unmatched: Vec<&Found> = actual.iter().collect();
        for finding in expected {
            if let Some(at) = unmatched.iter().position(|actual| finding.is_met_by(actual)) {
                unmatched.remove(at);
            }
        }
        if !unmatched.is_empty() || actual.len() != expected.len() {
            let line = Location::caller();
            let scope = self.scope;
            let has_loops = self.has_loops;
            self.failures.push(format!(
                "{line} ({scope:?}, loops: {has_loops})\n  expected {expected:?}\n  found    {actual:?}"
            ));
        }
    }
}

#[must_use = "a pair needs its case"]
pub struct Expectation<'a> {
    table: &'a mut Table,
    expected: Vec<Found>,
}

impl<'a> Expectation<'a> {
    /// Something else that the case brings with it.
    pub fn and(mut self, finding: Found) -> Self {
        self.expected.push(finding);
        self
    }

    #[track_caller]
    pub fn when(self, case: impl Case) -> NearMiss<'a> {
        self.table.compare(case, &self.expected);
        NearMiss { table: self.table, rule: self.expected[0].rule }
    }
}

#[must_use = "a pair needs its near miss"]
pub struct NearMiss<'a> {
    table: &'a mut Table,
    rule: Rule,
}

impl NearMiss<'_> {
    /// Nothing at all is found in `case`.
    #[track_caller]
    pub fn but_not(self, case: impl Case) {
        self.but(case, []);
    }

    /// Exactly `expected` is found in `case`.
    #[track_caller]
    pub fn but(self, case: impl Case, expected: impl IntoIterator<Item = Found>) {
        self.table.compare(case, &expected.into_iter().collect::<Vec<_>>());
        self.table.paired.push(self.rule);
    }
}
