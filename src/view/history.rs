//! A placement's releases, and who did what to each. These types are the JSON output of `history`.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::Serialize;

use super::impact::Impact;
use super::model::{Phase, ViewContext};
use super::run::phase;
use crate::api::keys::{CREATED_BY, HOLD, NOTE, RESTORES, STARTED_BY};
use crate::api::{APPROVED, INITIALIZED, Run, RunState, SUCCEEDED, Side, TaskType, parse_index};
use crate::content::{ContentCache, Envelopes};
use crate::model::PlacementModel;
use crate::model::deployed::ClusterReleases;
use crate::model::plan::progress::progress;
use crate::release::content::{Destination, ReleaseContent};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub run: String,
    pub created: Option<Timestamp>,
    pub snapshot: Option<u64>,
    pub strategy: String,
    pub restores: Option<String>,
    /// Against what the runs before it had left on the clusters.
    pub changes: Option<String>,
    #[serde(rename = "deeds")]
    pub audit_trail: Vec<AuditEntry>,
    pub phase: Phase,
    /// How it ended, or where it stands.
    pub message: String,
    /// The clusters that have it now, and got it from this run.
    pub clusters: Vec<String>,
}

#[derive(Serialize)]
pub struct AuditEntry {
    pub action: Action,
    pub user: Option<String>,
    pub time: Option<Timestamp>,
    pub stage: Option<String>,
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub enum Action {
    Created,
    Started,
    Approved,
    Rejected,
    Stopped,
    Exempted,
}

/// The last `count` runs, newest first.
pub fn history(
    model: &PlacementModel,
    count: usize,
    ViewContext { settings, content, .. }: ViewContext,
) -> Vec<Release> {
    let mut releases = releases(model, count);
    let names: HashSet<_> = releases.iter().map(|release| release.run.as_str()).collect();
    let mut impacts = impacts_in_turn(&names, model, content, settings.envelopes);
    for release in &mut releases {
        release.changes = impacts.remove(&release.run).map(|impact| impact.summary);
    }
    releases
}

/// The same without their changes, which take content to tell.
pub fn releases(model: &PlacementModel, count: usize) -> Vec<Release> {
    let clusters = model.deployed().clusters_by_run();
    let release = |run: &Run| Release {
        run: run.metadata.name.clone(),
        created: run.metadata.creation_timestamp,
        snapshot: parse_index(run.snapshot_index()),
        strategy: run.spec.strategy_name.clone(),
        restores: run.metadata.annotation(RESTORES).map(Into::into),
        changes: None,
        audit_trail: audit_trail(run, model),
        phase: phase(run, model),
        message: ending(run),
        clusters: clusters.get(&*run.metadata.name).into_iter().flatten().map(ToString::to_string).collect(),
    };
    model.history().full_by_creation().rev().take(count).map(release).collect()
}

/// What each of the named runs that has a plan changes, against what the runs before it had left.
pub fn impacts_in_turn(
    names: &HashSet<&str>,
    model: &PlacementModel,
    content: &ContentCache,
    version: Option<Envelopes>,
) -> HashMap<String, Impact> {
    let mut current = ClusterReleases::default();
    let mut impacts = HashMap::new();
    for run in model.history().full_by_creation() {
        if run.is_initialized() && names.contains(&*run.metadata.name) {
            let release = ReleaseContent::of_run(run, model, content);
            let destinations = Destination::of_run(run, model);
            let impact = Impact::new(release, &destinations, &current, model, content, version);
            impacts.insert(run.metadata.name.clone(), impact);
        }
        current.add_progress(run);
    }
    impacts
}

fn ending(run: &Run) -> String {
    let conditions = &run.status.conditions;
    match conditions.get(SUCCEEDED).or(conditions.get(INITIALIZED)).filter(|_| run.is_finished()) {
        Some(end) => end.message.to_string(),
        None => match run.metadata.annotation(HOLD).filter(|_| run.rejection().is_none()) {
            Some(hold) => format!("{} ({hold})", progress(run)),
            None => progress(run),
        },
    }
}

pub fn audit_trail(run: &Run, model: &PlacementModel) -> Vec<AuditEntry> {
    let annotation = |key| run.metadata.annotation(key).map(str::to_owned);
    let entry = |action, user, time| AuditEntry { action, user, time, stage: None, note: None };
    let creator = annotation(CREATED_BY);
    let starter = annotation(STARTED_BY);
    let first = if creator.is_none() || creator == starter { Action::Started } else { Action::Created };
    let author = creator.clone().or(starter.clone());
    let mut audit_trail =
        vec![AuditEntry { note: annotation(NOTE), ..entry(first, author, run.metadata.creation_timestamp) }];

    for stage in &run.status.stages {
        let tasks = Side::BOTH.into_iter().filter_map(|side| stage.task(side, TaskType::Approval));
        for task in tasks.filter(|task| task.waiver().is_none()) {
            let request = model.approvals.get(&task.approval_request_name).filter(|it| it.opens_gate());
            if task.has_passed() || (task.has_asked() && request.is_some()) {
                let answer = request.and_then(|request| request.status.conditions.get(APPROVED));
                let approver = request.and_then(|request| request.approver()).map(Into::into);
                audit_trail.push(AuditEntry {
                    stage: Some(stage.stage_name.clone()),
                    note: answer.map(|it| it.message.to_string()).filter(|note| !note.is_empty()),
                    ..entry(Action::Approved, approver, answer.map(|it| it.last_transition_time()))
                });
            }
        }
    }
    for stop in run.stops() {
        let own_words = format!("stopped by {}", stop.user);
        let note =
            stop.hold.map(|hold| hold.trim_start_matches(&own_words).trim_start_matches(": ").to_owned());
        audit_trail.push(AuditEntry {
            note: note.filter(|note| !note.is_empty()),
            ..entry(Action::Stopped, Some(stop.user), Some(stop.time))
        });
    }
    if let Some(it) = model.run(run).rejection() {
        audit_trail.push(AuditEntry {
            stage: Some(it.stage),
            note: Some(it.reason),
            ..entry(Action::Rejected, it.user, Some(it.time))
        });
    }
    audit_trail.sort_by_key(|entry| entry.time.unwrap_or(Timestamp::MAX));
    // The times of these are not recorded.
    if creator.is_some() && starter.is_some() && creator != starter {
        // It came after the last stop, unless the run has stayed stopped.
        let mut stops =
            audit_trail.iter().enumerate().filter(|(_, it)| matches!(it.action, Action::Stopped)).rev();
        let stayed = run.spec.state == RunState::Stop && run.rejection().is_none();
        let at = stops.nth(usize::from(stayed)).map_or(0, |(at, _)| at) + 1;
        audit_trail.insert(at, entry(Action::Started, starter, None));
    }
    for exemption in run.exemptions() {
        audit_trail.push(AuditEntry {
            note: Some(exemption.reason),
            ..entry(Action::Exempted, Some(exemption.user), None)
        });
    }
    audit_trail
}
