//! Every rollout, with those that need a person first.

use std::collections::{BTreeMap, BTreeSet};

use http::StatusCode;
use maud::{Markup, html};

use super::context::Context;
use super::frame::{Page, blank};
use super::parts::{Badge, Tone, notice, progress, unread};
use crate::api::Key;
use crate::text::{counted, one_line, quoted};
use crate::ui::address::Subject;
use crate::view::{BrokenMember, Phase, Rollout, age, broken_members, capitalized};

const MAX_MESSAGE: usize = 200;

pub fn page(views: &[Rollout], left_out: &[String], context: &Context) -> Page {
    let words = context.query.text.to_lowercase();
    let mut found: Vec<_> = views.iter().filter(|view| mentions(view, &words, context)).collect();
    let filters = filters(&found, context);
    found.retain(|view| context.query.state.is_empty() || view.state().1 == context.query.state);
    found.sort_by_cached_key(|view| {
        (view.concern().is_none(), view.concern(), view.phase == Phase::Succeeded)
    });
    let broken = broken_members(views);
    let (pressing, others): (Vec<_>, Vec<_>) = found.iter().partition(|view| view.needs_person(&broken));

    let mut not_read = left_out.to_vec();
    not_read.extend(views.iter().flat_map(|view| &view.unread).collect::<BTreeSet<_>>().into_iter().cloned());
    let waiting = views.iter().filter(|view| view.needs_person(&broken)).count();
    let body = html! {
        header.title.overview {
            h1 { "Rollouts" }
            @if !views.is_empty() { p.lead { (headline(views, waiting, &broken)) } }
        }
        (unread(&not_read))
        @for member in &broken { (notice(Tone::Bad, "Member", member.to_string())) }
        @if views.is_empty() { (nothing(left_out, context)) } @else { (filters) }
        @if !views.is_empty() && found.is_empty() {
            (blank("No rollout matches", html! { p { a href={ (context.root) "/" } { "Clear the filters" } } }))
        }
        (table("pressing", "Needs a person", &pressing, context))
        (table("others", if pressing.is_empty() { "Rollouts" } else { "Other rollouts" }, &others, context))
    };
    let title = match waiting + broken.len() {
        0 => "Rollouts".into(),
        count => format!("({count}) Rollouts"),
    };
    Page { status: StatusCode::OK, title, body }
}

fn headline(views: &[Rollout], waiting: usize, broken: &[BrokenMember]) -> String {
    let unknown = views.iter().filter(|view| view.phase == Phase::Unknown).count();
    let mut sentences = vec![format!("{}.", counted(views.len(), "rollout"))];
    sentences.extend(match waiting {
        0 if unknown > 0 || !broken.is_empty() => None,
        0 => Some("None needs a person.".into()),
        1 => Some("1 needs a person.".into()),
        _ => Some(format!("{waiting} need a person.")),
    });
    sentences.extend((unknown > 0).then(|| format!("The state of {unknown} is not known.")));
    sentences.join(" ")
}

/// Whether each of the words is in what its row shows, or in the name of a failing cluster.
fn mentions(view: &Rollout, words: &str, context: &Context) -> bool {
    if words.trim().is_empty() {
        return true;
    }
    let key = |name: &String| Key { namespace: view.namespace.clone(), name: name.clone() }.to_string();
    let mut texts = vec![key(&view.name), key(&view.placement), view.state().1.into(), view.message.clone()];
    texts.push(kind(view).into());
    texts.extend(view.remarks(context.now));
    texts.extend(view.failing.iter().map(|trouble| trouble.cluster.clone()));
    let text = texts.join(" ").to_lowercase();
    words.split_whitespace().all(|word| text.contains(word))
}

fn kind(view: &Rollout) -> &'static str {
    if view.is_rolling { "rolling update" } else { "staged" }
}

fn nothing(left_out: &[String], context: &Context) -> Markup {
    if let Some(namespace) = context.namespace.filter(|_| left_out.is_empty()) {
        return blank(
            &format!("No placements or runs in namespace {}", quoted(namespace)),
            html! { p { "Is that its name? Without " code { "-n" } ", the page shows every namespace that you may read." } },
        );
    }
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
        *states.entry(view.state().1).or_default() += 1;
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
        None => (placement, html! { (kind(view)) }),
    };
    let message = capitalized(&one_line(&view.message, MAX_MESSAGE));
    let remarks = capitalized(&one_line(&view.remarks(context.now).join("; "), 3 * MAX_MESSAGE));
    html! {
        tr data-key={ (view.kind) "/" (key) } {
            td { (Badge::from(view.state())) }
            td {
                b { (name) }
                small { @if let Some(namespace) = &view.namespace { (namespace) "/" } (kind) }
            }
            td {
                span title=(message) { (message) }
                @if !remarks.is_empty() { small title=(remarks) { (remarks) } }
            }
            td { @if view.clusters_known && view.clusters.total > 0 { (progress(view.clusters)) } }
            td { @if let Some(created) = view.created { (age(created, context.now)) } }
        }
    }
}
