//! Which run a rollback undoes, and which release it goes back to.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use super::History;
use crate::api::keys::{RESTORES, WITHDRAWS};
use crate::api::{ReleaseId, RunState, StoredRun, Withdrawn};
use crate::text::{did_you_mean, listed_names, quoted};

/// What a person has said of the bad release.
#[derive(Clone, Copy, Default)]
pub enum Undo<'a> {
    #[default]
    Unnamed,
    Run(&'a str),
    /// The release that this stage has.
    Stage(&'a str),
}

pub struct WayBack<'a> {
    /// `None` if only the bindings show what is undone.
    pub undone: Option<&'a StoredRun>,
    pub to: &'a StoredRun,
    pub index: u64,
}

pub enum NoWay<'a> {
    /// The runs that were read do not say where to go.
    Unknown,
    /// With why, and the runs that could be meant.
    Ambiguous(String, Vec<&'a StoredRun>),
    /// With why the run or stage that was named cannot be undone.
    Misnamed(String),
}

impl<'a> History<'a> {
    pub fn way_back(self, undo: Undo) -> Result<WayBack<'a>, NoWay<'a>> {
        match self.named(undo)? {
            Some(undone) => self.way_back_from(undone),
            None => self.evident_way_back(),
        }
    }

    /// The run that a person has named, themselves or by its stage.
    pub fn named(self, undo: Undo) -> Result<Option<&'a StoredRun>, NoWay<'a>> {
        let run = match undo {
            Undo::Unnamed => return Ok(None),
            Undo::Stage(stage) => self.release_in_stage(stage)?,
            Undo::Run(name) => self.model.stored_run(name).ok_or_else(|| {
                let hint = did_you_mean(name, self.model.runs.names());
                NoWay::Misnamed(format!(
                    "placement {} has no run {}{hint}",
                    quoted(&self.model.key.name),
                    quoted(name)
                ))
            })?,
        };
        let name = quoted(run.name());
        if run.is_initialized() && run.snapshot().is_none() {
            Err(NoWay::Unknown)
        } else if !self.has_changed_clusters(run) {
            Err(NoWay::Misnamed(format!("run {name} has changed no cluster, so there is nothing to undo")))
        } else if run.claims_rollback() && !run.has_succeeded() {
            Err(NoWay::Misnamed(format!(
                "run {name} is itself a rollback, and has not ended. Name the run that it undoes, or an earlier one"
            )))
        } else {
            Ok(Some(run))
        }
    }

    fn has_changed_clusters(self, run: &StoredRun) -> bool {
        run.has_moved() || self.model.deployed().clusters_bound_by_run().contains_key(run.name())
    }

    fn release_in_stage(self, name: &str) -> Result<&'a StoredRun, NoWay<'a>> {
        let stages = || self.full_by_creation().rev().flat_map(|run| &run.status.stages);
        let Some(stage) = stages().find(|stage| stage.stage_name == name) else {
            let known: BTreeSet<&str> = stages().map(|stage| &*stage.stage_name).collect();
            let known = if known.is_empty() { "none".into() } else { listed_names(known) };
            return Err(NoWay::Misnamed(format!(
                "no run has had a stage {}. They have had {known}",
                quoted(name)
            )));
        };
        let members: BTreeSet<&str> = stage.cluster_names().collect();
        let by_run = self.model.deployed().clusters_bound_by_run();
        let is_there = |run: &&StoredRun| {
            by_run.get(run.name()).is_some_and(|clusters| clusters.iter().any(|it| members.contains(it)))
        };
        let runs: Vec<_> = self.by_creation().rev().filter(is_there).collect();
        match runs[..] {
            [] => Err(NoWay::Misnamed(format!(
                "no cluster of stage {} has the release of a stored run",
                quoted(name)
            ))),
            [only] => Ok(only),
            _ => {
                Err(self
                    .either(format!("the clusters of stage {} have different releases", quoted(name)), runs))
            }
        }
    }

