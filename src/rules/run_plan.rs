//! Whether a run that is being created or started can succeed on this fleet, and what it will do.

use std::collections::BTreeSet;

use super::hold;

use super::fields::{self, INDEX, PLACEMENT, STATE, STRATEGY};
use super::{Context, Finding, Findings, Level, Rule, Trait, members, placement};
use crate::api::keys::FOLLOWS;
use crate::api::{Approval, Binding, Kind, Run, RunState, Stage, parse_index};
use crate::model::PlacementModel;
use crate::model::history::succession;
use crate::model::plan::obstacle::{Cause, Obstacle};
use crate::model::plan::progress::{NoStages, RunStages};
use crate::model::plan::{self, Plan, drift, size};
use crate::release::freshness::{self, Delay};
use crate::rollout::gates::Gates;
use crate::rollout::gates::wait::Wait;
use crate::rollout::requests::commands;
use crate::text::{counted, listed_names, quoted};

pub fn check(run: &Run, is_new: bool, context: Context, out: &mut Findings) {
    let found = Findings::of(|out| {
        match RunStages::of(run) {
            Ok(stages) => check_frozen_plan(run, &stages, context, out),
            Err(NoStages::NotInitialized) => check_new_plan(run, context, out),
            Err(mismatch) => report(Cause::Outdated.because(mismatch.to_string()), context, out),
        }
        if context.settings.mode.drives_runs() {
            check_following(run, context, out);
        }
        check_leftover_approvals(run, is_new, context, out);
        warn_of_rollback(run, context.model, out);
    });
    // Restores create runs held or in Stop, often before what they refer to. Starting one is judged again.
    let is_restore = !run.is_active() && (run.spec.state == RunState::Stop || run.hold().is_some());
    for mut finding in found {
        // In a dry run of several objects, the missing one may be among the others.
        finding.excused |= is_restore || (context.dry_run && finding.rule.is(Trait::NotThereYet));
        out.push(finding);
    }
    check_freshness(run, context, out);
}

fn check_following(run: &Run, context: Context, out: &mut Findings) {
    if let Some(obstacle) = context.model.run(run).obstacle_to_following(parse_index(run.snapshot_index())) {
        return report(obstacle, context, out);
    }
    for ahead in succession::runs_ahead(run, context.model).filter(|ahead| !ahead.is_active()) {
        let message = format!("the run will be {}", Wait::RunAhead(ahead));
        out.add(Rule::RunFollowsHalted, fields::annotation(FOLLOWS), message);
    }
}

fn check_new_plan(run: &Run, context: Context, out: &mut Findings) {
    let model = context.model;
    let to_drive =
        model.strategies.get(&run.spec.strategy_name).filter(|_| context.settings.mode.drives_runs());
    if let Some(cause) = to_drive.and_then(|it| it.spec.beyond_our_loop()) {
        report(Cause::Strategy.because(cause), context, out);
    }
    match Plan::predicted(run, model) {
        Ok(plan) => {
            if let Some(message) = size::excess(&plan, |_| Vec::new()) {
                out.add(Rule::RunTooLarge, PLACEMENT, message);
            }
            warn_of_empty_gates(
                plan.updates().map(|(stage, spec)| (spec, stage.clusters.len())),
                context,
                out,
            );
            let clusters: BTreeSet<&str> = plan.all_clusters().collect();
            members::check_run(clusters.into_iter(), context, out);
            warn_of_emptying(plan.emptied_clusters(), out);
        }
        Err(obstacles) => {
            for obstacle in obstacles {
                report(obstacle, context, out);
            }
        }
    }
    if !run.spec.resource_snapshot_index.is_empty() {
        return;
    }
    if let Some(placement) = model.placement() {
        let faults = Findings::of(|out| placement::check_selection(placement, context.catalog, out));
        let denies =
            |rule: Rule| rule.entry().level == Level::Deny && context.settings.level(rule) == Level::Deny;
        for Finding { field, message, .. } in faults.iter().filter(|fault| denies(fault.rule)) {
            let placement = quoted(&model.key.name);
            let message = format!("no snapshot can be made of placement {placement}: {field}: {message}");
            out.add(Rule::RunSelection, PLACEMENT, message);
        }
    }
}

