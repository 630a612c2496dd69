//! What is known of one placement: its runs, bindings, snapshots and clusters. Plain data.

mod index;
mod named;
mod objects;
mod partial;

pub use index::{Index, Indexed};
pub use named::Named;
pub use objects::{PlacementModel, request_names};
pub use partial::{Coverage, PartialIndex, PartialModel, Unread};
