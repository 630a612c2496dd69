//! What a run would do, from the plan that it would freeze.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::api::{Run, Side, Task};
use crate::model::plan::stage_plan::{PlannedStage, StagePlan};
use crate::model::policy::{self, approvals, freeze};
use crate::model::{PlacementModel, plan};
use crate::text::listed;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub placement: String,
    pub strategy: String,
    /// `None` is a new snapshot of what is on the hub when the run is initialized.
    pub snapshot: Option<String>,
    /// What changes on the clusters, in one line. Only a hub can tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<String>,
    pub stages: Vec<Stage>,
    /// After the last stage.
    pub emptied: Vec<Cluster>,
    /// What each policy that binds the placement means for the run as a whole.
    pub policies: Vec<PolicyNote>,
}

#[derive(Serialize)]
pub struct PolicyNote {
    pub name: String,
    pub terms: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    pub name: String,
    pub max_concurrency: usize,
    pub before: Vec<Task>,
    /// As they fall if every cluster takes equally long. A cluster starts as soon as any in flight finishes.
    pub waves: Vec<Vec<Cluster>>,
    pub after: Vec<Task>,
    /// Whom the policies let approve, before and after.
    pub approvers_before: Vec<String>,
    pub approvers_after: Vec<String>,
    /// How many clusters may miss their deadline, if there is one.
    pub failure_budget: Option<usize>,
}

#[derive(Serialize)]
pub struct Cluster {
    pub name: String,
    pub from: Content,
}

/// What a cluster has now.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Content {
    Unknown,
    Nothing,
    #[serde(untagged)]
    Snapshot(u64),
}

/// `None` if the run can have no plan, for reasons that the rules give.
pub(super) fn of(run: &Run, model: &PlacementModel, knows_content: bool, now: Timestamp) -> Option<Preview> {
    // Whether the snapshot exists is for the rules to say; the stages do not depend on it.
    let mut unpinned = run.clone();
    let index = std::mem::take(&mut unpinned.spec.resource_snapshot_index);
    let plan = plan::plan(&unpinned, model).ok()?;
    let kept = model.bindings.iter().filter(|binding| !binding.metadata.is_deleting());
    let held: HashMap<&str, u64> =
        kept.filter_map(|binding| Some((&*binding.spec.target_cluster, binding.snapshot_index()?))).collect();
    let otherwise = if knows_content { Content::Nothing } else { Content::Unknown };
    let cluster = |name: &&str| Cluster {
        name: (*name).to_owned(),
        from: held.get(name).copied().map_or(otherwise, Content::Snapshot),
    };
    let stage_plan = StagePlan::planned(&plan);
    let stages = stage_plan.updates().map(|(PlannedStage { id, clusters, .. }, stage)| {
        let approvers = |side| approvals::approvers(&stage_plan, model, (*id, side));
        let [approvers_before, approvers_after] =
            Side::BOTH.map(|side| if stage.has_approval(side) { approvers(side) } else { Vec::new() });
        let max_concurrency = stage.concurrency(clusters.len());
        Stage {
            name: stage.name.clone(),
            max_concurrency,
            approvers_before,
            approvers_after,
            failure_budget: policy::cluster_deadline(model)
                .map(|_| policy::failure_budget(run, model, clusters.len())),
            before: stage.tasks(Side::Before).to_vec(),
            waves: clusters.chunks(max_concurrency).map(|wave| wave.iter().map(cluster).collect()).collect(),
            after: stage.tasks(Side::After).to_vec(),
        }
    });
    Some(Preview {
        placement: model.key.to_string(),
        strategy: run.spec.strategy_name.clone(),
        changes: None,
        snapshot: Some(index).filter(|index| !index.is_empty()),
        stages: stages.collect(),
        policies: model.applicable_policies().map(|(name, _)| policy_note(name, run, model, now)).collect(),
        emptied: plan.schedule.unscheduled.difference(&plan.schedule.selected).map(cluster).collect(),
    })
}

/// A setting is listed under the policy whose value wins.
fn policy_note(name: &str, run: &Run, model: &PlacementModel, now: Timestamp) -> PolicyNote {
    let rollout_policies = model.rollout_policies.get(name).cloned().into_iter().collect();
    let alone = PlacementModel { rollout_policies, ..model.clone() };
    let freeze =
        freeze::next_start(&alone, Some(run), now).map(|start| format!("its next freeze begins {start:.0}"));
    let deadline = policy::cluster_deadline(model).filter(|(_, setter)| *setter == name);
    let tolerates = policy::tolerates_fleet_changes(model) && policy::tolerates_fleet_changes(&alone);
    let checks =
        listed(alone.applicable_policies().flat_map(|(_, policy)| &policy.checks).map(|check| &check.name));
    let terms = [
        freeze,
        deadline.map(|(deadline, _)| format!("a cluster has {deadline:#}")),
        policy::watcher(&alone).map(|_| "finished clusters are watched".into()),
        (!checks.is_empty()).then(|| format!("its gates are checked by {checks}")),
        tolerates.then(|| "clusters may come and go".into()),
    ];
    PolicyNote { name: name.into(), terms: terms.into_iter().flatten().collect() }
}
