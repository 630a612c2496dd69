//! What surrounds every page, and the pages that have no rollout to show.

use http::StatusCode;
use maud::{DOCTYPE, Markup, html};

use super::context::Context;
use super::parts::{Tone, notice};
use crate::hub::mirror::Contact;
use crate::text::{quoted, steers_display};
use crate::ui::address::Subject;
use crate::view::age;

pub struct Page {
    pub status: StatusCode,
    pub title: String,
    pub body: Markup,
}

pub fn document(page: Page, contact: &Contact, context: &Context) -> String {
    let root = context.root;
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.title) " · fleetgate" }
                link rel="icon" href={ (root) "/icon.svg" };
                link rel="stylesheet" href={ (root) "/page.css" };
                script type="module" src={ (root) "/page.js" } {}
            }
            body {
                header #top {
                    a.brand href={ (root) "/" } { img src={ (root) "/icon.svg" } alt=""; "fleetgate" }
                    span.hub {
                        (context.hub.trim_end_matches('/'))
                        @if let Some(namespace) = context.namespace { ", namespace " (namespace) }
                    }
                    @if contact.current_at.is_some() && !contact.is_behind { span.live { "Live, read-only" } }
                }
                #alerts { #offline role="alert" {} #contact { (lost_contact(contact, context)) } }
                main #page { (page.body) }
            }
        }
    };
    // Escaping leaves in the characters that reorder or hide text, with which a diff could lie.
    let is_hidden =
        |c| matches!(c, '\u{200b}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
    document
        .into_string()
        .replace(|c| is_hidden(c) || (steers_display(c) && !matches!(c, '\n' | '\t')), "\u{fffd}")
}

fn lost_contact(contact: &Contact, context: &Context) -> Markup {
    let as_of = html! {
        @if let Some(time) = contact.current_at {
            "What you see is " (age(time, context.now)) " old, from " (context.clock(time)) ". "
        }
    };
    let Some(fault) = &contact.fault else {
        let is_old = contact.is_behind && contact.current_at.is_some();
        return html! { @if is_old { (notice(Tone::Attention, "Catching up with the hub.", as_of)) } };
    };
    let (label, advice) = match fault.code() {
        _ if fault.needs_login() => {
            ("Your login has expired, or is refused.", "Log in again, and start fleetgate ui again.")
        }
        Some(403) => ("You have lost a permission.", "Start fleetgate ui again to see the rest."),
        Some(404) => {
            ("This cluster lacks KubeFleet's CRDs.", "Start fleetgate ui with the hub's kubeconfig.")
        }
        _ => ("The hub cannot be reached.", "fleetgate keeps trying."),
    };
    notice(
        Tone::Bad,
        html! { span role="alert" { (label) } },
        html! { (as_of) (advice) " " small { (fault) } },
    )
}

pub fn blank(title: &str, advice: Markup) -> Markup {
    html! { .blank { h2 { (title) } (advice) } }
}

fn error_page(status: StatusCode, title: String, advice: Markup, context: &Context) -> Page {
    let advice = html! { (advice) p { a href={ (context.root) "/" } { "See all rollouts" } } };
    Page { status, body: blank(&title, advice), title }
}

pub fn loading() -> Page {
    let title = "Reading the hub";
    let body = blank(title, html! { p { "The page will appear by itself. A large hub can take minutes." } });
    Page { status: StatusCode::SERVICE_UNAVAILABLE, title: title.into(), body }
}

pub fn no_such_page(context: &Context) -> Page {
    error_page(StatusCode::NOT_FOUND, "No such page".into(), html! { p { "Check the address." } }, context)
}

pub fn not_found(subject: &Subject, context: &Context) -> Page {
    let key = subject.key();
    let title = format!("No {} {}", subject.kind().name(key.scope()), quoted(&key.to_string()));
    let advice = html! {
        p { "It has been deleted, or the name or namespace is wrong. If it is created, it will appear here." }
    };
    error_page(StatusCode::NOT_FOUND, title, advice, context)
}

pub fn forbidden(subject: &Subject, context: &Context) -> Page {
    let key = subject.key();
    let place = key
        .namespace
        .as_ref()
        .map_or("at cluster scope".into(), |namespace| format!("in namespace {}", quoted(namespace)));
    let advice = html! {
        @if let Some(only) = context.namespace && key.namespace.as_deref() != Some(only) {
            p { "This page is for namespace " (only) " alone. Start it again without " code { "-n" } "." }
        } @else {
            p {
                "You need permission to list and watch "
                code { (subject.kind().plural(key.scope())) } " " (place)
                ". Once you have it, start fleetgate ui again"
                @if let Some(namespace) = &key.namespace { " with " code { "-n " (namespace) } }
                "."
            }
        }
    };
    error_page(StatusCode::FORBIDDEN, format!("Nothing is read {place}"), advice, context)
}
