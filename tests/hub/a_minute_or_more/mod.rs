//! Tests that wait out real time limits. Tests start in the order of their names, so this module's name
//! lets these wait while the others work.

mod dead_watch;
mod killed_leaders;
mod lost_sink;
mod rotation;
mod victoria_metrics;
