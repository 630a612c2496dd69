//! What a release does to its clusters: whether each can be rendered, and what is taken away.

use std::collections::HashSet;

use jiff::Timestamp;

use super::fields::PLACEMENT;
use super::finding::{Finding, Findings};
use super::git::is_from_command;
use super::{Context, Rule, Settings, comeback, removal, restore};
use crate::api::keys::CONFIRM_REMOVAL;
use crate::api::names::sha256_hex;
use crate::api::{Act, Confirmations, Override, Run, parse_index};
use crate::content::changes::{Changes, is_bookkeeping};
use crate::content::{ContentCache, Envelopes, Unavailable};
use crate::model::PlacementModel;
use crate::model::plan::{check_snapshot, size};
use crate::release::content::{Destination, ReleaseContent, RenderCheck};
use crate::release::overrides;
use crate::text::{counted_names, listed_names, quoted};

/// Further failures are seldom another mistake.
const MAX_FAILURES: usize = 5;
const CONTENT: &str = "what the run releases";

/// Why a run, or with none a rolling update, must not release this.
fn objections(
    release: &ReleaseContent,
    run: Option<&Run>,
    model: &PlacementModel,
    settings: &Settings,
) -> Vec<Finding> {
    let mut render_check = RenderCheck::default();
    if !release.is_plain() {
        let destinations =
            run.map_or_else(|| Destination::of_placement(model), |run| Destination::of_run(run, model));
        render_check = release.check_rendering(&destinations, settings.envelopes);
    }
    let records = run.iter().flat_map(|run| &run.status.stages).flat_map(|stage| &stage.clusters);
    let done: HashSet<&str> = records.filter(|it| it.is_settled()).map(|it| &*it.cluster_name).collect();
    for (_, clusters) in &mut render_check.failures {
        clusters.retain(|cluster| !done.contains(cluster));
    }

    let mut found = failures(&render_check, Rule::RunRenderFails, PLACEMENT);
    found.extend(run.and_then(|run| outgrown_by_overrides(release, run, model)));
    let objects = release.objects;
    let cause = if objects.all.iter().all(|object| is_bookkeeping(object)) {
        Some("it releases no object. Check the placement's resourceSelectors")
    } else if render_check.ships_nothing {
        Some("its overrides delete every object. Check their Delete rules")
    } else {
        None
    };
    let cause = cause.filter(|_| !objects.is_partial).or(run.and_then(|_| without_clusters(model)));
    found.extend(cause.and_then(|cause| emptying(cause, run, model)));
    found
}

/// The objections to a run that count as denials under these settings, as one message. The leader and `start`
/// ask this.
pub fn refusal(
    release: &ReleaseContent,
    run: &Run,
    model: &PlacementModel,
    content: &ContentCache,
    settings: &Settings,
) -> Result<Option<String>, Unavailable> {
    let denials = |findings| in_one_message(&settings.verdict(findings).denials);
    if let Some(refusal) = denials(objections(release, Some(run), model, settings)) {
        return Ok(Some(refusal));
    }
    let mut found = Vec::new();
    for objection in [comeback::of_withdrawn, comeback::of_secrets, restore::missed_release] {
        found.extend(objection(release, run, model, content, settings)?);
    }
    Ok(denials(found))
}

/// The same for the rolling update to snapshot `index`. If that spends the placement's confirmation, the new
/// record is returned, and must be stored before anything moves.
pub fn judge_rolling(
    release: &ReleaseContent,
    index: u64,
    model: &PlacementModel,
    settings: &Settings,
    now: Timestamp,
) -> Result<Option<Confirmations>, String> {
    let mut denials = settings.verdict(objections(release, None, model, settings)).denials;
    let mut spent = None;
    if let [only] = &denials[..]
        && only.rule == Rule::RunRemovesEverything
        && let Some(placement) = model.placement()
        && let Some(reason) = placement.metadata.removal_confirmation()
    {
        let overrides: String = release.overrides.iter().map(|it| it.metadata.uid.as_str()).collect();
        let id = format!("{index}-{}", &sha256_hex(overrides.as_bytes())[..8]);
        let stored = Confirmations::of(&placement.metadata);
        let mut record = stored.clone();
        if record.spend(Act::Removal(reason), &id, now) {
            denials.clear();
            spent = Some(record).filter(|record| *record != stored);
        }
    }
    in_one_message(&denials).map_or(Ok(spent), Err)
}

