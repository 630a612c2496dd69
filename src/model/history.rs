//! Which release a rollback goes back to.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::deployed::Targets;
use super::{PlacementModel, PlacementObjects, restore};
use crate::api::keys::{REJECTED, RESTORES};
use crate::api::{ClusterStatus, Key, Run, RunState, STARTED, SUCCEEDED, parse_index};

/// A run's snapshot and override snapshots.
pub fn release_of(run: &Run) -> (Option<u64>, BTreeSet<Key>) {
    (parse_index(run.snapshot_index()), run.status.override_snapshots())
}

fn named_origin<'a>(run: &Run, model: &'a PlacementModel) -> Option<&'a Run> {
    model.runs.get(run.metadata.annotation(RESTORES)?).filter(|origin| origin.is_initialized())
}

/// The runs that succeeded, in that order, without those that a later one has undone or repeated.
fn standing_releases(model: &PlacementModel) -> Vec<(&Run, u64)> {
    let succeeded = model.runs_by_age().into_iter().filter(|run| run.has_succeeded());
    let mut good: Vec<_> =
        succeeded.filter_map(|run| Some((run, parse_index(run.snapshot_index())?))).collect();
    let ended = |run: &Run| run.status.conditions.get(SUCCEEDED).map(|end| end.last_transition_time());
    good.sort_by_key(|(run, index)| (ended(run), run.metadata.creation_timestamp, *index));

    let mut standing: Vec<(&Run, _)> = Vec::new();
    for (run, index) in good {
        let returns_to = release_of(named_origin(run, model).unwrap_or(run));
        let first_undone = standing.iter().position(|(_, release)| *release == returns_to).or_else(|| {
            let undoes = |other: u64| other > index || (other == index && run.claims_rollback());
            standing.iter().position(|(_, (other, _))| other.is_some_and(undoes))
        });
        standing.truncate(first_undone.unwrap_or(standing.len()));
        standing.push((run, release_of(run)));
    }
    standing.into_iter().filter_map(|(run, (index, _))| Some((run, index?))).collect()
}

/// The last run that succeeded, with its snapshot. If nothing has been released since, that run is the one to
/// undo, and the answer is the release before it. A rollback that is under way, or has left a cluster behind,
/// keeps its target, so that a second one never returns to what the first was leaving.
pub fn last_good(model: &PlacementModel) -> Option<(&Run, u64)> {
    let runs = model.runs_by_age();
    let mut good = standing_releases(model);
    let (last, index) = good.pop()?;
    let is_later_attempt = |run: &Run| {
        let was_tried =
            run.is_initialized() && run.spec.state != RunState::Initialize && !run.has_succeeded();
        run.is_active_or_policy_held()
            || (was_tried && run.metadata.creation_timestamp >= last.metadata.creation_timestamp)
    };
    for &attempt in runs.iter().rev().filter(|run| is_later_attempt(run)) {
        let Some(older) = parse_index(attempt.snapshot_index()) else { continue };
        if let Ok(Some(origin)) = restore::origin(attempt, model) {
            return Some((origin, older));
        } else if older < index {
            return good.into_iter().rfind(|(_, released)| *released == older).or(Some((attempt, older)));
        }
    }

    let overrides = last.status.override_snapshots();
    let bindings = model.selected_bindings();
    let clusters = last.status.stages.iter().flat_map(|stage| &stage.clusters);
    let left_behind: BTreeSet<_> =
        clusters.filter(|it| it.is_given_up()).map(|it| &*it.cluster_name).collect();
    if last.claims_rollback() && !left_to_catch_up(last, model).is_empty() {
        return Some((restore::origin(last, model).ok().flatten().unwrap_or(last), index));
    }
    let mut has_moved_on = false;
    for (_, binding) in bindings.iter().filter(|(cluster, _)| !left_behind.contains(*cluster)) {
        // A rollback whose run is gone, or a cluster that has come back: no guess is safe.
        if binding.snapshot_index().is_some_and(|at| at < index) {
            return None;
        }
        has_moved_on |= binding.snapshot_index() > Some(index)
            || binding.spec.overrides.keys().any(|it| !overrides.contains(&it));
    }
    let still_counts = |run: &Run| run.is_active_or_policy_held() || !run.is_superseded();
    if has_moved_on || runs.iter().any(|run| is_later_attempt(run) && still_counts(run)) {
        return Some((last, index));
    }
    good.pop()
}

/// The clusters that a run passed over for maintenance, and that are back without its release.
pub fn left_to_catch_up<'a>(run: &'a Run, model: &'a PlacementModel) -> Vec<&'a str> {
    let targets = Targets::of(run, model);
    let clusters = run.status.stages.iter().flat_map(|stage| &stage.clusters);
    let is_back =
        |it: &&ClusterStatus| it.is_in_maintenance() && model.maintenance(&it.cluster_name).is_none();
    let is_behind = |it: &&ClusterStatus| targets.selected(it).is_some() && targets.on_target(it).is_none();
    clusters.filter(is_back).filter(is_behind).map(|it| it.cluster_name.as_str()).collect()
}

