//! Placements that roll out without runs, and so past a policy.

use std::collections::HashSet;

use super::runs::unreadable_denial;
use crate::api::keys::CONFIRM_REMOVAL;
use crate::api::{Binding, ClusterTerm, Kind, LabelSelector, Placement, PlacementType, SchedulingPolicy};
use crate::model::PlacementModel;
use crate::model::policy::approvals::Protection;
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
    let (name, _) = model.policy().each().find(|(_, policy)| policy.freeze.is_some())?;
    is_rolled_by_kubefleet(placement, settings).then_some(name)
}

pub fn check_placement(change: &Change<Placement>, context: Context, out: &mut Findings) {
    let Some(new) = change.written().filter(|new| !new.metadata.is_deleting()) else { return };
    if is_rolled_by_kubefleet(new, context.settings)
        && change.old().is_none_or(|old| {
            old.spec.effective_policy().canonical() != new.spec.effective_policy().canonical()
        })
    {
        let effect = "KubeFleet is given no clusters to roll out to";
        out.extend(unreadable_denial("spec.policy", effect, context.model));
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

pub fn check_placement_delete(placement: &Placement, context: Context, out: &mut Findings) {
    let model = context.model;
    let bound = model.bindings.iter().filter(|binding| binding.snapshot_index().is_some());
    let bound: Vec<_> =
        bound.filter_map(|binding| model.clusters.get(&binding.spec.target_cluster)).collect();
    if bound.is_empty() || placement.metadata.is_deleting() {
        return;
    }
    let protector = bound.iter().find_map(|member| model.policy().protector(member));
    let objection = match (PolicyWait::of_all_clusters(model, None, context.now), protector) {
        (Some(wait), _) => {
            let (policy, effect) = wait.cause();
            format!("policy {} {effect}", quoted(policy))
        }
        (_, Some(policy)) => {
            format!("policy {} requires an approval before some of them", quoted(policy))
        }
        (None, None) => return,
    };
    let effect = format!("this empties {} at once, although {objection}", counted(bound.len(), "cluster"));
    // What a policy asks may be lost with its faults.
    let guardian =
        model.policy().each().find(|(_, policy)| policy.protect_deletion || !policy.faults.is_empty());
    match guardian.filter(|_| placement.metadata.removal_confirmation().is_none()) {
        None => out.add(Rule::DeleteUnderPolicy, "metadata.name", effect),
        Some((policy, _)) => {
            let annotate = placement.metadata.key().kubectl_args(Kind::Placement);
            let message = format!(
                "{effect}. If that is meant, policy {} wants a reason first: kubectl annotate {annotate} {CONFIRM_REMOVAL}=REASON",
                quoted(policy)
            );
            out.add(Rule::DeleteProtected, "metadata.name", message);
        }
    }
}
