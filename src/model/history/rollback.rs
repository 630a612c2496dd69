//! Which release a rollback goes back to, and which releases have been taken back.

use std::collections::BTreeSet;

use super::{History, is_going_on, last_move};
use crate::api::keys::{REJECTED, RESTORES};
use crate::api::{INITIALIZED, Meta, ReleaseId, Run, RunState, SUCCEEDED, StoredRun, parse_index};
use crate::model::plan::drift::CLOCK_SKEW;
use crate::text::{did_you_mean, quoted};

/// A release that someone has decided against.
pub struct Withdrawn<'a> {
    pub run: &'a StoredRun,
    /// The rollback that undid it, or for a rejected run, the last success before it.
    pub instead: Option<&'a StoredRun>,
    pub was_rejected: bool,
}

impl<'a> History<'a> {
    /// The run whose release `run` says it restores, or why that cannot be.
    pub fn origin(self, run: &Run) -> Result<Option<&'a StoredRun>, String> {
        self.origin_of(&run.metadata, parse_index(&run.spec.resource_snapshot_index))
    }

    fn origin_of(self, run: &Meta, snapshot: Option<u64>) -> Result<Option<&'a StoredRun>, String> {
        let model = self.model;
        let Some(name) = run.annotation(RESTORES) else { return Ok(None) };
        let Some(origin) = model.runs.get(name) else {
            let hint = did_you_mean(name, model.runs.names());
            return Err(format!(
                "placement {} has no run {}{hint} to restore",
                quoted(&model.key.name),
                quoted(name)
            ));
        };
        let name = quoted(name);
        let Some(index) = origin.snapshot().filter(|_| origin.has_succeeded()) else {
            return Err(format!("run {name} has not succeeded, so it has no release to restore"));
        };
        if snapshot != Some(index) {
            return Err(format!(
                "run {name} released snapshot {index}. Set resourceSnapshotIndex to \"{index}\""
            ));
        }
        if model
            .resource_snapshots
            .get(&origin.snapshot_name())
            .is_some_and(|it| postdates(&it.metadata, origin))
        {
            return Err(format!(
                "snapshot {index} was made after run {name}, and is not the one that it released"
            ));
        }
        Ok(Some(origin))
    }

    /// The runs that succeeded, in that order and each with its snapshot, without those that a later one has
    /// undone or repeated.
    fn standing_releases(self) -> Vec<(&'a StoredRun, u64)> {
        let mut standing: Vec<(&StoredRun, ReleaseId)> = Vec::new();
        for run in self.successes_by_end() {
            let Some(index) = run.snapshot() else { continue };
            let origin = run.metadata().annotation(RESTORES).and_then(|name| self.model.runs.get(name));
            let returns_to = origin.filter(|origin| origin.is_initialized()).unwrap_or(run).release();
            let undoes = |other: u64| other > index || (other == index && run.claims_rollback());
            let first_undone = standing
                .iter()
                .position(|(_, release)| *release == returns_to)
                .or_else(|| standing.iter().position(|(_, release)| release.snapshot.is_some_and(undoes)));
            standing.truncate(first_undone.unwrap_or(standing.len()));
            standing.push((run, run.release()));
        }
        standing.into_iter().filter_map(|(run, release)| Some((run, release.snapshot?))).collect()
    }

    /// Where a rollback goes: a run and its snapshot. That is the last success, unless nothing has been
    /// released since. Then the last success is what to undo, and the answer is the release before it.
    pub fn last_good(self) -> Option<(&'a StoredRun, u64)> {
        let mut earlier = self.standing_releases();
        let (last, index) = earlier.pop()?;
        let attempts = self.attempts_since(last);

        // A rollback that is under way keeps its target, so that a second one never returns to what the first
        // was leaving.
        for &attempt in attempts.iter().rev() {
            let Some(target) = attempt.snapshot() else { continue };
            if let Some(Ok(Some(origin))) = attempt.full().map(|run| self.origin(run)) {
                return Some((origin, target));
            }
            if target < index {
                return earlier
                    .into_iter()
                    .rfind(|(_, released)| *released == target)
                    .or(Some((attempt, target)));
            }
        }
        // So does one that has left a cluster behind.
        if last.claims_rollback() && !self.left_to_catch_up(last).is_empty() {
            let origin = self.origin_of(last.metadata(), Some(index)).ok().flatten();
            return Some((origin.unwrap_or(last), index));
        }

        let overrides = last.override_snapshots();
        let left_behind: BTreeSet<&str> = last.clusters_given_up().map(|it| &*it.cluster_name).collect();
        let mut has_moved_on = attempts.iter().any(|run| is_going_on(run) || !run.is_superseded());
        for (_, binding) in
            self.model.deployed().selected().filter(|(cluster, _)| !left_behind.contains(cluster))
        {
            // A rollback whose run is gone, or a cluster that has come back: no guess is safe.
            if binding.snapshot_index().is_some_and(|at| at < index) {
                return None;
            }
            has_moved_on |= binding.snapshot_index() > Some(index)
                || binding.spec.overrides.keys().any(|it| !overrides.contains(&it));
        }
        if has_moved_on { Some((last, index)) } else { earlier.pop() }
    }

    /// The runs that are going on, and those that were started since `release` and did not succeed.
    fn attempts_since(self, release: &StoredRun) -> Vec<&'a StoredRun> {
        let was_tried = |run: &StoredRun| {
            run.is_initialized()
                && matches!(run.state(), Some(RunState::Run | RunState::Stop))
                && !run.has_succeeded()
        };
        self.by_creation()
            .filter(|run| is_going_on(run) || (was_tried(run) && run.created() >= release.created()))
            .collect()
    }

    /// The clusters that a run passed over for maintenance, and that are back without its release.
    pub fn left_to_catch_up(self, run: &'a StoredRun) -> Vec<&'a str> {
        let targets = self.model.deployed().targets_of(run.snapshot_name(), run.applied_strategy());
        run.clusters_given_up()
            .filter(|it| it.is_in_maintenance() && self.model.maintenance(&it.cluster_name).is_none())
            .filter(|it| targets.selected(it).is_some() && targets.on_target(it).is_none())
            .map(|it| it.cluster_name.as_str())
            .collect()
    }

    /// The last run that released this snapshot with success, and if possible one that has not been undone.
    pub fn last_release_of(self, index: u64) -> Option<&'a StoredRun> {
        match self.standing_releases().into_iter().rfind(|(_, released)| *released == index) {
            Some((run, _)) => Some(run),
            None => self.by_creation().rfind(|run| run.has_succeeded() && run.snapshot() == Some(index)),
        }
    }

    /// The run that a rollback made now would undo.
    pub fn last_to_undo(self) -> Option<&'a StoredRun> {
        self.by_creation().rfind(|run| can_be_undone(run))
    }

    /// The last few that no run has since released with success, newest first.
    pub fn recently_withdrawn(self) -> Vec<Withdrawn<'a>> {
        const RECENT: usize = 5;
        let is_rejected = |run: &StoredRun| run.metadata().annotation(REJECTED).is_some();
        let withdraws = |run: &StoredRun| is_rejected(run) != (run.claims_rollback() && run.has_moved());
        if !self.model.runs.iter().any(withdraws) {
            return Vec::new();
        }
        let runs: Vec<_> = self.by_creation().collect();
        let mut found = Vec::new();
        for (at, &run) in runs.iter().enumerate().rev().filter(|(_, run)| withdraws(run)).take(RECENT) {
            let mut earlier = runs[..at].iter().copied();
            let withdrawn = if is_rejected(run) {
                Withdrawn { run, instead: earlier.rfind(|it| it.has_succeeded()), was_rejected: true }
            } else if let Some(undone) = earlier.rfind(|it| can_be_undone(it)) {
                Withdrawn { run: undone, instead: Some(run), was_rejected: false }
            } else {
                continue;
            };
            let release = withdrawn.run.release();
            if !runs[at..].iter().any(|later| later.has_succeeded() && later.release() == release) {
                found.push(withdrawn);
            }
        }
        found
    }

    /// Whether the other runs show that `run` restores a release, or goes back to a snapshot that has been
    /// released with success, from a newer one that no run has yet taken the placement off.
    pub(in crate::model) fn shows_going_back(self, run: &Run) -> bool {
        let Some(index) = parse_index(&run.spec.resource_snapshot_index) else { return false };
        if let Ok(Some(_)) = self.origin(run) {
            return true;
        }
        let mut was_released = false;
        let mut last_left = None;
        let mut last_restored = None;
        for other in self.model.runs.iter().filter(|other| other.name() != run.metadata.name) {
            let Some(theirs) = other.snapshot() else { continue };
            let is_earlier = run.metadata.creation_timestamp.is_none_or(|ours| other.created() <= Some(ours));
            if theirs <= index && other.has_succeeded() {
                was_released |= theirs == index;
                last_restored = last_restored.max(last_move(other));
            } else if theirs > index && other.has_moved() && is_earlier {
                last_left = last_left.max(last_move(other));
            }
        }
        was_released && last_left.is_some() && last_left >= last_restored
    }
}

