//! Resource snapshots. KubeFleet makes none for an `External` placement, so our loops have to.
//!
//! The same objects must give the same content and hash as they do under KubeFleet's run controller.

mod content;
mod filter;
pub mod retry;
mod selection;
pub mod store;

pub use content::{Content, dropped_from};
pub use filter::{ApiList, Filter};
pub use selection::{Query, Selection, may_select, picks};
pub use store::{Reuse, SnapshotWrite, latest_patch, record};
