//! What a run would do, from the plan that it would freeze.

use jiff::Timestamp;
use serde::Serialize;

use crate::api::{Run, Side, Task};
use crate::model::PlacementModel;
use crate::model::plan::{Plan, PlannedStage};
use crate::model::policy::Policy;
use crate::model::policy::freeze::Exempt;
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
    let plan = Plan::predicted(&unpinned, model).ok()?;
    let held = model.deployed().releases();
    let otherwise = if knows_content { Content::Nothing } else { Content::Unknown };
    let cluster = |name: &&str| Cluster {
        name: (*name).to_owned(),
        from: held.of(name).map_or(otherwise, |release| Content::Snapshot(release.snapshot)),
    };

    let stages = plan.updates().map(|(PlannedStage { id, clusters, .. }, stage)| {
        let approvers = |side| model.policy().approvers(&plan, (*id, side));
        let [approvers_before, approvers_after] =
            Side::BOTH.map(|side| if stage.has_approval(side) { approvers(side) } else { Vec::new() });
        let max_concurrency = stage.concurrency(clusters.len());
        Stage {
            name: stage.name.clone(),
            max_concurrency,
            approvers_before,
            approvers_after,
            failure_budget: model
                .policy()
                .cluster_deadline()
                .map(|_| model.run(run).failure_budget(clusters.len())),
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
        policies: model
            .policy()
            .each()
            .map(|(name, _)| policy_note(name, run, model.policy(), now))
            .collect(),
        emptied: plan.emptied_clusters().iter().map(cluster).collect(),
    })
}

/// A setting is listed under the policy whose value wins.
fn policy_note(name: &str, run: &Run, all: Policy, now: Timestamp) -> PolicyNote {
    let alone = all.only(name);
    let mut terms = Vec::new();
    if let Some(start) = alone.freezes(&Exempt::of(run), now).next_start() {
        terms.push(format!("its next freeze begins {start:.0}"));
    }
    if let Some((deadline, setter)) = all.cluster_deadline()
        && setter == name
    {
        terms.push(format!("a cluster has {deadline:#}"));
    }
    if alone.watcher().is_some() {
        terms.push("finished clusters are watched".into());
    }
    if alone.has_checks() {
        let checks = alone.each().flat_map(|(_, spec)| &spec.checks).map(|check| &check.name);
        terms.push(format!("its gates are checked by {}", listed(checks)));
    }
    if all.tolerates_fleet_changes() && alone.tolerates_fleet_changes() {
        terms.push("clusters may come and go".into());
    }
    PolicyNote { name: name.into(), terms }
}
