//! Why a request cannot be met.

use crate::model::Unread;

#[derive(Debug)]
pub struct Refusal {
    pub message: String,
    /// The ways out, which the message leads up to.
    pub commands: Vec<String>,
    pub lacks_permission: bool,
}

impl Refusal {
    pub fn offering(message: String, command: String) -> Self {
        Self { commands: vec![command], ..message.into() }
    }
}

impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Self { message, commands: Vec::new(), lacks_permission: false }
    }
}

impl From<Unread> for Refusal {
    fn from(unread: Unread) -> Self {
        Self { lacks_permission: true, ..unread.to_string().into() }
    }
}
