//! Findings, and how an operator's settings turn them into a verdict.

use std::collections::HashMap;
use std::fmt;

use jiff::SignedDuration;

use super::table::{Basis, Level, Rule};
use crate::content::{Envelopes, Unavailable};
use crate::release::freshness::SnapshotInterval;
use crate::rollout::mode::Mode;

/// Against a timestamp from a clock that is far off.
const MAX_RETRY_AFTER: u32 = 600;

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub rule: Rule,
    pub field: String,
    /// What is wrong and the way out. It names no list position, so it stays the same in a reordered list.
    pub message: String,
    /// This request is not to blame, so the finding is at most a warning.
    pub excused: bool,
    /// Time alone lifts this denial, and the client is asked to try again.
    pub wait: Option<Wait>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    Seconds(u32),
    /// Until the API server answers again. The pause depends on how long it has not.
    Outage,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.cause())
    }
}

impl Finding {
    pub fn new(rule: Rule, field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { rule, field: field.into(), message: message.into(), excused: false, wait: None }
    }

    pub fn excused_if(self, excused: bool) -> Self {
        Self { excused, ..self }
    }

    /// For a denial that ends at a known time.
    pub fn lifted_after(self, wait: SignedDuration) -> Self {
        let seconds = wait.as_secs().saturating_add(1).clamp(1, MAX_RETRY_AFTER.into());
        Self { wait: seconds.try_into().ok().map(Wait::Seconds), ..self }
    }

    /// For a denial that a healthy hub gets over in a moment. client-go tries ten times.
    pub fn lifted_soon(self) -> Self {
        Self { wait: Some(Wait::Seconds(2)), ..self }
    }

    /// For a denial that stands in for an answer which the hub has not given.
    pub fn for_want_of(self, answer: &Unavailable) -> Self {
        match answer {
            Unavailable::Outage(_) => Self { wait: Some(Wait::Outage), ..self },
            _ => self.lifted_soon(),
        }
    }

    pub fn cause(&self) -> String {
        format!("{} [{}]", self.message, self.rule.id())
    }

    /// Equal for the same fault at another position of its list.
    fn identity(&self) -> (Rule, String, String) {
        (self.rule, self.field.replace(|c: char| c.is_ascii_digit(), ""), self.message.clone())
    }
}

#[derive(Debug, Default)]
pub struct Findings {
    found: Vec<Finding>,
    counts: HashMap<(Rule, bool), usize>,
}

/// Bounds memory on a list of a million faults. Each rule has its own, so warnings crowd out no denial.
const MAX_PER_RULE: usize = 200;

impl Findings {
    pub fn push(&mut self, finding: Finding) {
        let count = self.counts.entry((finding.rule, finding.excused)).or_default();
        *count += 1;
        if *count <= MAX_PER_RULE {
            self.found.push(finding);
        }
    }

    pub fn extend(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            self.push(finding);
        }
    }

    pub fn add(&mut self, rule: Rule, field: impl Into<String>, message: impl Into<String>) {
        self.push(Finding::new(rule, field, message));
    }

    pub fn add_excused(&mut self, rule: Rule, field: impl Into<String>, message: impl Into<String>) {
        self.push(Finding::new(rule, field, message).excused_if(true));
    }

    /// What the `ContentCache` gave. If a person can do something about its absence, they are told that
    /// `what` was not checked.
    pub fn read<T>(&mut self, field: &str, what: &str, answer: Result<T, Unavailable>) -> Option<T> {
        if let Err(cause) = &answer
            && cause.is_failure()
        {
            let finding =
                Finding::new(Rule::ContentUnchecked, field, format!("{what} was not checked: {cause}"));
            if !self.found.contains(&finding) {
                self.push(finding);
            }
        }
        answer.ok()
    }

    pub fn of(check: impl FnOnce(&mut Self)) -> Vec<Finding> {
        let mut findings = Self::default();
        check(&mut findings);
        findings.found
    }

    /// Adds what `check` finds in `new`, excusing the faults that `old` already had.
    pub fn add_changed<T>(&mut self, old: Option<&T>, new: &T, check: impl Fn(&T, &mut Self)) {
        let found = Self::of(|out| check(new, out));
        let mut stored: HashMap<_, usize> = HashMap::new();
        if let Some(old) = old
            && !found.is_empty()
        {
            for finding in Self::of(|out| check(old, out)) {
                *stored.entry(finding.identity()).or_default() += 1;
            }
        }
        for mut finding in found {
            if let Some(left) = stored.get_mut(&finding.identity()).filter(|left| **left > 0) {
                *left -= 1;
                finding.excused = true;
            }
            self.push(finding);
        }
    }
}

/// How the operator runs fleetgate, as far as verdicts depend on it.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub mode: Mode,
    pub levels: HashMap<Rule, Level>,
    /// `None` unless the operator has said which.
    pub envelopes: Option<Envelopes>,
    /// `None` if the server's are not known.
    pub endpoints: Option<EndpointNames>,
    pub snapshot_interval: SnapshotInterval,
}

/// What the operator's endpoints file has.
#[derive(Clone, Debug, Default)]
pub struct EndpointNames {
    pub sources: Vec<String>,
    pub sinks: Vec<String>,
}

impl Settings {
    /// Whether a command has read them from the hub, and has not merely assumed guard mode's.
    pub fn are_the_servers(&self) -> bool {
        self.endpoints.is_some()
    }

    /// Whether our own loop drives runs, or nobody has said.
    pub fn may_drive_runs(&self) -> bool {
        self.mode.drives_runs() || !self.are_the_servers()
    }

    pub fn level(&self, rule: Rule) -> Level {
        let default =
            if self.mode.drives_runs() { rule.level_with_staged_loop() } else { rule.entry().level };
        self.levels.get(&rule).copied().unwrap_or(default)
    }

    pub fn verdict(&self, findings: impl IntoIterator<Item = Finding>) -> Verdict {
        let mut verdict = Verdict::default();
        for finding in findings {
            match self.level(finding.rule) {
                Level::Off => {}
                Level::Deny if !finding.excused => verdict.denials.push(finding),
                Level::Deny | Level::Warn => verdict.warnings.push(finding),
            }
        }
        verdict
    }
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub denials: Vec<Finding>,
    pub warnings: Vec<Finding>,
}

impl Verdict {
    /// Whether a denial, or a warning from a rule that can deny, rests on cached data of this kind.
    pub fn needs_confirming(&self, basis: Basis) -> bool {
        let softened = self.warnings.iter().filter(|finding| finding.rule.entry().level == Level::Deny);
        self.denials.iter().chain(softened).any(|finding| finding.rule.entry().basis == basis)
    }

    /// In how many seconds to try again, if only time stands in the way.
    pub fn retry_after(&self, pause_in_outage: impl Fn() -> u32) -> Option<u32> {
        let waits: Vec<Wait> = self.denials.iter().map(|finding| finding.wait).collect::<Option<_>>()?;
        let seconds = |wait| match wait {
            Wait::Seconds(seconds) => seconds,
            Wait::Outage => pause_in_outage(),
        };
        waits.into_iter().map(seconds).max()
    }

    /// For a prediction of what a client would meet: it waits these out.
    pub fn turn_waits_into_warnings(&mut self) {
        self.warnings.extend(self.denials.extract_if(.., |finding| finding.wait.is_some()));
    }

    pub fn extend(&mut self, other: Self) {
        self.denials.extend(other.denials);
        self.warnings.extend(other.warnings);
    }
}
