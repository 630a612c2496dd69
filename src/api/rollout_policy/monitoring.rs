//! What a policy asks of metrics, and whom it tells. The comments on the fields become the CRD's descriptions.

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::duration::WaitTime;
use crate::api::{IntOrPercent, LabelSelector};

const DEFAULT_FOR: SignedDuration = SignedDuration::from_mins(5);
const DEFAULT_FAIL_AFTER: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Check {
    pub name: String,
    /// The check must pass before a run touches member clusters with these labels. It is judged at the last
    /// approval before them, and at the approvals of their stages.
    pub required_before: LabelSelector,
    /// The name of a source in the operator's endpoints file.
    pub source: String,
    /// PromQL that gives one series for each cluster. Between quotes, $namespace and $placement stand for
    /// those of the placement.
    pub query: String,
    /// The lowest value that is in bounds. Give min, max or both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    /// The highest value that is in bounds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// A cluster's values are ignored for this long after it has been updated. 0s by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warm_up: Option<WaitTime>,
    /// The check passes once the clusters have been in bounds for this long. 5m by default.
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    pub pass_after: Option<WaitTime>,
    /// The check fails once clusters have been out of bounds for this long. 1m by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fail_after: Option<WaitTime>,
    /// How many of the updated clusters may be out of bounds or silent: a count, or a percentage that rounds
    /// down. 0 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_budget: Option<IntOrPercent>,
    /// Whether a pass gives the approval. By default it only lets a person give it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approves: bool,
    /// Hold, the default, stops the run. RollBack also restores the last release, under fleetgate's staged
    /// loop. With Report the check is shown and has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnFailure>,
    /// Groups whose members may exempt one run, with the annotation fleetgate.dev/check-exemption.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exempt_groups: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum OnFailure {
    Report,
    Hold,
    RollBack,
}

// A duration that cannot be read is a fault of the policy, under which nothing is judged.
impl Check {
    pub fn warm_up(&self) -> SignedDuration {
        self.warm_up.as_ref().and_then(WaitTime::signed).unwrap_or_default()
    }

    pub fn pass_after(&self) -> SignedDuration {
        self.pass_after.as_ref().and_then(WaitTime::signed).unwrap_or(DEFAULT_FOR)
    }

    pub fn fail_after(&self) -> SignedDuration {
        self.fail_after.as_ref().and_then(WaitTime::signed).unwrap_or(DEFAULT_FAIL_AFTER)
    }

    pub fn only_reports(&self) -> bool {
        self.on_failure == Some(OnFailure::Report)
    }

    pub fn rolls_back(&self) -> bool {
        self.on_failure == Some(OnFailure::RollBack)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Subscription {
    /// The name of a sink in the operator's endpoints file.
    pub to: String,
    /// All of them by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<NoticeKind>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum NoticeKind {
    ApprovalNeeded,
    Approved,
    Held,
    Stuck,
    Failed,
    RolledBack,
    Succeeded,
}

impl Subscription {
    pub fn includes(&self, kind: NoticeKind) -> bool {
        self.events.as_ref().is_none_or(|events| events.contains(&kind))
    }
}
