//! Which release a rollback goes back to.

use crate::api::{Binding, Run, RunState, SUCCEEDED, parse_index};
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

/// Whether `run` goes back from a newer snapshot to one that has been released with success.
pub fn is_rollback(run: &Run, fleet: &Fleet) -> bool {
    let Some(index) = parse_index(&run.spec.resource_snapshot_index) else { return false };
    let others = || {
        fleet.runs.iter().filter(|other| other.is_initialized() && other.metadata.name != run.metadata.name)
    };
    others().any(|other| other.has_succeeded() && parse_index(other.snapshot_index()) == Some(index))
        && others().any(|other| parse_index(other.snapshot_index()) > Some(index))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::api::{INITIALIZED, Stamp, Truth};

    /// Each run is its snapshot and how it ended, oldest first; `None` is stopped.
    fn target(history: &[(u64, Option<Truth>)]) -> Option<u64> {
        let runs = (0..).zip(history).map(|(second, &(index, end))| {
            let (mut run, now) = (Run::default(), Timestamp::from_second(second).unwrap());
            (run.metadata.name, run.metadata.creation_timestamp) = (format!("r{second}"), Some(now));
            (run.spec.resource_snapshot_index, run.spec.state) = (index.to_string(), RunState::Stop);
            run.status
                .conditions
                .0
                .extend(end.map(|end| Stamp { generation: 1, now }.condition(SUCCEEDED, end, "", "")));
            run.status.conditions.set(Stamp { generation: 1, now }.condition(
                INITIALIZED,
                Truth::True,
                "",
                "",
            ));
            run
        });
        last_good(&Fleet { runs: runs.collect(), ..Fleet::default() }).map(|(_, index)| index)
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
