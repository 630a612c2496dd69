//! Runs of one placement that go together: one behind another, or one in another's place.
//!
//! Everything here goes by the uids that admission recorded, so a later run of the same name is a stranger.

use serde_json::{Value, json};

use super::churn;
use super::gates::progress;
use super::obstacle::{Cause, Obstacle};
use super::stage_plan::StagePlan;
use crate::api::binding::Binding;
use crate::api::keys::{FOLLOWS_UIDS, SUPERSEDED_BY, SUPERSEDES_UID};
use crate::api::meta::Meta;
use crate::api::run::{Link, Run, RunState, SUPERSEDED_HOLD};
use crate::api::snapshot::parse_index;
use crate::fleet::Fleet;
use crate::text::quoted;

/// What `link` should record for a new run that names `earlier`.
///
/// A follower lists the whole line, so that it stays behind the first when one in between is deleted.
pub fn record(link: Link, earlier: &Run, fleet: &Fleet) -> String {
    if link == Link::Supersedes || earlier.is_superseded() {
        return earlier.metadata.uid.clone();
    }
    [earlier].into_iter().chain(runs_ahead(earlier, fleet)).map(place).collect::<Vec<_>>().join(",")
}

/// How followers refer to a run. Being superseded changes it, so those that may since have overtaken
/// are out of its line for good, even if it is resumed.
fn place(run: &Run) -> String {
    match run.metadata.annotation_list(SUPERSEDED_BY).count() {
        0 => run.metadata.uid.clone(),
        times => format!("{}/{times}", run.metadata.uid),
    }
}

fn is_behind(object: &Meta, ahead: &Run) -> bool {
    object.annotation_list(FOLLOWS_UIDS).any(|listed| listed == place(ahead))
}

fn follows(behind: &Run, ahead: &Run) -> bool {
    is_behind(&behind.metadata, ahead) && !is_yet_to_supersede(behind, ahead)
}

/// The runs that `run` may not overtake. One that is stopped or has failed is still among them.
pub fn runs_ahead<'a>(run: &'a Run, fleet: &'a Fleet) -> impl Iterator<Item = &'a Run> {
    fleet
        .runs
        .iter()
        .filter(|ahead| follows(run, ahead) && !ahead.has_succeeded() && !ahead.metadata.is_deleting())
}

/// Whether `run` may become active while `other` is.
pub fn may_run_beside(run: &Run, other: &Run, can_follow: bool) -> bool {
    is_yet_to_supersede(run, other) || (can_follow && (follows(run, other) || follows(other, run)))
}

fn is_yet_to_supersede(new: &Run, old: &Run) -> bool {
    new.metadata.annotation(SUPERSEDES_UID) == Some(&old.metadata.uid)
        && !old.metadata.annotation_list(SUPERSEDED_BY).any(|uid| uid == new.metadata.uid)
}

/// The stored run for which `old` has yet to be stopped.
pub fn successor<'a>(old: &Run, fleet: &'a Fleet) -> Option<&'a Run> {
    let has_ended = old.has_succeeded() || old.metadata.is_deleting();
    fleet.runs.iter().find(|new| !has_ended && is_yet_to_supersede(new, old))
}

/// One write stops the old run and notes that this was done, so that it is done once.
pub fn superseding_patch(old: &Run, new: &Run) -> Value {
    let reason = format!("{SUPERSEDED_HOLD}{}", new.metadata.name);
    let mut patch = if old.is_open() { old.stop_patch(&reason) } else { json!({}) };
    let uids: Vec<&str> = old.metadata.annotation_list(SUPERSEDED_BY).chain([&*new.metadata.uid]).collect();
    json_patch::merge(&mut patch, &json!({"metadata": {"annotations": {SUPERSEDED_BY: uids.join(",")}}}));
    patch
}

/// A run ahead that has not passed the stage at this position. One past the last stage is the delete stage.
pub fn holding_stage<'a>(run: &'a Run, fleet: &'a Fleet, at: usize) -> Option<&'a Run> {
    let holding = runs_ahead(run, fleet).filter(|ahead| ahead.status.current_stage() <= at);
    holding.min_by_key(|ahead| (ahead.is_active(), ahead.status.current_stage()))
}

/// Why a run waits for `ahead`, and what would end the wait.
pub fn wait_behind(ahead: &Run) -> String {
    let name = quoted(&ahead.metadata.name);
    let (state, way_out) = match ahead.spec.state {
        _ if ahead.is_finished() => ("has failed", "deleted or superseded"),
        RunState::Run => return format!("waiting behind run {name} ({})", progress(ahead)),
        RunState::Stop => ("is stopped", "resumed, deleted or superseded"),
        RunState::Initialize => ("has not been started", "started, deleted or superseded"),
    };
    format!("waiting behind run {name}, which {state}, until that is {way_out}")
}

/// Whether a run that follows `run` has bound this binding.
pub fn is_bound_by_follower(run: &Run, binding: &Binding) -> bool {
    is_behind(&binding.metadata, run)
}

/// How many of the first stages a follower has entered. Their clusters are no longer `run`'s to restore.
pub fn stages_entered_by_followers(run: &Run, fleet: &Fleet) -> usize {
    let followers = fleet
        .runs
        .iter()
        .filter(|behind| behind.is_open() && !behind.is_superseded() && follows(behind, run));
    let entered =
        |behind: &Run| behind.status.stages.iter().take_while(|stage| stage.start_time.is_some()).count();
    followers.map(entered).max().unwrap_or(0)
}

/// Why `run`, releasing the snapshot `index`, cannot go behind the runs that it follows.
pub fn obstacle(run: &Run, index: Option<u64>, fleet: &Fleet) -> Option<Obstacle> {
    runs_ahead(run, fleet).find_map(|ahead| {
        // While an evicted binding is being replaced, a new plan would lack its cluster.
        let is_planned = ahead.is_open() && ahead.is_initialized() && !run.is_initialized();
        if let Some(passing) =
            is_planned.then(|| churn::obstacle(ahead, fleet)).flatten().filter(|it| it.cause.will_pass())
        {
            return Some(passing);
        }
        let older = index.zip(parse_index(ahead.snapshot_index())).filter(|(ours, theirs)| ours < theirs);
        let fault = match older {
            Some((ours, theirs)) => {
                format!("that run releases snapshot {theirs}, and this one the older {ours}")
            }
            None => StagePlan::of(run, fleet)?.difference(&StagePlan::of(ahead, fleet)?)?,
        };
        let name = quoted(&ahead.metadata.name);
        Some(
            Cause::CannotFollow
                .because(format!("this run cannot follow {name}: {fault}. Wait for it, or supersede it")),
        )
    })
}
