//! Which freeze keeps a run from being started or approved.
//!
//! Our own loop passes over frozen clusters, so only a freeze of all does. KubeFleet's controller knows none, and
//! a hold that is set when it comes to one would be late. So its run counts as frozen if it could reach a frozen
//! cluster without another approval.

use std::collections::HashSet;

use jiff::Timestamp;

use crate::api::{Approval, Run, Side, TaskType};
use crate::model::PlacementModel;
use crate::model::plan::PlannedStage;
use crate::model::policy::freeze::{Exempt, Frozen};

/// `approving` is taken to be approved.
pub fn of_run<'a>(
    run: &Run,
    approving: Option<&Approval>,
    model: &'a PlacementModel,
    has_own_loop: bool,
    now: Timestamp,
) -> Option<Frozen<'a>> {
    if !model.policy().has_freeze() {
        return None;
    }
    if has_own_loop {
        let exempt = Exempt::expected(run, model.run(run).rollback().only_restores());
        return model.policy().freezes(&exempt, now).of_all_clusters();
    }
    let reach =
        if model.policy().freezes_some_clusters() { within_reach(run, approving, model) } else { Vec::new() };
    model.policy().freezes(&Exempt::of(run), now).of_any(&reach)
}

/// The clusters that the run has yet to begin, in its order. Without a plan, that could be any.
pub fn clusters_ahead<'a>(run: &'a Run, model: &'a PlacementModel) -> Vec<&'a str> {
    until_gate(run, model, |_, _| false)
}

fn within_reach<'a>(run: &'a Run, approving: Option<&Approval>, model: &'a PlacementModel) -> Vec<&'a str> {
    until_gate(run, model, |stage, side| {
        let name = side.request_name(&run.metadata.name, stage.name());
        let record = run.status.records().find(|(id, _)| *id == stage.id);
        let has_passed =
            record.and_then(|(_, it)| it.task(side, TaskType::Approval)).is_some_and(|it| it.has_passed());
        let is_approved = approving.is_some_and(|it| it.metadata.name == name)
            || model.approvals.get(&name).is_some_and(Approval::opens_gate);
        stage.spec.is_some_and(|spec| spec.has_approval(side)) && !has_passed && !is_approved
    })
}

fn until_gate<'a>(
    run: &'a Run,
    model: &'a PlacementModel,
    is_shut: impl Fn(&PlannedStage, Side) -> bool,
) -> Vec<&'a str> {
    let Some(plan) = model.run(run).plan() else {
        return model.bindings.iter().map(|binding| binding.spec.target_cluster.as_str()).collect();
    };
    let records = run.status.records().flat_map(|(_, stage)| &stage.clusters);
    let begun: HashSet<&str> =
        records.filter(|it| it.has_started() || it.is_settled()).map(|it| &*it.cluster_name).collect();
    let mut clusters = Vec::new();
    // After v0.3.1, KubeFleet's controller skips the gates of a stage without clusters.
    for stage in plan.stages.iter().filter(|stage| !stage.clusters.is_empty()) {
        if is_shut(stage, Side::Before) {
            break;
        }
        clusters.extend(stage.clusters.iter().filter(|cluster| !begun.contains(*cluster)));
        if is_shut(stage, Side::After) {
            break;
        }
    }
    clusters
}
