//! What fleetgate says to writes that come through a real API server.
//!
//! fleetgate allows from its cache, so a test that has just stored something retries a dry run until
//! the verdict that it expects appears. Denials are confirmed live, so a write that must pass is sent once.

mod approvals;
mod bindings;
pub mod cases;
pub mod claim;
mod during_run;
mod objects;
mod runs;
mod stock_writes;
mod versions;

use crate::support::{Reply, wait_until};

/// Returns the finding's message.
#[track_caller]
pub fn soon_denied(rule: &str, field: &str, dry_run: impl Fn() -> Reply) -> String {
    wait_until(rule, dry_run, |reply| reply.is_denied_by(rule)).denied(rule, field)
}

#[track_caller]
pub fn soon_warned(rule: &str, field: &str, dry_run: impl Fn() -> Reply) -> String {
    wait_until(rule, dry_run, |reply| reply.warnings.iter().any(|warning| warning.contains(rule)))
        .warned(rule, field)
}

#[track_caller]
pub fn assert_says(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}
