//! Disruption budgets and evictions.

use super::deletion;

use super::churn::lost_binding;
use super::finding::{Finding, Findings};
use super::{Change, Context, Rule};
use crate::api::{Budget, BudgetSpec, Eviction, IntOrPercent, PlacementType};
use crate::model::PlacementModel;
use crate::text::{did_you_mean, quoted};

pub fn check_budget(change: &Change<Budget>, context: Context, out: &mut Findings) {
    let Some(new) = change.written() else { return };
    out.add_changed(change.old(), new, |budget, out| {
        check_limits(&budget.spec, out);
        let Some(placement) = context.model.placement() else { return };
        if placement.spec.effective_policy().placement_type != PlacementType::PickAll {
            return;
        }
        let blocking = match &budget.spec {
            BudgetSpec { max_unavailable: Some(_), .. } => "spec.maxUnavailable",
            BudgetSpec { min_available: Some(IntOrPercent::Text(_)), .. } => "spec.minAvailable",
            _ => return,
        };
        let message = format!(
            "placement {} is PickAll, which has no number of clusters to count from, so this would block every \
             eviction. Give minAvailable as a number",
            quoted(&placement.metadata.name)
        );
        out.add(Rule::BudgetBlocksEvictions, blocking, message);
    });
    if context.model.placement().is_none() {
        let message =
            format!("{}, so this protects nothing. Name it after its placement", no_placement(context.model));
        out.add(Rule::BudgetIdle, "metadata.name", message);
    }
}

fn check_limits(BudgetSpec { max_unavailable, min_available }: &BudgetSpec, out: &mut Findings) {
    if max_unavailable.is_some() && min_available.is_some() {
        out.add(Rule::BudgetField, "spec", "there are both maxUnavailable and minAvailable. Keep one");
    }
    for (field, limit) in [("spec.maxUnavailable", max_unavailable), ("spec.minAvailable", min_available)] {
        let is_valid =
            |limit: &&IntOrPercent| matches!(limit, IntOrPercent::Int(0..)) || limit.percent().is_some();
        if let Some(limit) = limit.as_ref().filter(|limit| !is_valid(limit)) {
            let message = format!(
                "{limit} is no limit. Write a number from 0, without quotes, or a percentage up to 100%"
            );
            out.add(Rule::BudgetField, field, message);
        }
    }
}

pub fn check_eviction(change: &Change<Eviction>, context: Context, out: &mut Findings) {
    let Change::Create(eviction) = change else { return };
    let model = context.model;
    let cluster = &eviction.spec.cluster_name;
    // In a dry run of several objects, the placement may be among the others.
    let mut refuse = |field, fault: String, may_come| {
        let message = format!("{fault}. KubeFleet would mark the eviction invalid, and do nothing");
        out.push(Finding::new(Rule::EvictionInvalid, field, message).excused_if(may_come && context.dry_run));
    };
    let Some(placement) = model.placement() else {
        return refuse("spec.placementName", no_placement(model), true);
    };

    let name = quoted(&placement.metadata.name);
    let clusters = || model.bindings.iter().map(|binding| binding.spec.target_cluster.as_str());
    if placement.spec.effective_policy().placement_type == PlacementType::PickFixed {
        refuse(
            "spec.placementName",
            format!("placement {name} is PickFixed, and leaves a cluster only by an edit of clusterNames"),
            false,
        );
    } else if !clusters().any(|bound| bound == cluster) {
        let hint = did_you_mean(cluster, clusters());
        refuse(
            "spec.clusterName",
            format!("placement {name} is not on cluster {}{hint}", quoted(cluster)),
            true,
        );
    } else {
        deletion::check_eviction(eviction, context, out);
        let is_confirmed = deletion::is_planned(eviction, context);
        out.extend(
            lost_binding(cluster, "spec.clusterName", context)
                .into_iter()
                .map(|it| it.excused_if(is_confirmed)),
        );
    }
}

fn no_placement(model: &PlacementModel) -> String {
    let hint = did_you_mean(&model.key.name, model.placements.names());
    format!("there is no ClusterResourcePlacement {}{hint}", quoted(&model.key.name))
}
