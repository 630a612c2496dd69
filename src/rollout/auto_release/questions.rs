//! What a step has to ask, because it takes content or a live read to answer.

use crate::api::UnreleasedReason;
use crate::model::proposal::ProposedRun;
use crate::release::catch_up::LatecomersOverrides;
use crate::release::comparison::Comparison;

#[derive(Debug)]
pub enum Question {
    LiveRead,
    Comparison,
    /// Would admission let this run start? If so, find or store its snapshot.
    Snapshot(Box<ProposedRun>),
    /// Which overrides does each latecomer get?
    Overrides,
}

#[derive(Default)]
pub struct Answers {
    /// Something has changed a moment ago, and more may follow.
    pub is_settling: bool,
    pub is_live: bool,
    /// The error is why the hub's content cannot be read.
    pub comparison: Option<Result<Comparison, String>>,
    pub snapshot: Option<Result<u64, (UnreleasedReason, String)>>,
    pub overrides: LatecomersOverrides,
}
