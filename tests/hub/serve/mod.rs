//! `fleetgate serve` as an operator meets it.

mod bad_input;
mod modes;
mod outage;
mod start;
