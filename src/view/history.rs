//! A placement's releases, and who did what to each. These types are the JSON output of `history`.

use std::collections::{HashMap, HashSet};

use super::words::VOID_VOTE;
use jiff::Timestamp;
use serde::Serialize;

use super::impact::{Impact, Proposal};
use super::model::{Phase, ViewContext};
use super::run::{self, phase};
use crate::api::keys::{CHANGES, CREATED_BY, HOLD, NOTE, RESTORE_SECRETS, RESTORES, STARTED_BY};
use crate::api::{GivenApproval, INITIALIZED, Run, RunState, SUCCEEDED, parse_index};
use crate::content::{ContentCache, Envelopes, Unavailable};
use crate::model::PlacementModel;
use crate::model::deployed::ClusterReleases;
use crate::model::plan::progress::progress;
use crate::release::content::{Destination, ReleaseContent};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub run: String,
    pub created: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub snapshot: Option<u64>,
    pub strategy: String,
    pub restores: Option<String>,
    /// As the leader recorded it, or else against what the runs before it had left on the clusters.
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
    Voted,
    Approved,
    Rejected,
    Stopped,
    Resumed,
    Exempted,
    Confirmed,
}

impl Release {
    pub fn last_event(&self) -> Option<Timestamp> {
        self.audit_trail.iter().filter_map(|entry| entry.time).chain(self.ended).chain(self.created).max()
    }
}

/// The last `count` runs, newest first.
pub fn history(
    model: &PlacementModel,
    count: usize,
    ViewContext { settings, content, .. }: ViewContext,
) -> Vec<Release> {
    let mut releases = releases(model, count);
    let unrecorded = releases.iter().filter(|release| release.changes.is_none());
    let names: HashSet<_> = unrecorded.map(|release| release.run.as_str()).collect();
    let mut impacts = impacts_in_turn(&names, model, content, settings.envelopes);
    for release in releases.iter_mut().filter(|release| release.changes.is_none()) {
        release.changes = impacts.remove(&release.run).map(|impact| impact.line());
    }
    releases
}

/// The same with only those changes that are recorded. Others take content to tell.
pub fn releases(model: &PlacementModel, count: usize) -> Vec<Release> {
    let clusters = model.deployed().clusters_by_run();
    let release = |run: &Run| Release {
        run: run.metadata.name.clone(),
        created: run.metadata.creation_timestamp,
        snapshot: parse_index(run.snapshot_index()),
        strategy: run.spec.strategy_name.clone(),
        restores: run.metadata.annotation(RESTORES).map(Into::into),
        ended: run.status.conditions.get(SUCCEEDED).map(|end| end.last_transition_time()),
        changes: run.metadata.annotation(CHANGES).map(Into::into),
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
            let is_first_stored =
                current.iter().next().is_none() && parse_index(run.snapshot_index()) > Some(0);
            let release = match is_first_stored {
                true => Err(Unavailable::Because("the runs before it are no longer stored".into())),
                false => ReleaseContent::of_run(run, model, content),
            };
            let destinations = Destination::of_run(run, model);
            let proposal = Proposal { release, destinations, apply: run.status.applied_strategy };
            let mut impact = Impact::new(proposal, &current, model, content, version);
            if let Some(recorded) = run.metadata.annotation(CHANGES).filter(|_| impact.groups.is_empty()) {
                impact.summary = recorded.into();
            }
            impacts.insert(run.metadata.name.clone(), impact);
        }
        current.add_progress(run);
    }
    impacts
}

fn ending(run: &Run) -> String {
    let conditions = &run.status.conditions;
    match conditions.get(SUCCEEDED).or(conditions.get(INITIALIZED)).filter(|_| run.is_finished()) {
        Some(_) if run.has_succeeded() => run::success(run),
        // What aborts it afterwards is not why it ended.
        _ if run.rejection().is_some() => progress(run),
        Some(end) => end.message.to_string(),
        None => match run.metadata.annotation(HOLD) {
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

    let approvals = model.stored_run(&run.metadata.name).map(|stored| model.history().approvals(stored));
    for GivenApproval { stage, user, time, mut note, is_vote, is_void, .. } in approvals.unwrap_or_default() {
        if is_void {
            note = Some(format!("({VOID_VOTE}) {}", note.unwrap_or_default()).trim_end().into());
        }
        let action = if is_vote { Action::Voted } else { Action::Approved };
        audit_trail.push(AuditEntry { stage: Some(stage), note, ..entry(action, user, time) });
    }
    for stop in run.stops() {
        let own_words = format!("stopped by {}", stop.user);
        let note =
            stop.hold.map(|hold| hold.trim_start_matches(&own_words).trim_start_matches(": ").to_owned());
        audit_trail.push(AuditEntry {
            note: note.filter(|note| !note.is_empty()),
            ..entry(Action::Stopped, Some(stop.user), Some(stop.time))
        });
        audit_trail.extend(stop.resumed.map(|it| entry(Action::Resumed, Some(it.user), Some(it.time))));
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
    let is_told = audit_trail.iter().any(|it| matches!(it.action, Action::Resumed));
    if creator.is_some() && starter.is_some() && creator != starter && !is_told {
        // It came after the last stop, unless the run has stayed stopped.
        let mut stops =
            audit_trail.iter().enumerate().filter(|(_, it)| matches!(it.action, Action::Stopped)).rev();
        let stayed = run.spec.state == RunState::Stop && run.rejection().is_none();
        let at = stops.nth(usize::from(stayed)).map_or(0, |(at, _)| at) + 1;
        audit_trail.insert(at, entry(Action::Started, starter, None));
    }
    let confirmations = [
        run.metadata.removal_confirmation().map(|reason| format!("removal: {reason}")),
        run.metadata.rolled_back_confirmation().map(|reason| format!("what was rolled back: {reason}")),
        annotation(RESTORE_SECRETS).filter(|it| it == "true").map(|_| "old values of Secrets".into()),
    ];
    for note in confirmations.into_iter().flatten() {
        audit_trail.push(AuditEntry { note: Some(note), ..entry(Action::Confirmed, None, None) });
    }
    for exemption in run.exemptions() {
        audit_trail.push(AuditEntry {
            note: Some(exemption.reason),
            ..entry(Action::Exempted, Some(exemption.user), None)
        });
    }
    audit_trail
}
