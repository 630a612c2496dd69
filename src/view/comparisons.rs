//! What is compared with what, for each question that people ask about content.

use std::collections::BTreeSet;

use super::impact::{Impact, Proposal};
use crate::api::{ApplyType, Binding, ClusterStatus, INITIALIZED, Key, Placement, ROLLOUT_STARTED, Run};
use crate::content::{ContentCache, Unavailable};
use crate::model::deployed::ClusterReleases;
use crate::model::proposal::ProposedRun;
use crate::model::{Named, PlacementModel};
use crate::release::content::{Destination, ReleaseContent};
use crate::release::withdrawn;
use crate::rules::{Settings, comeback};
use crate::text::{listed, quoted};

/// What a run releases, stored or proposed, or with none, what a new one would from this snapshot or from the hub.
pub fn release_of<'a>(
    run: Option<&Run>,
    snapshot: Option<u64>,
    model: &PlacementModel,
    content: &'a ContentCache,
    settings: &Settings,
) -> Result<ReleaseContent<'a>, Unavailable> {
    let mut release = match run {
        Some(run) => ReleaseContent::of_run(run, model, content)?,
        None => ReleaseContent::next(model, snapshot, content)?,
    };
    if is_ours(model, settings) || run.is_some_and(|run| run.is_initialized() || run.claims_rollback()) {
        return Ok(release);
    }
    if model.key.namespace.is_some() && model.placement().is_some_and(Placement::is_staged) {
        // KubeFleet's run controller looks for overrides by the placement's bare name.
        release = ReleaseContent::upcoming(release.objects, &Key::parse(&model.key.name), None, content)?;
    }
    // KubeFleet takes a kind that the hub lacks for a namespaced one, and so finds no cluster override for it.
    let mut found = release.objects.all.clone();
    found.extend(
        release.objects.wrapped().filter(|it| !it.namespace().is_empty() || content.serves(it) != Ok(false)),
    );
    release.overrides.retain(|it| found.iter().any(|object| it.reaches(object)));
    Ok(release)
}

/// What a run has yet to change, or with none, what a release of the hub's content would.
pub fn impact_of(
    run: Option<&Run>,
    model: &PlacementModel,
    content: &ContentCache,
    settings: &Settings,
) -> Impact {
    against(model.deployed().releases(), run, model, content, settings)
}

fn against<'a>(
    mut current: ClusterReleases<'a>,
    run: Option<&'a Run>,
    model: &'a PlacementModel,
    content: &'a ContentCache,
    settings: &Settings,
) -> Impact {
    let mut destinations =
        run.map_or_else(|| Destination::of_placement(model), |run| Destination::of_run(run, model));
    let resting = passed_over(run, model, settings);
    destinations.retain(|it| !resting.contains(it.member.name));
    for cluster in &resting {
        current.remove(cluster);
    }
    let frozen = run.filter(|run| run.is_initialized()).and_then(|run| run.status.applied_strategy);
    let apply = frozen.or(model.placement().map(|placement| placement.spec.apply_strategy()));
    let proposal = Proposal { release: release_of(run, None, model, content, settings), destinations, apply };
    let mut impact = Impact::new(proposal, &current, model, content, settings.envelopes);
    if apply.is_some_and(|it| it.apply_type == ApplyType::ReportDiff) {
        impact
            .notes
            .push("under ReportDiff, members apply none of it and only report how they differ".into());
    }
    if !resting.is_empty() {
        impact.notes.push(format!("passed over for maintenance: {}", listed(resting)));
    }
    impact
}

/// Whether one of our loops moves the placement's clusters.
fn is_ours(model: &PlacementModel, settings: &Settings) -> bool {
    let loops = settings.mode.loops();
    model.placement().is_some_and(|it| loops.rolls(it) || (loops.staged && it.is_staged()))
}

