//! A stage's approvals and timed waits, and what the checks at them have found.

use maud::{Markup, html};

use super::context::Context;
use super::parts::{Badge, Tone, card};
use crate::api::Verdict;
use crate::view::{ChecksView, GateTone, Rollout, TaskView, capitalized};

pub fn gate(task: &TaskView, view: &Rollout, context: &Context) -> Markup {
    let (tone, words) = task.in_words(view);
    let words = capitalized(&words);
    let (tone, text) = match tone {
        GateTone::Ahead | GateTone::Barred => (Tone::Idle, html! { (words) }),
        GateTone::NeedsPerson => (Tone::Attention, html! { b { (words) } }),
        GateTone::Counting(until) => (Tone::Busy, html! { "The wait of " (words) " " (context.ends(until)) }),
        GateTone::Passed => (Tone::Good, html! { (words) }),
        GateTone::Waived => (Tone::Skipped, html! { (words) }),
        GateTone::Rejected => (Tone::Bad, html! { b { (words) } }),
    };
    html! { li.gate.(tone.class()) { (text) } }
}

/// The latest gate comes first.
pub fn checks(gates: &[ChecksView], context: &Context) -> Markup {
    if gates.is_empty() {
        return Markup::default();
    }
    card(
        "checks",
        "Checks",
        html! {
            @for gate in gates.iter().rev() {
                .group {
                    p {
                        @match gate.verdict {
                            Verdict::Passed => (Badge(Tone::Good, "Passed")),
                            Verdict::Waiting => (Badge(Tone::Busy, "Waiting")),
                            Verdict::Failed => (Badge(Tone::Bad, "Failed")),
                        }
                        " " (gate.side) " stage " b { (gate.stage) }
                        span.quiet {
                            @if let Some(time) = gate.judged_at { ", judged " (context.ago(time)) }
                            @if gate.is_past { ". The run has passed this gate" }
                        }
                    }
                    dl.evidence {
                        @for line in &gate.evidence {
                            dt { (line.check) } dd { (line.findings) }
                        }
                    }
                }
            }
        },
    )
}
