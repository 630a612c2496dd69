//! `fleetgate serve` as an operator meets it.

mod bad_input;
mod certificates;
mod faults;
mod modes;
mod outage;
mod start;
