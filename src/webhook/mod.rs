//! AdmissionReview over TLS: the server, its certificate and its registration.

mod admission;
mod body;
#[cfg(test)]
mod chart;
pub mod connections;
mod decode;
pub mod inspect;
#[cfg(test)]
mod mangled;
mod metrics;
mod parts;
pub mod readiness;
pub mod registration;
mod report;
mod review;
pub mod server;
mod service;
pub mod tls;
pub mod trust;

pub use admission::Admission;
pub use metrics::Metrics;
