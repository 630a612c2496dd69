//! The releases that were rolled back or rejected, for as long as their values have to stay out.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{History, linked_uids};
use crate::api::keys::{FOLLOWS, REJECTED, WITHDRAWN, WITHDRAWS};
use crate::api::{
    ApplyChange, ApplyStrategy, Key, Link, Meta, ReleaseId, Run, SUCCEEDED, StoredRun, Withdrawal, Withdrawn,
    parse_index,
};

/// Each costs admission two snapshots to read.
const MAX_WITHDRAWALS: usize = 20;
const MAX_PER_ROLLBACK: usize = 5;

impl<'a> History<'a> {
    /// Those that stand, newest first.
    pub fn withdrawals(self) -> Vec<Withdrawal> {
        let notes = self
            .model
            .resource_snapshots
            .iter()
            .filter_map(|it| it.metadata.record::<Vec<Withdrawal>>(WITHDRAWN));
        let mut all: Vec<Withdrawal> = notes.flatten().collect();
        let withdrawing = self.by_creation().rev().filter(|run| run.claims_rollback() || is_rejected(run));
        for run in withdrawing.take(MAX_WITHDRAWALS) {
            // Whoever rejects a rollback wants the newer release to stay.
            if run.claims_rollback() && is_rejected(run) {
                all.retain(|noted| noted.uid != run.metadata().uid);
                continue;
            }
            for new in self.withdrawals_by(run) {
                if !all.iter().any(|noted| noted.uid == new.uid && noted.withdrawn == new.withdrawn) {
                    all.push(new);
                }
            }
        }
        all.retain(|withdrawal| !self.has_ended(withdrawal));
        all.sort_by_key(|withdrawal| std::cmp::Reverse(withdrawal.created));
        all.truncate(MAX_WITHDRAWALS);
        all
    }

    fn withdrawals_by(self, run: &StoredRun) -> Vec<Withdrawal> {
        let meta = run.metadata();
        let earlier = || self.by_creation().rev().skip_while(|other| other.name() != run.name()).skip(1);
        let (mut withdrawn, instead) = if is_rejected(run) {
            let ahead = meta.annotation(FOLLOWS).and_then(|name| self.model.stored_run(name));
            (vec![Withdrawn::of(run)], ahead.or_else(|| earlier().find(|other| other.has_succeeded())))
        } else if run.snapshot().is_some() && (run.has_moved() || (run.is_going_on() && run.is_initialized()))
        {
            // A rollback that was stored past mutation has no record.
            let last_moved = || earlier().find(|other| other.has_moved() && !other.claims_rollback());
            (
                meta.record(WITHDRAWS).unwrap_or_else(|| Vec::from_iter(last_moved().map(Withdrawn::of))),
                Some(run),
            )
        } else {
            return Vec::new();
        };
        withdrawn.retain(|it| self.is_stored(&it.release, run));
        withdrawn.truncate(MAX_PER_ROLLBACK);
        let applied = |run: &StoredRun| run.applied_strategy().map(ApplyStrategy::defaulted);
        let apply_change =
            instead.and_then(applied).zip(applied(run)).map(|(from, to)| ApplyChange { from, to });
        let withdrawal = |withdrawn| Withdrawal {
            withdrawn,
            apply_strategy: apply_change.filter(|change| change.from != change.to),
            instead: instead.map(StoredRun::release),
            rollback: (!is_rejected(run)).then(|| meta.name.clone()),
            uid: meta.uid.clone(),
            created: meta.creation_timestamp.unwrap_or_default(),
        };
        withdrawn.into_iter().map(withdrawal).collect()
    }

    /// Whether the release's snapshot is there, and is not a later one of the same index.
    fn is_stored(self, release: &ReleaseId, known_to: &StoredRun) -> bool {
        let master = release.snapshot.and_then(|index| self.model.snapshot_masters().remove(&index));
        master.is_some_and(|master| !super::postdates(&master.metadata, known_to))
    }

    /// A later release ends it, since that has either left the values out or had them confirmed. One that only
    /// goes back shows neither.
    fn has_ended(self, withdrawal: &Withdrawal) -> bool {
        let withdrawn = &withdrawal.withdrawn.release;
        let confirmed = self.confirmed_uids(withdrawal);
        let moves_on = |run: &StoredRun| {
            let release = run.release();
            !run.claims_rollback()
                && release.snapshot.is_none_or(|index| Some(index) >= withdrawn.snapshot)
                && release != *withdrawn
                && Some(release) != withdrawal.instead
        };
        self.by_creation().rev().filter(|run| run.has_succeeded()).any(|run| {
            confirmed.contains(&*run.metadata().uid)
                || (run.created() >= Some(withdrawal.created) && moves_on(run))
        })
    }

