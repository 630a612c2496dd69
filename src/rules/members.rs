//! Member clusters that a run cannot count on: those in maintenance, and those that have fallen silent.

use super::fields::{self, PLACEMENT};
use super::finding::Findings;
use super::request::{Change, Context};
use super::table::Rule;
use crate::api::MemberCluster;
use crate::api::keys::MAINTENANCE;
use crate::model::plan::progress::updates_cluster;
use crate::text::{counted_names, quoted};

const NOT_PASSED_OVER: &str = "KubeFleet's run controller passes no cluster over";

/// `clusters` are those that a run has yet to finish.
pub fn check_run<'a>(clusters: impl Iterator<Item = &'a str>, context: Context, out: &mut Findings) {
    let mut resting = Vec::new();
    let mut silent = Vec::new();
    for member in clusters.filter_map(|name| context.model.member(name)) {
        if member.maintenance().is_some() {
            resting.push(&member.metadata.name);
        } else if member.silent_since(context.now).is_some() {
            silent.push(&member.metadata.name);
        }
    }
    let has_own_loop = context.settings.mode.drives_runs();
    if !resting.is_empty() {
        let resting = counted_names(&resting, "cluster");
        let message = if has_own_loop {
            format!("the run passes over {resting} in maintenance, so another run will be needed there")
        } else {
            format!("{NOT_PASSED_OVER}, so the run will update {resting} in maintenance, and wait there")
        };
        out.add(Rule::ClusterMaintenance, PLACEMENT, message);
    }
    if !silent.is_empty() {
        let way_out = if has_own_loop {
            format!(". To go past, annotate the member cluster with {MAINTENANCE}=REASON")
        } else {
            String::new()
        };
        let silent = counted_names(&silent, "cluster");
        let message =
            format!("heartbeats have stopped coming from {silent}, so the run will wait there{way_out}");
        out.add(Rule::ClusterSilent, PLACEMENT, message);
    }
}

pub fn check_annotation(change: &Change<MemberCluster>, context: Context, out: &mut Findings) {
    let Change::Update { old, new } = change else { return };
    if context.settings.mode.drives_runs() || old.maintenance().is_some() || new.maintenance().is_none() {
        return;
    }
    let runs = context.other_placements.iter().flat_map(|model| model.runs_under_way());
    for run in runs.filter(|run| updates_cluster(run, &new.metadata.name)) {
        let run = quoted(&run.metadata.key().to_string());
        let message =
            format!("{NOT_PASSED_OVER}, so run {run} will wait for this one unless it is done with it");
        out.add(Rule::ClusterMaintenance, fields::annotation(MAINTENANCE), message);
    }
}
