//! Why a request cannot be met.

use crate::fleet::Unread;

#[derive(Debug)]
pub struct Refusal {
    pub message: String,
    /// The ways out, which the message leads up to.
    pub commands: Vec<String>,
}

impl Refusal {
    pub fn offering(message: String, command: String) -> Self {
        Self { message, commands: vec![command] }
    }
}

impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Self { message, commands: Vec::new() }
    }
}

impl From<Unread> for Refusal {
    fn from(unread: Unread) -> Self {
        unread.to_string().into()
    }
}
