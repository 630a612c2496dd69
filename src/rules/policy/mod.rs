//! `RolloutPolicy`: the object itself, and what it asks of other writes.

mod checks;
pub mod exemption;
mod monitoring;
mod object;
mod placements;
mod promql;
mod runs;
pub mod votes;

pub use checks::{check_pass, check_verdict};
pub use object::check;
pub use placements::{check_placement, objection_to_change};
pub use runs::{check_approval, check_initial_status, check_run, check_strategy};
