//! The read-only web page: HTML made from `view`, over one mirror of the hub that every tab shares.

pub mod access;
mod address;
mod pages;
mod previews;
mod site;

pub use access::AccessGuard;
pub use site::{Options, Site};
