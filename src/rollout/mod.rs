//! Pure rollout decisions, shared by admission and the loop, so that what is admitted is what can run.

pub mod churn;
pub mod drift;
pub mod gates;
pub mod mode;
pub mod obstacle;
pub mod overrides;
pub mod plan;
pub mod policy;
pub mod rollback;
pub mod rolling;
pub mod schedule;
pub mod size;
pub mod snapshot;
pub mod stage_plan;
pub mod staged;
pub mod stages;
pub mod succession;