/// KubeFleet fixes a run's content as soon as the run is stored, in whatever state.
fn check_freshness(run: &Run, context: Context, out: &mut Findings) {
    let Context { model, settings, now, .. } = context;
    if !run.snapshot_index().is_empty() || hold::is_restored(run, settings) {
        return;
    }
    let Some(delay) = freshness::delay(model, &run.metadata.name, settings.snapshot_interval, now) else {
        return;
    };
    let finding = |cause: String| {
        let message = format!(
            "{cause}, and the last may lack changes to the objects, so the run has to wait. \
             kubectl and fleetgate start do that by themselves"
        );
        // Flux dry-runs first, and would wait twice.
        Finding::new(Rule::RunStaleContent, INDEX, message).excused_if(context.dry_run)
    };
    out.push(match delay {
        Delay::Until(end) => {
            let left = end.duration_since(now);
            finding(format!("KubeFleet makes no new snapshot for another {} s", left.as_secs() + 1))
                .lifted_after(left)
        }
        Delay::Unmarked => {
            finding("KubeFleet makes no new snapshot until fleetgate's leader has marked the last".into())
                .lifted_soon()
        }
        Delay::BeingMade(other) => {
            finding(format!("KubeFleet is still making the snapshot of run {}", quoted(other))).lifted_soon()
        }
    });
}

fn check_frozen_plan(run: &Run, stages: &RunStages, context: Context, out: &mut Findings) {
    let model = context.model;
    let obstacle = if context.settings.mode.drives_runs() {
        drift::assess(run, stages, model).0
    } else {
        drift::check(run, stages, model).err()
    };
    if let Some(obstacle) = obstacle {
        report(obstacle, context, out);
    }
    // KubeFleet prunes snapshots that runs still need.
    if stages.clusters().any(|cluster| !cluster.has_started())
        && model.placement().is_some()
        && let Err(obstacle) = plan::check_snapshot(run.snapshot_index(), model)
    {
        report(obstacle, context, out);
    }
    let moved = drift::moved_clusters(run, stages, &model.deployed().targets(run));
    if !moved.is_empty() {
        let message = format!(
            "since this run stopped, {} that it had started moved to other content ({}). \
             Resuming would abort it or leave the fleet on two versions. Create a new run",
            counted(moved.len(), "cluster"),
            listed_names(&moved)
        );
        out.add(Rule::RunResumeMoved, STATE, message);
    }
    let ahead = stages.all().filter(|stage| stage.id >= run.status.current_stage());
    let sizes = ahead.filter_map(|stage| Some((stage.spec?, stage.record.clusters.len())));
    warn_of_empty_gates(sizes, context, out);
    let unfinished = stages.all().flat_map(|stage| &stage.record.clusters).filter(|it| !it.is_settled());
    members::check_run(unfinished.map(|it| it.cluster_name.as_str()), context, out);
    let to_empty = stages.delete.record.clusters.iter().filter(|cluster| !cluster.has_started());
    warn_of_emptying(to_empty.map(|cluster| cluster.cluster_name.as_str()).collect(), out);
}

