//! What `doctor` has found, by topic, and how it is shown.

use serde::Serialize;

use crate::check::audit::{Problem, Topic};
use crate::check::report::Severity;
use crate::cli::terminal::{Screen, Tone};
use crate::text::counted;

const PROBLEMS_SHOWN: usize = 20;
const INDENT: &str = "           ";

const TOPICS: [(Topic, &str); 11] = [
    (Topic::Objects, "Stored objects"),
    (Topic::Conflicts, "Conflicts between runs"),
    (Topic::Approvals, "Approvals"),
    (Topic::Controllers, "Run controllers"),
    (Topic::HubAgent, "Trust in the hub agent"),
    (Topic::Registration, "Webhook registration"),
    (Topic::Reachability, "Reachability from the API server"),
    (Topic::Certificate, "Certificates"),
    (Topic::Members, "Member clusters"),
    (Topic::Endpoints, "Metric sources and notification sinks"),
    (Topic::Version, "KubeFleet's version"),
];

#[derive(Default)]
pub struct Examination {
    pub problems: Vec<Problem>,
    unchecked: Vec<(Topic, String)>,
    notes: Vec<(Topic, String)>,
}

#[derive(Serialize)]
pub struct Section<'a> {
    check: Topic,
    #[serde(skip)]
    title: &'static str,
    status: &'static str,
    #[serde(skip)]
    tone: Tone,
    findings: Vec<&'a Problem>,
    unchecked: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<&'a str>,
}

impl Examination {
    pub fn error(&mut self, topic: Topic, object: &str, message: &str, fix: &str) {
        self.problems.push(Problem::error(topic, object, message, fix));
    }

    pub fn warning(&mut self, topic: Topic, object: &str, message: &str, fix: &str) {
        self.problems.push(Problem::warning(topic, object, message, fix));
    }

    /// Records why something could not be looked at.
    pub fn unchecked(&mut self, topic: Topic, why: impl ToString) {
        self.unchecked.push((topic, why.to_string()));
    }

    /// Records something that is in order.
    pub fn note(&mut self, topic: Topic, text: String) {
        self.notes.push((topic, text));
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.problems.iter().filter(|problem| problem.severity == severity).count()
    }

    pub fn sections(&self) -> [Section<'_>; TOPICS.len()] {
        TOPICS.map(|(check, title)| {
            let mut findings: Vec<_> = self.problems.iter().filter(|found| found.topic == check).collect();
            findings.sort_by_key(|problem| problem.severity);
            let [unchecked, notes] = [&self.unchecked, &self.notes].map(|lines| {
                lines
                    .iter()
                    .filter(|(topic, _)| *topic == check)
                    .map(|(_, line)| line.as_str())
                    .collect::<Vec<_>>()
            });
            let (status, tone) = match findings.first().map(|problem| problem.severity) {
                Some(Severity::Error) => ("error", Tone::Bad),
                Some(Severity::Warning) => ("warning", Tone::Attention),
                None if unchecked.is_empty() => ("ok", Tone::Good),
                None => ("unchecked", Tone::Faint),
            };
            Section { check, title, status, tone, findings, unchecked, notes }
        })
    }

    pub fn text(&self, screen: Screen) -> String {
        let paragraph = |tone, text: String| screen.table(INDENT, &[vec![(tone, text)]]);
        let row = |label: &str, text: &str| vec![(Tone::Faint, label.into()), (Tone::Plain, text.into())];
        let mut out = String::new();
        for section in self.sections() {
            let status = screen.paint(section.tone, &format!("{:9}", section.status));
            out += &format!("{status}  {}\n", screen.paint(Tone::Strong, section.title));
            for problem in section.findings.iter().take(PROBLEMS_SHOWN) {
                let tone = if problem.severity == Severity::Error { Tone::Bad } else { Tone::Attention };
                let rule = problem.rule.map(|rule| format!(" [{rule}]")).unwrap_or_default();
                out += &paragraph(tone, format!("{}{rule}", problem.object));
                out +=
                    &screen.table(INDENT, &[row("  What:", &problem.message), row("  Fix:", &problem.fix)]);
            }
            if let Some(rest @ 1..) = section.findings.len().checked_sub(PROBLEMS_SHOWN) {
                out += &paragraph(Tone::Plain, format!("and {rest} more, which -o json lists"));
            }
            out.extend(
                section
                    .notes
                    .iter()
                    .chain(&section.unchecked)
                    .map(|&line| paragraph(Tone::Faint, line.into())),
            );
        }
        let errors = counted(self.count(Severity::Error), "error");
        format!("{out}\n{errors}, {}\n", counted(self.count(Severity::Warning), "warning"))
    }
}
