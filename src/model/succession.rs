//! Runs of one placement that go together: one behind another, or one in another's place.
//!
//! Everything here goes by the uids that admission recorded, so a later run of the same name is a stranger.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::PlacementModel;
use crate::api::keys::{FOLLOWS_UIDS, SUPERSEDED_BY, SUPERSEDES_UID};
use crate::api::{Binding, Hold, Link, Meta, Run, StageId};

/// What `link` should record for a new run that names `earlier`.
///
/// A follower lists the whole line, so that it stays behind the first when one in between is deleted.
pub fn record(link: Link, earlier: &Run, model: &PlacementModel) -> String {
    if link == Link::Supersedes || earlier.is_superseded() {
        return earlier.metadata.uid.clone();
    }
    [earlier].into_iter().chain(runs_ahead(earlier, model)).map(follow_token).collect::<Vec<_>>().join(",")
}

/// How followers refer to a run. It changes when the run is superseded: its followers stop waiting then, and
/// may overtake it, so they must not count as behind it if it is resumed.
fn follow_token(run: &Run) -> String {
    match run.metadata.annotation_list(SUPERSEDED_BY).count() {
        0 => run.metadata.uid.clone(),
        times => format!("{}/{times}", run.metadata.uid),
    }
}

fn is_behind(object: &Meta, ahead: &Run) -> bool {
    object.annotation_list(FOLLOWS_UIDS).any(|listed| listed == follow_token(ahead))
}

fn follows(behind: &Run, ahead: &Run) -> bool {
    is_behind(&behind.metadata, ahead) && !is_yet_to_supersede(behind, ahead)
}

/// The runs that `run` may not overtake. One that is stopped or has failed is still among them.
pub fn runs_ahead<'a>(run: &'a Run, model: &'a PlacementModel) -> impl Iterator<Item = &'a Run> {
    model
        .runs
        .iter()
        .filter(|ahead| follows(run, ahead) && !ahead.has_succeeded() && !ahead.metadata.is_deleting())
}

/// Whether `run` may become active while `other` is.
pub fn may_run_beside(run: &Run, other: &Run, can_follow: bool) -> bool {
    is_yet_to_supersede(run, other) || (can_follow && (follows(run, other) || follows(other, run)))
}

fn is_yet_to_supersede(new: &Run, old: &Run) -> bool {
    new.metadata.annotation_list(SUPERSEDES_UID).any(|uid| uid == old.metadata.uid)
        && !old.metadata.annotation_list(SUPERSEDED_BY).any(|uid| uid == new.metadata.uid)
}

/// The stored run for which `old` has yet to be stopped.
pub fn successor<'a>(old: &Run, model: &'a PlacementModel) -> Option<&'a Run> {
    model.runs.iter().find(|new| is_yet_to_supersede(new, old)).filter(|_| can_be_superseded(old))
}

/// The uids of the runs that have a [`successor`], found in one pass.
pub fn with_successor(model: &PlacementModel) -> HashSet<&str> {
    let candidates = model.runs.iter().filter(|run| can_be_superseded(run));
    let by_uid: HashMap<&str, &Run> = candidates.map(|run| (&*run.metadata.uid, run)).collect();
    let is_awaited = |new: &Run, uid: &str| by_uid.get(uid).is_some_and(|old| is_yet_to_supersede(new, old));
    let named = model
        .runs
        .iter()
        .flat_map(|new| new.metadata.annotation_list(SUPERSEDES_UID).map(move |uid| (new, uid)));
    named.filter(|(new, uid)| is_awaited(new, uid)).map(|(_, uid)| uid).collect()
}

fn can_be_superseded(run: &Run) -> bool {
    !run.has_succeeded() && !run.metadata.is_deleting()
}

/// One write stops the old run and notes that this was done, so that it is done once.
pub fn superseding_patch(old: &Run, new: &Run) -> Value {
    let mut patch =
        if old.is_open() { old.stop_patch(Hold::Superseded(&new.metadata.name)) } else { json!({}) };
    let uids: Vec<&str> = old.metadata.annotation_list(SUPERSEDED_BY).chain([&*new.metadata.uid]).collect();
    json_patch::merge(&mut patch, &json!({"metadata": {"annotations": {SUPERSEDED_BY: uids.join(",")}}}));
    patch
}

/// A run ahead that has not passed this stage. One that has halted is named first, since that takes a person.
pub fn run_ahead_at<'a>(run: &'a Run, model: &'a PlacementModel, stage: StageId) -> Option<&'a Run> {
    let not_past = runs_ahead(run, model).filter(|ahead| ahead.status.current_stage() <= stage);
    not_past.min_by_key(|ahead| (ahead.is_active(), ahead.status.current_stage()))
}

/// Whether a later run has gone past this one, which nobody has marked as superseded.
pub fn is_overtaken(run: &Run, model: &PlacementModel) -> bool {
    let overtakes = |later: &Run| {
        later.metadata.creation_timestamp > run.metadata.creation_timestamp
            && later.has_moved()
            && !follows(later, run)
    };
    !run.is_active_or_policy_held() && model.runs.iter().any(overtakes)
}

/// Whether a run that follows `run` has bound this binding.
pub fn is_bound_by_follower(run: &Run, binding: &Binding) -> bool {
    is_behind(&binding.metadata, run)
}

/// How many of the first stages a follower has entered. Their clusters are no longer `run`'s to restore.
pub fn stages_entered_by_followers(run: &Run, model: &PlacementModel) -> usize {
    let followers = model.runs.iter().filter(|behind| behind.is_in_play() && follows(behind, run));
    let entered =
        |behind: &Run| behind.status.stages.iter().take_while(|stage| stage.start_time.is_some()).count();
    followers.map(entered).max().unwrap_or(0)
}
