//! One cell for each cluster, the panel that a cell opens, and the clusters in trouble by cause.

use maud::{Markup, html};

use super::context::Context;
use super::parts::{Badge, Tone, card, fact};
use crate::api::Kind;
use crate::text::{both_ends, counted};
use crate::ui::address::encoded;
use crate::view::{ClusterState, ClusterView, Rollout, Trouble, by_cause};

/// Up to this many cells in a group have room for their names.
const MAX_NAMED_CELLS: usize = 40;
const CAUSES_UNFOLDED: usize = 3;
const MAX_CAUSES: usize = 30;
/// A cluster's panel has all of it.
const MAX_CAUSE_TEXT: usize = 500;
const NAMES_UNFOLDED: usize = 24;

fn badge(state: &ClusterState) -> Badge {
    match state {
        ClusterState::Ahead => Badge(Tone::Idle, "Not reached"),
        ClusterState::InFlight => Badge(Tone::Busy, "In flight"),
        ClusterState::Done => Badge(Tone::Good, "Done"),
        ClusterState::Failing(_) => Badge(Tone::Bad, "Failing"),
        ClusterState::Skipped => Badge(Tone::Skipped, "Skipped"),
        ClusterState::Replaced => Badge(Tone::Skipped, "Replaced"),
    }
}

pub fn legend() -> Markup {
    let all = [
        ClusterState::Done,
        ClusterState::InFlight,
        ClusterState::Failing(String::new()),
        ClusterState::Skipped,
        ClusterState::Ahead,
    ];
    html! {
        p.legend {
            @for Badge(tone, word) in all.iter().map(badge) { span { i.(tone.class()) {} (word) } }
        }
    }
}

/// The group is one stop for the Tab key, and the arrow keys move within it.
pub fn cells(stage: Option<&str>, clusters: &[ClusterView], context: &Context) -> Markup {
    let is_named = clusters.len() <= MAX_NAMED_CELLS;
    let chosen = clusters.iter().position(|cluster| cluster.name == context.query.cluster);
    html! {
        .cells.named[is_named] role="group" aria-label="Clusters" {
            @for (at, cluster) in clusters.iter().enumerate() {
                @let Badge(tone, word) = badge(&cluster.state);
                a.(tone.class()) href={ "?cluster=" (encoded(&cluster.name)) }
                    title={ (cluster.name) ": " (word) }
                    tabindex=[(at != chosen.unwrap_or(0)).then_some(-1)]
                    aria-current=[(chosen == Some(at)).then_some("true")] {
                    @if is_named { (cluster.name) }
                }
            }
        }
        @if let Some(at) = chosen { (panel(stage, &clusters[at], context)) }
    }
}

fn panel(stage: Option<&str>, cluster: &ClusterView, context: &Context) -> Markup {
    let said = match &cluster.state {
        ClusterState::Failing(cause) => Some(cause),
        _ => cluster.waiting_for.as_ref(),
    };
    let has_left = matches!(cluster.state, ClusterState::Skipped) && cluster.maintenance.is_none();
    html! {
        aside #cluster aria-label={ "Cluster " (cluster.name) } {
            header { h2 { (cluster.name) } (badge(&cluster.state)) a #close href="?" { "Close" } }
            dl {
                (fact("Stage", stage))
                (fact("Started", cluster.started.map(|time| context.ago(time))))
                (fact("Ended", cluster.finished.map(|time| context.ago(time))))
                (fact("Bound to", cluster.snapshot.map(|index| format!("snapshot {index}"))))
                (fact("Last heartbeat", cluster.silent_since.map(|time| context.ago(time))))
                (fact("Maintenance", cluster.maintenance.as_ref()))
                (fact("Skipped", has_left.then_some("It left before its turn")))
            }
            @if let Some(said) = said { pre.cause { (said) } }
            @if let Some(binding) = &cluster.binding {
                (context.command(&format!("kubectl describe {}", binding.kubectl_args(Kind::Binding))))
            }
        }
    }
}

pub fn failing(view: &Rollout) -> Markup {
    causes("failing", "Failing", &view.failing)
}

pub fn lesser_troubles(view: &Rollout) -> Markup {
    let starting = view
        .underway
        .iter()
        .filter_map(|it| Some(Trouble { cluster: it.cluster.clone(), cause: it.waiting_for.clone()? }));
    let silent = view.silent.iter().map(|it| Trouble { cluster: it.cluster.clone(), cause: String::new() });
    html! {
        (causes("starting", "Not available yet", &starting.into_iter().collect::<Vec<_>>()))
        (causes("silent", "No heartbeat", &silent.into_iter().collect::<Vec<_>>()))
        (causes("maintenance", "In maintenance", &view.maintenance))
    }
}

fn causes(id: &str, title: &str, troubles: &[Trouble]) -> Markup {
    if troubles.is_empty() {
        return Markup::default();
    }
    let groups = by_cause(troubles);
    let (first, rest) = groups.split_at(groups.len().min(CAUSES_UNFOLDED));
    let group = |(cause, clusters): &(&str, Vec<&str>)| {
        let cause = both_ends(cause, MAX_CAUSE_TEXT);
        html! {
            .group {
                @if !cause.is_empty() { pre.cause { (cause) } }
                (names(clusters))
            }
        }
    };
    card(
        id,
        &format!("{title}: {}", counted(troubles.len(), "cluster")),
        html! {
            @for cause in first { (group(cause)) }
            @if !rest.is_empty() {
                details data-key="more" {
                    summary { (counted(rest.len(), "more cause")) }
                    @for cause in rest.iter().take(MAX_CAUSES - CAUSES_UNFOLDED) { (group(cause)) }
                    @if groups.len() > MAX_CAUSES {
                        p.quiet { "Only the " (MAX_CAUSES) " commonest are listed. The cells have all." }
                    }
                }
            }
        },
    )
}

fn names(clusters: &[&str]) -> Markup {
    let links = |names: &[&str]| {
        html! {
            @for name in names { a href={ "?cluster=" (encoded(name)) } { (name) } " " }
        }
    };
    let (first, rest) = clusters.split_at(clusters.len().min(NAMES_UNFOLDED));
    html! {
        .names {
            (links(first))
            @if !rest.is_empty() { details { summary { (rest.len()) " more" } (links(rest)) } }
        }
    }
}
