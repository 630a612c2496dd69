//! The small pieces that several pages have.

use maud::{Markup, Render, html};

use crate::view::{Counts, Mood, State};

/// The style sheet gives each a colour and a sign.
#[derive(Clone, Copy)]
pub enum Tone {
    Good,
    Busy,
    Attention,
    Bad,
    Idle,
    Skipped,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Busy => "busy",
            Self::Attention => "attention",
            Self::Bad => "bad",
            Self::Idle => "idle",
            Self::Skipped => "skipped",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Badge(pub Tone, pub &'static str);

impl Render for Badge {
    fn render(&self) -> Markup {
        html! { span.badge.(self.0.class()) { (self.1) } }
    }
}

impl From<State> for Badge {
    fn from(State(mood, word): State) -> Self {
        let tone = match mood {
            Mood::Good => Tone::Good,
            Mood::Busy => Tone::Busy,
            Mood::Attention => Tone::Attention,
            Mood::Bad => Tone::Bad,
            Mood::Idle => Tone::Idle,
            Mood::Over => Tone::Skipped,
        };
        Self(tone, word)
    }
}

pub fn card(id: &str, title: &str, body: Markup) -> Markup {
    html! { section.card id=(id) { h2 { (title) } (body) } }
}

pub fn notice(tone: Tone, label: impl Render, text: impl Render) -> Markup {
    html! { p.notice.(tone.class()) { b { (label) } " " (text) } }
}

pub fn unread(kinds: &[String]) -> Markup {
    let advice = "Whatever depends on that is left out. To see it, get permission to list and watch it, \
        and start fleetgate ui again.";
    html! {
        @if !kinds.is_empty() { (notice(Tone::Idle, "Not read:", format!("{}. {advice}", kinds.join(", ")))) }
    }
}

/// One row of a `dl`, or nothing.
pub fn fact(label: &str, value: Option<impl Render>) -> Markup {
    html! { @if let Some(value) = value { dt { (label) } dd { (value) } } }
}

/// A bar, and the same in words. It is drawn in SVG because the content policy allows no inline style.
pub fn progress(counts: Counts) -> Markup {
    let troubles = [
        (Tone::Bad, counts.failing, "failing"),
        (Tone::Busy, counts.in_flight, "in flight"),
        (Tone::Skipped, counts.skipped, "skipped"),
    ];
    let mut bars = Vec::new();
    let mut end = 0;
    for (tone, count, _) in
        [(Tone::Good, counts.done, "")].into_iter().chain(troubles).filter(|(_, count, _)| *count > 0)
    {
        // One failing cluster in a thousand must still show.
        let width = count.max(counts.total / 50);
        bars.push(html! { rect.(tone.class()) x=(end) width=(width) height="1" {} });
        end += width;
    }
    let waiting =
        counts.total.saturating_sub(counts.done + counts.failing + counts.in_flight + counts.skipped);
    html! {
        .progress {
            svg viewBox={ "0 0 " ((end + waiting).max(1)) " 1" }
                preserveAspectRatio="none" aria-hidden="true" {
                @for bar in bars { (bar) }
            }
            span {
                (counts.done) " of " (counts.total) " done"
                @for (tone, count, what) in troubles {
                    @if count > 0 { ", " b.(tone.class()) { (count) " " (what) } }
                }
            }
        }
    }
}
