//! What has happened to a run, and who is to be told.

pub mod notices;
pub mod transitions;
