//! What a policy asks. The comments on its fields become the CRD's descriptions.
//!
//! No type here ignores a field, because a field from a later version may be a safeguard.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::monitoring::{Check, Subscription};
use crate::api::duration::{Age, WaitTime};
use crate::api::{Fault, IntOrPercent, Key, LabelSelector, Window};
use crate::text::listed_names;

/// Rules for the rollouts of some placements. Where several policies match, the strictest setting wins.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RolloutPolicySpec {
    /// The policy binds every placement that matches one of these.
    pub placements: Vec<PlacementPattern>,
    /// It does not bind those that match one of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except_placements: Vec<PlacementPattern>,
    /// Who may approve, and where an approval is required. A gate opens once every entry that covers it
    /// has its votes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<ApprovalRule>,
    /// Metrics that the clusters which a run has updated must keep to, before it goes on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
    /// When no run starts, no approval is given, and no rollout moves a cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub freeze: Option<Freeze>,
    /// What a run does about clusters that fail. Needs fleetgate's staged loop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<HealthRules>,
    /// What a run does when a cluster joins, leaves or is relabelled: Abort, or Tolerate.
    /// Tolerate needs fleetgate's staged loop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet_changes: Option<FleetChanges>,
    /// Deleting a placement's namespace or owner also waits for its annotation fleetgate.dev/confirm-deletion.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub protect_deletion: bool,
    /// What a rollback may do. Needs fleetgate's staged loop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollback: Option<RollbackRules>,
    /// Who is told when a run needs a person, or ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notify: Vec<Subscription>,
    /// When runs are deleted. Needs the chart's value autoRelease.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,
    /// What keeps the policy from being understood. With any, the other fields are not all that it asks.
    #[serde(skip)]
    pub faults: Vec<PolicyFault>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlacementPattern {
    /// A name, in which * stands for any text. Absent matches all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A namespace, in which * stands for any text. Cluster-scoped placements have the empty one.
    /// Absent matches all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ApprovalRule {
    /// Covers the gates of stages with this name, in which * stands for any text.
    /// Give this or requiredBefore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// Every run needs an approval before it touches member clusters with these labels. Covers the last gate
    /// before them, and the gates of their stages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required_before: Option<LabelSelector>,
    /// Users who may approve. With no users and no groups, anyone whom RBAC allows may.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<String>,
    /// Groups whose members may approve.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// How many different people of those must approve. 1 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    /// Whether whoever created the run, or last started or resumed it, may approve it. False by default.
    pub allow_starter: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Freeze {
    /// The IANA zone in which the windows are read, such as Europe/Berlin or UTC.
    pub time_zone: String,
    /// Only member clusters with these labels are frozen, and rollouts go on elsewhere. All by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clusters: Option<LabelSelector>,
    pub windows: Vec<Window>,
    /// Groups whose members may exempt one run, with the annotation fleetgate.dev/freeze-exemption.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exempt_groups: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct HealthRules {
    /// A cluster that has not succeeded this long after it was started has failed. A duration such as 15m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_deadline: Option<WaitTime>,
    /// How many clusters of one stage may fail: a count, or a percentage that rounds down. 0 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_budget: Option<IntOrPercent>,
    /// No stage starts while an earlier one has more unhealthy clusters than its budget.
    pub watch_finished_clusters: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct RollbackRules {
    /// A run that only restores a release which succeeded passes approvals, timed waits and this policy's
    /// freezes and checks. It still waits at a gate that another policy covers.
    pub skip_gates: bool,
    /// fleetgate rolls back a run that has failed because too many of its clusters did.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub on_failed_run: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// How long a run stays once it was superseded or rejected, or has failed, such as 24h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded: Option<Age>,
    /// How long a run stays once it has succeeded, such as 400d.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub succeeded: Option<Age>,
}

// The variants are ordered from strict to lax, so that the minimum is the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
pub enum FleetChanges {
    Abort,
    Tolerate,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PolicyFault {
    pub kind: FaultKind,
    pub fault: Fault,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    /// A field, a type or a value that this version does not know. Only `placements` is read then.
    Undecodable,
    Selector,
    Malformed,
}

impl RolloutPolicySpec {
    /// A pattern that is not understood binds everything, and excepts nothing.
    pub fn binds(&self, placement: &Key) -> bool {
        let fits =
            |pattern: &Option<String>, text| pattern.as_ref().is_none_or(|pattern| matches(pattern, text));
        let namespace = placement.namespace.as_deref().unwrap_or_default();
        let names_it =
            |it: &PlacementPattern| fits(&it.name, &placement.name) && fits(&it.namespace, namespace);
        self.placements.iter().any(names_it) && !self.except_placements.iter().any(names_it)
    }

    pub fn skips_gates(&self) -> bool {
        self.rollback.as_ref().is_some_and(|rollback| rollback.skip_gates)
    }

    pub fn rolls_back_failed_runs(&self) -> bool {
        self.rollback.as_ref().is_some_and(|rollback| rollback.on_failed_run)
    }

    /// A check needs an approval to stand at. A policy that is not understood may require one too.
    pub fn requires_approval(&self) -> bool {
        !self.faults.is_empty()
            || self.approvals.iter().any(|rule| rule.required_before.is_some())
            || self.checks.iter().any(|check| !check.only_reports())
    }
}

impl ApprovalRule {
    pub fn count(&self) -> usize {
        self.count.map_or(1, |count| count as usize)
    }

    pub fn names_nobody(&self) -> bool {
        self.users.is_empty() && self.groups.is_empty()
    }

    pub fn names(&self, user: &str, groups: &[String]) -> bool {
        self.users.iter().any(|it| it == user) || self.groups.iter().any(|it| groups.contains(it))
    }

    /// Who may approve, as a phrase for a message.
    pub fn approvers(&self) -> String {
        let users = listed_names(&self.users);
        let groups = listed_names(&self.groups);
        match (self.users.is_empty(), self.groups.is_empty()) {
            (true, true) => "anyone".into(),
            (false, true) => users,
            (true, false) => format!("members of {groups}"),
            (false, false) => format!("{users} or members of {groups}"),
        }
    }

    /// The same for this many of them.
    pub fn so_many(&self, count: usize) -> String {
        match (self.names_nobody(), count) {
            (true, 1) => "1 person".into(),
            (true, _) => format!("{count} people"),
            (false, _) if self.users.is_empty() => format!("{count} of the {}", self.approvers()),
            (false, _) => format!("{count} of {}", self.approvers()),
        }
    }
}

/// `*` stands for any text, the empty one included.
pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, pattern)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let Some(inner) = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail)) else { return false };
    middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_stands_for_any_text_and_nothing_else_is_special() {
        for (pattern, text) in [
            ("*", ""),
            ("web", "web"),
            ("web-*", "web-"),
            ("*-prod", "a-prod"),
            ("a*b*c", "abbc"),
            ("**", "x"),
        ] {
            assert!(matches(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in
            [("", "a"), ("web", "web-1"), ("a*a", "a"), ("a*b*c", "acb"), ("w.b", "web"), ("team-*", "")]
        {
            assert!(!matches(pattern, text), "{pattern} {text}");
        }
    }
}
