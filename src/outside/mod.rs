//! Calls to what is not the hub: metric sources and notification sinks. Only the leader makes them.
//!
//! An address may be a credential, so no error here holds an address, a token or a part of an answer.

mod call;
mod endpoints;
mod file;
mod formats;
mod oauth;
mod sink;
mod source;

pub use call::Fault;
pub use endpoints::{Endpoints, Metrics};
pub use file::EndpointsFile;
