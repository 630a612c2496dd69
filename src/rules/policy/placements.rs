//! Placements that roll out without runs, and so past a policy.

use std::collections::HashSet;

use super::runs::unreadable_denial;
use crate::api::{
    ApplyType, Binding, ClusterTerm, Freeze, LabelSelector, Placement, PlacementType, SchedulingPolicy,
};
use crate::model::PlacementModel;
use crate::model::policy::approvals::Protection;
use crate::model::policy::freeze::Exempt;
use crate::rollout::gates::wait::PolicyWait;
use crate::rollout::mode::RollingScope;
use crate::rules::{Change, Context, Findings, Rule, Settings};
use crate::text::{counted, listed_names, quoted};

pub enum Exposure<'a> {
    Now(Vec<&'a str>),
    /// Nothing keeps it from a protected cluster that joins.
    Later,
}

/// Each protection whose clusters a rolling placement could reach.
pub fn ungated_exposure<'a>(
    placement: &Placement,
    model: &'a PlacementModel,
) -> Vec<(Protection<'a>, Exposure<'a>)> {
    if placement.is_staged() {
        return Vec::new();
    }
    let mut found = Vec::new();
    for protection in model.policy().protections() {
        let selector = protection.selector;
        let policy = placement.spec.effective_policy();
        let occupied = occupied_clusters(model);
        let protected = model.clusters.iter().filter(|member| selector.matches(&member.metadata.labels));
        let reached =
            protected.filter(|member| policy.admits(member) || occupied.contains(&*member.metadata.name));
        let reached: Vec<_> = reached.map(|member| member.metadata.name.as_str()).collect();
        if !reached.is_empty() {
            found.push((protection, Exposure::Now(reached)));
        } else if !rules_out(policy, selector, model) {
            found.push((protection, Exposure::Later));
        }
    }
    found
}

/// A rolling update updates those that are selected, and empties those that no longer are.
fn occupied_clusters(model: &PlacementModel) -> HashSet<&str> {
    let is_occupying = |binding: &&Binding| {
        binding.is_selected() || (binding.snapshot_index().is_some() && !binding.metadata.is_deleting())
    };
    model.bindings.iter().filter(is_occupying).map(|binding| binding.spec.target_cluster.as_str()).collect()
}

fn rules_out(policy: &SchedulingPolicy, protected: &LabelSelector, model: &PlacementModel) -> bool {
    if policy.placement_type == PlacementType::PickFixed {
        return policy.cluster_names().iter().all(|name| model.clusters.get(name).is_some());
    }
    let terms = policy.required_terms();
    let excludes = |term: &ClusterTerm| term.label_selector.as_ref().is_some_and(|it| it.excludes(protected));
    !terms.is_empty() && terms.iter().all(excludes)
}

/// KubeFleet's rollout controller knows no policy, and cannot be held.
pub fn is_rolled_by_kubefleet(placement: &Placement, settings: &Settings) -> bool {
    !placement.spec.is_external() && settings.mode.loops().rolling != Some(RollingScope::All)
}

/// A policy whose freeze cannot hold the placement.
pub fn escapes_freeze<'a>(
    placement: &Placement,
    model: &'a PlacementModel,
    settings: &Settings,
) -> Option<&'a str> {
    let reaches = |selector: &LabelSelector| !rules_out(placement.spec.effective_policy(), selector, model);
    let applies = |freeze: &Freeze| {
        freeze.clusters.as_ref().is_none_or(|it| reaches(it) || admits_one(placement, it, model))
    };
    let (name, _) = model.policy().each().find(|(_, policy)| policy.freeze.as_ref().is_some_and(applies))?;
    is_rolled_by_kubefleet(placement, settings).then_some(name)
}

fn admits_one(placement: &Placement, selector: &LabelSelector, model: &PlacementModel) -> bool {
    let policy = placement.spec.effective_policy();
    model.clusters.iter().any(|member| selector.matches(&member.metadata.labels) && policy.admits(member))
}

pub fn check_placement(change: &Change<Placement>, context: Context, out: &mut Findings) {
    let Some(new) = change.written().filter(|new| !new.metadata.is_deleting()) else { return };
    if is_rolled_by_kubefleet(new, context.settings)
        && change.old().is_none_or(|old| !old.spec.schedules_like(&new.spec))
    {
        let effect = "KubeFleet is given no clusters to roll out to";
        out.extend(unreadable_denial("spec.policy", effect, context.model));
    }
    if let Some(old) = change.old() {
        check_apply_strategy(old, new, context, out);
    }
    out.add_changed(change.old(), new, |placement, out| {
        let (field, fix) = if placement.spec.is_external() {
            ("metadata.annotations[fleetgate.dev/rolling-update]", "Remove the annotation")
        } else {
            ("spec.strategy.type", "Set the type to External")
        };
        for (protection, exposure) in ungated_exposure(placement, context.model) {
            let policy = quoted(protection.policy);
            let demand = protection.demand();
            if let Exposure::Now(clusters) = exposure {
                let count = counted(clusters.len(), "cluster");
                let names = listed_names(&clusters);
                let message = format!(
                    "policy {policy} requires {demand} before {count} ({names}), and a rolling update has \
                     none. {fix} and release with runs, or keep the placement off those clusters"
                );
                out.add(Rule::RequiredGate, field, message);
            } else if is_rolled_by_kubefleet(placement, context.settings) {
                let message = format!(
                    "if a cluster that policy {policy} protects joins, this rolls out to it with no \
                     approval. Rule such clusters out in spec.policy"
                );
                out.add(Rule::RolloutPolicyCannotHold, field, message);
            }
        }
        if let Some(policy) = escapes_freeze(placement, context.model, context.settings).map(quoted) {
            let message = format!(
                "KubeFleet rolls this placement out itself, also during the freezes of policy {policy}. {fix}"
            );
            out.add(Rule::RolloutPolicyCannotHold, field, message);
        }
    });
}

/// Why policies want nothing to change on these clusters now, other than through a run.
pub fn objection_to_change<'a>(
    clusters: impl IntoIterator<Item = &'a str>,
    context: Context,
) -> Option<String> {
    let model = context.model;
    let clusters: Vec<&str> = clusters.into_iter().collect();
    let frozen =
        || model.policy().freezes(&Exempt::default(), context.now).of_any(&clusters).map(PolicyWait::Freeze);
    if let Some(wait) = PolicyWait::of_all_clusters(model, None, context.now).or_else(frozen) {
        let (policy, effect) = wait.cause();
        return Some(format!("policy {} {effect}", quoted(policy)));
    }
    clusters.into_iter().find_map(|cluster| {
        let policy = model.policy().protector(model.member(cluster)?)?;
        Some(format!("policy {} requires an approval before cluster {}", quoted(policy), quoted(cluster)))
    })
}

/// An apply strategy reaches every cluster of a rolling placement at once, whoever rolls it.
fn check_apply_strategy(old: &Placement, new: &Placement, context: Context, out: &mut Findings) {
    let strategy = new.spec.apply_strategy();
    if new.is_staged()
        || strategy == old.spec.apply_strategy()
        || strategy.apply_type == ApplyType::ReportDiff
    {
        return;
    }
    let occupied = context.model.deployed().occupied_clusters();
    if occupied.is_empty() {
        return;
    }
    if let Some(objection) = objection_to_change(occupied.iter().copied(), context) {
        let message = format!(
            "this changes what is applied on {} at once, although {objection}. \
             Release it with a run, or when no policy objects",
            counted(occupied.len(), "cluster")
        );
        out.add(Rule::ApplyStrategyUnderPolicy, "spec.strategy.applyStrategy", message);
    }
}
