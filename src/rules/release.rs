//! What a release does to its clusters: whether each can be rendered, and what is taken away.

use std::collections::HashSet;

use super::fields::PLACEMENT;
use super::finding::{Finding, Findings};
use super::git::is_from_command;
use super::{Context, Rule, Settings, removal, restore};
use crate::api::keys::CONFIRM_REMOVAL;
use crate::api::{Run, parse_index};
use crate::content::changes::is_bookkeeping;
use crate::content::{Envelopes, Gap};
use crate::fleet::Fleet;
use crate::rollout::plan::check_snapshot;
use crate::rollout::shipment::{Destination, Shipment, Trial};
use crate::text::{counted_names, quoted};

/// Further failures are seldom another mistake.
const MAX_FAILURES: usize = 5;
const CONTENT: &str = "what the run releases";

/// Why a run, or with none a rolling update, must not release this.
fn objections(shipment: &Shipment, run: Option<&Run>, fleet: &Fleet, settings: &Settings) -> Vec<Finding> {
    let mut trial = Trial::default();
    if !shipment.is_plain() {
        let destinations =
            run.map_or_else(|| Destination::of_placement(fleet), |run| Destination::of_run(run, fleet));
        trial = shipment.trial(&destinations, settings.envelopes);
    }
    let records = run.iter().flat_map(|run| &run.status.stages).flat_map(|stage| &stage.clusters);
    let done: HashSet<&str> = records.filter(|it| it.is_settled()).map(|it| &*it.cluster_name).collect();
    for (_, clusters) in &mut trial.failures {
        clusters.retain(|cluster| !done.contains(cluster));
    }

    let mut found = failures(&trial, Rule::RunRenderFails, PLACEMENT);
    let objects = shipment.objects;
    let cause = if objects.all.iter().all(|object| is_bookkeeping(object)) {
        Some("it releases no object. Check the placement's resourceSelectors")
    } else if trial.ships_nothing {
        Some("its overrides delete every object. Check their Delete rules")
    } else {
        None
    };
    let cause = cause.filter(|_| !objects.is_partial).or(run.and_then(|_| without_clusters(fleet)));
    found.extend(cause.and_then(|cause| emptying(cause, run, fleet)));
    found
}

/// The objections that count as denials under these settings, as one message. The loops and `start`
/// ask this.
pub fn refusal(shipment: &Shipment, run: Option<&Run>, fleet: &Fleet, settings: &Settings) -> Option<String> {
    let denials = settings.verdict(objections(shipment, run, fleet, settings)).denials;
    (!denials.is_empty()).then(|| denials.iter().map(Finding::cause).collect::<Vec<_>>().join("; "))
}

/// A failure that is not proven is told as something unchecked.
pub(super) fn failures(trial: &Trial, rule: Rule, field: &str) -> Vec<Finding> {
    let mut failing: Vec<_> = trial.failures.iter().filter(|(_, clusters)| !clusters.is_empty()).collect();
    failing.sort_by_key(|(failure, _)| !failure.is_proven());
    let mut found = Vec::new();
    for (failure, clusters) in failing.into_iter().take(MAX_FAILURES) {
        let clusters = counted_names(clusters, "cluster");
        found.push(match trial.only_under.map(Envelopes::kubefleet) {
            _ if !failure.is_proven() => Finding::new(
                Rule::ContentUnchecked,
                field,
                format!("what {clusters} would get was not checked: {failure}"),
            ),
            None => Finding::new(rule, field, format!("on {clusters}, {failure}")),
            Some(version) => {
                let message = format!(
                    "on {clusters}, {failure}. That holds for {version}, and {}",
                    Envelopes::CANNOT_TELL
                );
                Finding::new(rule, field, message).excused_if(true)
            }
        });
    }
    found
}

fn without_clusters(fleet: &Fleet) -> Option<&'static str> {
    let asks_for_none = fleet.placement()?.spec.policy.as_ref()?.number_of_clusters == Some(0);
    let has_none = fleet.bindings.iter().all(|binding| binding.is_unscheduled());
    (has_none && !asks_for_none).then_some("its placement selects no cluster. Check the placement's policy")
}

fn emptying(cause: &str, run: Option<&Run>, fleet: &Fleet) -> Option<Finding> {
    let (owner, what, way_out) = match run {
        Some(run) if is_from_command(&run.metadata) => {
            (&run.metadata, "run", "start it with --confirm-removal REASON".into())
        }
        Some(run) => (
            &run.metadata,
            "run",
            format!("give the run annotation {CONFIRM_REMOVAL}, or fleetgate start --confirm-removal REASON"),
        ),
        None => (
            &fleet.placement()?.metadata,
            "rolling update",
            format!("annotate the placement with {CONFIRM_REMOVAL}=REASON"),
        ),
    };
    let occupied = removal::occupied(fleet);
    occupied.first()?;
    let effect = format!("the {what} would remove every object from {}", counted_names(&occupied, "cluster"));
    Some(match owner.removal_confirmation() {
        Some(reason) => Finding::new(
            Rule::RunRemovesObjects,
            PLACEMENT,
            format!("{effect}, as confirmed: {}", quoted(reason)),
        ),
        None => Finding::new(
            Rule::RunRemovesEverything,
            PLACEMENT,
            format!("{effect}, because {cause}. If that is meant, {way_out}"),
        ),
    })
}

