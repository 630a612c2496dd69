//! A placement's runs in order. Three orders differ, because an old run can be resumed:
//!
//! - by creation, for which run is the current one;
//! - by their end, for which release the clusters had before ([`History::standing_releases`]);
//! - by when they last moved a cluster, for whether a release has been left behind ([`last_move`]).

mod approvals;
mod baseline;
mod copies;
mod kept;
mod rollback;
pub mod succession;
mod way_back;
mod withdrawals;

use std::collections::HashSet;

use jiff::Timestamp;

pub use baseline::Baseline;
pub use kept::Kept;
pub use rollback::postdates;
pub use way_back::{NoWay, Undo, WayBack};

use super::placement::PlacementModel;
use crate::api::{Link, Meta, Placement, Run, STARTED, SUCCEEDED, StoredRun};

#[derive(Clone, Copy)]
pub struct History<'a> {
    model: &'a PlacementModel,
}

impl PlacementModel {
    pub fn history(&self) -> History<'_> {
        History { model: self }
    }
}

/// Some of the newest runs.
#[derive(Clone, Copy, PartialEq)]
pub struct Recent {
    pub count: usize,
    /// None from before the oldest that has been written since then.
    pub since: Option<Timestamp>,
}

impl<'a> History<'a> {
    /// Newest first.
    pub fn recent(self, Recent { count, since }: Recent) -> impl Iterator<Item = &'a StoredRun> {
        let older = self.by_creation().take_while(|run| run.metadata().last_write() < since).count();
        self.by_creation().rev().take(count.min(self.model.runs.len() - older))
    }

    /// Oldest first.
    pub fn by_creation(self) -> impl DoubleEndedIterator<Item = &'a StoredRun> {
        self.model.runs_by_creation().iter().map(|run| &**run)
    }

    pub fn full_by_creation(self) -> impl DoubleEndedIterator<Item = &'a Run> {
        self.by_creation().filter_map(StoredRun::full)
    }

    /// The runs from a later second than this one.
    pub fn created_after(self, run: &Meta) -> impl Iterator<Item = &'a StoredRun> {
        self.by_creation().rev().take_while(|other| other.created() > run.creation_timestamp)
    }

    /// The runs that have succeeded, by when they did.
    fn successes_by_end(self) -> Vec<&'a StoredRun> {
        let mut runs: Vec<_> = self.by_creation().filter(|run| run.has_succeeded()).collect();
        runs.sort_by_cached_key(|run| run.time_of(SUCCEEDED));
        runs
    }

    /// Active, or held by a policy that will let them go on. Oldest first.
    pub fn going_on(self) -> impl DoubleEndedIterator<Item = &'a Run> {
        self.full_by_creation().filter(|run| run.is_active_or_policy_held())
    }

    /// The run that someone who names the placement means: the last that is going on, else the newest.
    pub fn current_run(self) -> Option<&'a StoredRun> {
        self.by_creation().rfind(|run| run.is_going_on()).or_else(|| self.by_creation().next_back())
    }

    /// One that is going on, or that a person has paused.
    pub fn unfinished_rollback_run(self) -> Option<&'a Run> {
        let paused = self
            .current_run()
            .filter(|run| run.is_stopped_by_person())
            .and_then(StoredRun::full)
            .filter(|run| run.is_in_play());
        self.going_on().chain(paused).find(|run| run.claims_rollback())
    }

    /// The current run, unless the placement has since been given a rolling update.
    pub fn current_release(self) -> Option<&'a StoredRun> {
        if self.model.placement().is_none_or(Placement::is_staged) { self.current_run() } else { None }
    }

    /// Whether a later run has gone past this one, which nobody has marked as superseded.
    pub fn is_overtaken(self, run: &Run) -> bool {
        !run.is_active_or_policy_held()
            && self
                .created_after(&run.metadata)
                .any(|later| later.has_moved() && !succession::follows(later.metadata(), &run.metadata))
    }

    /// The runs that are going on, those of these names, and those linked to either that have not succeeded.
    /// The rest are stopped or finished, and in nobody's way.
    pub fn relevant(self, names: &[&str]) -> Vec<&'a StoredRun> {
        let names: HashSet<&str> = names.iter().copied().collect();
        let is_central = |run: &StoredRun| run.is_going_on() || names.contains(run.name());
        let mut central = HashSet::new();
        let mut earlier = HashSet::new();
        for run in self.model.runs.iter().filter(|run| is_central(run)) {
            central.insert(run.metadata().uid.as_str());
            earlier.extend(linked_uids(run.metadata()));
        }
        let is_linked = |run: &StoredRun| {
            earlier.contains(&*run.metadata().uid)
                || linked_uids(run.metadata()).any(|uid| central.contains(uid))
        };
        self.model
            .runs
            .iter()
            .filter(|run| is_central(run) || (!run.has_succeeded() && is_linked(run)))
            .collect()
    }

    /// The strategies that the placement's releases have gone by, oldest first. A rollback's may be a shortcut.
    pub fn released_strategies(self) -> Vec<&'a str> {
        let releases = self.by_creation().filter(|run| run.is_initialized() && !run.claims_rollback());
        releases.map(StoredRun::strategy_name).collect()
    }

    /// The one by which it releases by itself, or that all its releases have gone by, or before the first, the only one that there is.
    pub fn usual_strategy(self) -> Option<&'a str> {
        if let Some(named) = self.model.placement().and_then(Placement::auto_release) {
            return Some(named);
        }
        let mut usual = self.released_strategies();
        if usual.is_empty() {
            usual = self.model.strategies.names().collect();
        }
        usual.dedup();
        if let [only] = usual[..] { Some(only) } else { None }
    }
}

