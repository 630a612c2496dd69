//! Runs that go back to an earlier release.

use std::collections::{BTreeMap, BTreeSet};

use super::Finding;
use super::fields::{self, INDEX};
use super::finding::{Findings, Settings};
use super::git::is_from_command;
use super::request::Context;
use super::table::Rule;
use crate::api::keys::RESTORES;
use crate::api::{Key, Kind, Override, Run, parse_index};
use crate::content::{ContentCache, Envelopes, Unavailable};
use crate::model::PlacementModel;
use crate::release::content::{Destination, ReleaseContent};
use crate::rollout::requests::commands;
use crate::text::{counted_names, listed, listed_names, one_line, quoted};

/// Why a run that is yet to be initialized would not bring back the release that it names.
pub fn obstacle(
    run: &Run,
    model: &PlacementModel,
    content: &ContentCache,
    settings: &Settings,
) -> Result<Option<String>, Unavailable> {
    let (origin, index) = match (model.history().origin(run), parse_index(run.snapshot_index())) {
        (Err(fault), _) => return Ok(Some(fault)),
        (Ok(Some(origin)), Some(index)) => (origin, index),
        _ => return Ok(None),
    };
    let way_out = if is_from_command(&run.metadata) {
        "add --current-overrides".to_owned()
    } else {
        format!("remove annotation {RESTORES}")
    };
    let restored = ReleaseContent::restored(origin, &model.key, index, content)?;
    if restored.is_ok() && settings.mode.drives_runs() {
        return Ok(None);
    }
    let mut today = ReleaseContent::next(model, Some(index), content)?;
    today.overrides.retain(|it| settings.mode.drives_runs() || !it.is_missed_by_kubefleets_runs());
    let then = origin.override_snapshots();
    let now = snapshots_of(&today);
    let newer = today.overrides.iter().filter(|it| !then.contains(&it.metadata.key()));
    let changed: BTreeSet<_> = newer.map(|it| it.own_key().to_string()).collect();
    let restored = match restored {
        Ok(restored) => restored,
        Err(gone) => {
            let since = if changed.is_empty() {
                String::new()
            } else {
                format!(" ({} changed since)", listed_names(changed))
            };
            return Ok(Some(format!(
                "{gone}. To go back to its objects under today's overrides{since}, {way_out}"
            )));
        }
    };
    if then == now {
        return Ok(None);
    }
    let clusters = differing_clusters(&restored, &today, run, model, settings);
    if clusters.is_empty() {
        return Ok(None);
    }
    Ok(Some(format!(
        "KubeFleet's run controller takes overrides as they are now, so {} would not get the release of run {} back. \
     First {}. Or to release today's overrides too, {way_out}",
        counted_names(&clusters, "cluster"),
        quoted(origin.name()),
        reverts(&restored, &today, &Destination::of_run(run, model))
    )))
}

/// In guard mode an override can change between admission and the moment at which KubeFleet fixes the run's.
pub(super) fn missed_release(
    release: &ReleaseContent,
    run: &Run,
    model: &PlacementModel,
    content: &ContentCache,
    settings: &Settings,
) -> Result<Option<Finding>, Unavailable> {
    let (Ok(Some(origin)), Some(index)) = (model.history().origin(run), parse_index(run.snapshot_index()))
    else {
        return Ok(None);
    };
    if settings.mode.drives_runs() || !run.is_initialized() {
        return Ok(None);
    }
    let Ok(restored) = ReleaseContent::restored(origin, &model.key, index, content)? else { return Ok(None) };
    if differing_clusters(&restored, release, run, model, settings).is_empty() {
        return Ok(None);
    }
    let message = format!(
        "an override changed as KubeFleet initialized the run, so it is not the release of run {}. First {}. Then roll back again",
        quoted(origin.name()),
        reverts(&restored, release, &Destination::of_run(run, model))
    );
    Ok(Some(Finding::new(Rule::RunRestore, fields::annotation(RESTORES), message)))
}

fn differing_clusters<'a>(
    restored: &ReleaseContent<'a>,
    today: &ReleaseContent<'a>,
    run: &'a Run,
    model: &'a PlacementModel,
    settings: &Settings,
) -> Vec<&'a str> {
    let destinations: Vec<_> =
        Destination::of_run(run, model).into_iter().map(Destination::unpinned).collect();
    let versions =
        settings.envelopes.map_or(vec![Envelopes::Wrapper, Envelopes::Contents], |known| vec![known]);
    let mut differences =
        versions.into_iter().map(|version| restored.differences(today, &destinations, version));
    differences.find(|clusters| !clusters.is_empty()).unwrap_or_default()
}

