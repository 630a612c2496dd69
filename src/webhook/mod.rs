//! AdmissionReview over TLS: the listener, its certificate and its registration.

mod admission;
mod body;
pub mod connections;
mod decode;
pub mod listener;
mod metrics;
mod outage;
mod parts;
pub mod readiness;
pub mod registration;
mod report;
mod review;
mod service;
#[cfg(test)]
mod tests;
pub mod tls;
pub mod trust;

pub use admission::{Admission, ContentReads};
pub use metrics::{Metrics, registered};
