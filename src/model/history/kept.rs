//! Which snapshots a placement needs: those of its releases, and those in use. Any other is of a mere build.

use std::collections::{BTreeSet, HashSet};

use super::History;
use crate::api::{Hold, Key, Overrides, ReleaseId, Run, StoredRun, Withdrawal};

#[derive(Clone, Default, PartialEq)]
pub struct Kept {
    pub snapshots: BTreeSet<u64>,
    pub override_snapshots: BTreeSet<Key>,
    pub withdrawals: Vec<Withdrawal>,
}

impl Kept {
    fn add(&mut self, release: ReleaseId) {
        self.snapshots.extend(release.snapshot);
        self.override_snapshots.extend(release.override_snapshots);
    }
}

impl<'a> History<'a> {
    /// Nothing, once the placement is on its way out.
    pub fn kept(self) -> Kept {
        let model = self.model;
        let Some(placement) = model.placement().filter(|it| !it.metadata.is_deleting()) else {
            return Kept::default();
        };
        let mut kept = Kept { withdrawals: self.withdrawals(), ..Kept::default() };

        let mut releases: Vec<ReleaseId> = self.kept_releases().into_iter().map(StoredRun::release).collect();
        for Withdrawal { withdrawn, instead, .. } in &kept.withdrawals {
            releases.extend(instead.iter().chain([&withdrawn.release]).cloned());
        }
        for run in self.that_may_go_on() {
            releases.push(run.release());
            releases.extend(run.full().and_then(|run| self.origin(run).ok()?).map(StoredRun::release));
        }
        for release in releases {
            kept.add(release);
        }

        // The next run may be given the newest again, and the next index is counted from it.
        kept.snapshots.extend(model.resource_snapshots.iter().filter_map(|it| it.index()).max());
        // What an earlier placement of this name has left behind belongs to no release of this one.
        for (index, master) in model.snapshot_masters() {
            let meta = &master.metadata;
            if meta.is_deleting() && meta.deletion_timestamp <= placement.metadata.creation_timestamp {
                kept.snapshots.remove(&index);
            }
        }

        kept.snapshots.extend(model.bindings.iter().filter_map(|binding| binding.snapshot_index()));
        let bound: HashSet<&Overrides> =
            model.bindings.iter().map(|binding| &*binding.spec.overrides).collect();
        kept.override_snapshots.extend(bound.into_iter().flat_map(Overrides::keys));
        // Anyone can write a rollback's record, and it must hold nothing in another team's namespace.
        let own = &model.key.namespace;
        kept.override_snapshots.retain(|it| own.is_none() || it.namespace.is_none() || it.namespace == *own);
        kept
    }

    /// The last run of each of the last releases.
    pub fn kept_releases(self) -> Vec<&'a StoredRun> {
        let limit = self.model.placement().map_or(0, |placement| placement.spec.history_limit());
        let originals = self.originals();
        let mut seen = Vec::new();
        let is_new = |run: &&StoredRun| {
            let release = originals.release(run.release());
            let is_new = !seen.contains(&release);
            seen.push(release);
            is_new
        };
        self.successes_by_end().into_iter().rev().filter(is_new).take(limit).collect()
    }

    /// Refused builds pile up while CI goes on, so only the newest of them counts.
    fn that_may_go_on(self) -> impl Iterator<Item = &'a StoredRun> {
        let newest = self.by_creation().next_back().map(StoredRun::name);
        let may_go_on = move |run: &Run| {
            let is_refused = matches!(run.hold(), Some(Hold::Content(_) | Hold::NotResumed(_)));
            run.is_in_play() && (!is_refused || newest == Some(&run.metadata.name)) && !self.is_overtaken(run)
        };
        self.by_creation().filter(move |run| run.full().is_some_and(may_go_on))
    }
}
