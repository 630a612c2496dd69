//! The stored records of releases that were rolled back or rejected.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{ReleaseId, StoredRun};
use crate::api::placement::ApplyStrategy;

/// A release that someone has decided against. It says enough to do without its run.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Withdrawn {
    /// `None` if the run had been deleted, and only bindings showed the release.
    pub run: Option<String>,
    #[serde(flatten)]
    pub release: ReleaseId,
    /// The run's own `confirm-rolled-back`, which must not let it in again when Git creates it anew.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confirmation: Option<String>,
}

impl Withdrawn {
    pub fn of(run: &StoredRun) -> Self {
        Self {
            run: Some(run.name().into()),
            release: run.release(),
            confirmation: run.metadata().rolled_back_confirmation().map(Into::into),
        }
    }
}

/// Keeps out whatever differs between a withdrawn release and the one `instead` of it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Withdrawal {
    #[serde(flatten)]
    pub withdrawn: Withdrawn,
    /// `None` for the rejection of a first release.
    pub instead: Option<ReleaseId>,
    /// Set if a rejected run has changed it. No rollback undoes an apply strategy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub apply_strategy: Option<ApplyChange>,
    /// The rollback's name. `None` if the run was rejected.
    pub rollback: Option<String>,
    /// Of the rollback or of the rejected run.
    pub uid: String,
    pub created: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct ApplyChange {
    pub from: ApplyStrategy,
    pub to: ApplyStrategy,
}

impl ApplyChange {
    /// The changed fields that have their new value in `other` too.
    pub fn fields_kept_by(self, other: ApplyStrategy) -> BTreeSet<String> {
        let [from, to, other] = [self.from, self.to, other].map(|strategy| json!(strategy));
        let fields = [&from, &to].into_iter().filter_map(|it| it.as_object()).flat_map(|it| it.keys());
        fields.filter(|&field| from[field] != to[field] && other[field] == to[field]).cloned().collect()
    }
}
