//! The page of a run.

use http::StatusCode;
use maud::{Markup, html};

use super::changes::Preview;
use super::context::Context;
use super::frame::Page;
use super::parts::{Badge, Tone, card, fact, notice, progress};
use super::{clusters, gates, summary};
use crate::api::keys::ALL_ACTIVE;
use crate::api::{Key, Run};
use crate::model::PartialModel;
use crate::ui::address::Subject;
use crate::view::{self, ClusterView, Counts, Rollout, RunDetails, ViewContext, capitalized};

pub fn page(
    run: &Run,
    partial: &PartialModel,
    preview: &Preview,
    view_context: ViewContext,
    context: &Context,
) -> Page {
    let key = run.metadata.key();
    let model = partial.seen();
    let view = view::of_run(run, partial, view_context);
    let badge = Badge::from(view.state());
    let body = html! {
        header.title {
            nav aria-label="Breadcrumbs" {
                a href={ (context.root) "/" } { "Rollouts" } " / "
                @if let Some(namespace) = &key.namespace { (namespace) " / " }
                (context.link(&Subject::Placement(model.key.clone())))
            }
            h1 { (key.name) " " (badge) }
            p.lead #status role="status" { (capitalized(&view.message)) }
        }
        (summary::notices(&view, context))
        #unreleased {
            @if let Some(changes) = &preview.beyond {
                (notice(Tone::Attention, "Not in this run:", html! {
                    (changes) ". See " (context.link(&Subject::Placement(model.key.clone())))
                }))
            }
        }
        @if let Some(details) = &view.run {
            #columns {
                div {
                    (summary::next(&view, context))
                    (gates::checks(&details.checks, context))
                    (clusters::failing(&view))
                    (stages(&view, details, &view::clusters_of_run(run, model, view_context.now), context))
                    (card("changes", "Changes", preview.changes(context)))
                }
                div {
                    (card("facts", view.kind, facts(&view, details, &key, context)))
                    (clusters::lesser_troubles(&view))
                    (card("audit-trail", "Who did what", summary::audit_trail(&view::audit_trail(run, model), context)))
                }
            }
        }
    };
    Page { status: StatusCode::OK, title: format!("{}: {}", key.name, badge.1), body }
}

fn facts(view: &Rollout, details: &RunDetails, key: &Key, context: &Context) -> Markup {
    let link = |name: &String| context.run_link(key, name);
    let replaced = |name: &String| {
        if name == ALL_ACTIVE {
            html! { "whatever was active" }
        } else {
            link(name)
        }
    };
    let beside = html! { @for name in &details.beside { div { (link(name)) } } };
    html! {
        @if view.clusters.total > 0 { (progress(view.clusters)) }
        dl {
            (fact("Note", details.note.as_ref()))
            (fact("Changes", details.changes.as_ref()))
            (fact("Snapshot", view.snapshot))
            (fact("Strategy", Some(&details.strategy)))
            (fact("Created", view.created.map(|time| context.ago(time))))
            (fact("Policies", (!view.policies.is_empty()).then(|| view.policies.join(", "))))
            (fact("Restores", details.restores.as_ref().map(link)))
            (fact("Follows", details.follows.as_ref().map(link)))
            (fact("Replaces", details.supersedes.as_ref().map(replaced)))
            (fact("Other runs", (!details.beside.is_empty()).then_some(beside)))
            (fact("Fleet", details.fleet_changes.as_ref()))
        }
    }
}

fn stages(
    rollout: &Rollout,
    details: &RunDetails,
    members: &[Vec<ClusterView>],
    context: &Context,
) -> Markup {
    let Some((emptied, updated)) = members.split_last() else {
        return card("stages", "Stages", html! { p.quiet { "The run has no plan to show." } });
    };
    card(
        "stages",
        "Stages",
        html! {
            ol.timeline {
                @for (view, members) in details.stages.iter().zip(updated) {
                    @for task in &view.before { (gates::gate(task, rollout, context)) }
                    (stage(&view.name, view.clusters, members, context))
                    @for task in &view.after { (gates::gate(task, rollout, context)) }
                }
                @if !emptied.is_empty() { (stage("(emptying)", details.emptying, emptied, context)) }
            }
            (clusters::legend())
        },
    )
}

fn stage(name: &str, counts: Counts, members: &[ClusterView], context: &Context) -> Markup {
    let tone = if counts.total == 0 {
        Tone::Skipped
    } else if counts.failing > 0 {
        Tone::Bad
    } else if counts.done + counts.skipped == counts.total {
        Tone::Good
    } else if counts.done == 0 && counts.in_flight == 0 {
        Tone::Idle
    } else {
        Tone::Busy
    };
    html! {
        li.stage.(tone.class()) data-key=(name) {
            header { h3 { (name) } (progress(counts)) }
            (clusters::cells(Some(name), members, context))
        }
    }
}
