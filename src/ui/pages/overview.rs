//! Every rollout, with those that need a person first.

use std::collections::{BTreeMap, BTreeSet};

use http::StatusCode;
use maud::{Markup, html};

use super::context::Context;
use super::frame::{Page, blank};
use super::parts::{Badge, progress, unread};
use crate::api::Key;
use crate::text::{counted, one_line};
use crate::ui::address::Subject;
use crate::view::{Phase, Rollout, age, capitalized};

const MAX_MESSAGE: usize = 200;

pub fn page(views: &[Rollout], left_out: &[String], context: &Context) -> Page {
    let words = context.query.text.to_lowercase();
    let mut found: Vec<_> = views.iter().filter(|view| mentions(view, &words)).collect();
    let filters = filters(&found, context);
    found.retain(|view| context.query.state.is_empty() || Badge::of(view).1 == context.query.state);
    found.sort_by_cached_key(|view| (view.concern(), view.phase == Phase::Succeeded));
    let (pressing, others): (Vec<_>, Vec<_>) = found.iter().partition(|view| view.concern().is_some());

    let mut not_read = left_out.to_vec();
    not_read.extend(views.iter().flat_map(|view| &view.unread).collect::<BTreeSet<_>>().into_iter().cloned());
    let waiting = views.iter().filter(|view| view.concern().is_some()).count();
    let body = html! {
        header.title {
            h1 { "Rollouts" }
            @if !views.is_empty() {
                p.lead {
                    (counted(views.len(), "rollout")) ". "
                    @match waiting {
                        0 => "None needs a person.",
                        1 => "1 needs a person.",
                        _ => { (waiting) " need a person." }
                    }
                }
            }
        }
        @if views.is_empty() { (nothing(left_out)) } @else { (filters) }
        @if !views.is_empty() && found.is_empty() {
            (blank("No rollout matches", html! {
                p { a href={ (context.root) "/" } { "Clear the filters" } }
            }))
        }
        (table("pressing", "Needs a person", &pressing, context))
        (table("others", if pressing.is_empty() { "Rollouts" } else { "Other rollouts" }, &others, context))
        (unread(&not_read))
    };
    let title = if waiting == 0 { "Rollouts".into() } else { format!("({waiting}) Rollouts") };
    Page { status: StatusCode::OK, title, body }
}

/// Whether each of the words is in its names, its message or the name of a failing cluster.
fn mentions(view: &Rollout, words: &str) -> bool {
    words.split_whitespace().all(|word| {
        let failing = view.failing.iter().map(|trouble| &trouble.cluster);
        let mut texts =
            [&view.name, &view.placement, &view.message].into_iter().chain(&view.namespace).chain(failing);
        texts.any(|text| text.to_lowercase().contains(word))
    })
}

fn nothing(left_out: &[String]) -> Markup {
    if left_out.is_empty() {
        return blank(
            "No placements or runs yet",
            html! {
                p {
                    "Apply a placement with " code { "kubectl apply" } ", and release it with "
                    code { "fleetgate start" } ". It will appear here."
                }
            },
        );
    }
    blank(
        "No rollout that you may read",
        html! {
            p {
                "If yours are in another namespace, run " code { "fleetgate ui -n NAMESPACE" }
                ". You need permission to list and watch its placements and runs."
            }
        },
    )
}

fn filters(found: &[&Rollout], context: &Context) -> Markup {
    let chosen = context.query.state.as_str();
    // The chosen state stays on offer when its last rollout leaves it.
    let mut states = BTreeMap::new();
    if !chosen.is_empty() {
        states.insert(chosen, 0);
    }
    for view in found {
        *states.entry(Badge::of(view).1).or_default() += 1;
    }
    let choice = |value: &str, label: &str, count: usize| {
        html! {
            label data-key=(value) {
                input type="radio" name="state" value=(value) checked[value == chosen];
                (label) " " small { (count) }
            }
        }
    };
    html! {
        form #filters role="search" {
            input #q type="search" name="q" value=(context.query.text) autocomplete="off" spellcheck="false"
                aria-label="Filter by text" placeholder="Filter by name or message";
            fieldset aria-label="Filter by state" {
                (choice("", "All", found.len()))
                @for (state, count) in states { (choice(state, state, count)) }
            }
        }
    }
}

fn table(id: &str, title: &str, views: &[&Rollout], context: &Context) -> Markup {
    html! {
        @if !views.is_empty() {
            section.card id=(id) {
                h2 { (title) " " small { (views.len()) } }
                table.rollouts {
                    thead {
                        tr { th { "State" } th { "Rollout" } th { "Status" } th { "Clusters" } th { "Age" } }
                    }
                    tbody { @for view in views { (row(view, context)) } }
                }
            }
        }
    }
}

fn row(view: &Rollout, context: &Context) -> Markup {
    let key = Key { namespace: view.namespace.clone(), name: view.name.clone() };
    let placement = context.link(&Subject::Placement(key.sibling(&view.placement)));
    let (name, kind) = match view.run {
        Some(_) => (context.run_link(&key, &key.name), placement),
        None if view.is_rolling => (placement, html! { "rolling update" }),
        None => (placement, html! { "staged" }),
    };
    // A hold for a failed check already has the evidence.
    let evidence = if view.own_hold().is_some() {
        None
    } else {
        view.blocking_checks().and_then(|it| it.evidence.first())
    };
    html! {
        tr data-key={ (view.kind) "/" (key) } {
            td { (Badge::of(view)) }
            td {
                b { (name) }
                small { @if let Some(namespace) = &view.namespace { (namespace) " / " } (kind) }
            }
            td {
                (capitalized(&one_line(&view.message, MAX_MESSAGE)))
                @if let Some(hold) = view.own_hold() { small { "Hold: " (one_line(hold, MAX_MESSAGE)) } }
                @if let Some(it) = view.not_starting() { small { "Not starting: " (one_line(&it.message, MAX_MESSAGE)) } }
                @if let Some(line) = evidence {
                    small { "Check " (one_line(&line.to_string(), MAX_MESSAGE)) }
                }
                @if let Some(freeze) = &view.freeze { small { "Freeze " (freeze.window) } }
                @if let Some(origin) = view.run.as_ref().and_then(|run| run.restores.as_ref()) {
                    small { "A rollback to the release of " (origin) }
                }
                @if !view.silent.is_empty() { small { (view.silent.len()) " without heartbeat" } }
            }
            td { @if view.clusters_known && view.clusters.total > 0 { (progress(view.clusters)) } }
            td { @if let Some(created) = view.created { (age(created, context.now)) } }
        }
    }
}
