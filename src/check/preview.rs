//! What a run would do, from the plan that it would freeze.

use std::collections::HashMap;

use serde::Serialize;

use crate::api::run::Run;
use crate::api::snapshot::index_in_master_name;
use crate::api::strategy::{Side, Task};
use crate::fleet::Fleet;
use crate::rollout::plan;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub placement: String,
    pub strategy: String,
    /// `None` is a new snapshot of what is on the hub when the run is initialized.
    pub snapshot: Option<String>,
    pub stages: Vec<Stage>,
    /// After the last stage.
    pub emptied: Vec<Cluster>,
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
pub(super) fn of(run: &Run, fleet: &Fleet, knows_content: bool) -> Option<Preview> {
    // Whether the snapshot exists is for the rules to say; the stages do not depend on it.
    let mut unpinned = run.clone();
    let index = std::mem::take(&mut unpinned.spec.resource_snapshot_index);
    let plan = plan::plan(&unpinned, fleet).ok()?;
    let held: HashMap<&str, u64> = fleet
        .bindings
        .iter()
        .filter(|binding| !binding.metadata.is_deleting())
        .filter_map(|binding| {
            let index = index_in_master_name(&fleet.key.name, &binding.spec.resource_snapshot_name)?;
            Some((binding.spec.target_cluster.as_str(), index))
        })
        .collect();
    let otherwise = if knows_content { Content::Nothing } else { Content::Unknown };
    let cluster = |name: &&str| Cluster {
        name: (*name).to_owned(),
        from: held.get(name).copied().map_or(otherwise, Content::Snapshot),
    };
    let stages = plan.strategy.stages.iter().zip(&plan.stages).map(|(stage, clusters)| {
        let max_concurrency = stage.concurrency(clusters.len());
        Stage {
            name: stage.name.clone(),
            max_concurrency,
            before: stage.tasks(Side::Before).to_vec(),
            waves: clusters.chunks(max_concurrency).map(|wave| wave.iter().map(cluster).collect()).collect(),
            after: stage.tasks(Side::After).to_vec(),
        }
    });
    Some(Preview {
        placement: fleet.key.to_string(),
        strategy: run.spec.strategy_name.clone(),
        snapshot: Some(index).filter(|index| !index.is_empty()),
        stages: stages.collect(),
        emptied: plan.schedule.unscheduled.difference(&plan.schedule.selected).map(cluster).collect(),
    })
}
