//! Overrides are applied with the labels that a cluster has then, which an approval must not be made to cover.

use crate::api::{MemberCluster, OverrideRule, Run, Side, TaskType};
use crate::content::{Unavailable, variables};
use crate::model::PlacementModel;
use crate::rules::{Context, Finding, Findings, Rule};
use crate::text::quoted;

const LABELS: &str = "metadata.labels";

pub fn check_relabelling(old: &MemberCluster, new: &MemberCluster, context: Context, out: &mut Findings) {
    for model in context.other_placements {
        let going_on =
            model.planned_runs().filter(|run| run.is_in_play() && !model.history().is_overtaken(run));
        for run in going_on.filter(|run| has_approval(run, model)) {
            let run_name = quoted(&run.metadata.key().to_string());
            match changed_override(run, old, new, context) {
                Ok(Some(name)) => {
                    let message = format!(
                        "run {run_name} has been approved, and under these labels override {} would change what it \
                         ships to this cluster. Change them once the run has ended, or is superseded or deleted",
                        quoted(&name)
                    );
                    out.add(Rule::ClusterChangesApproved, LABELS, message);
                }
                Err(cause) if cause.is_failure() => {
                    let message = format!(
                        "cannot tell whether this changes what run {run_name} ships: {cause}. Try again"
                    );
                    out.push(Finding::new(Rule::HubUnreadable, LABELS, message).for_want_of(&cause));
                }
                Ok(None) | Err(_) => {}
            }
        }
    }
}

fn has_approval(run: &Run, model: &PlacementModel) -> bool {
    let mut tasks = run
        .status
        .stages
        .iter()
        .flat_map(|stage| Side::BOTH.map(|side| stage.task(side, TaskType::Approval)));
    tasks.any(|task| task.is_some_and(|task| task.has_passed() && task.waiver().is_none()))
        || model.approvals.iter().any(|request| request.spec.run == run.metadata.name && request.opens_gate())
}

/// An override that the run has yet to bring to the cluster, and that the new labels make another.
fn changed_override(
    run: &Run,
    old: &MemberCluster,
    new: &MemberCluster,
    context: Context,
) -> Result<Option<String>, Unavailable> {
    let mut records = run.status.updated_clusters();
    let Some(record) = records.find(|it| it.cluster_name == new.metadata.name && !it.is_settled()) else {
        return Ok(None);
    };
    for key in record.overrides.keys() {
        let stored = context.content.overrides(key.namespace.as_deref())?;
        let snapshot = stored.snapshots.iter().find(|it| it.metadata.name == key.name);
        if let Some(it) = snapshot
            && it.rules().iter().any(|rule| effect(rule, old) != effect(rule, new))
        {
            return Ok(Some(it.own_key().to_string()));
        }
    }
    Ok(None)
}

/// The values of the rule's patches on this cluster. `None` if it does not match.
fn effect(rule: &OverrideRule, cluster: &MemberCluster) -> Option<Vec<Result<String, variables::Unfilled>>> {
    let labels = &cluster.metadata.labels;
    let values = rule
        .patches
        .iter()
        .map(|patch| variables::fill(&patch.value.to_string(), &cluster.metadata.name, labels));
    rule.matches(labels).then(|| values.collect())
}