/// Only our own loops know of maintenance.
fn passed_over<'a>(
    run: Option<&'a Run>,
    model: &'a PlacementModel,
    settings: &Settings,
) -> BTreeSet<&'a str> {
    if !is_ours(model, settings) {
        return BTreeSet::new();
    }
    let selected = model.deployed().selected().map(|(cluster, _)| cluster);
    let mut resting: BTreeSet<_> = selected.filter(|cluster| model.maintenance(cluster).is_some()).collect();
    for record in run.into_iter().flat_map(|run| run.status.updated_clusters()) {
        if record.is_in_maintenance() {
            resting.insert(&record.cluster_name);
        } else if record.has_started() {
            resting.remove(&*record.cluster_name);
        }
    }
    resting
}

/// Of an initialized run, against the bindings as they were `before` it. With it comes the number of clusters
/// that are left out, because even those bindings are the run's own work.
pub fn impact_since(
    before: &Named<Binding>,
    run: &Run,
    model: &PlacementModel,
    content: &ContentCache,
    settings: &Settings,
) -> (Impact, usize) {
    let mut then = model.clone();
    then.objects_mut().bindings = before.clone();
    let planned = run.status.conditions.get(INITIALIZED).map(|it| it.last_transition_time());
    let targets = then.deployed().targets(run);
    let is_late = |record: &&ClusterStatus| {
        targets.on_target(record).is_some_and(|it| !it.reports(ROLLOUT_STARTED) || it.started_at() >= planned)
    };
    let late: Vec<_> = run.status.updated_clusters().filter(is_late).collect();
    for record in &late {
        then.objects_mut().clusters.remove(&record.cluster_name);
    }
    (impact_of(Some(run), &then, content, settings), late.len())
}

/// How the hub differs from what the clusters have, or will have once the run that is going on has ended.
pub fn unreleased(model: &PlacementModel, content: &ContentCache, settings: &Settings) -> Impact {
    let going_on = model.history().going_on().next_back().and_then(ClusterReleases::after_run);
    let mut impact =
        against(going_on.unwrap_or_else(|| model.deployed().releases()), None, model, content, settings);
    impact.withdrawn = withdrawn_on_hub(model, content, settings);
    impact
}

fn withdrawn_on_hub(model: &PlacementModel, content: &ContentCache, settings: &Settings) -> Option<String> {
    let next = ProposedRun::new(&model.key, "", String::new(), None).run();
    let comebacks = release_of(None, None, model, content, settings)
        .and_then(|release| withdrawn::comebacks(&release, &next, model, content, settings.envelopes));
    match comebacks {
        Ok(comebacks) if comebacks.is_empty() => None,
        Ok(comebacks) => Some(format!("the hub still holds {}", comeback::in_words(&comebacks))),
        // Whoever may not read content would otherwise take a rollback for the end of the fault.
        Err(_) => {
            let rollback = model.history().current_release().filter(|run| run.claims_rollback())?;
            let name = quoted(rollback.name());
            Some(format!("the hub may still hold what run {name} undid, since a rollback does not change it"))
        }
    }
}

/// How the hub now differs from what an initialized run releases, on the run's own clusters. `None` if it does not.
pub fn beyond(
    run: &Run,
    model: &PlacementModel,
    content: &ContentCache,
    settings: &Settings,
) -> Option<String> {
    let proposal = Proposal {
        release: release_of(None, None, model, content, settings),
        destinations: Destination::of_run(run, model).into_iter().map(Destination::unpinned).collect(),
        apply: None,
    };
    let impact = Impact::new(proposal, &ClusterReleases::after_run(run)?, model, content, settings.envelopes);
    let how =
        if run.claims_rollback() { "differs from this rollback" } else { "has changed since this run began" };
    impact.is_known_to_differ().then(|| format!("the hub {how} ({})", impact.summary))
}

/// All that an approver should know of a run's content, on one line.
pub fn briefing(run: &Run, model: &PlacementModel, content: &ContentCache, settings: &Settings) -> String {
    let mut impact = impact_of(Some(run), model, content, settings);
    impact.notes.extend(beyond(run, model, content, settings));
    if release_of(None, None, model, content, settings).is_err_and(|cause| cause.is_failure()) {
        impact
            .notes
            .push("whether the hub has changed since is not known, as its objects were not read".into());
    }
    impact.line()
}