/// The last run that released this snapshot with success, and if possible one that has not been undone.
pub fn last_release_of(index: u64, model: &PlacementModel) -> Option<&Run> {
    let standing = standing_releases(model).into_iter().rfind(|(_, released)| *released == index);
    let is_release = |run: &&Run| run.has_succeeded() && parse_index(run.snapshot_index()) == Some(index);
    standing.map(|(run, _)| run).or_else(|| model.runs_by_age().into_iter().rfind(is_release))
}

/// A release that someone has decided against.
pub struct Withdrawn<'a> {
    pub run: &'a Run,
    /// The rollback that undid it, or for a rejected run, the last success before it.
    pub instead: Option<&'a Run>,
    pub was_rejected: bool,
}

/// The last few that no run has since released with success, newest first.
pub fn recently_withdrawn(model: &PlacementModel) -> Vec<Withdrawn<'_>> {
    const RECENT: usize = 5;
    let is_rejected = |run: &Run| run.metadata.annotation(REJECTED).is_some();
    let withdraws = |run: &Run| is_rejected(run) != (run.claims_rollback() && run.has_moved());
    if !model.runs.iter().any(withdraws) {
        return Vec::new();
    }
    let runs = model.runs_by_age();
    let mut found = Vec::new();
    for (at, &run) in runs.iter().enumerate().rev().filter(|(_, run)| withdraws(run)).take(RECENT) {
        let mut earlier = runs[..at].iter().copied();
        let withdrawn = if is_rejected(run) {
            Withdrawn { run, instead: earlier.rfind(|it| it.has_succeeded()), was_rejected: true }
        } else if let Some(undone) = earlier.rfind(|it| it.has_moved() && !it.claims_rollback()) {
            Withdrawn { run: undone, instead: Some(run), was_rejected: false }
        } else {
            continue;
        };
        let release = release_of(withdrawn.run);
        if !runs[at..].iter().any(|later| later.has_succeeded() && release_of(later) == release) {
            found.push(withdrawn);
        }
    }
    found
}

/// Whether `run` restores a release, or goes back to a snapshot that has been released with success, from a
/// newer one that no run has yet taken the placement off.
pub fn is_rollback(run: &Run, model: &PlacementModel) -> bool {
    let Some(index) = parse_index(&run.spec.resource_snapshot_index) else { return false };
    if let Ok(Some(_)) = restore::origin(run, model) {
        return true;
    }
    let mut was_released = false;
    let mut last_left = None;
    let mut last_restored = None;
    for other in model.runs.iter().filter(|other| other.metadata.name != run.metadata.name) {
        let (Some(theirs), created) =
            (parse_index(other.snapshot_index()), other.metadata.creation_timestamp)
        else {
            continue;
        };

        if theirs <= index && other.has_succeeded() {
            was_released |= theirs == index;
            last_restored = last_restored.max(last_move(other));
        } else if theirs > index
            && other.has_moved()
            && run.metadata.creation_timestamp.is_none_or(|ours| created <= Some(ours))
        {
            last_left = last_left.max(last_move(other));
        }
    }
    was_released && last_left.is_some() && last_left >= last_restored
}

