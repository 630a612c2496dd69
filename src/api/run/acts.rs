//! What people have done to a run, as it is recorded there.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::condition::Stamp;
use crate::api::keys;
use crate::text::{one_line, quoted};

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
#[serde(rename_all = "camelCase")]
pub struct GivenApproval {
    pub request: String,
    pub stage: String,
    /// `None` if the write bypassed admission.
    pub user: Option<String>,
    /// `None` if the request was gone before the approval was recorded.
    pub time: Option<Timestamp>,
    pub note: Option<String>,
    /// It did not open the gate by itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_vote: bool,
    /// No policy counts this vote any more, as when its voter has since resumed the run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_void: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Stop {
    pub user: String,
    pub time: Timestamp,
    /// The hold that came with it.
    pub hold: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumed: Option<Resume>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Resume {
    pub user: String,
    pub time: Timestamp,
}

impl Stop {
    const MAX_HOLD: usize = 500;

    pub fn new(user: &str, hold: Option<&str>, now: Timestamp) -> Self {
        let time = Stamp { generation: 0, now }.time();
        Self {
            user: one_line(user, 253),
            time,
            hold: hold.map(|hold| one_line(hold, Self::MAX_HOLD)),
            resumed: None,
        }
    }

    pub fn came_with(&self, hold: &str) -> bool {
        self.hold == Some(one_line(hold, Self::MAX_HOLD))
    }
}

/// What a run can be exempted from.
#[derive(Clone, Copy, PartialEq)]
pub enum Safeguard {
    Freeze,
    Check,
}

impl Safeguard {
    pub const BOTH: [Self; 2] = [Self::Freeze, Self::Check];

    /// The annotation in which a user gives the reason.
    pub fn request(self) -> &'static str {
        match self {
            Self::Freeze => keys::FREEZE_EXEMPTION,
            Self::Check => keys::CHECK_EXEMPTION,
        }
    }

    /// The annotation in which admission records the exemptions.
    pub fn record(self) -> &'static str {
        match self {
            Self::Freeze => keys::FREEZE_EXEMPTED,
            Self::Check => keys::CHECK_EXEMPTED,
        }
    }
}

/// Who exempted a run from a policy's freezes, or from one of its checks, and why. Lists of these are stored.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Exemption {
    pub policy: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    pub user: String,
    pub reason: String,
}
