//! `RolloutPolicy`: the object itself, and what it asks of other writes.

pub mod exemption;
mod object;
mod placements;
mod runs;

pub use object::check;
pub use placements::{check_placement, check_placement_delete};
pub use runs::{check_answerer, check_approval, check_initial_status, check_run, check_strategy};
