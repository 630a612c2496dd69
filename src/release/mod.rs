//! What a run or a rolling update brings to its clusters: a resource snapshot, and the overrides that go with it.

pub mod catch_up;
pub mod comparison;
pub mod content;
pub mod freshness;
pub mod impact;
pub mod overrides;
pub mod relabelling;
pub mod secrets;
pub mod snapshot;
pub mod withdrawn;