/// When the run last changed a cluster, or else was created.
fn last_move(run: &StoredRun) -> Option<Timestamp> {
    let last = if run.has_succeeded() {
        run.time_of(SUCCEEDED)
    } else {
        let clusters = run.full().into_iter().flat_map(|run| run.status.updated_clusters());
        clusters.filter_map(|cluster| Some(cluster.conditions.get(STARTED)?.last_transition_time())).max()
    };
    last.max(run.created())
}

/// The runs that this one follows or supersedes. A follower's record may add a count after a slash.
fn linked_uids(run: &Meta) -> impl Iterator<Item = &str> {
    let records = Link::BOTH.into_iter().flat_map(|link| run.annotation_list(link.record()));
    records.map(|record| record.split_once('/').map_or(record, |(uid, _)| uid))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::keys::{FOLLOWS_UIDS, SUPERSEDES_UID, WITHDRAWS};
    use crate::api::{Labels, RunState, Stamp, Truth};
    use crate::model::PlacementObjects;

    fn run(name: &str, state: RunState, link: Option<(&str, &str)>) -> Run {
        let mut run = Run::default();
        run.metadata.name = name.into();
        run.metadata.uid = format!("uid-{name}");
        run.spec.state = state;
        run.metadata.annotations =
            link.map(|(key, uids)| (key.into(), uids.into())).into_iter().collect::<Labels>().into();
        run
    }

    #[test]
    fn releases_of_one_second_go_by_their_snapshots_with_a_rollback_after_what_it_withdraws() {
        let stamp = Stamp { generation: 1, now: Timestamp::UNIX_EPOCH };
        let withdraws = Some((WITHDRAWS, r#"[{"run": "run-9", "snapshot": 9, "overrideSnapshots": []}]"#));
        let order =
            [("run-8", 8, None), ("run-9", 9, None), ("rollback-1", 8, withdraws), ("run-10", 10, None)];
        let runs = order.map(|(name, index, annotation)| {
            let mut run = run(name, RunState::Run, annotation);
            run.metadata.creation_timestamp = Some(stamp.now);
            run.spec.resource_snapshot_index = index.to_string();
            run.status.conditions.set(stamp.condition(SUCCEEDED, Truth::True, "", ""));
            StoredRun::from(run)
        });
        let runs = runs.into_iter().collect();
        let model = PlacementModel::from(PlacementObjects { runs, ..PlacementObjects::default() });
        let names = |runs: Vec<&StoredRun>| runs.iter().map(|it| it.name().to_owned()).collect::<Vec<_>>();
        assert_eq!(names(model.history().by_creation().collect()), order.map(|it| it.0));
        assert_eq!(names(model.history().successes_by_end()), order.map(|it| it.0));
    }

    #[test]
    fn a_stopped_run_is_relevant_only_if_it_is_named_or_linked_to_a_named_or_active_one() {
        let runs = [
            run("active", RunState::Run, Some((FOLLOWS_UIDS, "uid-ahead/1,uid-gone"))),
            run("ahead", RunState::Stop, Some((SUPERSEDES_UID, "uid-old"))),
            run("behind", RunState::Stop, Some((FOLLOWS_UIDS, "uid-active"))),
            run("old", RunState::Stop, None),
            run("stranger", RunState::Stop, None),
        ];
        let runs = runs.into_iter().map(StoredRun::from).collect();
        let model = PlacementModel::from(PlacementObjects { runs, ..PlacementObjects::default() });
        let relevant = |names| model.history().relevant(names).iter().map(|it| it.name()).collect::<Vec<_>>();
        assert_eq!(relevant(&[]), ["active", "ahead", "behind"]);
        assert_eq!(relevant(&["ahead"]), ["active", "ahead", "behind", "old"]);
    }
}
