//! Resource snapshots. KubeFleet makes none for an `External` placement, so a run has to.
//!
//! The same objects must give the same content and hash as they do under KubeFleet's run controller.

mod content;
mod filter;
mod go_json;
mod history;
mod selection;

pub use content::Content;
pub use filter::{ApiList, Filter};
pub use history::{SnapshotWrite, record};
pub use selection::{Query, Selection};
