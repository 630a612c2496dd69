//! All Kubernetes I/O.

pub mod access;
pub mod cache;
mod changes;
pub mod claims;
mod client;
pub mod content;
#[cfg(any(test, feature = "sandbox"))]
pub mod crd;
pub mod discovery;
mod error;
pub mod events;
pub mod freshness;
pub mod inventory;
pub mod leader;
pub mod load;
pub mod mirror;
pub mod object_changes;
pub mod permissions;
pub mod preview;
pub mod probe;
mod projection;
pub mod selection;
pub mod settings;
pub mod snapshots;
mod store;
pub mod summaries;
pub mod trials;
mod versions;
pub mod watch;

pub use changes::doubling;
pub use client::{BuiltIn, Collection, Hub, Target, crypto_provider, named};
pub use error::{Error, OrMissing, Result};
