//! Pure rollout decisions, shared by admission, the loops and the commands, so that they cannot disagree.

pub mod archive;
pub mod auto_release;
pub mod checks;
pub mod events;
pub mod gates;
pub mod holds;
#[cfg(test)]
pub mod memory_hub;
pub mod mode;
pub mod old_runs;
pub mod reconcile;
pub mod requests;
pub mod retention;
pub mod rolling;
pub mod staged;
pub mod step;