    /// To the last release before `undone`. Later releases are built on it, so they go too.
    fn way_back_from(self, undone: &'a StoredRun) -> Result<WayBack<'a>, NoWay<'a>> {
        let mut standing = self.standing_releases();
        if undone.has_succeeded() {
            let originals = self.originals();
            let release = originals.release(undone.release());
            let is_it = |run: &StoredRun| {
                originals.release(run.release()) == release
                    || run.metadata().annotation(RESTORES) == Some(undone.name())
            };
            let Some(at) = standing.iter().position(|(run, _)| is_it(run)) else {
                return Err(NoWay::Misnamed(format!(
                    "run {} has already been rolled back",
                    quoted(undone.name())
                )));
            };
            standing.truncate(at);
        } else {
            standing.retain(|(run, index)| {
                (Some(*index), run.created()) <= (undone.snapshot(), undone.created())
            });
        }
        let (to, index) = standing.pop().ok_or(NoWay::Unknown)?;
        Ok(WayBack { undone: Some(undone), to, index })
    }

    /// Undoes an unfinished run that is in trouble, or with none the last release.
    fn evident_way_back(self) -> Result<WayBack<'a>, NoWay<'a>> {
        let mut earlier = self.standing_releases();
        let (last, index) = earlier.pop().ok_or(NoWay::Unknown)?;
        let attempts = self.attempts_since(last);
        let last_tried =
            attempts.iter().copied().rfind(|run| self.has_changed_clusters(run) && !run.claims_rollback());

        let going_on: Vec<_> = self.going_on().filter(|run| !run.claims_rollback()).collect();
        let failing = going_on.iter().find(|run| self.model.run(run).is_failing());
        if let (Some(healthy), None) = (going_on.last(), failing) {
            let cause = format!(
                "run {} is under way and is not failing, so the fault may be in it or in the last release",
                quoted(&healthy.metadata.name)
            );
            return Err(self.either(cause, last_tried.into_iter().chain([last])));
        }
        if let Some(failing) = failing.and_then(|run| self.model.stored_run(&run.metadata.name)) {
            return self.way_back_from(failing);
        }
        if let Some((to, index)) = self.unfinished_rollback(last, &earlier, &attempts) {
            return Ok(WayBack { undone: None, to, index });
        }

        let is_unsettled = |run: &&StoredRun| !run.is_superseded();
        if self.clusters_have_moved_on(last)? || last_tried.as_ref().is_some_and(is_unsettled) {
            return Ok(WayBack { undone: last_tried, to: last, index });
        }
        match attempts.into_iter().rfind(is_unsettled) {
            Some(unmoved) => {
                Err(self.either(format!("run {} has changed no cluster", quoted(unmoved.name())), [last]))
            }
            // A job that is retried, or a second person on call, must not go back yet further.
            None if last.claims_rollback() => Err(self.either(
                format!("the last release is that of rollback {}, which has succeeded", quoted(last.name())),
                [last],
            )),
            None => self.way_back_from(last),
        }
    }

