//! Which release a rollback goes back to.

use jiff::Timestamp;

use crate::api::{Binding, Run, RunState, STARTED, SUCCEEDED, parse_index};
use crate::fleet::Fleet;

/// The snapshot of the last run that succeeded, with that run. If nothing has been released since, that run
/// is the one to undo, and the answer is the last before it with an older snapshot. A rollback that is
/// already under way keeps its target, so that a second one never returns to what the first was leaving.
pub fn last_good(fleet: &Fleet) -> Option<(&Run, u64)> {
    let runs = fleet.runs_by_age();
    let indexed = || runs.iter().filter_map(|&run| Some((run, parse_index(run.snapshot_index())?)));
    let mut good: Vec<(&Run, u64)> = indexed().filter(|(run, _)| run.has_succeeded()).collect();
    let ended = |run: &Run| run.status.conditions.get(SUCCEEDED).map(|end| end.last_transition_time());
    good.sort_by_key(|(run, index)| (ended(run), run.metadata.creation_timestamp, *index));
    let &(last, index) = good.last()?;
    let is_later_attempt = |run: &Run| {
        let was_tried =
            run.is_initialized() && run.spec.state != RunState::Initialize && !run.has_succeeded();
        run.is_active_or_policy_held()
            || (was_tried && run.metadata.creation_timestamp >= last.metadata.creation_timestamp)
    };
    if let Some((attempt, older)) = indexed().rfind(|(run, older)| *older < index && is_later_attempt(run)) {
        return good.into_iter().rfind(|(_, released)| *released == older).or(Some((attempt, older)));
    }
    let bound =
        || fleet.bindings.iter().filter(|binding| binding.is_selected()).filter_map(Binding::snapshot_index);
    // A rollback whose run is gone, or a cluster that has come back: no guess is safe.
    if bound().any(|at| at < index) {
        return None;
    }
    let still_counts = |run: &Run| run.is_active_or_policy_held() || !run.is_superseded();
    if bound().any(|at| at > index) || runs.iter().any(|run| is_later_attempt(run) && still_counts(run)) {
        return Some((last, index));
    }
    good.into_iter().rfind(|(_, earlier)| *earlier < index)
}

/// Whether `run` goes back to a snapshot that has been released with success, from a newer one that no run
/// has yet taken the placement off.
pub fn is_rollback(run: &Run, fleet: &Fleet) -> bool {
    let Some(index) = parse_index(&run.spec.resource_snapshot_index) else { return false };
    let (mut was_released, mut last_left, mut last_restored) = (false, None, None);
    for other in fleet.runs.iter().filter(|other| other.metadata.name != run.metadata.name) {
        let (Some(theirs), created) =
            (parse_index(other.snapshot_index()), other.metadata.creation_timestamp)
        else {
            continue;
        };
        let has_moved =
            other.has_succeeded() || other.status.stages.iter().any(|stage| stage.start_time.is_some());
        if theirs <= index && other.has_succeeded() {
            was_released |= theirs == index;
            last_restored = last_restored.max(last_move(other));
        } else if theirs > index
            && has_moved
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
    fn runs(history: &[(u64, Option<Truth>)]) -> Fleet {
        let runs = (0..).zip(history).map(|(second, &(index, end))| {
            let (mut run, now) = (Run::default(), Timestamp::from_second(second).unwrap());
            let stamp = Stamp { generation: 1, now };
            (run.metadata.name, run.metadata.creation_timestamp) = (format!("r{second}"), Some(now));
            (run.spec.resource_snapshot_index, run.spec.state) = (index.to_string(), RunState::Stop);
            run.status.stages = vec![StageStatus { start_time: Some(now), ..StageStatus::default() }];
            run.status.conditions.0.extend(end.map(|end| stamp.condition(SUCCEEDED, end, "", "")));
            run.status.conditions.set(stamp.condition(INITIALIZED, Truth::True, "", ""));
            run
        });
        Fleet { runs: runs.collect(), ..Fleet::default() }
    }

    fn target(history: &[(u64, Option<Truth>)]) -> Option<u64> {
        last_good(&runs(history)).map(|(_, index)| index)
    }

    #[test]
    fn only_a_run_that_still_has_something_to_undo_is_a_rollback() {
        let (good, failed) = (Some(Truth::True), Some(Truth::False));
        let goes_back = |history: &[_], name| {
            let fleet = runs(history);
            is_rollback(fleet.runs.get(name).unwrap(), &fleet)
        };
        assert!(goes_back(&[(1, good), (2, failed), (1, None)], "r2"));
        assert!(goes_back(&[(1, good), (2, good), (1, failed), (1, None)], "r3"));
        assert!(goes_back(&[(1, good), (2, good), (1, good), (3, None), (1, None)], "r4"));
        assert!(!goes_back(&[(1, good), (2, good), (1, good), (1, None)], "r3"));
        assert!(!goes_back(&[(1, good), (2, good), (3, good), (1, good), (2, None)], "r4"));
        assert!(!goes_back(&[(1, good), (1, None), (2, None)], "r1"));
        assert!(!goes_back(&[(1, failed), (2, good), (1, None)], "r2"));

        // The bad run was resumed after its rollback, and finished.
        let mut fleet = runs(&[(1, good), (2, None), (1, good), (1, None)]);
        let mut resumed = fleet.runs.get("r1").unwrap().clone();
        let stamp = Stamp { generation: 2, now: Timestamp::from_second(3).unwrap() };
        resumed.status.conditions.set(stamp.condition(SUCCEEDED, Truth::True, "", ""));
        fleet.runs.insert(resumed);
        assert!(is_rollback(fleet.runs.get("r3").unwrap(), &fleet));

        // A run that was only initialized, as to take a snapshot, has left nothing to undo.
        let mut fleet = runs(&[(1, good), (2, None), (1, None)]);
        let mut unstarted = fleet.runs.get("r1").unwrap().clone();
        unstarted.status.stages[0].start_time = None;
        fleet.runs.insert(unstarted);
        assert!(!is_rollback(fleet.runs.get("r2").unwrap(), &fleet));
    }

    #[test]
    fn a_rollback_undoes_the_last_attempt_and_never_returns_to_what_was_rolled_back() {
        let (good, failed) = (Some(Truth::True), Some(Truth::False));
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
