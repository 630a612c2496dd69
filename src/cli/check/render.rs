//! A report as a compiler would print it, and as annotations for GitHub Actions.

use std::collections::BTreeMap;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::check::report::{Note, Outcome, Report, Severity};
use crate::cli::terminal::{Screen, Tone};
use crate::text::{counted, one_line};

const UNCHECKED_SHOWN: usize = 10;

fn safe(text: &str) -> String {
    one_line(text, usize::MAX)
}

pub fn text(report: &Report, screen: Screen) -> String {
    let renderer =
        if screen.has_colour { Renderer::styled() } else { Renderer::plain() }.term_width(screen.width);
    let notes = report.findings.iter().chain(&report.unusable);
    notes.map(|note| renderer.render(&[group(note)]) + "\n\n").collect::<String>()
        + &unchecked(report, screen)
        + &left_out(report, screen)
}

fn left_out(report: &Report, screen: Screen) -> String {
    if report.left_out.is_empty() {
        return String::new();
    }
    let lines =
        report.left_out.iter().map(|note| safe(&format!("  {}: {}", note.place, note.message)) + "\n");
    format!("{}\n{}\n", screen.paint(Tone::Strong, "Skipped:"), lines.into_iter().collect::<String>())
}

fn group(note: &Note) -> Group<'_> {
    let level = if note.severity == Some(Severity::Warning) { Level::WARNING } else { Level::ERROR };
    let title = level.primary_title(safe(&note.message));
    let place = &note.place;
    let file = safe(&note.place.file);
    let (origin, snippet) = match (place.line, place.column, &place.excerpt) {
        (Some(line), Some(column), Some(excerpt)) => {
            let marked = AnnotationKind::Primary
                .span(excerpt.before.len()..excerpt.before.len() + excerpt.marked.len());
            let snippet = Snippet::source(excerpt.line()).line_start(line).annotation(marked);
            // A snippet counts its own columns, which is wrong for the middle of a long line.
            if excerpt.before.chars().count() + 1 == column {
                (None, Some(snippet.path(file)))
            } else {
                (Some(Origin::path(file).line(line).char_column(column)), Some(snippet))
            }
        }
        (Some(line), Some(column), None) => (Some(Origin::path(file).line(line).char_column(column)), None),
        _ if file.is_empty() => (None, None),
        _ => (Some(Origin::path(file)), None),
    };
    let subject = match (&note.object, &note.field) {
        (Some(object), Some(field)) if !place.file.is_empty() => {
            Some(Level::NOTE.no_name().message(safe(&format!("{object}: {field}"))))
        }
        _ => None,
    };
    let title = if let Some(rule) = note.rule { title.id(rule) } else { title };
    Group::with_title(title).elements(origin).elements(snippet).elements(subject)
}

/// One row for each thing that is unknown, however many objects it concerns.
fn unchecked(report: &Report, screen: Screen) -> String {
    let mut places: BTreeMap<&str, Vec<&Note>> = BTreeMap::new();
    for note in &report.unchecked {
        places.entry(&note.message).or_default().push(note);
    }
    if places.is_empty() {
        return String::new();
    }
    let heading =
        if report.is_live { "Unchecked:" } else { "Unchecked (--live checks what a hub can tell):" };
    let mut out = screen.paint(Tone::Strong, heading) + "\n";
    for (message, notes) in places.iter().take(UNCHECKED_SHOWN) {
        let others = if notes.len() > 1 { format!(" and {} more", notes.len() - 1) } else { String::new() };
        let place = &notes[0].place;
        let place = if place.file.is_empty() { String::new() } else { format!(" ({place}{others})") };
        out += &format!("  {}{}\n", safe(message), screen.paint(Tone::Faint, &place));
    }
    if places.len() > UNCHECKED_SHOWN {
        out += &format!("  and {} more, which -o json lists\n", places.len() - UNCHECKED_SHOWN);
    }
    out + "\n"
}

pub fn summary(report: &Report, screen: Screen) -> String {
    let counts = &report.summary;
    let (tone, verdict) = match report.verdict {
        Outcome::Allowed => (Tone::Good, "Allowed"),
        Outcome::Denied => (Tone::Bad, "Denied"),
        Outcome::Unusable => (Tone::Bad, "Unusable input"),
    };
    let extras =
        [(report.unusable.len(), "unusable"), (counts.context, "as context"), (counts.skipped, "skipped")];
    let [unusable, context, skipped] =
        extras.map(|(count, what)| if count > 0 { format!(", {count} {what}") } else { String::new() });
    format!(
        "{}: {}, {}. {}{unusable}; {} checked{context}{skipped}\n",
        screen.paint(tone, verdict),
        counted(counts.errors, "error"),
        counted(counts.warnings, "warning"),
        counted(counts.files, "file"),
        counted(counts.checked, "object"),
    )
}

pub fn github(report: &Report) -> String {
    let judged = report.findings.iter().map(|note| {
        let level = if note.severity == Some(Severity::Warning) { "warning" } else { "error" };
        annotation(level, note.rule.unwrap_or_default(), note)
    });
    let unusable = report.unusable.iter().map(|note| annotation("error", "unusable input", note));
    let unchecked = report.unchecked.iter().map(|note| annotation("notice", "unchecked", note));
    let left_out = report.left_out.iter().map(|note| annotation("notice", "skipped", note));
    judged.chain(unusable).chain(unchecked).chain(left_out).collect::<String>()
        + &summary(report, Screen::PLAIN)
}

fn annotation(level: &str, title: &str, note: &Note) -> String {
    let data = |text: &str| safe(text).replace('%', "%25");
    let file = data(&note.place.file).replace(':', "%3A").replace(',', "%2C");
    let position =
        note.place.line.zip(note.place.column).map(|(line, column)| format!(",line={line},col={column}"));
    let parts: Vec<&str> =
        note.object.iter().chain(&note.field).chain([&note.message]).map(String::as_str).collect();
    let position = position.unwrap_or_default();
    let message = data(&parts.join(": "));
    format!("::{level} file={file}{position},title=fleetgate {title}::{message}\n")
}
