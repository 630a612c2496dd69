//! What is known of one placement: its runs, bindings, snapshots and clusters. Plain data.

pub mod deployed;
pub mod history;
mod index;
pub mod latecomers;
mod named;
mod objects;
mod partial;
mod placement;
pub mod plan;
pub mod policy;
pub mod proposal;
pub mod run;

pub use index::{Index, Indexed};
pub use named::Named;
pub use objects::{PlacementObjects, request_names};
pub use partial::{Coverage, PartialIndex, PartialModel, Unread};
pub use placement::PlacementModel;
