//! What people have done to a run, as it is recorded there.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::quoted;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Rejection {
    /// `None` if the write bypassed admission.
    pub user: Option<String>,
    pub stage: String,
    pub reason: String,
    pub time: Timestamp,
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let by = self.user.as_ref().map(|user| format!(" by {}", quoted(user))).unwrap_or_default();
        write!(f, "rejected{by} at stage {}", quoted(&self.stage))?;
        if self.reason.is_empty() { Ok(()) } else { write!(f, ": {}", quoted(&self.reason)) }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Stop {
    pub user: String,
    pub time: Timestamp,
    /// The hold that came with it.
    pub hold: Option<String>,
}