    /// Whether the run, stored or not, has to keep the withdrawn values out.
    pub fn is_bound_by(self, run: &Run, withdrawal: &Withdrawal) -> bool {
        if withdrawal.rollback.is_some() && withdrawal.uid == run.metadata.uid {
            return false;
        }
        // What an earlier release had is no part of the fault, even if the bad one had the same.
        if let (Ok(Some(origin)), Some(instead)) = (self.origin(run), &withdrawal.instead)
            && origin.snapshot() <= instead.snapshot
            && origin.release() != withdrawal.withdrawn.release
        {
            return false;
        }
        let confirmed = self.confirmed_uids(withdrawal);
        let named = Link::BOTH
            .into_iter()
            .filter_map(|link| self.model.stored_run(run.metadata.annotation(link.request())?));
        let mut before = named.map(|it| &*it.metadata().uid).chain(linked_uids(&run.metadata));
        !self.confirms(&run.metadata, withdrawal) && !before.any(|uid| confirmed.contains(uid))
    }

    /// A reason covers no withdrawal that came after it, as when a manifest is renamed and keeps the annotation.
    fn confirms(self, run: &Meta, withdrawal: &Withdrawal) -> bool {
        let Some(reason) = run.rolled_back_confirmation() else { return false };
        let had_it_before = |other: &StoredRun| {
            other.name() != run.name
                && other.created() <= Some(withdrawal.created)
                && other.metadata().rolled_back_confirmation() == Some(reason)
        };
        withdrawal.withdrawn.confirmation.as_deref() != Some(reason)
            && !self.model.every_run().any(had_it_before)
    }

    /// What a new rollback takes off the clusters or keeps from them, newest first.
    pub fn undone_by(self, rollback: &Run) -> Vec<Withdrawn> {
        let Some(index) = parse_index(rollback.snapshot_index()) else { return Vec::new() };
        let deployed = self.model.deployed();
        let by_run = deployed.clusters_by_run();
        // One that it replaces before its first cluster would otherwise start again by itself.
        let is_replaced = |run: &StoredRun| run.is_going_on() && !run.claims_rollback();
        let runs = self.by_creation().filter(|run| by_run.contains_key(run.name()) || is_replaced(run));
        let mut undone: Vec<_> = runs.map(Withdrawn::of).collect();

        let explained: HashSet<&str> = by_run.into_values().flatten().collect();
        let mut without_run: BTreeMap<Option<u64>, BTreeSet<Key>> = BTreeMap::new();
        for (_, binding) in deployed.selected().filter(|(cluster, _)| !explained.contains(cluster)) {
            without_run.entry(binding.snapshot_index()).or_default().extend(binding.spec.overrides.keys());
        }
        for (snapshot, override_snapshots) in without_run {
            undone.push(Withdrawn {
                run: None,
                release: ReleaseId { snapshot, override_snapshots },
                confirmation: None,
            });
        }

        let restored = self.origin(rollback).ok().flatten().map(StoredRun::override_snapshots);
        undone.retain(|Withdrawn { release, .. }| {
            let has_other_overrides = restored.as_ref().is_some_and(|it| *it != release.override_snapshots);
            release.snapshot > Some(index) || (release.snapshot == Some(index) && has_other_overrides)
        });
        undone.sort_by_key(|it| std::cmp::Reverse(it.release.snapshot));
        undone.truncate(MAX_PER_ROLLBACK);
        undone
    }

    /// The runs that confirm the withdrawal, and the later ones that have taken their place or follow them.
    pub fn confirmed_uids(self, withdrawal: &Withdrawal) -> HashSet<&'a str> {
        let mut confirmed = HashSet::new();
        for run in self.by_creation() {
            let meta = run.metadata();
            let ended = run.time_of(SUCCEEDED).or(run.created());
            let is_over = run.is_finished() || run.is_superseded();
            let ended_before = is_over && ended < Some(withdrawal.created);
            let inherits = !confirmed.is_empty() && linked_uids(meta).any(|uid| confirmed.contains(uid));
            if inherits || (self.confirms(meta, withdrawal) && !ended_before) {
                confirmed.insert(&*meta.uid);
            }
        }
        confirmed
    }
}

fn is_rejected(run: &StoredRun) -> bool {
    run.metadata().annotation(REJECTED).is_some()
}
