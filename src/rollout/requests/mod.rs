//! What a person can ask of a placement's runs, worked out as the writes that it takes or the reason why not.

pub mod auto_rollback;
pub mod commands;
mod existing_run;
mod new_run;
mod refusal;

pub use existing_run::{
    Reasons, answer_patch, check_approvable, outdated, replacement, request_to_approve, resume_patch,
    runs_to_stop,
};
pub use new_run::{EarlierRun, NewRun, Rollback, RollbackOptions, RunOptions};
pub use refusal::Refusal;