fn report(Obstacle { cause, message }: Obstacle, context: Context, out: &mut Findings) {
    let awaited = |fix: &str| {
        if context.settings.mode.drives_runs() {
            format!("{message}. The run waits until that changes")
        } else {
            format!("{message}. KubeFleet does not wait for that, and the run would never finish. {fix}")
        }
    };
    let message = match cause {
        Cause::PlacementMissing => awaited("Apply the placement first, and let it be scheduled"),
        Cause::StrategyMissing => awaited("Apply the strategy first"),
        Cause::Scheduling | Cause::NotScheduled => {
            awaited("Try again once it is scheduled, or fix its policy")
        }
        Cause::SnapshotIncomplete => awaited("Try again, or leave the index out"),
        Cause::Outdated => format!("the run would abort: {message}. Create a new run"),
        _ => message,
    };
    let (rule, field) = match cause {
        Cause::PlacementMissing => (Rule::RunPlacementMissing, PLACEMENT),
        Cause::StrategyMissing => (Rule::RunStrategyMissing, STRATEGY),
        Cause::Scheduling | Cause::NotScheduled | Cause::Rescheduling | Cause::HubUnavailable => {
            (Rule::RunNotScheduled, PLACEMENT)
        }
        Cause::SnapshotIncomplete => (Rule::RunSnapshotIncomplete, INDEX),
        Cause::Selection => (Rule::RunSelection, PLACEMENT),
        Cause::Content => (Rule::RunRenderFails, PLACEMENT),
        Cause::Outdated => (Rule::RunPlanOutdated, STATE),
        Cause::CannotFollow => (Rule::RunCannotFollow, &*fields::annotation(FOLLOWS)),
        Cause::Ungated => (Rule::RequiredGate, STRATEGY),
        Cause::NotExternal => (Rule::RunPlacementType, PLACEMENT),
        Cause::PolicySnapshot => (Rule::RunPolicySnapshot, PLACEMENT),
        Cause::Strategy => (Rule::RunStrategyInvalid, STRATEGY),
        Cause::StageOverlap => (Rule::RunStageOverlap, STRATEGY),
        Cause::Unstaged => (Rule::RunClusterUnstaged, STRATEGY),
        Cause::SortingLabel => (Rule::RunSortingLabel, STRATEGY),
        Cause::SnapshotMissing => (Rule::RunSnapshotMissing, INDEX),
    };
    let finding = Finding::new(rule, field, message);
    out.push(match cause {
        Cause::Rescheduling | Cause::HubUnavailable => finding.excused_if(true),
        Cause::Scheduling | Cause::SnapshotIncomplete => finding.lifted_soon(),
        _ => finding,
    });
}

fn check_leftover_approvals(run: &Run, is_new: bool, context: Context, out: &mut Findings) {
    let is_unasked = |request: &&Approval| {
        let gate = || Gates::of(run, context.model, context.now).ok()?.gate_of(request);
        is_new
            || request.predates(&run.metadata)
            || (request.opens_gate() && !gate().is_some_and(|gate| gate.record.has_asked()))
    };
    // A run never sees a request under another name than its own.
    let is_seen = |request: &&Approval| request.spec.run == run.metadata.name && request.side().is_some();
    let requests = context.model.approvals.iter().filter(is_seen);
    for request in requests.filter(is_unasked) {
        let then = if context.settings.mode.drives_runs() {
            "It will not count: the run replaces it at that gate".to_owned()
        } else {
            let delete = commands::delete(Kind::Approval, &request.metadata.key());
            format!("KubeFleet would honour it. Remove it: {delete}")
        };
        let name = quoted(&request.metadata.name);
        let message = format!("approval request {name} exists, but this run did not ask for it. {then}");
        out.add(Rule::RunLeftoverApproval, "metadata.name", message);
    }
}

fn warn_of_rollback(run: &Run, model: &PlacementModel, out: &mut Findings) {
    let Some(index) = parse_index(run.snapshot_index()) else { return };
    let selected = model.bindings.iter().filter(|binding| binding.is_selected());
    let own = selected.filter(|binding| !succession::is_bound_by_follower(run, binding));
    let newer: Vec<u64> =
        own.filter_map(Binding::snapshot_index).filter(|&current| current > index).collect();
    if let Some(newest) = newer.iter().max() {
        let message =
            format!("this rolls {} back from snapshot {newest} to {index}", counted(newer.len(), "cluster"));
        out.add(Rule::RunRollback, INDEX, message);
    }
}

fn warn_of_empty_gates<'a>(
    stages: impl Iterator<Item = (&'a Stage, usize)>,
    context: Context,
    out: &mut Findings,
) {
    let effect = if context.settings.mode.drives_runs() {
        "the run will wait there all the same"
    } else {
        "KubeFleet v0.3.1 waits there all the same, while later versions skip its approval and wait"
    };
    for (stage, _) in stages.filter(|(stage, clusters)| *clusters == 0 && stage.has_tasks()) {
        let name = quoted(&stage.name);
        let message = format!("stage {name} matches no cluster, and {effect}. Check its labelSelector");
        out.add(Rule::RunEmptyGate, STRATEGY, message);
    }
}

fn warn_of_emptying(clusters: Vec<&str>, out: &mut Findings) {
    if !clusters.is_empty() {
        let count = counted(clusters.len(), "cluster");
        let names = listed_names(&clusters);
        let message = format!(
            "after its last stage the run removes the placed objects from {count} that the placement no \
             longer selects ({names})"
        );
        out.add(Rule::RunEmptiesClusters, PLACEMENT, message);
    }
}
