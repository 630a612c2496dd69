//! What has to be assumed of a run's clusters without a hub.
//!
//! Exported bindings may be older than the policy, and MemberClusters may be left out of the files.

use std::collections::BTreeSet;

use super::forecast::{self, Forecasts};
use super::report::Unknown;
use crate::api::PlacementType;
use crate::model::PlacementModel;
use crate::rules::{Rule, Verdict};
use crate::text::{counted, listed_names};

/// How the policy in the files relates to the one that the hub has.
#[derive(Clone, Copy, PartialEq)]
pub enum Revision {
    Same,
    Changed,
    /// The placement is new, or there is nothing to compare it with.
    Unknown,
}

/// The model as scheduled, or without a schedule if the files do not settle it.
pub fn scheduled_model(
    mut model: PlacementModel,
    revision: Revision,
    forecasts: &Forecasts,
) -> PlacementModel {
    let missing = missing_clusters(&model);
    let bindings = model.bindings.clone();
    let is_outdated = revision == Revision::Changed || contradicts_policy(&model);
    // A cluster that the files leave out must not be reported as one that the run empties.
    for binding in bindings.iter().filter(|binding| missing.contains(binding.spec.target_cluster.as_str())) {
        model.objects_mut().bindings.remove(&binding.metadata.name);
    }
    if revision == Revision::Same && !bindings.is_empty() {
        return forecast::from_bindings(&model);
    }
    match forecasts.of_policy(&model) {
        Some(scheduled) => scheduled,
        None if bindings.is_empty() || is_outdated => model,
        None => forecast::from_bindings(&model),
    }
}

/// Clusters that the placement may select, and that have no MemberCluster among the files.
fn missing_clusters(model: &PlacementModel) -> BTreeSet<String> {
    let policy = model.placement().and_then(|placement| placement.spec.policy.as_ref());
    let names: Vec<&str> = match policy.filter(|policy| policy.placement_type == PlacementType::PickFixed) {
        Some(policy) => policy.cluster_names().iter().map(String::as_str).collect(),
        None => model.deployed().selected().map(|(cluster, _)| cluster).collect(),
    };
    names.into_iter().filter(|name| model.clusters.get(name).is_none()).map(str::to_owned).collect()
}

/// Whether the bindings hold a cluster that the policy would not pick now, or too many.
fn contradicts_policy(model: &PlacementModel) -> bool {
    if model.bindings.is_empty() {
        return false;
    }
    let deployed = model.deployed();
    let eligible = forecast::eligible(model);
    let wanted = model.placement().and_then(|placement| placement.spec.policy.as_ref()?.number_of_clusters);
    wanted
        .is_some_and(|wanted| usize::try_from(wanted).is_ok_and(|wanted| wanted < deployed.selected().len()))
        || deployed.selected().any(|(name, _)| model.clusters.get(name).is_some() && !eligible.contains(name))
}

/// What [`scheduled_model`] had to assume of `model`. Drops findings that may rest on that alone.
pub fn doubts(model: &PlacementModel, revision: Revision, verdict: &mut Verdict) -> Vec<Unknown> {
    let missing = missing_clusters(model);
    let mut doubts = Vec::new();
    if !missing.is_empty() {
        for findings in [&mut verdict.denials, &mut verdict.warnings] {
            findings.retain(|finding| finding.rule != Rule::RunEmptyGate);
        }
        let count = counted(missing.len(), "cluster");
        let names = listed_names(&missing);
        doubts.push(format!(
            "what the run does to {count} with no MemberCluster among the manifests ({names})"
        ));
    }
    if revision == Revision::Unknown && !model.bindings.is_empty() {
        let stay =
            "whether this policy is new to the hub. If not, bound clusters that no longer match it stay";
        match (forecast::follows_from_policy(model), contradicts_policy(model)) {
            (true, true) => doubts.push(stay.into()),
            (false, false) => doubts.push("whether the bindings were made under this policy".into()),
            _ => {}
        }
    }
    doubts.into_iter().map(|doubt| ("spec.placementName".into(), doubt)).collect()
}
