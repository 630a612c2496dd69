//! Runs of one placement that go together: one behind another, or one in another's place.
//!
//! Everything here goes by the uids that admission recorded, so a later run of the same name is a stranger.

use std::collections::{HashMap, HashSet};

use crate::api::keys::{FOLLOWS_UIDS, SUPERSEDED_BY, SUPERSEDES_UID};
use crate::api::{Binding, Link, Meta, Run, RunState, StageId, StoredRun};
use crate::model::PlacementModel;

/// What `link` should record for a new run that names `earlier`.
///
/// A follower lists the whole line, so that it stays behind the first when one in between is deleted.
pub fn record(link: Link, earlier: &StoredRun, model: &PlacementModel) -> String {
    if link == Link::Supersedes || earlier.is_superseded() {
        return earlier.metadata().uid.clone();
    }
    let line = [earlier].into_iter().chain(stored_ahead(earlier.metadata(), model));
    line.map(|run| follow_token(run.metadata())).collect::<Vec<_>>().join(",")
}

/// How followers refer to a run. It changes when the run is superseded: its followers stop waiting then, and
/// may overtake it, so they must not count as behind it if it is resumed.
fn follow_token(run: &Meta) -> String {
    match run.annotation_list(SUPERSEDED_BY).count() {
        0 => run.uid.clone(),
        times => format!("{}/{times}", run.uid),
    }
}

fn is_behind(object: &Meta, ahead: &Meta) -> bool {
    object.annotation_list(FOLLOWS_UIDS).any(|listed| listed == follow_token(ahead))
}

pub(super) fn follows(behind: &Meta, ahead: &Meta) -> bool {
    is_behind(behind, ahead) && !is_yet_to_supersede(behind, ahead)
}

fn stored_ahead<'a>(run: &'a Meta, model: &'a PlacementModel) -> impl Iterator<Item = &'a StoredRun> {
    model.runs.iter().filter(|ahead| follows(run, ahead.metadata()) && is_pending(ahead))
}

/// The runs that `run` may not overtake. One that is stopped or has failed is still among them.
pub fn runs_ahead<'a>(run: &'a Run, model: &'a PlacementModel) -> impl Iterator<Item = &'a Run> {
    stored_ahead(&run.metadata, model).filter_map(StoredRun::full)
}

/// The runs that `supersedes: "*"` means on a new run. A rollback finishes, unless the new run is one too.
pub fn meant_by_all<'a>(new: &Run, model: &'a PlacementModel) -> Vec<&'a Run> {
    let is_rollback = || new.claims_rollback() || model.run(new).rollback().is_proven();
    let going_on = model.full_runs().filter(|old| old.is_active_or_policy_held());
    going_on.filter(|old| !old.claims_rollback() || is_rollback()).collect()
}

/// Whether `run` may become active while `other` is.
pub fn may_run_beside(run: &Run, other: &Run, can_follow: bool) -> bool {
    let run = &run.metadata;
    let other = &other.metadata;
    is_yet_to_supersede(run, other) || (can_follow && (follows(run, other) || follows(other, run)))
}

fn is_yet_to_supersede(new: &Meta, old: &Meta) -> bool {
    new.annotation_list(SUPERSEDES_UID).any(|uid| uid == old.uid)
        && !old.annotation_list(SUPERSEDED_BY).any(|uid| uid == new.uid)
}

/// The stored run for which `old` has yet to be stopped.
pub fn successor<'a>(old: &Run, model: &'a PlacementModel) -> Option<&'a Meta> {
    if old.has_succeeded() || old.metadata.is_deleting() {
        return None;
    }
    possible_successors(model).find(|new| is_yet_to_supersede(new, &old.metadata))
}

/// The uids of the runs that have a [`successor`], found in one pass.
pub fn with_successor(model: &PlacementModel) -> HashSet<&str> {
    let pending = model.runs.iter().filter(|run| is_pending(run)).map(StoredRun::metadata);
    let by_uid: HashMap<&str, &Meta> = pending.map(|run| (&*run.uid, run)).collect();
    let mut uids = HashSet::new();
    for new in possible_successors(model) {
        for uid in new.annotation_list(SUPERSEDES_UID) {
            if by_uid.get(uid).is_some_and(|old| is_yet_to_supersede(new, old)) {
                uids.insert(uid);
            }
        }
    }
    uids
}

/// A run that has not been started may yet be given up, and must not leave the placement with none going.
fn possible_successors(model: &PlacementModel) -> impl Iterator<Item = &Meta> {
    let has_started = |run: &&StoredRun| {
        run.state() != Some(RunState::Initialize) || run.full().is_some_and(Run::is_held_by_policy)
    };
    model.runs.iter().filter(has_started).map(StoredRun::metadata)
}

/// Only such a run can be followed or superseded.
fn is_pending(run: &StoredRun) -> bool {
    !run.has_succeeded() && !run.metadata().is_deleting()
}

/// A run ahead that has not passed this stage. One that has halted is named first, since that takes a person.
pub fn run_ahead_at<'a>(run: &'a Run, model: &'a PlacementModel, stage: StageId) -> Option<&'a Run> {
    let not_past = runs_ahead(run, model).filter(|ahead| ahead.status.current_stage() <= stage);
    not_past.min_by_key(|ahead| (ahead.is_active(), ahead.status.current_stage()))
}

/// Whether a run that follows `run` has bound this binding.
pub fn is_bound_by_follower(run: &Run, binding: &Binding) -> bool {
    is_behind(&binding.metadata, &run.metadata)
}

/// How many of the first stages a follower has entered. Their clusters are no longer `run`'s to restore.
pub fn stages_entered_by_followers(run: &Run, model: &PlacementModel) -> usize {
    let followers =
        model.full_runs().filter(|behind| behind.is_in_play() && follows(&behind.metadata, &run.metadata));
    let entered =
        |behind: &Run| behind.status.stages.iter().take_while(|stage| stage.start_time.is_some()).count();
    followers.map(entered).max().unwrap_or(0)
}
