//! The read-only web page: HTML made from `view`, over one mirror of the hub that every tab shares.

mod address;
mod door;
mod pages;
mod previews;
mod site;

pub use door::AccessGuard;
pub use site::{Options, Site};