fn in_one_message(denials: &[Finding]) -> Option<String> {
    (!denials.is_empty()).then(|| denials.iter().map(Finding::cause).collect::<Vec<_>>().join("; "))
}

/// A failure that is not proven is told as something unchecked.
pub(super) fn failures(render_check: &RenderCheck, rule: Rule, field: &str) -> Vec<Finding> {
    let mut failing: Vec<_> =
        render_check.failures.iter().filter(|(_, clusters)| !clusters.is_empty()).collect();
    failing.sort_by_key(|(failure, _)| !failure.is_proven());
    let mut found = Vec::new();
    for (failure, clusters) in failing.into_iter().take(MAX_FAILURES) {
        let clusters = counted_names(clusters, "cluster");
        if !failure.is_proven() {
            let message = format!("what {clusters} would get was not checked: {failure}");
            found.push(Finding::new(Rule::ContentUnchecked, field, message));
        } else if let Some(version) = render_check.only_under.map(Envelopes::kubefleet) {
            let message =
                format!("on {clusters}, {failure}. That holds for {version}, and {}", Envelopes::CANNOT_TELL);
            found.push(Finding::new(rule, field, message).excused_if(true));
        } else {
            found.push(Finding::new(rule, field, format!("on {clusters}, {failure}")));
        }
    }
    found
}

/// A run that is too large without any has been told so with its plan.
fn outgrown_by_overrides(release: &ReleaseContent, run: &Run, model: &PlacementModel) -> Option<Finding> {
    if release.overrides.is_empty() || run.has_moved() {
        return None;
    }
    let plan = model.run(run).plan().filter(|plan| size::excess(plan, |_| Vec::new()).is_none())?;
    let overrides_of = |cluster: &str| {
        let Some(member) = model.member(cluster) else { return Vec::new() };
        let matches = |it: &&&Override| it.applies_to(&member.metadata.labels);
        release.overrides.iter().filter(matches).map(|it| it.metadata.key()).collect()
    };
    Some(Finding::new(Rule::RunTooLarge, PLACEMENT, size::excess(&plan, overrides_of)?))
}

fn without_clusters(model: &PlacementModel) -> Option<&'static str> {
    let asks_for_none = model.placement()?.spec.policy.as_ref()?.number_of_clusters == Some(0);
    let has_none = model.bindings.iter().all(|binding| binding.is_unscheduled());
    (has_none && !asks_for_none).then_some("its placement selects no cluster. Check the placement's policy")
}

/// For a rolling update this is always a denial, which [`judge_rolling`] may drop.
fn emptying(cause: &str, run: Option<&Run>, model: &PlacementModel) -> Option<Finding> {
    let occupied = model.deployed().occupied_clusters();
    if occupied.is_empty() {
        return None;
    }
    let what = if run.is_some() { "run" } else { "rolling update" };
    let effect = format!("the {what} would remove every object from {}", counted_names(&occupied, "cluster"));
    let owner = run.map_or(model.placement().map(|it| &it.metadata), |run| Some(&run.metadata))?;
    let given = owner.removal_confirmation();
    if let (Some(run), Some(reason)) = (run, given)
        && !was_spent_by_another(reason, run, model)
    {
        let message = format!("{effect}, as confirmed: {}", quoted(reason));
        return Some(Finding::new(Rule::RunRemovesObjects, PLACEMENT, message));
    }
    let mut way_out = match run {
        Some(run) if is_from_command(&run.metadata) => "start it with --confirm-removal REASON".into(),
        Some(_) => {
            format!("give the run annotation {CONFIRM_REMOVAL}, or fleetgate start --confirm-removal REASON")
        }
        None => format!("annotate the placement with {CONFIRM_REMOVAL}=REASON"),
    };
    if let Some(reason) = given {
        way_out +=
            &format!(". It takes a new reason, because {} was given for something earlier", quoted(reason));
    }
    let mending = match run.filter(|run| run.is_initialized()) {
        Some(run) => {
            format!(", and then create a new run, since this one keeps snapshot {}", run.snapshot_index())
        }
        None => String::new(),
    };
    let message = format!("{effect}, because {cause}{mending}. If that is meant, {way_out}");
    Some(Finding::new(Rule::RunRemovesEverything, PLACEMENT, message))
}

