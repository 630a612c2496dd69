//! The annotations of a placement that releases each change by itself.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::duration::{WaitTime, WaitTimeError};
use super::keys::{APPROVAL_WINDOW, AUTO_RELEASE, AUTO_RELEASE_STATE};
use super::placement::{ApplyStrategy, Placement};
use super::run::ReleaseId;

pub const DEFAULT_APPROVAL_WINDOW: SignedDuration = SignedDuration::from_mins(5);

impl Placement {
    /// The strategy's name.
    pub fn auto_release(&self) -> Option<&str> {
        self.metadata.annotation(AUTO_RELEASE).filter(|_| self.is_staged() && !self.metadata.is_deleting())
    }

    pub fn approval_window(&self) -> Result<SignedDuration, WaitTimeError> {
        let Some(text) = self.metadata.annotation(APPROVAL_WINDOW) else {
            return Ok(DEFAULT_APPROVAL_WINDOW);
        };
        WaitTime(text.trim().into()).parse()?.try_into().map_err(|_| WaitTimeError::TooLong)
    }

    pub fn auto_release_state(&self) -> AutoReleaseState {
        self.metadata.record(AUTO_RELEASE_STATE).unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoReleaseState {
    /// The placement was created under `--restoring`, and nobody has started a run since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_restored: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_run: Option<LastRun>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreleased: Option<Unreleased>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub label_digests: LabelDigests,
}

/// What has to be remembered of the newest run if it is deleted.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LastRun {
    pub name: String,
    pub uid: String,
    pub created: Timestamp,
    #[serde(flatten)]
    pub release: ReleaseId,
    pub apply_strategy: Option<ApplyStrategy>,
    pub is_stopped: bool,
    #[serde(default)]
    pub has_succeeded: bool,
}

/// By the digest of a cluster and its snapshots, that of what their overrides took from its labels. An entry for a
/// run that is starting has the cluster alone.
pub type LabelDigests = BTreeMap<String, String>;

/// Why a change is not starting.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Unreleased {
    pub reason: UnreleasedReason,
    pub message: String,
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum UnreleasedReason {
    /// It starts by itself once an earlier run has had its turn.
    RunAhead,
    /// It starts by itself once a freeze is over.
    Frozen,
    /// Nothing starts until a person starts a run.
    Paused,
    Refused,
}

impl UnreleasedReason {
    pub fn needs_person(self) -> bool {
        matches!(self, Self::Paused | Self::Refused)
    }

    /// A person knows of their own stop, and waiting for a run is the usual course.
    pub fn is_announced(self) -> bool {
        matches!(self, Self::Frozen | Self::Refused)
    }
}
