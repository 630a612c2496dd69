//! What a run's page and a placement's have in common: where it stands, what to do, and who did what.

use maud::{Markup, html};

use super::context::Context;
use super::parts::{Tone, card, fact, notice, unread};
use crate::text::listed;
use crate::view::KEEPS_RELEASE;
use crate::view::{AuditEntry, Rollout, by_cause, capitalized};

/// Whatever keeps it from moving, or keeps the page from being whole.
pub fn notices(view: &Rollout, context: &Context) -> Markup {
    html! {
        #notices {
            (unread(&view.unread))
            @if let Some(cause) = view.outdated() { (notice(Tone::Bad, "Has to abort:", cause)) }
            @if let Some(hold) = view.own_hold() { (notice(Tone::Attention, "Hold:", hold)) }
            @if let Some(freeze) = &view.freeze {
                (notice(Tone::Attention, "Freeze:", html! {
                    "window " (freeze.window) " of policy " (freeze.policy) " "
                    @match freeze.until {
                        Some(until) => (context.ends(until)),
                        None => "has no end in sight"
                    }
                    "."
                }))
            }
            @if let Some(fault) = &view.policy_fault { (notice(Tone::Bad, "Blocked:", fault)) }
            @if let Some(it) = view.not_starting() {
                (notice(if it.reason.needs_person() { Tone::Bad } else { Tone::Attention }, "Not starting:", &it.message))
            }
            @for (cause, clusters) in by_cause(&view.behind) {
                (notice(Tone::Attention, "Behind:", format!("{}: {cause}", listed(clusters))))
            }
            @if !view.deselected.is_empty() {
                (notice(Tone::Attention, "Deselected:", format!("{}: {KEEPS_RELEASE}", listed(&view.deselected))))
            }
        }
    }
}

pub fn next(view: &Rollout, context: &Context) -> Markup {
    if view.next.is_empty() && view.obstacles.is_empty() {
        return Markup::default();
    }
    let run = view.run.as_ref();
    card(
        "next",
        "What you can do",
        html! {
            dl.next {
                @for next in &view.next {
                    // With a key, a button that has the focus never comes to copy another command.
                    dt { (capitalized(next.aim)) }
                    dd data-key=(next.command) { (context.command(&next.command)) }
                }
                (fact("Who may approve", run.and_then(|run| run.who_approves())))
                (fact("Votes", run.and_then(|run| run.votes_in_words())))
            }
            @for obstacle in &view.obstacles { p.quiet { (obstacle) } }
        },
    )
}

pub fn audit_trail(audit_trail: &[AuditEntry], context: &Context) -> Markup {
    html! {
        ol.audit-trail {
            @for AuditEntry { action, user, time, stage, note } in audit_trail {
                li {
                    b { (format!("{action:?}")) }
                    " by " (user.as_deref().unwrap_or("someone who is not recorded"))
                    @if let Some(stage) = stage { " at stage " (stage) }
                    @if let Some(time) = time { span.quiet { ", " (context.ago(*time)) } }
                    @if let Some(note) = note { q { (note) } }
                }
            }
        }
    }
}
