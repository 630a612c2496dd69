//! A snapshot that was only stored again, to have new labels rendered, is the same release as its original.

use std::collections::HashMap;

use super::History;
use crate::api::keys::COPY_OF;
use crate::api::{ReleaseId, StoredRun, parse_index};

/// By the index of each copy.
pub struct Originals(HashMap<u64, u64>);

impl History<'_> {
    pub fn originals(self) -> Originals {
        let copy_and_original =
            |run: &StoredRun| Some((run.snapshot()?, parse_index(run.metadata().annotation(COPY_OF)?)?));
        Originals(self.by_creation().filter_map(copy_and_original).collect())
    }
}

impl Originals {
    pub fn snapshot(&self, index: u64) -> u64 {
        self.0.get(&index).copied().unwrap_or(index)
    }

    pub fn release(&self, release: ReleaseId) -> ReleaseId {
        ReleaseId { snapshot: release.snapshot.map(|index| self.snapshot(index)), ..release }
    }
}
