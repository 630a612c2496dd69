//! `fleetgate serve` as an operator meets it.

mod bad_input;
pub mod certificates;
pub mod faults;
mod modes;
mod outage;
mod start;