/// What makes today's overrides those of the restored release again.
fn reverts(restored: &ReleaseContent, today: &ReleaseContent, destinations: &[Destination]) -> String {
    let [then, now] = [restored, today].map(|release| {
        let applying = release
            .overrides
            .iter()
            .filter(|it| destinations.iter().any(|to| it.applies_to(to.member.labels)));
        applying.map(|it| (it.own_key(), *it)).collect::<BTreeMap<_, _>>()
    });
    let mut steps = Vec::new();
    for key in then.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
        let name = quoted(&key.to_string());
        let Some(old) = then.get(key) else {
            steps.push(format!("delete override {name}, which that release did not have"));
            continue;
        };
        let snapshot = old.metadata.key().kubectl_args(Kind::OverrideSnapshot);
        let spec =
            format!("the spec that `kubectl get {snapshot} -o jsonpath={{.spec.overrideSpec}}` prints");
        match now.get(key) {
            Some(new) if new.spec == old.spec => {}
            Some(new) => steps.push(format!("give override {name} {spec}{}", changed_paths(old, new))),
            None => steps.push(format!("create override {name} again, with {spec}")),
        }
    }
    listed(steps)
}

/// Empty if only the rules' clusters or order differ.
fn changed_paths(old: &Override, new: &Override) -> String {
    let [old, new] =
        [old, new].map(|it| it.rules().iter().flat_map(|rule| &rule.patches).collect::<Vec<_>>());
    let changed = old.iter().chain(&new).filter(|patch| !old.contains(patch) || !new.contains(patch));
    let paths: BTreeSet<_> = changed.map(|patch| one_line(&patch.path, 200)).collect();
    if paths.is_empty() { String::new() } else { format!(" (it differs at {})", listed(paths)) }
}

fn snapshots_of(release: &ReleaseContent) -> BTreeSet<Key> {
    release.overrides.iter().map(|it| it.metadata.key()).collect()
}

/// The overrides that a run would bring to clusters which have some release without them, in words.
pub fn unreleased_overrides(release: &ReleaseContent, run: &Run, model: &PlacementModel) -> Option<String> {
    let deployed = model.deployed();
    let mut names = BTreeSet::new();
    let mut clusters = BTreeSet::new();
    for Destination { member, .. } in Destination::of_run(run, model) {
        let Some(binding) = deployed.binding(member.name).filter(|it| it.snapshot_index().is_some()) else {
            continue;
        };
        for it in release.overrides.iter().filter(|it| !binding.spec.overrides.has(&it.metadata)) {
            if it.applies_to(member.labels) {
                names.insert(it.own_key().to_string());
                clusters.insert(member.name);
            }
        }
    }
    let clusters = counted_names(&clusters.into_iter().collect::<Vec<_>>(), "cluster");
    (!names.is_empty()).then(|| format!("override {}, as it is now, to {clusters}", listed_names(names)))
}

/// Returns whether the run may go on to be judged for what it releases.
pub(super) fn check(run: &Run, context: Context, out: &mut Findings) -> bool {
    let field = fields::annotation(RESTORES);
    let found = obstacle(run, context.model, context.content, context.settings);
    let Some(Some(message)) = out.read(&field, "what the run restores", found) else { return true };
    out.add(Rule::RunRestore, field, message);
    false
}

/// For a run that is yet to be initialized, and names an older snapshot.
pub(super) fn warn_of_todays_overrides(
    release: &ReleaseContent,
    run: &Run,
    model: &PlacementModel,
    out: &mut Findings,
) {
    let index = parse_index(run.snapshot_index());
    if !run.claims_rollback()
        && let Some(index) = index
        && model.deployed().releases().iter().any(|(_, has)| has.snapshot > index)
        && let Some(overrides) = unreleased_overrides(release, run, model)
    {
        let rollback = commands::on_placement("rollback", model);
        let message = format!(
            "the run also brings {overrides}. To restore a release with its own overrides: {rollback}"
        );
        out.add(Rule::RunRollback, INDEX, message);
    }
}
