//! What a release changes, grouped by outcome. `view` has already masked the values of Secrets.

use std::collections::HashMap;

use maud::{Markup, html};

use super::context::Context;
use super::parts::{Badge, Tone, notice};
use crate::content::{ContentCache, Unavailable};
use crate::release::impact::OWN_NAME;
use crate::text::counted;
use crate::view::{Impact, OutcomeKind, OutcomeView, capitalized};

const MAX_GROUPS: usize = 20;
/// Of HTML, shared evenly between the groups that have a diff.
const MAX_DIFF_BYTES: usize = 80_000;
const MAX_LINE_BYTES: usize = 8000;
const DIFFS_UNFOLDED: usize = 3;
/// The two lines that name the object.
const DIFF_HEADER: usize = 2;

/// What a page shows of content, which is read beside the requests.
#[derive(Default)]
pub struct Preview {
    /// What it takes to tell whether a suggested command would be admitted.
    pub content: ContentCache,
    /// None until it has been read.
    pub changes: Option<Markup>,
    /// The one that prints all of those changes, if there is one.
    pub command: Option<String>,
    /// For the current run, one line on what the hub has that the run does not release.
    pub beyond: Option<String>,
    /// For a placement, what the hub still holds of a release that was rolled back or rejected.
    pub withdrawn: Option<String>,
    /// By run, one line on what it changed.
    pub summaries: HashMap<String, String>,
}

impl Preview {
    pub fn changes(&self, context: &Context) -> Markup {
        html! {
            #compared data-pending[self.changes.is_none()] {
                @match &self.changes {
                    Some(changes) => (changes),
                    None => p.quiet { "Reading the content…" },
                }
                @if let Some(command) = &self.command { (context.command(command)) }
            }
        }
    }
}

/// What the content is compared with.
#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    /// A run's, with what the clusters have now.
    Clusters,
    /// A run's, with what the runs before it had left.
    EarlierRuns,
    /// The hub's, with what has been released.
    Released,
}

pub fn unknown(cause: &Unavailable) -> Markup {
    html! { p.quiet { "Not known: " (cause) "." } }
}

/// `unread` has the causes of the overrides that were left out.
pub fn of(impact: &Impact, basis: Basis, unread: &[String]) -> Markup {
    let mut groups: Vec<_> = impact.groups.iter().collect();
    groups
        .sort_by_key(|group| (group.outcome != OutcomeKind::Fails, group.outcome == OutcomeKind::Unchanged));
    let left_out = groups.len().saturating_sub(MAX_GROUPS);
    groups.truncate(MAX_GROUPS);
    let room =
        MAX_DIFF_BYTES / groups.iter().filter(|group| group.outcome == OutcomeKind::Changed).count().max(1);
    let shown = html! { @for group in &groups { (outcome(group, room)) } };
    html! {
        p.quiet {
            @match basis {
                Basis::Clusters => "What this run has yet to change, against what each cluster has now.",
                Basis::EarlierRuns => "This release, against what the stored runs before it had left.",
                Basis::Released => "The hub now, against what the clusters have or are getting from a run.",
            }
        }
        // One or two outcomes need no summary.
        @if !matches!(groups.len(), 1 | 2) { p { (capitalized(&impact.summary)) } }
        @for note in &impact.notes { p.notice.attention { (capitalized(note)) "." } }
            (shown)
            (no_room_for(left_out, "more outcome"))
        @if shown.0.contains(OWN_NAME) {
            p.quiet { code { (OWN_NAME) } " stands for each cluster's own name." }
        }
        @for note in impact.unchecked.iter().filter(|note| !impact.summary.contains(*note)) {
            (notice(Tone::Idle, "Unchecked:", note))
        }
        @for cause in unread { (notice(Tone::Idle, "Overrides are left out:", cause)) }
    }
}

fn outcome(group: &OutcomeView, room: usize) -> Markup {
    let (objects, left_out) = diffs(group, room);
    html! {
        .group data-key=(group.summary) {
            h3 {
                (counted(group.clusters.len(), "cluster")) ": " (group.summary) " "
                @if group.outcome == OutcomeKind::Fails { (Badge(Tone::Bad, "Fails")) }
            }
            details {
                summary { "Clusters" @if !group.stages.is_empty() { " in " (group.stages.join(", ")) } }
                p.quiet { (group.clusters.join(", ")) }
            }
            @if let Some(cause) = &group.cause { pre.cause { (cause) } }
            @for object in objects { (object) }
            (no_room_for(left_out, "more object"))
        }
    }
}

/// As many as fit in `room` bytes, and how many do not.
fn diffs(group: &OutcomeView, mut room: usize) -> (Vec<Markup>, usize) {
    let mut shown = Vec::new();
    for object in group.diffs() {
        let mut rest = object.diff.lines().skip(DIFF_HEADER);
        let mut lines = Vec::new();
        while room > 0
            && let Some(text) = rest.next()
        {
            let line = line(text);
            room = room.saturating_sub(line.0.len());
            lines.push(line);
        }
        let left_out = rest.count();
        shown.push(html! {
            details.diff data-key=(object.object) open[shown.len() < DIFFS_UNFOLDED] {
                summary { (object.object) " " small { (object.action) } }
                pre { @for line in lines { (line) } }
                (no_room_for(left_out, "more line"))
            }
        });
        if room == 0 {
            break;
        }
    }
    let left_out = group.object_count() - shown.len();
    (shown, left_out)
}

fn no_room_for(count: usize, noun: &str) -> Markup {
    html! { @if count > 0 { p.quiet { "The page has no room for " (counted(count, noun)) "." } } }
}

fn line(text: &str) -> Markup {
    let (kept, cut) = text.split_at(text.floor_char_boundary(MAX_LINE_BYTES));
    let shown = html! {
        (kept) @if !cut.is_empty() { b { " [" (counted(cut.chars().count(), "more character")) " left out]" } }
    };
    match text.chars().next() {
        Some('+') => html! { ins { (shown) } },
        Some('-') => html! { del { (shown) } },
        Some('@') => html! { i { (shown) } },
        _ => html! { span { (shown) } },
    }
}
