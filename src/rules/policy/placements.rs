//! Placements that roll out without runs, and so past a policy.

use crate::api::{ClusterTerm, LabelSelector, Placement, PlacementType, SchedulingPolicy};
use crate::fleet::Fleet;
use crate::rollout::mode::RollingScope;
use crate::rollout::policy::{approvals, freeze};
use crate::rules::{Change, Context, Findings, Rule, Settings};
use crate::text::{counted, listed_names, quoted};

pub enum Exposure<'a> {
    Now(Vec<&'a str>),
    /// Nothing keeps it from a protected cluster that joins.
    Later,
}

/// Each policy whose protected clusters a rolling placement could reach.
pub fn ungated_exposure<'a>(placement: &Placement, fleet: &'a Fleet) -> Vec<(&'a str, Exposure<'a>)> {
    let mut found = Vec::new();
    for (name, rule) in approvals::rules(fleet) {
        let (Some(selector), false) = (&rule.required_before, placement.is_staged()) else { continue };
        let (policy, bound) = (placement.spec.effective_policy(), fleet.selected_bindings());
        let protected = fleet.clusters.iter().filter(|member| selector.matches(&member.metadata.labels));
        let reached =
            protected.filter(|member| policy.admits(member) || bound.contains_key(&*member.metadata.name));
        let reached = Vec::from_iter(reached.map(|member| member.metadata.name.as_str()));
        if !reached.is_empty() {
            found.push((name, Exposure::Now(reached)));
        } else if !rules_out(&policy, selector) {
            found.push((name, Exposure::Later));
        }
    }
    found
}

fn rules_out(policy: &SchedulingPolicy, protected: &LabelSelector) -> bool {
    let terms = policy.required_terms();
    let excludes = |term: &ClusterTerm| term.label_selector.as_ref().is_some_and(|it| it.excludes(protected));
    policy.placement_type == PlacementType::PickFixed || (!terms.is_empty() && terms.iter().all(excludes))
}

/// A policy whose freeze cannot hold the placement, because KubeFleet's rollout controller moves it.
pub fn escapes_freeze<'a>(placement: &Placement, fleet: &'a Fleet, settings: &Settings) -> Option<&'a str> {
    let (name, _) = fleet.applicable_policies().find(|(_, policy)| policy.freeze.is_some())?;
    (!placement.spec.is_external() && settings.mode.loops().rolling != Some(RollingScope::All))
        .then_some(name)
}

pub fn check_placement(change: &Change<Placement>, context: Context, out: &mut Findings) {
    let Some(new) = change.written().filter(|new| !new.metadata.is_deleting()) else { return };
    out.add_changed(change.old(), new, |placement, out| {
        let (field, fix) = if placement.spec.is_external() {
            ("metadata.annotations[fleetgate.dev/rolling-update]", "Remove the annotation")
        } else {
            ("spec.strategy.type", "Set the type to External")
        };
        for (policy, exposure) in ungated_exposure(placement, context.fleet) {
            let policy = quoted(policy);
            if let Exposure::Now(clusters) = exposure {
                let (count, names) = (counted(clusters.len(), "cluster"), listed_names(&clusters));
                let message = format!(
                    "policy {policy} requires an approval before {count} ({names}), and a rolling update has \
                     none. {fix} and release with runs, or keep the placement off those clusters"
                );
                out.add(Rule::RequiredGate, field, message);
            } else {
                let message = format!(
                    "if a cluster that policy {policy} protects joins, this rolls out to it with no \
                     approval. Rule such clusters out in spec.policy"
                );
                out.add(Rule::RolloutPolicyCannotHold, field, message);
            }
        }
        if let Some(policy) = escapes_freeze(placement, context.fleet, context.settings).map(quoted) {
            let message = format!(
                "KubeFleet rolls this placement out itself, also during the freezes of policy {policy}. {fix}"
            );
            out.add(Rule::RolloutPolicyCannotHold, field, message);
        }
    });
}

pub fn check_placement_delete(placement: &Placement, context: Context, out: &mut Findings) {
    let fleet = context.fleet;
    let bound = fleet.bindings.iter().filter(|binding| binding.snapshot_index().is_some());
    let bound = Vec::from_iter(bound.filter_map(|binding| fleet.clusters.get(&binding.spec.target_cluster)));
    let protects =
        |selector: &LabelSelector| bound.iter().any(|member| selector.matches(&member.metadata.labels));
    let protector =
        approvals::rules(fleet).find(|(_, rule)| rule.required_before.as_ref().is_some_and(protects));
    let objection = match (freeze::frozen(fleet, None, context.now), protector) {
        _ if bound.is_empty() || placement.metadata.is_deleting() => return,
        (Some(frozen), _) => frozen.to_string(),
        (_, Some((policy, _))) => {
            format!("policy {} requires an approval before some of them", quoted(policy))
        }
        (None, None) => return,
    };
    let message = format!("this empties {} at once, although {objection}", counted(bound.len(), "cluster"));
    out.add(Rule::DeleteUnderPolicy, "metadata.name", message);
}
