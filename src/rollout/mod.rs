//! Pure rollout decisions, shared by admission, the loops and the commands, so that they cannot disagree.

pub mod churn;
pub mod commands;
pub mod drift;
pub mod gates;
pub mod impact;
pub mod mode;
pub mod obstacle;
pub mod plan;
pub mod policy;
pub mod release;
pub mod requests;
pub mod rollback;
pub mod rolling;
pub mod run_stages;
pub mod schedule;
pub mod shipment;
pub mod size;
pub mod snapshot;
pub mod stage_plan;
pub mod staged;
pub mod stages;
pub mod succession;
pub mod targets;
pub mod transitions;
pub mod wait;
