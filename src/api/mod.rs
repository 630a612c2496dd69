//! KubeFleet's wire types, labels and conditions. One type serves both scopes.
//!
//! The types hold only the fields that fleetgate reads, so writes are patches, never whole objects.
//! Their `serde` defaults are KubeFleet's defaults: two decoded values compare as the hub agent sees them.

mod approval;
mod auto_release;
mod binding;
mod catalog;
mod cluster;
mod condition;
mod confirmation;
pub mod decoding;
mod disruption;
mod duration;
mod git_tool;
pub mod keys;
mod kind;
mod manifest;
mod meta;
pub mod names;
mod overrides;
mod placement;
pub mod quantity;
pub mod query;
mod rollout_policy;
mod run;
mod scheduling;
pub mod schema;
mod selector;
mod shared;
mod snapshot;
mod strategy;
mod verdict;
mod vote;
mod window;
mod writers;
mod zone;

pub use approval::*;
pub use auto_release::*;
pub use binding::*;
pub use catalog::*;
pub use cluster::*;
pub use condition::*;
pub use confirmation::{Act, Confirmations};
pub use decoding::*;
pub use disruption::*;
#[cfg(test)]
pub use duration::WaitTime;
pub use git_tool::*;
pub use kind::*;
pub use manifest::*;
pub use meta::*;
pub use overrides::*;
pub use placement::*;
pub use rollout_policy::*;
pub use run::*;
pub use scheduling::*;
pub use selector::*;
pub use shared::*;
pub use snapshot::*;
pub use strategy::*;
pub use verdict::*;
pub use vote::*;
pub use window::*;
pub use zone::*;
