//! The page of a placement.

use super::parts::{Tone, notice};
use http::StatusCode;
use maud::{Markup, html};

use super::changes::Preview;
use super::context::Context;
use super::frame::Page;
use super::parts::{Badge, card, fact, progress};
use super::{clusters, summary};
use crate::api::{Kind, StoredRun};
use crate::model::{PartialModel, PlacementModel};
use crate::rollout::requests::commands;
use crate::text::counted;
use crate::view::{self, Holding, RollingDetails, Rollout, ViewContext, capitalized};

pub const RELEASES_SHOWN: usize = 10;

/// None if there is neither a placement nor a run of it.
pub fn page(
    partial: &PartialModel,
    preview: &Preview,
    view_context: ViewContext,
    context: &Context,
) -> Option<Page> {
    let key = partial.key();
    let model = partial.seen();
    let view = match model.history().current_release().and_then(StoredRun::full) {
        Some(run) => view::of_run(run, partial, view_context),
        None => view::rollouts(partial, view_context).pop()?,
    };
    let badge = Badge::from(view.state());
    let holdings = view::holdings(model, view_context.now);
    let body = html! {
        header.title {
            nav aria-label="Breadcrumbs" {
                a href={ (context.root) "/" } { "Rollouts" }
                @if let Some(namespace) = &key.namespace { " / " (namespace) }
            }
            h1 { (key.name) " " (badge) }
            p.lead #status role="status" {
                @if view.run.is_some() {
                    "Run " (context.run_link(key, &view.name)) ": " (view.message)
                } @else {
                    (capitalized(&view.message))
                }
            }
        }
        (summary::notices(&view, context))
        #withdrawn {
            @if let Some(what) = preview.withdrawn.as_ref().filter(|_| view.not_starting().is_none()) {
                (notice(Tone::Bad, "Revert or fix:", what))
            }
        }
        #columns {
            div {
                (summary::next(&view, context))
                (clusters::failing(&view))
                (card("holdings", "What each cluster has", what_clusters_have(&holdings, partial, context)))
                (card("changes", "Unreleased changes", preview.changes(context)))
                @if !model.runs.is_empty() { (card("history", "History", history(model, preview, context))) }
            }
            div {
                (card("facts", Kind::Placement.name(key.scope()), facts(&view, model, context)))
                (clusters::lesser_troubles(&view))
                @if let Some(rolling) = &view.rolling { (card("budget", "Budget", budget(rolling))) }
                @if view.is_rolling { (card("snapshots", "Snapshots", snapshots(model, context))) }
            }
        }
    };
    Some(Page { status: StatusCode::OK, title: format!("{}: {}", key.name, badge.1), body })
}

fn facts(view: &Rollout, model: &PlacementModel, context: &Context) -> Markup {
    let created = model.placement().and_then(|placement| placement.metadata.creation_timestamp);
    html! {
        @if view.clusters_known && view.clusters.total > 0 { (progress(view.clusters)) }
        dl {
            (fact("Released by", Some(if view.is_rolling { "rolling update" } else { "staged runs" })))
            (fact("Releases", view.auto_release.as_ref().map(|it| it.in_words())))
            (fact("Created", created.map(|time| context.ago(time))))
            (fact("Policies", (!view.policies.is_empty()).then(|| view.policies.join(", "))))
        }
    }
}

fn budget(rolling: &RollingDetails) -> Markup {
    let in_sync = rolling.bindings.saturating_sub(rolling.bindings_out_of_sync);
    let apply =
        format!("{}, on {in_sync} of {}", rolling.apply_strategy, counted(rolling.bindings, "binding"));
    html! {
        dl {
            (fact("Ready", Some(rolling.ready)))
            (fact("Must stay ready", Some(rolling.must_stay_ready)))
            (fact("maxUnavailable", Some(rolling.max_unavailable)))
            (fact("maxSurge", Some(rolling.max_surge)))
            (fact("To remove", (rolling.to_remove > 0).then_some(rolling.to_remove)))
            (fact("Apply", Some(apply)))
            (fact("Stalled", rolling.stall.map(|reason| format!("{reason:?}"))))
        }
    }
}

fn what_clusters_have(holdings: &[Holding], partial: &PartialModel, context: &Context) -> Markup {
    if let Err(unread) = partial.with_all(&[Kind::Binding]) {
        return html! { p.quiet { "Not known: " (unread) "." } };
    }
    if holdings.is_empty() && partial.seen().placement().is_none() {
        return html! { p.quiet { "It has no bindings any more." } };
    }
    if holdings.is_empty() {
        return html! { p.quiet { "No cluster is selected. Check the placement's scheduling policy." } };
    }
    html! {
        @for holding in holdings {
            @let release = holding.snapshot.map_or("nothing yet".into(), |index| format!("snapshot {index}"));
            .group data-key={ (release) (holding.run.as_deref().unwrap_or_default()) } {
                h3 {
                    (capitalized(&release))
                    @if let Some(run) = &holding.run { ", from " (context.run_link(partial.key(), run)) }
                    " " small { (counted(holding.clusters.len(), "cluster")) }
                }
                (clusters::cells(None, &holding.clusters, context))
            }
        }
        (clusters::legend())
    }
}

fn history(model: &PlacementModel, preview: &Preview, context: &Context) -> Markup {
    let stored = model.runs.len() + model.archived_runs.len();
    let command = commands::on_placement("history", model);
    html! {
        @for release in view::releases(model, RELEASES_SHOWN) {
            @let origin = release.restores.as_ref().map(|origin| context.run_link(&model.key, origin));
            @let holders = counted(release.clusters.len(), "cluster");
            .group data-key=(release.run) {
                h3 { (context.run_link(&model.key, &release.run)) " " (Badge::from(release.phase.state())) }
                dl {
                    (fact("Status", Some(&release.message)))
                    (fact("Snapshot", release.snapshot))
                    (fact("Restores", origin))
                    (fact("Changes", release.changes.as_ref().or(preview.summaries.get(&release.run))))
                    (fact("Now on", (!release.clusters.is_empty()).then(|| holders.to_string())))
                    (fact("People", Some(summary::audit_trail(&release.audit_trail, context))))
                }
            }
        }
        @if stored > RELEASES_SHOWN {
            p.quiet { (counted(stored - RELEASES_SHOWN, "older run")) " left out." }
            (context.command(&format!("{command} --limit {stored}")))
        }
    }
}

/// A rolling placement has no runs, so these are its history.
fn snapshots(model: &PlacementModel, context: &Context) -> Markup {
    html! {
        dl {
            @for (index, master) in model.snapshot_masters().into_iter().rev().take(RELEASES_SHOWN) {
                @let taken = master.metadata.creation_timestamp.map(|time| context.ago(time));
                (fact(&format!("Snapshot {index}"), taken))
            }
        }
    }
}
