//! KubeFleet's wire types, labels and conditions. One type serves both scopes.
//!
//! The types hold only the fields that fleetgate reads, so writes are patches, never whole objects.
//! Their `serde` defaults are KubeFleet's defaults: two decoded values compare as the hub agent sees them.

pub mod approval;
pub mod binding;
pub mod catalog;
pub mod cluster;
pub mod condition;
pub mod digest;
pub mod duration;
pub mod keys;
pub mod kind;
pub mod manifest;
pub mod meta;
pub mod names;
pub mod overrides;
pub mod placement;
pub mod quantity;
pub mod raw_json;
pub mod rolling;
pub mod rollout_policy;
pub mod run;
pub mod scheduling;
pub mod schema;
pub mod selector;
pub mod shared;
pub mod snapshot;
pub mod strategy;
pub mod window;
mod writers;
