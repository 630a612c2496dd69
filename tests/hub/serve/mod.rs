//! `fleetgate serve` as an operator meets it.

mod bad_input;
pub mod certificates;
mod connecting;
pub mod faults;
mod modes;
mod outage;
mod start;
mod unsynced;
