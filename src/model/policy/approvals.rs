//! Which gates a policy requires of a run, and which of its entries cover a gate.

use std::fmt;
use std::ops::RangeBounds;

use super::Policy;
use crate::api::{ApprovalRule, Check, LabelSelector, MemberCluster, Run, Side, StageId, matches};
use crate::model::plan::{Plan, PlannedStage};
use crate::text::{counted, listed, listed_names, quoted};

/// Clusters that no rollout may touch without passing a gate.
pub struct Protection<'a> {
    pub policy: &'a str,
    pub selector: &'a LabelSelector,
    check: Option<&'a Check>,
}

impl Protection<'_> {
    pub fn demand(&self) -> String {
        match self.check {
            Some(check) => format!("check {} at an approval", quoted(&check.name)),
            None => "an approval".into(),
        }
    }
}

/// A run would reach protected clusters with no approval before them.
pub struct Ungated<'a> {
    pub policy: &'a str,
    /// The rest of a sentence about the policy.
    pub effect: String,
}

impl fmt::Display for Ungated<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "policy {} {}", quoted(self.policy), self.effect)
    }
}

impl<'a> Policy<'a> {
    /// Every entry of `approvals`, with its policy.
    pub fn approval_rules(self) -> impl Iterator<Item = (&'a str, &'a ApprovalRule)> {
        self.each().flat_map(|(name, spec)| spec.approvals.iter().map(move |rule| (name, rule)))
    }

    pub fn protections(self) -> impl Iterator<Item = Protection<'a>> {
        let mut protections = Vec::new();
        for (policy, spec) in self.each() {
            for selector in spec.approvals.iter().filter_map(|rule| rule.required_before.as_ref()) {
                protections.push(Protection { policy, selector, check: None });
            }
            for check in spec.checks.iter().filter(|check| !check.only_reports()) {
                protections.push(Protection { policy, selector: &check.required_before, check: Some(check) });
            }
        }
        protections.into_iter()
    }

    /// A policy that requires an approval before this cluster.
    pub fn protector(self, member: &MemberCluster) -> Option<&'a str> {
        self.protections().find(|it| it.selector.matches(&member.metadata.labels)).map(|it| it.policy)
    }

    /// The stages that have clusters which `selector` protects, each with only those clusters.
    fn protected_stages<'p>(self, plan: &Plan<'p>, selector: &LabelSelector) -> Vec<PlannedStage<'p>> {
        let is_protected = |name: &&str| {
            self.clusters.get(name).is_some_and(|member| selector.matches(&member.metadata.labels))
        };
        let narrowed = plan.stages.iter().map(|stage| PlannedStage {
            clusters: stage.clusters.iter().copied().filter(is_protected).collect(),
            ..*stage
        });
        narrowed.filter(|stage| !stage.clusters.is_empty()).collect()
    }

    /// The first policy that protects clusters in one of these stages, and whose gate the plan lacks.
    pub fn ungated(self, run: &Run, plan: &Plan, stages: impl RangeBounds<StageId>) -> Option<Ungated<'a>> {
        for Protection { policy, selector, check } in self.protections() {
            let protected = self.protected_stages(plan, selector);
            let Some(first) = protected.first() else { continue };
            let is_exempt = check.is_some_and(|check| run.is_exempt_from_check(policy, &check.name));
            let is_concerned = protected.iter().any(|stage| stages.contains(&stage.id));
            if is_concerned && !is_exempt && !has_gate_before(plan, first.id, check) {
                return Some(Ungated { policy, effect: missing_gate(plan, first, check) });
            }
        }
        None
    }

    /// Whether this is the last gate before the clusters that `selector` protects, or a gate of their stages.
    pub fn guards(self, plan: &Plan, gate: (StageId, Side), selector: &LabelSelector) -> bool {
        let protected = self.protected_stages(plan, selector);
        protected.iter().any(|stage| stage.id == gate.0)
            || protected.first().is_some_and(|first| last_gate_before(plan, first.id) == Some(gate))
    }

    /// The entries that an approver at this gate must meet, each with its policy.
    pub fn covering(self, plan: &Plan, gate: (StageId, Side)) -> Vec<(&'a str, &'a ApprovalRule)> {
        let name = plan.stages.iter().find(|stage| stage.id == gate.0).map_or("", PlannedStage::name);
        let covers = |rule: &ApprovalRule| {
            rule.stage.as_ref().is_some_and(|pattern| matches(pattern, name))
                || rule.required_before.as_ref().is_some_and(|selector| self.guards(plan, gate, selector))
        };
        self.approval_rules().filter(|(_, rule)| covers(rule)).collect()
    }

    /// Who may approve at this gate, in words, for each entry that covers it.
    pub fn approvers(self, plan: &Plan, gate: (StageId, Side)) -> Vec<String> {
        let describe = |(policy, rule): (&str, &ApprovalRule)| {
            let who = if rule.count() > 1 { rule.so_many(rule.count()) } else { rule.approvers() };
            let except = if rule.allow_starter { "" } else { ", but not whoever created or started the run" };
            let protected =
                rule.required_before.as_ref().map(|selector| self.protected_stages(plan, selector));
            let later = match protected.as_deref() {
                Some([first, ..]) if first.id > gate.0 => {
                    format!(": this is the last gate before {}", listed(&first.clusters))
                }
                _ => String::new(),
            };
            format!("{who}{except} (policy {policy}{later})")
        };
        self.covering(plan, gate).into_iter().map(describe).collect()
    }
}

/// After v0.3.1, KubeFleet's controller skips the gates of a stage without clusters, so those do not count.
fn last_gate_before(plan: &Plan, id: StageId) -> Option<(StageId, Side)> {
    let stages = plan.stages.iter().filter(|stage| !stage.clusters.is_empty());
    let gates = stages.flat_map(|stage| {
        let sides = Side::BOTH.into_iter().filter(|&side| stage.spec.is_some_and(|it| it.has_approval(side)));
        sides.map(|side| (stage.id, side))
    });
    gates.take_while(|&gate| gate.0 < id || gate == (id, Side::Before)).last()
}

fn has_gate_before(plan: &Plan, stage: StageId, check: Option<&Check>) -> bool {
    let Some(gate) = last_gate_before(plan, stage) else { return false };
    // A check judges the clusters that the run has updated, so its gate must come after some.
    let first_with_clusters = plan.stages.iter().find(|stage| !stage.clusters.is_empty());
    check.is_none() || first_with_clusters.is_some_and(|first| gate >= (first.id, Side::After))
}

/// The rest of a sentence about the policy that protects the clusters of `stage`.
fn missing_gate(plan: &Plan, stage: &PlannedStage, check: Option<&Check>) -> String {
    let place = match stage.spec {
        Some(spec) => format!("stage {} updates", quoted(&spec.name)),
        None => "the delete stage empties".into(),
    };
    let count = counted(stage.clusters.len(), "cluster");
    let names = listed_names(&stage.clusters);
    if let Some(check) = check {
        return format!(
            "requires check {} to pass before {place} {count} ({names}). That takes an earlier stage with \
             other clusters and then an approval, which the run's strategy lacks",
            quoted(&check.name)
        );
    }
    let mut earlier = plan.updates().take_while(|(earlier, _)| earlier.id < stage.id);
    let has_idle_gate = earlier.any(|(_, spec)| Side::BOTH.into_iter().any(|side| spec.has_approval(side)));
    format!(
        "requires an approval before {place} {count} ({names}), and the run's strategy asks for none by then{}",
        if has_idle_gate { " (an approval at a stage with no clusters does not count)" } else { "" }
    )
}
