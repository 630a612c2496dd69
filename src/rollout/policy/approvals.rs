//! Which gates a policy requires of a run, and which of its entries cover a gate.

use crate::api::rollout_policy::{ApprovalRule, matches};
use crate::api::run::Run;
use crate::api::selector::LabelSelector;
use crate::api::strategy::Side;
use crate::fleet::Fleet;
use crate::rollout::stage_plan::StagePlan;
use crate::text::{counted, listed, listed_names, quoted};

pub fn rules(fleet: &Fleet) -> impl Iterator<Item = (&str, &ApprovalRule)> {
    fleet
        .applicable_policies()
        .flat_map(|(name, policy)| policy.approvals.iter().map(move |rule| (name, rule)))
}

/// The clusters that `selector` protects, by the position of their stage. The delete stage comes last.
fn protected<'a>(
    course: &StagePlan<'a>,
    selector: &LabelSelector,
    fleet: &Fleet,
) -> Vec<(usize, Vec<&'a str>)> {
    let is_protected = |name: &&str| {
        fleet.clusters.get(name).is_some_and(|member| selector.matches(&member.metadata.labels))
    };
    let stages = course.stages.iter().map(|(_, clusters)| clusters).chain([&course.to_empty]);
    let stages = stages.map(|clusters| clusters.iter().copied().filter(is_protected).collect::<Vec<_>>());
    stages.enumerate().filter(|(_, clusters)| !clusters.is_empty()).collect()
}

/// KubeFleet's controller skips the gates of a stage without clusters, so those do not count.
fn last_gate_before(course: &StagePlan, position: usize) -> Option<(usize, Side)> {
    let stages = course.stages.iter().enumerate().filter(|(_, (_, clusters))| !clusters.is_empty());
    let gates = stages.flat_map(|(at, (stage, _))| {
        Side::BOTH.into_iter().filter(|&side| stage.has_approval(side)).map(move |side| (at, side))
    });
    gates.take_while(|&(at, side)| at < position || (at, side) == (position, Side::Before)).last()
}

/// Protected clusters that a run would reach with no approval before them.
pub struct Ungated {
    /// The stages that have such clusters.
    pub positions: Vec<usize>,
    pub message: String,
}

pub fn ungated<'a>(course: &'a StagePlan, fleet: &'a Fleet) -> impl Iterator<Item = Ungated> + 'a {
    rules(fleet).filter_map(|(policy, rule)| {
        let protected = protected(course, rule.required_before.as_ref()?, fleet);
        let (first, clusters) = protected.first().filter(|(first, _)| last_gate_before(course, *first).is_none())?;
        let place = match course.stages.get(*first) {
            Some((stage, _)) => format!("stage {} updates", quoted(&stage.name)),
            None => "the delete stage empties".into(),
        };
        let message = format!(
            "policy {} requires an approval before {place} {} ({}), and the run has none on a stage with clusters",
            quoted(policy),
            counted(clusters.len(), "cluster"),
            listed_names(clusters)
        );
        Some(Ungated { positions: protected.iter().map(|(at, _)| *at).collect(), message })
    })
}

/// What is ungated at the stage that the run has reached, or later.
pub fn ungated_ahead(run: &Run, fleet: &Fleet) -> Option<String> {
    // Planning a run is too dear to do for no rule.
    let course = rules(fleet).next().and_then(|_| StagePlan::of(run, fleet))?;
    let position = run.status.current_stage();
    let found = ungated(&course, fleet).find(|ungated| ungated.positions.last() >= Some(&position));
    found.map(|ungated| ungated.message)
}

/// The entries that an approver at this gate must meet, each with its policy.
pub fn covering<'a>(
    course: &StagePlan,
    fleet: &'a Fleet,
    (position, side): (usize, Side),
) -> Vec<(&'a str, &'a ApprovalRule)> {
    let name = course.stages.get(position).map_or("", |(stage, _)| &stage.name);
    let guards = |selector: &LabelSelector| {
        let protected = protected(course, selector, fleet);
        protected.iter().any(|(at, _)| *at == position)
            || protected
                .first()
                .is_some_and(|(first, _)| last_gate_before(course, *first) == Some((position, side)))
    };
    let covers = |rule: &ApprovalRule| {
        rule.stage.as_ref().is_some_and(|pattern| matches(pattern, name))
            || rule.required_before.as_ref().is_some_and(guards)
    };
    rules(fleet).filter(|(_, rule)| covers(rule)).collect()
}

/// The same in words.
pub fn approvers(course: &StagePlan, fleet: &Fleet, gate: (usize, Side)) -> Vec<String> {
    let describe = |(policy, rule): (&str, &ApprovalRule)| {
        let except = if rule.allow_starter { "" } else { ", but not the run's starter" };
        let first = rule
            .required_before
            .as_ref()
            .and_then(|selector| protected(course, selector, fleet).into_iter().next());
        let later = first
            .filter(|(at, _)| *at > gate.0)
            .map(|(_, clusters)| format!(": this is the last gate before {}", listed(clusters)));
        let later = later.unwrap_or_default();
        format!("{}{except} (policy {policy}{later})", rule.approvers().as_deref().unwrap_or("anyone"))
    };
    covering(course, fleet, gate).into_iter().map(describe).collect()
}
