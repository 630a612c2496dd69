//! What to read of some placements.

use crate::api::Kind;
use crate::hub::Result;
use crate::model::PlacementModel;
use crate::model::history::Recent;

pub struct Query<'a> {
    /// All of one scope and namespace. They share one list of each kind.
    pub placements: Vec<Wanted<'a>>,
    /// Any other kind counts as unread.
    pub kinds: &'a [Kind],
    pub runs: RunsInFull,
    /// A kind that the user may not list counts as unread too. Otherwise that is an error.
    pub skips_forbidden: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RunsInFull {
    /// Those that the known runs show to be going on or linked. The others are taken as they are known, so no
    /// run is listed.
    Relevant,
    /// A row does not tell an active run from a stopped one. For a run that is named, that one is enough.
    Unfinished,
    /// Also those whose row does not say which strategy they went by.
    ForNewRun,
    /// Also the last success, and the last two runs, which show a rollback and what it has undone.
    ForPlan,
    /// All that a view shows.
    Shown,
    /// Also the releases that a rollback could go back to.
    ForRollback,
    /// These, and then back to a run that reached every cluster.
    Newest(Recent),
}

pub struct Wanted<'a> {
    /// What a cache has of the placement, or only its key.
    pub known: &'a PlacementModel,
    /// These are read in full whatever is known of them.
    pub named_runs: Vec<&'a str>,
}

impl<'a> Query<'a> {
    /// All that a decision of the server can rest on.
    pub fn confirming(placements: Vec<Wanted<'a>>) -> Self {
        Self { placements, kinds: &Kind::ALL, runs: RunsInFull::Relevant, skips_forbidden: false }
    }

    /// `None` if the kind is not wanted, or is skipped.
    pub(super) async fn read<T>(
        &self,
        kind: Kind,
        read: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        if !self.kinds.contains(&kind) {
            return Ok(None);
        }
        if self.skips_forbidden { if_allowed(read.await) } else { read.await.map(Some) }
    }
}

pub fn if_allowed<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is_forbidden() => Ok(None),
        other => other.map(Some),
    }
}
