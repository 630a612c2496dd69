//! Pure rollout decisions, shared by admission and the loop, so that what is admitted is what can run.

pub mod drift;
pub mod gates;
pub mod plan;
pub mod schedule;
pub mod stages;
