//! A placement's releases, and who did what to each. These types are the JSON output of `history`.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::Serialize;

use super::impact::Impact;
use super::model::{Phase, Sight};
use super::run::phase;
use crate::api::keys::{CREATED_BY, HOLD, NOTE, RESTORES, STARTED_BY};
use crate::api::{APPROVED, INITIALIZED, Run, RunState, SUCCEEDED, Side, TaskType, parse_index};
use crate::content::{Envelopes, Shelf};
use crate::fleet::Fleet;
use crate::rollout::impact::Holdings;
use crate::rollout::rejection;
use crate::rollout::run_stages::progress;
use crate::rollout::shipment::{Destination, Shipment};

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
    pub deeds: Vec<Deed>,
    pub phase: Phase,
    /// How it ended, or where it stands.
    pub message: String,
    /// The clusters that have it now, and got it from this run.
    pub clusters: Vec<String>,
}

#[derive(Serialize)]
pub struct Deed {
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
pub fn history(fleet: &Fleet, count: usize, Sight { settings, shelf, .. }: Sight) -> Vec<Release> {
    let mut releases = releases(fleet, count);
    let names: HashSet<_> = releases.iter().map(|release| release.run.as_str()).collect();
    let mut impacts = impacts_in_turn(&names, fleet, shelf, settings.envelopes);
    for release in &mut releases {
        release.changes = impacts.remove(&release.run).map(|impact| impact.summary);
    }
    releases
}

/// The same without their changes, which take content to tell.
pub fn releases(fleet: &Fleet, count: usize) -> Vec<Release> {
    let runs = fleet.runs_by_age();
    let mut holders = holders(&runs, fleet);
    let release = |run: &Run| Release {
        run: run.metadata.name.clone(),
        created: run.metadata.creation_timestamp,
        snapshot: parse_index(run.snapshot_index()),
        strategy: run.spec.strategy_name.clone(),
        restores: run.metadata.annotation(RESTORES).map(Into::into),
        changes: None,
        deeds: deeds(run, fleet),
        phase: phase(run, fleet),
        message: ending(run),
        clusters: holders.remove(&*run.metadata.name).unwrap_or_default(),
    };
    runs.iter().copied().rev().take(count).map(release).collect()
}

/// What each of the named runs that has a plan changes, against what the runs before it had left.
pub fn impacts_in_turn(
    names: &HashSet<&str>,
    fleet: &Fleet,
    shelf: &Shelf,
    version: Option<Envelopes>,
) -> HashMap<String, Impact> {
    let mut holdings = Holdings::default();
    let mut impacts = HashMap::new();
    for run in fleet.runs_by_age() {
        if run.is_initialized() && names.contains(&*run.metadata.name) {
            let shipment = Shipment::of_run(run, fleet, shelf);
            let destinations = Destination::of_run(run, fleet);
            let impact = Impact::new(shipment, &destinations, &holdings, (fleet, shelf), version);
            impacts.insert(run.metadata.name.clone(), impact);
        }
        holdings.add_progress(run);
    }
    impacts
}

/// By run name. A cluster counts for the last run that brought it what it has.
pub(super) fn holders<'a>(runs: &[&'a Run], fleet: &Fleet) -> HashMap<&'a str, Vec<String>> {
    let mut bindings = fleet.selected_bindings();
    let mut holders = HashMap::<_, Vec<_>>::new();
    for run in runs.iter().rev() {
        let records = run.status.stages.iter().flat_map(|stage| &stage.clusters);
        let snapshot = run.snapshot_name();
        for record in records.filter(|record| record.has_started()) {
            let spec = bindings.get(&*record.cluster_name).map(|binding| &binding.spec);
            if spec
                .is_some_and(|it| it.resource_snapshot_name == snapshot && *it.overrides == record.overrides)
            {
                bindings.remove(&*record.cluster_name);
                holders.entry(run.metadata.name.as_str()).or_default().push(record.cluster_name.clone());
            }
        }
    }
    holders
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

pub fn deeds(run: &Run, fleet: &Fleet) -> Vec<Deed> {
    let annotation = |key| run.metadata.annotation(key).map(str::to_owned);
    let deed = |action, user, time| Deed { action, user, time, stage: None, note: None };
    let creator = annotation(CREATED_BY);
    let starter = annotation(STARTED_BY);
    let first = if creator.is_none() || creator == starter { Action::Started } else { Action::Created };
    let author = creator.clone().or(starter.clone());
    let mut deeds =
        vec![Deed { note: annotation(NOTE), ..deed(first, author, run.metadata.creation_timestamp) }];

    for stage in &run.status.stages {
        let tasks = Side::BOTH.into_iter().filter_map(|side| stage.task(side, TaskType::Approval));
        for task in tasks.filter(|task| task.waiver().is_none()) {
            let request = fleet.approvals.get(&task.approval_request_name).filter(|it| it.opens_gate());
            if task.has_passed() || (task.has_asked() && request.is_some()) {
                let answer = request.and_then(|request| request.status.conditions.get(APPROVED));
                let approver = request.and_then(|request| request.approver()).map(Into::into);
                deeds.push(Deed {
                    stage: Some(stage.stage_name.clone()),
                    note: answer.map(|it| it.message.to_string()).filter(|note| !note.is_empty()),
                    ..deed(Action::Approved, approver, answer.map(|it| it.last_transition_time()))
                });
            }
        }
    }
    for stop in run.stops() {
        let own_words = format!("stopped by {}", stop.user);
        let note =
            stop.hold.map(|hold| hold.trim_start_matches(&own_words).trim_start_matches(": ").to_owned());
        deeds.push(Deed {
            note: note.filter(|note| !note.is_empty()),
            ..deed(Action::Stopped, Some(stop.user), Some(stop.time))
        });
    }
    if let Some(it) = rejection::of(run, fleet) {
        deeds.push(Deed {
            stage: Some(it.stage),
            note: Some(it.reason),
            ..deed(Action::Rejected, it.user, Some(it.time))
        });
    }
    deeds.sort_by_key(|deed| deed.time.unwrap_or(Timestamp::MAX));
    // The times of these are not recorded.
    if creator.is_some() && starter.is_some() && creator != starter {
        // It came after the last stop, unless the run has stayed stopped.
        let mut stops = deeds.iter().enumerate().filter(|(_, it)| matches!(it.action, Action::Stopped)).rev();
        let stayed = run.spec.state == RunState::Stop && run.rejection().is_none();
        let at = stops.nth(usize::from(stayed)).map_or(0, |(at, _)| at) + 1;
        deeds.insert(at, deed(Action::Started, starter, None));
    }
    for exemption in run.exemptions() {
        deeds.push(Deed {
            note: Some(exemption.reason),
            ..deed(Action::Exempted, Some(exemption.user), None)
        });
    }
    deeds
}
