//! fleetgate: an admission webhook and rollout controller for KubeFleet hubs.
//!
//! The library exists to serve the `fleetgate` binary, and [`run`] is all of its public API.
//! Each module imports only those listed before it, and those before `hub` have no I/O and no clock.

mod text;

mod api;

mod model;

mod content;

mod release;

mod rollout;

mod rules;

mod view;

mod check;

mod hub;

mod outside;

mod webhook;

mod controller;

mod ui;

mod server;

#[cfg(feature = "sandbox")]
mod sandbox;

mod cli;

#[cfg(test)]
mod layers;

pub use cli::run;