/// An old run may have been resumed, so its age does not say when it last changed a cluster.
fn last_move(run: &Run) -> Option<Timestamp> {
    let clusters = run.status.stages.iter().flat_map(|stage| &stage.clusters);
    let starts = clusters.filter_map(|cluster| cluster.conditions.get(STARTED));
    let success = run.status.conditions.get(SUCCEEDED).filter(|_| run.has_succeeded());
    starts.chain(success).map(|it| it.last_transition_time()).chain(run.metadata.creation_timestamp).max()
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::api::{INITIALIZED, StageStatus, Stamp, Truth};

    /// Each run is its snapshot and how it ended, oldest first; `None` is stopped.
    fn runs(history: &[(u64, Option<Truth>)]) -> PlacementModel {
        let runs = (0..).zip(history).map(|(second, &(index, end))| {
            let mut run = Run::default();
            let now = Timestamp::from_second(second).unwrap();
            let stamp = Stamp { generation: 1, now };
            run.metadata.name = format!("r{second}");
            run.metadata.creation_timestamp = Some(now);
            run.spec.resource_snapshot_index = index.to_string();
            run.spec.state = RunState::Stop;
            run.status.stages = vec![StageStatus { start_time: Some(now), ..StageStatus::default() }];
            run.status.conditions.0.extend(end.map(|end| stamp.condition(SUCCEEDED, end, "", "")));
            run.status.conditions.set(stamp.condition(INITIALIZED, Truth::True, "", ""));
            run
        });
        PlacementModel::from(PlacementObjects { runs: runs.collect(), ..PlacementObjects::default() })
    }

    fn target(history: &[(u64, Option<Truth>)]) -> Option<u64> {
        last_good(&runs(history)).map(|(_, index)| index)
    }

    #[test]
    fn only_a_run_that_still_has_something_to_undo_is_a_rollback() {
        let good = Some(Truth::True);
        let failed = Some(Truth::False);
        let goes_back = |history: &[_], name| {
            let model = runs(history);
            is_rollback(model.runs.get(name).unwrap(), &model)
        };
        assert!(goes_back(&[(1, good), (2, failed), (1, None)], "r2"));
        assert!(goes_back(&[(1, good), (2, good), (1, failed), (1, None)], "r3"));
        assert!(goes_back(&[(1, good), (2, good), (1, good), (3, None), (1, None)], "r4"));
        assert!(!goes_back(&[(1, good), (2, good), (1, good), (1, None)], "r3"));
        assert!(!goes_back(&[(1, good), (2, good), (3, good), (1, good), (2, None)], "r4"));
        assert!(!goes_back(&[(1, good), (1, None), (2, None)], "r1"));
        assert!(!goes_back(&[(1, failed), (2, good), (1, None)], "r2"));

        // The bad run was resumed after its rollback, and finished.
        let mut model = runs(&[(1, good), (2, None), (1, good), (1, None)]);
        let mut resumed = model.runs.get("r1").unwrap().clone();
        let stamp = Stamp { generation: 2, now: Timestamp::from_second(3).unwrap() };
        resumed.status.conditions.set(stamp.condition(SUCCEEDED, Truth::True, "", ""));
        model.objects_mut().runs.insert(resumed);
        assert!(is_rollback(model.runs.get("r3").unwrap(), &model));

        // A run that was only initialized, as to take a snapshot, has left nothing to undo.
        let mut model = runs(&[(1, good), (2, None), (1, None)]);
        let mut unstarted = model.runs.get("r1").unwrap().clone();
        unstarted.status.stages[0].start_time = None;
        model.objects_mut().runs.insert(unstarted);
        assert!(!is_rollback(model.runs.get("r2").unwrap(), &model));
    }

    #[test]
    fn a_release_that_changed_only_an_override_is_undone_like_any_other() {
        // Each run has succeeded with a snapshot and an override snapshot, and may restore another run.
        let target = |history: &[(u64, &str, Option<&str>)]| {
            let mut model =
                runs(&history.iter().map(|(index, ..)| (*index, Some(Truth::True))).collect::<Vec<_>>());
            for (at, (_, overridden, restores)) in history.iter().enumerate() {
                let mut run = model.runs.get(&format!("r{at}")).unwrap().clone();
                let mut cluster = ClusterStatus::default();
                cluster.overrides.cluster.push((*overridden).into());
                run.status.stages[0].clusters.push(cluster);
                run.metadata.annotations.extend(restores.map(|origin| (RESTORES.into(), origin.into())));
                model.objects_mut().runs.insert(run);
            }
            last_good(&model).map(|(run, _)| run.metadata.name.clone())
        };
        let history = [(1, "o-0", None), (2, "o-0", None), (2, "o-1", None)];
        assert_eq!(target(&history).unwrap(), "r1");
        assert_eq!(target(&[&history[..], &[(2, "o-1", None)]].concat()).unwrap(), "r1");
        // Under KubeFleet's controller the reverted override has a snapshot of its own.
        for restored in ["o-0", "o-2"] {
            assert_eq!(target(&[&history[..], &[(2, restored, Some("r1"))]].concat()).unwrap(), "r0");
        }
    }

    #[test]
    fn a_rollback_undoes_the_last_attempt_and_never_returns_to_what_was_rolled_back() {
        let good = Some(Truth::True);
        let failed = Some(Truth::False);
        assert_eq!(target(&[(1, good), (2, good), (3, None)]), Some(2));
        assert_eq!(target(&[(1, good), (2, good), (3, failed)]), Some(2));
        assert_eq!(target(&[(1, good), (2, failed), (3, good)]), Some(1));
        assert_eq!(target(&[(1, good), (2, good), (3, good), (2, good)]), Some(1));
        assert_eq!(target(&[(2, good), (3, good), (2, good), (4, None)]), Some(2));
        assert_eq!(target(&[(1, good), (2, good), (1, None)]), Some(1));
        assert_eq!(target(&[(1, good), (2, good), (1, failed), (3, None)]), Some(1));
        assert_eq!(target(&[(1, good)]), None);
        assert_eq!(target(&[(1, failed)]), None);
    }
}