/// As when a run's manifest is renamed for the next release, and keeps the annotation.
fn was_spent_by_another(reason: &str, run: &Run, model: &PlacementModel) -> bool {
    let mut others = model.every_run().filter(|other| other.name() != run.metadata.name);
    others.any(|other| other.has_succeeded() && other.metadata().removal_confirmation() == Some(reason))
}

/// For a run that is being created or started.
pub(super) fn check(run: &Run, context: Context, out: &mut Findings) {
    let Context { model, content, settings, .. } = context;
    let index = run.snapshot_index();
    if model.placement().is_none() || (!index.is_empty() && check_snapshot(index, model).is_err()) {
        return;
    }
    if !run.is_initialized() && !settings.mode.drives_runs() && model.key.namespace.is_some() {
        check_dropped_overrides(run, context, out);
    }
    if !run.is_initialized() && !restore::check(run, context, out) {
        return;
    }
    let release = ReleaseContent::of_run(run, model, content);
    if release.as_ref().is_err_and(|cause| *cause != Unavailable::Pending) {
        check_without_objects(run, context, out);
    }
    let Some(release) = out.read(PLACEMENT, CONTENT, release) else { return };

    let found = objections(&release, Some(run), model, settings);
    let removes_all =
        found.iter().any(|it| matches!(it.rule, Rule::RunRemovesEverything | Rule::RunRemovesObjects));
    if !removes_all {
        warn_of_changes(&release, parse_index(index), context, out);
    }
    out.extend(found);
    out.extend(
        release.dropped_fields().map(|message| Finding::new(Rule::RunFieldDropped, PLACEMENT, message)),
    );
    check_relabelled(&release, run, context, out);
    if !run.is_initialized() {
        restore::warn_of_todays_overrides(&release, run, model, out);
    }
    for objection in [comeback::of_withdrawn, comeback::of_secrets] {
        let found = objection(&release, run, model, content, settings);
        let found = out.read(PLACEMENT, "what the run brings back", found);
        out.extend(found.flatten());
    }
    if !release.overrides.is_empty() {
        let destinations = Destination::of_run(run, model);
        if !removes_all
            && let Some(deleted) =
                removal::by_overrides(&release, &release.overrides, &destinations, model, context)
        {
            out.add(Rule::RunRemovesObjects, PLACEMENT, format!("the run's overrides delete {deleted}"));
        }
        warn_of_untried_overrides(&release, &destinations, model, out);
    }
}

fn check_relabelled(release: &ReleaseContent, run: &Run, context: Context, out: &mut Findings) {
    if run.is_initialized() || context.settings.mode.running_loops().is_none_or(|loops| loops.staged) {
        return;
    }
    let names = overrides::mislabelled(release.objects, &context.model.key, context.content);
    if !names.is_empty() {
        let message = format!(
            "override {} was deleted a moment ago, and KubeFleet has yet to see that, so the run has to wait. \
             kubectl and fleetgate start do that by themselves",
            listed_names(names.iter().map(ToString::to_string))
        );
        out.push(
            Finding::new(Rule::RunStaleContent, PLACEMENT, message).lifted_soon().excused_if(context.dry_run),
        );
    }
}