    /// A rollback keeps its target until every cluster has it, so that a second one never returns to what the
    /// first was leaving.
    fn unfinished_rollback(
        self,
        last: &'a StoredRun,
        earlier: &[(&'a StoredRun, u64)],
        attempts: &[&'a StoredRun],
    ) -> Option<(&'a StoredRun, u64)> {
        let index = last.snapshot()?;
        for &attempt in attempts.iter().rev() {
            let Some(target) = attempt.snapshot() else { continue };
            if let Some(Ok(Some(origin))) = attempt.full().map(|run| self.origin(run)) {
                return Some((origin, target));
            }
            if target < index {
                return earlier
                    .iter()
                    .copied()
                    .rfind(|(_, released)| *released == target)
                    .or(Some((attempt, target)));
            }
        }
        if !last.claims_rollback() || self.left_to_catch_up(last).is_empty() {
            return None;
        }
        let origin = self.origin_of(last.metadata(), Some(index)).ok().flatten();
        Some((origin.unwrap_or(last), index))
    }

    /// Whether some cluster has anything newer than this release.
    fn clusters_have_moved_on(self, release: &StoredRun) -> Result<bool, NoWay<'a>> {
        let ReleaseId { snapshot, override_snapshots } = release.release();
        let left_behind: BTreeSet<&str> = release.clusters_given_up().map(|it| &*it.cluster_name).collect();
        let mut has_moved_on = false;
        for (_, binding) in
            self.model.deployed().selected().filter(|(cluster, _)| !left_behind.contains(cluster))
        {
            // A rollback whose run is gone, or a cluster that has come back: no guess is safe.
            if binding.snapshot_index().is_some_and(|at| Some(at) < snapshot) {
                return Err(NoWay::Unknown);
            }
            has_moved_on |= binding.snapshot_index() > snapshot
                || binding.spec.overrides.keys().any(|it| !override_snapshots.contains(&it));
        }
        Ok(has_moved_on)
    }

    /// Offers those of the runs from which there is a way back.
    fn either(self, cause: String, runs: impl IntoIterator<Item = &'a StoredRun>) -> NoWay<'a> {
        let can_be_undone = |run: &&'a StoredRun| self.way_back(Undo::Run(run.name())).is_ok();
        NoWay::Ambiguous(cause, runs.into_iter().filter(can_be_undone).collect())
    }

    /// The last run that released this snapshot with success, and if possible one that has not been undone.
    pub fn last_release_of(self, index: u64) -> Option<&'a StoredRun> {
        match self.standing_releases().into_iter().rfind(|(_, released)| *released == index) {
            Some((run, _)) => Some(run),
            None => self.by_creation().rfind(|run| run.has_succeeded() && run.snapshot() == Some(index)),
        }
    }

    /// The runs that succeeded, in that order and each with its snapshot, without those that a later one has
    /// undone or repeated.
    fn standing_releases(self) -> Vec<(&'a StoredRun, u64)> {
        let originals = self.originals();
        let mut standing: Vec<(&StoredRun, ReleaseId)> = Vec::new();
        let is_abandoned =
            |run: &&StoredRun| run.claims_rollback() && !run.has_succeeded() && run.rejection().is_none();
        let mut abandoned = self.by_creation().filter(is_abandoned).peekable();
        for run in self.successes_by_end() {
            let Some(index) = run.snapshot() else { continue };
            // A release that someone set out to undo is no better for their having fixed forward instead.
            while let Some(rollback) = abandoned.next_if(|rollback| rollback.created() <= run.created()) {
                let withdrawn: Vec<Withdrawn> = rollback.metadata().record(WITHDRAWS).unwrap_or_default();
                let bad: Vec<_> = withdrawn.into_iter().map(|it| originals.release(it.release)).collect();
                let first_bad = standing.iter().position(|(_, release)| bad.contains(release));
                standing.truncate(first_bad.unwrap_or(standing.len()));
            }
            let origin = run.metadata().annotation(RESTORES).and_then(|name| self.model.stored_run(name));
            let returns_to = origin.filter(|origin| origin.is_initialized()).unwrap_or(run).release();
            let returns_to = originals.release(returns_to);
            let undoes = |other: u64| other > index || (other == index && run.claims_rollback());
            let first_undone = standing
                .iter()
                .position(|(_, release)| *release == returns_to)
                .or_else(|| standing.iter().position(|(other, _)| other.snapshot().is_some_and(undoes)));
            standing.truncate(first_undone.unwrap_or(standing.len()));
            standing.push((run, originals.release(run.release())));
        }
        standing.into_iter().filter_map(|(run, _)| Some((run, run.snapshot()?))).collect()
    }

    /// The runs that are going on, and those that were started since `release` and did not succeed.
    fn attempts_since(self, release: &StoredRun) -> Vec<&'a StoredRun> {
        let was_tried = |run: &StoredRun| {
            run.is_initialized()
                && matches!(run.state(), Some(RunState::Run | RunState::Stop))
                && !run.has_succeeded()
        };
        self.by_creation()
            .filter(|run| run.is_going_on() || (was_tried(run) && run.created() >= release.created()))
            .collect()
    }
}
