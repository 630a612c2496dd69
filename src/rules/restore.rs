//! Runs that go back to an earlier release, and runs that would bring back what was rolled back.

use std::collections::BTreeSet;

use super::fields::{self, INDEX, PLACEMENT};
use super::finding::{Findings, Settings};
use super::git::is_from_command;
use super::request::Context;
use super::table::Rule;
use crate::api::keys::RESTORES;
use crate::api::{Key, Run, StoredRun, parse_index};
use crate::content::{ContentCache, Envelopes, Unavailable};
use crate::model::PlacementModel;
use crate::model::history::Withdrawn;
use crate::release::content::{Destination, ReleaseContent};
use crate::rollout::requests::commands;
use crate::text::{counted_names, listed_names, quoted};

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
    let mut changed: BTreeSet<_> = newer.map(|it| it.own_key().to_string()).collect();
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
    let older = restored.overrides.iter().filter(|it| !now.contains(&it.metadata.key()));
    changed.extend(older.map(|it| it.own_key().to_string()));
    let destinations = Destination::of_run(run, model);
    let versions =
        settings.envelopes.map_or(vec![Envelopes::Wrapper, Envelopes::Contents], |known| vec![known]);
    let mut differences =
        versions.into_iter().map(|version| restored.differences(&today, &destinations, version));
    Ok(differences.find(|clusters| !clusters.is_empty()).map(|clusters| {
        format!(
            "override {} has changed since run {}, and KubeFleet's run controller takes overrides as they are \
             now. So {} would not get that release back. Revert the override first, or to release it too, {way_out}",
            listed_names(changed),
            quoted(origin.name()),
            counted_names(&clusters, "cluster")
        )
    }))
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
        let rollback = commands::fleetgate("rollback", &model.key);
        let message = format!(
            "the run also brings {overrides}. To restore a release with its own overrides: {rollback}"
        );
        out.add(Rule::RunRollback, INDEX, message);
    }
}

/// `doubt` leads the message, for content that is only likely to be the run's.
pub(super) fn warn_of_rolled_back(
    release: &ReleaseContent,
    index: Option<u64>,
    doubt: &str,
    Context { model, content, .. }: Context,
    out: &mut Findings,
) {
    let shipped = snapshots_of(release);
    for (age, Withdrawn { run, instead, was_rejected }) in
        model.history().recently_withdrawn().into_iter().enumerate()
    {
        let good = instead.map(StoredRun::release).unwrap_or_default();
        let bad = run.release();
        // Reading a snapshot is dear, so only the last one is compared with other objects.
        let is_alike = || {
            age == 0
                && bad.snapshot.is_some_and(|bad| {
                    content.snapshot(&model.key, bad).is_ok_and(|it| it.is_like(release.objects))
                })
        };
        let mut removed = bad.override_snapshots.difference(&good.override_snapshots).peekable();
        let has_bad_objects = if good.snapshot == bad.snapshot {
            removed.peek().is_some()
        } else {
            index == bad.snapshot || is_alike()
        };
        if has_bad_objects && removed.all(|key| shipped.contains(key)) {
            let fate = match instead.filter(|_| !was_rejected) {
                Some(rollback) => format!("released and run {} rolled back", quoted(rollback.name())),
                None => format!(
                    "was releasing when it was {}",
                    run.rejection().map_or("rejected".into(), |it| it.to_string())
                ),
            };
            let message = format!(
                "{doubt}this releases again what run {} {fate}. Unless that is meant, stop it, and revert or \
                 fix the change on the hub",
                quoted(run.name())
            );
            return out.add(Rule::RunRolledBack, PLACEMENT, message);
        }
    }
}