fn can_be_undone(run: &StoredRun) -> bool {
    run.has_moved() && !run.claims_rollback()
}

/// Whether a snapshot cannot be the one that `release` shipped. Snapshots are numbered from 0 again when their
/// owner is deleted and created again.
pub fn postdates(snapshot: &Meta, release: &StoredRun) -> bool {
    let planned = release.time_of(INITIALIZED).and_then(|planned| planned.checked_add(CLOCK_SKEW).ok());
    snapshot.creation_timestamp > planned.max(release.time_of(SUCCEEDED))
}

#[cfg(test)]
mod tests {

    use jiff::Timestamp;

    use super::*;
    use crate::api::{ClusterStatus, StageStatus, Stamp, Truth};
    use crate::model::{PlacementModel, PlacementObjects};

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
        PlacementModel::from(PlacementObjects {
            runs: runs.map(StoredRun::from).collect(),
            ..PlacementObjects::default()
        })
    }

    fn target(history: &[(u64, Option<Truth>)]) -> Option<u64> {
        runs(history).history().last_good().map(|(_, index)| index)
    }

    #[test]
    fn only_a_run_that_still_has_something_to_undo_is_a_rollback() {
        let good = Some(Truth::True);
        let failed = Some(Truth::False);
        let goes_back = |history: &[_], name| {
            let model = runs(history);
            model.history().shows_going_back(model.full_run(name).unwrap())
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
        let mut resumed = model.full_run("r1").unwrap().clone();
        let stamp = Stamp { generation: 2, now: Timestamp::from_second(3).unwrap() };
        resumed.status.conditions.set(stamp.condition(SUCCEEDED, Truth::True, "", ""));
        model.objects_mut().runs.insert(resumed);
        assert!(model.history().shows_going_back(model.full_run("r3").unwrap()));

        // A run that was only initialized, as to take a snapshot, has left nothing to undo.
        let mut model = runs(&[(1, good), (2, None), (1, None)]);
        let mut unstarted = model.full_run("r1").unwrap().clone();
        unstarted.status.stages[0].start_time = None;
        model.objects_mut().runs.insert(unstarted);
        assert!(!model.history().shows_going_back(model.full_run("r2").unwrap()));
    }

    #[test]
    fn a_release_that_changed_only_an_override_is_undone_like_any_other() {
        // Each run has succeeded with a snapshot and an override snapshot, and may restore another run.
        let target = |history: &[(u64, &str, Option<&str>)]| {
            let mut model =
                runs(&history.iter().map(|(index, ..)| (*index, Some(Truth::True))).collect::<Vec<_>>());
            for (at, (_, overridden, restores)) in history.iter().enumerate() {
                let mut run = model.full_run(&format!("r{at}")).unwrap().clone();
                let mut cluster = ClusterStatus::default();
                cluster.overrides.cluster.push((*overridden).into());
                run.status.stages[0].clusters.push(cluster);
                run.metadata.annotations.extend(restores.map(|origin| (RESTORES.into(), origin.into())));
                model.objects_mut().runs.insert(run);
            }
            model.history().last_good().map(|(run, _)| run.name().to_owned())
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
