//! AdmissionReview over TLS: the server, its certificate and its registration.

mod admission;
mod certificates;
mod decode;
pub mod identity;
mod metrics;
pub mod readiness;
pub mod registration;
mod report;
mod review;
pub mod server;
pub mod trust;

pub use admission::Admission;
pub use metrics::Metrics;
