//! Which gates a policy requires of a run, and which of its entries cover a gate.

use std::fmt;
use std::ops::RangeBounds;

use crate::api::{ApprovalRule, Check, LabelSelector, MemberCluster, Run, Side, StageId, matches};
use crate::model::PlacementModel;
use crate::model::plan::progress::{NoStages, RunStages};
use crate::model::plan::stage_plan::{PlannedStage, StagePlan};
use crate::text::{counted, listed, listed_names, quoted};

pub fn rules(model: &PlacementModel) -> impl Iterator<Item = (&str, &ApprovalRule)> {
    model
        .applicable_policies()
        .flat_map(|(name, policy)| policy.approvals.iter().map(move |rule| (name, rule)))
}

/// Clusters that no rollout may touch without passing a gate.
pub struct Protection<'a> {
    pub policy: &'a str,
    pub selector: &'a LabelSelector,
    check: Option<&'a Check>,
}

impl Protection<'_> {
    pub fn demand(&self) -> String {
        self.check
            .map_or("an approval".into(), |check| format!("check {} at an approval", quoted(&check.name)))
    }
}

pub fn protections(model: &PlacementModel) -> impl Iterator<Item = Protection<'_>> {
    model.applicable_policies().flat_map(|(policy, spec)| {
        let approvals = spec.approvals.iter().filter_map(|rule| Some((rule.required_before.as_ref()?, None)));
        let checks = spec.checks.iter().filter(|check| !check.only_reports());
        let all = approvals.chain(checks.map(|check| (&check.required_before, Some(check))));
        all.map(move |(selector, check)| Protection { policy, selector, check })
    })
}

/// A policy that requires an approval before this cluster.
pub fn protector<'a>(member: &MemberCluster, model: &'a PlacementModel) -> Option<&'a str> {
    protections(model).find(|it| it.selector.matches(&member.metadata.labels)).map(|it| it.policy)
}

/// The stages that have clusters which `selector` protects, each with only those clusters.
fn protected<'a>(
    plan: &StagePlan<'a>,
    selector: &LabelSelector,
    model: &PlacementModel,
) -> Vec<PlannedStage<'a>> {
    let is_protected = |name: &&str| {
        model.clusters.get(name).is_some_and(|member| selector.matches(&member.metadata.labels))
    };
    let narrowed = plan.stages.iter().map(|stage| PlannedStage {
        clusters: stage.clusters.iter().copied().filter(is_protected).collect(),
        ..*stage
    });
    narrowed.filter(|stage| !stage.clusters.is_empty()).collect()
}

/// After v0.3.1, KubeFleet's controller skips the gates of a stage without clusters, so those do not count.
fn last_gate_before(plan: &StagePlan, id: StageId) -> Option<(StageId, Side)> {
    let stages = plan.stages.iter().filter(|stage| !stage.clusters.is_empty());
    let gates = stages.flat_map(|stage| {
        let sides = Side::BOTH.into_iter().filter(|&side| stage.spec.is_some_and(|it| it.has_approval(side)));
        sides.map(|side| (stage.id, side))
    });
    gates.take_while(|&gate| gate.0 < id || gate == (id, Side::Before)).last()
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

/// The first policy that protects clusters in one of these stages, and whose gate the plan lacks.
pub fn ungated<'a>(
    run: &Run,
    plan: &StagePlan,
    model: &'a PlacementModel,
    stages: impl RangeBounds<StageId>,
) -> Option<Ungated<'a>> {
    protections(model).find_map(|Protection { policy, selector, check }| {
        let protected = protected(plan, selector, model);
        let first = protected.first()?;
        // A check judges the clusters that the run has updated, so its gate must come after some.
        let earliest = match check {
            Some(_) => (plan.stages.iter().find(|stage| !stage.clusters.is_empty())?.id, Side::After),
            None => (StageId::Update(0), Side::Before),
        };
        if last_gate_before(plan, first.id).is_some_and(|gate| gate >= earliest)
            || !protected.iter().any(|it| stages.contains(&it.id))
            || check.is_some_and(|check| run.is_exempt_from_check(policy, &check.name))
        {
            return None;
        }
        let place = match first.spec {
            Some(stage) => format!("stage {} updates", quoted(&stage.name)),
            None => "the delete stage empties".into(),
        };
        let count = counted(first.clusters.len(), "cluster");
        let names = listed_names(&first.clusters);
        if let Some(check) = check {
            let effect = format!(
                "requires check {} to pass before {place} {count} ({names}). That takes an earlier stage with \
                 other clusters and then an approval, which the run's strategy lacks",
                quoted(&check.name)
            );
            return Some(Ungated { policy, effect });
        }
        let earlier = plan.updates().take_while(|(stage, _)| stage.id < first.id);
        let has_idle_gate =
            earlier.flat_map(|(_, spec)| Side::BOTH.map(|side| spec.has_approval(side))).any(|has| has);
        let effect = format!(
            "requires an approval before {place} {count} ({names}), and the run's strategy asks for none by then{}",
            if has_idle_gate { " (an approval at a stage with no clusters does not count)" } else { "" }
        );
        Some(Ungated { policy, effect })
    })
}

