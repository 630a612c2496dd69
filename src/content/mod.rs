//! What is in a release: renders one cluster's manifests as KubeFleet's work generator would, and compares
//! two renderings.

pub mod availability;
pub mod cache;
pub mod changes;
pub mod comeback;
pub mod envelopes;
mod failure;
pub mod fields;
mod images;
mod masking;
mod objects;
mod overrides;
pub mod patch;
mod render;
#[cfg(test)]
mod tests;
pub mod validity;
pub mod variables;

pub use cache::{Answer, ContentCache, Need, Unavailable};
pub use envelopes::Envelopes;
pub use failure::{Failure, Flaw};
pub use masking::masked;
pub use objects::{Dropped, Objects};
pub use overrides::StoredOverrides;
pub use render::{Member, Overwrite, Renderer, Rendering};
