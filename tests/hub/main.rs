//! fleetgate's binary against real API servers. They are all in one test binary so that they can share hubs.

mod a_minute_or_more;
mod admission;
mod auto_release;
mod chart;
mod checks;
mod content;
mod defaults;
mod gates;
mod history;
mod kubefleet;
mod policy;
mod promises;
mod release;
mod rights;
mod rolling;
mod sandbox;
mod serve;
mod service;
mod shown;
mod staged;
mod stream;
mod support;
mod tutorial;
mod ui;
mod upgrade;