/// [`ungated`] for a run's frozen plan, or else the one that it would freeze now.
pub fn ungated_run<'a>(
    run: &Run,
    model: &'a PlacementModel,
    stages: impl RangeBounds<StageId>,
) -> Option<Ungated<'a>> {
    // This also spares planning the run where no policy asks for a gate.
    let Protection { policy, .. } = protections(model).next()?;
    if let Err(fault @ (NoStages::Mismatch(_) | NoStages::Unreadable(_))) = RunStages::of(run) {
        return Some(Ungated { policy, effect: format!("requires an approval, and {fault}") });
    }
    ungated(run, &StagePlan::of(run, model)?, model, stages)
}

/// Whether this is the last gate before the clusters that `selector` protects, or a gate of their stages.
pub fn guards(
    plan: &StagePlan,
    model: &PlacementModel,
    gate: (StageId, Side),
    selector: &LabelSelector,
) -> bool {
    let protected = protected(plan, selector, model);
    protected.iter().any(|stage| stage.id == gate.0)
        || protected.first().is_some_and(|first| last_gate_before(plan, first.id) == Some(gate))
}

/// The entries that an approver at this gate must meet, each with its policy.
pub fn covering<'a>(
    plan: &StagePlan,
    model: &'a PlacementModel,
    gate: (StageId, Side),
) -> Vec<(&'a str, &'a ApprovalRule)> {
    let name = plan.stages.iter().find(|stage| stage.id == gate.0).map_or("", PlannedStage::name);
    let covers = |rule: &ApprovalRule| {
        rule.stage.as_ref().is_some_and(|pattern| matches(pattern, name))
            || rule.required_before.as_ref().is_some_and(|selector| guards(plan, model, gate, selector))
    };
    rules(model).filter(|(_, rule)| covers(rule)).collect()
}

/// Who may approve at this gate, in words, for each entry that covers it.
pub fn approvers(plan: &StagePlan, model: &PlacementModel, gate: (StageId, Side)) -> Vec<String> {
    let describe = |(policy, rule): (&str, &ApprovalRule)| {
        let except = if rule.allow_starter { "" } else { ", but not whoever created or started the run" };
        let protected = rule.required_before.as_ref().map(|selector| protected(plan, selector, model));
        let later = match protected.as_deref() {
            Some([first, ..]) if first.id > gate.0 => {
                format!(": this is the last gate before {}", listed(&first.clusters))
            }
            _ => String::new(),
        };
        format!("{}{except} (policy {policy}{later})", rule.approvers().as_deref().unwrap_or("anyone"))
    };
    covering(plan, model, gate).into_iter().map(describe).collect()
}