fn check_dropped_overrides(run: &Run, Context { model, content, .. }: Context, out: &mut Findings) {
    let Some(stored) = out.read(PLACEMENT, CONTENT, content.overrides(model.key.namespace.as_deref())) else {
        return;
    };
    let named = stored.live.iter().filter(|it| it.is_missed_by_kubefleets_runs() && it.is_for(&model.key));
    for it in named.filter(|it| !it.metadata.is_deleting()) {
        let applies = |to: &Destination| it.applies_to(to.member.labels);
        let clusters: Vec<_> =
            Destination::of_run(run, model).into_iter().filter(applies).map(|to| to.member.name).collect();
        if !clusters.is_empty() {
            let message = format!(
                "KubeFleet's run controller would leave override {} out on {}, as it does every override that \
                 names a ResourcePlacement. Create the override anew without spec.placement",
                quoted(&it.metadata.name),
                counted_names(&clusters, "cluster")
            );
            // The release that a rollback goes back to did not have it either.
            out.push(
                Finding::new(Rule::RunOverrideDropped, PLACEMENT, message).excused_if(run.claims_rollback()),
            );
        }
    }
}

/// In guard mode a run without an index has no content until KubeFleet has made its snapshot.
fn check_without_objects(run: &Run, context: Context, out: &mut Findings) {
    let Context { model, content, settings, .. } = context;
    let mut cause = without_clusters(model);
    if run.snapshot_index().is_empty() {
        if let Some(placement) = model.placement()
            && !model.deployed().is_empty()
            && removal::selects_nothing(placement, content) == Ok(true)
        {
            cause = Some("its placement selects no object. Check the placement's resourceSelectors");
        }
        if let Some(index) = model.latest_snapshot()
            && let Some(last) =
                out.read(PLACEMENT, CONTENT, ReleaseContent::next(model, Some(index), content))
        {
            check_relabelled(&last, run, context, out);
            let doubt = format!("unless its objects have changed since snapshot {index}, ");
            let mut found = objections(&last, Some(run), model, settings);
            found.retain(|finding| finding.rule == Rule::RunRenderFails);
            found.extend(comeback::of_withdrawn(&last, run, model, content, settings).ok().flatten());
            for mut finding in found {
                finding.message = format!("{doubt}the run will be held: {}", finding.message);
                out.push(finding.excused_if(true));
            }
        }
    }
    out.extend(cause.and_then(|cause| emptying(cause, Some(run), model)));
}

fn warn_of_changes(release: &ReleaseContent, index: Option<u64>, context: Context, out: &mut Findings) {
    let held = context.model.deployed().prevailing_snapshot().filter(|held| Some(*held) != index);
    let Some(held) = held.filter(|_| !release.objects.is_partial) else { return };
    let before = context.content.snapshot(&context.model.key, held);
    let Some(before) = out.read(PLACEMENT, "what the run removes", before) else { return };
    if let Some(lost) = removal::lost_objects(before, release.objects) {
        out.add(
            Rule::RunRemovesObjects,
            PLACEMENT,
            format!("the run removes {lost} from the clusters that have snapshot {held}"),
        );
    }
    let mut changes = Changes::default();
    changes.between(&before.unwrapped(), &release.objects.unwrapped());
    for refusal in changes.all.iter().filter_map(|change| change.refusal()).take(MAX_FAILURES) {
        out.add(Rule::RunChangeRefused, PLACEMENT, refusal);
    }
}

fn warn_of_untried_overrides(
    release: &ReleaseContent,
    destinations: &[Destination],
    model: &PlacementModel,
    out: &mut Findings,
) {
    let Some(first_stage) = destinations.first().and_then(|first| first.stage) else { return };
    let deployed = model.deployed();
    for it in &release.overrides {
        let applies = |Destination { member, .. }: &&Destination| {
            member.pinned.is_none_or(|pinned| pinned.has(&it.metadata)) && it.applies_to(member.labels)
        };
        let Some(Destination { member, stage: Some(stage) }) = destinations.iter().find(applies) else {
            continue;
        };
        let is_there =
            deployed.binding(member.name).is_some_and(|binding| binding.spec.overrides.has(&it.metadata));
        if *stage != first_stage && !is_there {
            let message = format!(
                "override {} first takes effect in stage {}, so no earlier stage tries it",
                quoted(&it.own_key().to_string()),
                quoted(stage)
            );
            out.add(Rule::RunOverrideUntried, PLACEMENT, message);
        }
    }
}