/// For a run that is being created or started.
pub(super) fn check(run: &Run, context: Context, out: &mut Findings) {
    let Context { fleet, shelf, settings, .. } = context;
    let index = run.snapshot_index();
    if fleet.placement().is_none() || (!index.is_empty() && check_snapshot(index, fleet).is_err()) {
        return;
    }
    if !run.is_initialized() && !settings.mode.drives_runs() && fleet.key.namespace.is_some() {
        check_dropped_overrides(run, context, out);
    }
    if !run.is_initialized() && !restore::check(run, context, out) {
        return;
    }
    let shipment = Shipment::of_run(run, fleet, shelf);
    if shipment.as_ref().is_err_and(|gap| *gap != Gap::Pending) {
        check_without_objects(run, context, out);
    }
    let Some(shipment) = out.read(PLACEMENT, CONTENT, shipment) else { return };

    let found = objections(&shipment, Some(run), fleet, settings);
    let removes_all =
        found.iter().any(|it| matches!(it.rule, Rule::RunRemovesEverything | Rule::RunRemovesObjects));
    if !removes_all {
        warn_of_lost_objects(&shipment, parse_index(index), context, out);
    }
    out.extend(found);
    if !run.is_initialized() {
        restore::warn_of_todays_overrides(&shipment, run, fleet, out);
    }
    if !run.has_moved() {
        restore::warn_of_rolled_back((&shipment, parse_index(index)), "", context, out);
    }
    if !shipment.overrides.is_empty() {
        let destinations = Destination::of_run(run, fleet);
        if !removes_all
            && let Some(deleted) =
                removal::by_overrides(&shipment, &shipment.overrides, &destinations, fleet, context)
        {
            out.add(Rule::RunRemovesObjects, PLACEMENT, format!("the run's overrides delete {deleted}"));
        }
        warn_of_untried_overrides(&shipment, &destinations, fleet, out);
    }
}

fn check_dropped_overrides(run: &Run, Context { fleet, shelf, .. }: Context, out: &mut Findings) {
    let Some(stored) = out.read(PLACEMENT, CONTENT, shelf.overrides(fleet.key.namespace.as_deref())) else {
        return;
    };
    let named = stored.live.iter().filter(|it| it.is_missed_by_kubefleets_runs() && it.is_for(&fleet.key));
    for it in named.filter(|it| !it.metadata.is_deleting()) {
        let applies = |to: &Destination| it.rules().iter().any(|rule| rule.matches(to.member.labels));
        let clusters: Vec<_> =
            Destination::of_run(run, fleet).into_iter().filter(applies).map(|to| to.member.name).collect();
        if !clusters.is_empty() {
            let message = format!(
                "KubeFleet's run controller would leave override {} out on {}, as it does every override that \
                 names a ResourcePlacement. Create the override anew without spec.placement",
                quoted(&it.metadata.name),
                counted_names(&clusters, "cluster")
            );
            // The release that a rollback goes back to did not have it either.
            out.push(
                Finding::new(Rule::RunOverrideDropped, PLACEMENT, message)
                    .excused_if(run.is_meant_as_rollback()),
            );
        }
    }
}

/// In guard mode a run without an index has no content until KubeFleet has made its snapshot.
fn check_without_objects(run: &Run, context: Context, out: &mut Findings) {
    let Context { fleet, shelf, settings, .. } = context;
    let mut cause = without_clusters(fleet);
    if run.snapshot_index().is_empty() {
        if let Some(placement) = fleet.placement()
            && fleet.occupying_bindings().next().is_some()
            && removal::selects_nothing(placement, shelf) == Ok(true)
        {
            cause = Some("its placement selects no object. Check the placement's resourceSelectors");
        }
        if let Some(index) = fleet.latest_snapshot()
            && let Some(last) = out.read(PLACEMENT, CONTENT, Shipment::next(fleet, Some(index), shelf))
        {
            let doubt = format!("unless its objects have changed since snapshot {index}, ");
            restore::warn_of_rolled_back((&last, Some(index)), &doubt, context, out);
            for mut finding in objections(&last, Some(run), fleet, settings) {
                finding.message = format!("{doubt}the run will be held: {}", finding.message);
                out.extend((finding.rule == Rule::RunRenderFails).then(|| finding.excused_if(true)));
            }
        }
    }
    out.extend(cause.and_then(|cause| emptying(cause, Some(run), fleet)));
}

fn warn_of_lost_objects(shipment: &Shipment, index: Option<u64>, context: Context, out: &mut Findings) {
    let held = removal::prevailing_snapshot(context.fleet).filter(|held| Some(*held) != index);
    if let Some(held) = held.filter(|_| !shipment.objects.is_partial)
        && let Some(before) =
            out.read(PLACEMENT, "what the run removes", context.shelf.snapshot(&context.fleet.key, held))
        && let Some(lost) = removal::lost_objects(before, shipment.objects)
    {
        out.add(
            Rule::RunRemovesObjects,
            PLACEMENT,
            format!("the run removes {lost} from the clusters that have snapshot {held}"),
        );
    }
}

fn warn_of_untried_overrides(
    shipment: &Shipment,
    destinations: &[Destination],
    fleet: &Fleet,
    out: &mut Findings,
) {
    let Some(first_stage) = destinations.first().and_then(|first| first.stage) else { return };
    let bindings = fleet.selected_bindings();
    for it in &shipment.overrides {
        let applies = |Destination { member, .. }: &&Destination| {
            member.pinned.is_none_or(|pinned| pinned.has(&it.metadata))
                && it.rules().iter().any(|rule| rule.matches(member.labels))
        };
        let Some(Destination { member, stage: Some(stage) }) = destinations.iter().find(applies) else {
            continue;
        };
        let is_there =
            bindings.get(member.name).is_some_and(|binding| binding.spec.overrides.has(&it.metadata));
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
