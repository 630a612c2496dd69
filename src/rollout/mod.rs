//! Pure rollout decisions, shared by admission, the loops and the commands, so that they cannot disagree.

pub mod checks;
pub mod events;
pub mod gates;
pub mod holds;
pub mod mode;
pub mod requests;
pub mod rolling;
pub mod staged;
