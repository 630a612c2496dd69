//! What is in a release: renders one cluster's manifests as KubeFleet's work generator would, and compares
//! two renderings.

pub mod changes;
mod defaults;
pub mod envelopes;
mod failure;
mod field_types;
mod objects;
mod overrides;
pub mod patch;
mod render;
mod shelf;
#[cfg(test)]
mod tests;
pub mod variables;

pub use envelopes::Envelopes;
pub use failure::{Failure, Flaw};
pub use objects::Objects;
pub use overrides::StoredOverrides;
pub use render::{Member, Overwrite, Renderer, Rendering};
pub use shelf::{Answer, ContentCache, Need, Unavailable};
