//! Changes to the fleet that pull the ground from under an active run.

use super::Finding;

use super::{Change, Context, Findings, Rule, check_no_dot};
use crate::api::{Binding, CLUSTER_NAME_PREFIX, MemberCluster, PlacementType, Run};
use crate::model::PlacementModel;
use crate::model::plan::drift;
use crate::model::plan::obstacle::Cause;
use crate::model::plan::progress::{RunStages, progress, updates_cluster};
use crate::text::quoted;

pub fn check_member(change: &Change<MemberCluster>, context: Context, out: &mut Findings) {
    if let Change::Create(new) = change {
        check_no_dot(&new.metadata.name, CLUSTER_NAME_PREFIX, "metadata.name", out);
    }
    for model in context.other_placements.iter().filter(|model| !is_tolerated(model, context)) {
        for run in model.runs_under_way() {
            if let Some((field, effect)) = effect_on(run, model, change) {
                let is_replaced = context.settings.mode.loops().auto_release
                    && model.placement().is_some_and(|it| it.auto_release().is_some());
                let sequel = if is_replaced {
                    "A new run will take its place"
                } else {
                    "Wait for it, or create a new run afterwards"
                };
                let message = format!("{effect} {}. {sequel}", describe(run));
                out.add(Rule::ClusterChangeAbortsRun, field, message);
            }
        }
    }
}

fn is_tolerated(model: &PlacementModel, context: Context) -> bool {
    context.settings.mode.drives_runs() && model.policy().tolerates_fleet_changes()
}

fn effect_on(
    run: &Run,
    model: &PlacementModel,
    change: &Change<MemberCluster>,
) -> Option<(&'static str, &'static str)> {
    let cluster = change.latest();
    if cluster.metadata.is_deleting() {
        return None;
    }
    if updates_cluster(run, &cluster.metadata.name) {
        return match change {
            Change::Delete(_) => Some(("metadata.name", "removing this cluster aborts")),
            Change::Update { old, new } if old.metadata.labels != new.metadata.labels => {
                let effect = "these labels change the stages of, and so abort,";
                (aborts(run, model, new) && !aborts(run, model, old)).then_some(("metadata.labels", effect))
            }
            _ => None,
        };
    }
    // Only PickAll takes on more clusters by itself.
    let policy = model.placement()?.spec.effective_policy();
    let picks =
        |member: &MemberCluster| policy.placement_type == PlacementType::PickAll && policy.admits(member);
    let field = if change.old().is_some() { "metadata.labels" } else { "metadata.name" };
    (change.written().is_some_and(picks) && !change.old().is_some_and(picks))
        .then_some((field, "once the scheduler picks this cluster, that aborts"))
}

fn aborts(run: &Run, model: &PlacementModel, member: &MemberCluster) -> bool {
    let Ok(stages) = RunStages::of(run) else { return false };
    let mut model = model.clone();
    model.objects_mut().clusters.insert(member.clone());
    drift::check(run, &stages, &model).is_err_and(|obstacle| obstacle.cause == Cause::Outdated)
}

pub fn check_binding_delete(binding: &Binding, context: Context, out: &mut Findings) {
    if binding.is_selected()
        && context.model.placement().is_some_and(|placement| !placement.metadata.is_deleting())
    {
        // A hub agent that is not trusted carries out evictions in this way.
        let found = lost_binding(&binding.spec.target_cluster, "spec.targetCluster", context);
        out.extend(found.into_iter().map(|finding| finding.excused_if(true)));
    }
}

pub fn lost_binding(cluster: &str, field: &str, context: Context) -> Vec<Finding> {
    let mut found = Vec::new();
    if is_tolerated(context.model, context) {
        return found;
    }
    let unless = if context.settings.mode.drives_runs() {
        ", unless the scheduler picks the same cluster again"
    } else {
        ", or leaves the cluster empty while the run succeeds"
    };
    for run in context.model.runs_under_way().filter(|run| updates_cluster(run, cluster)) {
        let cluster = quoted(cluster);
        let run = describe(run);
        let message =
            format!("taking the placement off cluster {cluster} aborts {run}{unless}. Wait for the run");
        found.push(Finding::new(Rule::EvictionAbortsRun, field, message));
    }
    found
}

fn describe(run: &Run) -> String {
    let name = quoted(&run.metadata.key().to_string());
    format!("run {name} of placement {} ({})", quoted(&run.spec.placement_name), progress(run))
}
