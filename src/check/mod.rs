//! The rules and the planner, applied to manifests or to what a hub has stored. No I/O and no clock.

mod apply;
mod assumptions;
pub mod audit;
mod bundle;
mod content;
mod forecast;
mod identity;
mod kinds;
mod node;
mod offline;
pub mod preview;
pub mod report;
mod review;
mod secrecy;
mod shape;
mod source;
mod workloads;
mod world;
mod write;
mod yaml;

pub use bundle::Bundle;
pub use review::{Review, Setting};
pub use source::MAX_BYTES;
pub use world::{Inventory, Lookup};
