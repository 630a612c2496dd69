//! The view of a run. It rests on condition types and reasons, so it is the same under either controller.

use jiff::Timestamp;

use super::cluster::{self, ClusterState, ClusterView};
use super::model::{
    Counts, Phase, Rollout, RunDetails, StageView, TaskState, TaskView, Trouble, Underway, ViewContext,
};
use super::next::Adviser;
use super::words::{NOT_REACHED, VOID_VOTE};
use crate::api::keys::{CHANGES, CREATED_BY, FOLLOWS, HOLD, NOTE, RESTORES, RUN_UID, STARTED_BY, SUPERSEDES};
use crate::api::{
    Approval, BLOCKED, Binding, ClusterStatus, ConditionKind, FLEET_CHANGED, Hold, IN_MAINTENANCE,
    INITIALIZED, Kind, PROGRESSING, Run, RunState, STARTED, STARTING_HOLD, SUCCEEDED, Side, StageId,
    TaskType, Vote, parse_index,
};
use crate::model::plan::progress::{NoStages, RunStage, progress};
use crate::model::policy::tally::Tally;
use crate::model::run::Failures;
use crate::model::{PartialModel, PlacementModel, proposal};
use crate::rollout::gates::wait::{Wait, waiting_for_tasks};
use crate::rollout::gates::{ApprovalGate, Gate, GateState, Gates, freeze, waiver};
use crate::rollout::requests;
use crate::text::{counted, listed, one_line, quoted};

pub fn of_run(run: &Run, partial: &PartialModel, view_context: ViewContext) -> Rollout {
    let mut view = without_advice(run, partial, view_context);
    Adviser { view: &mut view, partial, view_context }.on_run(run);
    view
}

pub(super) fn without_advice(run: &Run, partial: &PartialModel, view_context: ViewContext) -> Rollout {
    let model = partial.seen();
    let now = view_context.now;
    let mut view = Rollout::new(&run.metadata, Some(run), partial, now);
    for kind in [Kind::Run, Kind::Binding, Kind::Approval] {
        view.has_all(partial, kind);
    }
    let annotation = |key| run.metadata.annotation(key).map(str::to_owned);
    let is_beside = |other: &&Run| {
        other.is_in_play() && other.metadata.name != run.metadata.name && !model.history().is_overtaken(other)
    };
    let mut details = RunDetails {
        strategy: run.spec.strategy_name.clone(),
        created_by: annotation(CREATED_BY),
        started_by: annotation(STARTED_BY),
        note: annotation(NOTE),
        changes: annotation(CHANGES),
        outdated: requests::outdated(run, partial, view_context.settings.may_drive_runs())
            .filter(|_| run.is_active_or_policy_held()),
        is_automatic_rollback: run.claims_rollback()
            && model.runs.iter().any(|failed| {
                run.metadata.name == proposal::automatic_rollback_name(failed.metadata(), model)
            }),
        restores: annotation(RESTORES),
        rejection: model.run(run).rejection(),
        hold: annotation(HOLD).filter(|hold| hold != STARTING_HOLD),
        held_by_policy: run.is_held_by_policy(),
        failure: run.failure(),
        follows: annotation(FOLLOWS),
        supersedes: annotation(SUPERSEDES),
        exemptions: run.exemptions(),
        fleet_changes: run.status.conditions.get(FLEET_CHANGED).map(|changed| changed.message.to_string()),
        beside: model
            .history()
            .full_by_creation()
            .filter(is_beside)
            .map(|it| it.metadata.name.clone())
            .collect(),
        ..RunDetails::default()
    };
    let failures = model.run(run).recorded_failures();
    let gates = Gates::of(run, model, now);
    match &gates {
        Ok(gates) => {
            for stage in gates.stages.all() {
                let clusters = tally(gates, stage, &failures, &mut view);
                if stage.id == StageId::Delete {
                    details.emptying = clusters;
                    continue;
                }
                view.clusters += clusters;
                let [before, after] = Side::BOTH.map(|side| tasks(gates, stage, side, model, view_context));
                details.stages.push(StageView {
                    name: stage.record.stage_name.clone(),
                    clusters,
                    before,
                    after,
                });
            }
            details.checks = super::checks::of_gates(gates, model);
            if let Some((gate, request)) = gates.open_request() {
                add_approvers(&mut details, run, (gate, request), partial);
                if let Some(shown) = &mut view.freeze {
                    let has_own_loop = view_context.settings.mode.drives_runs();
                    shown.bars_approval =
                        freeze::of_run(run, Some(request), model, has_own_loop, now).is_some();
                }
            }
        }
        Err(NoStages::NotInitialized) => {}
        Err(NoStages::Mismatch(_) | NoStages::Unreadable(_)) => {
            view.unread.push("the run's stages".into());
            view.clusters_known = false;
        }
    }
    view.phase = phase(run, model);
    view.attention = model.run(run).attention();
    view.snapshot = parse_index(run.snapshot_index());
    view.message = details
        .rejection
        .as_ref()
        .map_or_else(|| message(run, gates.as_ref().ok(), &view), ToString::to_string);
    view.run = Some(details);
    if model.history().current_release().is_some_and(|current| current.name() == run.metadata.name) {
        view.add_auto_release(partial, view_context);
        if gates.is_ok() && partial.has_all(Kind::Binding) {
            view.add_fleet(run, partial, now);
        }
    }
    if run.is_initialized()
        && partial.has_all(Kind::Placement)
        && model.placement().is_none_or(|it| it.metadata.is_deleting())
    {
        view.is_placement_deleted = true;
        view.message = "only this record of the run is left".into();
        return view;
    }
    if view.phase == Phase::Stuck
        && let Some(cause) = model.run(run).unwritable_status()
    {
        view.message = one_line(&cause, 500);
    }
    if let (Phase::Waiting, Some(checks)) = (view.phase, view.blocking_checks())
        && run.is_active()
        && run.status.conditions.get(BLOCKED).is_none()
    {
        view.message = format!("waiting {} stage {} for its checks", checks.side, checks.stage);
    }
    view
}

fn add_approvers(
    details: &mut RunDetails,
    run: &Run,
    (gate, request): (ApprovalGate, &Approval),
    partial: &PartialModel,
) {
    let model = partial.seen();
    details.votes = request.votes_for(&run.metadata.uid).into_iter().map(|vote| vote.user).collect();
    details.still_needed = request.missing_votes().map(Into::into);
    // Whom a required approval takes depends on the clusters' labels.
    let is_known = partial.has_all(Kind::RolloutPolicy)
        && (!model.policy().requires_approval() || partial.has_all(Kind::MemberCluster));
    if let Some(plan) = model.run(run).plan().filter(|_| is_known) {
        details.approvers = model.policy().approvers(&plan, (gate.stage.id, gate.side));
        let tally = Tally::of(run, request, model).filter(|tally| !tally.votes.is_empty());
        if let Some(tally) = tally.as_ref().filter(|tally| !tally.entries.is_empty()) {
            let told = |vote: &Vote| match tally.counts(&vote.user, &vote.groups) {
                true => vote.user.clone(),
                false => format!("{} ({VOID_VOTE})", vote.user),
            };
            details.votes = tally.votes.iter().map(told).collect();
        }
        details.still_needed =
            tally.map(|it| it.missing().unwrap_or("nobody, so approve again to open the gate".into()));
    }
}

pub(super) fn phase(run: &Run, model: &PlacementModel) -> Phase {
    if run.has_succeeded() {
        return Phase::Succeeded;
    }
    if model.run(run).rejection().is_some() {
        return Phase::Rejected;
    }
    if run.is_finished() {
        return Phase::Failed;
    }
    if run.metadata.is_deleting() {
        return Phase::Deleting;
    }
    let says = |kind: ConditionKind| {
        kind.find(&run.status.conditions).is_some_and(|it| it.observed_generation == run.metadata.generation)
    };
    match run.spec.state {
        RunState::Run if run.fault().is_some() => Phase::Unknown,
        RunState::Stop | RunState::Initialize if run.is_superseded() => Phase::Superseded,
        _ if run.is_held_by_policy() => Phase::Waiting,
        _ if run.is_starting() => Phase::Initializing,
        // It was stopped while it was starting.
        RunState::Initialize if run.metadata.annotation(STARTED_BY).is_some() => Phase::Stopped,
        RunState::Initialize => Phase::NotStarted,
        RunState::Stop if !run.is_initialized() || says(ConditionKind::RUN_STOPPED) => Phase::Stopped,
        RunState::Stop => Phase::Stopping,
        RunState::Run if model.run(run).unwritable_status().is_some() => Phase::Stuck,
        RunState::Run if says(ConditionKind::RUN_WAITING) => Phase::Waiting,
        RunState::Run if !run.is_initialized() => Phase::Initializing,
        RunState::Run if says(ConditionKind::RUN_STUCK) => Phase::Stuck,
        RunState::Run => Phase::Running,
    }
}

/// The binding says how a cluster is doing now. The run's record lags, and is final once it has a verdict.
fn state(gates: &Gates, stage: RunStage, record: &ClusterStatus, failures: &Failures) -> ClusterState {
    // A cluster that is being emptied has no binding of this run's.
    let binding = stage.spec.and_then(|_| gates.targets().selected(record));
    let own = binding.and_then(|_| gates.targets().on_target(record));
    let fault = |binding: &Binding| {
        if record.is_settled() { binding.trouble_in_full() } else { cluster::fault(binding, gates.now) }
    };
    let has_caught_up =
        own.is_some_and(|own| own.metadata.annotation(RUN_UID) == Some(&gates.run.metadata.uid));
    if record.is_skipped() {
        return match own.filter(|_| has_caught_up) {
            Some(own) => cluster::own_state(own, own.is_done(), gates.now),
            None => ClusterState::Skipped,
        };
    }
    let has_other_release = own.is_none() && binding.is_some_and(|it| it.snapshot_index().is_some());
    if has_other_release && let Some(cause) = failures.get(&*record.cluster_name) {
        return ClusterState::Failing(format!("{cause} (it has had another release since)"));
    }

    match (own, binding) {
        (Some(own), _) if own.is_done() && (record.has_started() || record.has_failed()) => {
            ClusterState::Done
        }
        (Some(own), _) if let Some(cause) = fault(own) => ClusterState::Failing(cause),
        _ if record.has_failed() => {
            ClusterState::Failing(record.trouble().unwrap_or("it has not reported".into()))
        }
        (None, Some(binding)) if record.has_succeeded() && binding.snapshot_index().is_none() => {
            ClusterState::Failing("it was evicted, and no run has bound it again".into())
        }
        _ if record.has_succeeded() => ClusterState::Done,
        _ if has_other_release && record.has_started() => ClusterState::Replaced,
        (Some(own), _) if record.has_started() || (stage.record.start_time.is_some() && !own.is_done()) => {
            ClusterState::InFlight
        }
        (None, Some(binding))
            if !record.has_started()
                && let Some(cause) = fault(binding) =>
        {
            ClusterState::Failing(format!("{NOT_REACHED}: {cause}"))
        }
        (_, None) if let Some(cause) = record.trouble() => ClusterState::Failing(cause),
        (_, None) if record.has_started() => ClusterState::InFlight,
        _ => ClusterState::Ahead,
    }
}

fn started_at(gates: &Gates, record: &ClusterStatus) -> Option<Timestamp> {
    let recorded = record.conditions.get(STARTED).map(|started| started.last_transition_time());
    recorded.or_else(|| gates.targets().on_target(record)?.started_at())
}

/// The clusters of each of [`RunDetails::stages`], and then those that the run empties.
pub fn clusters_of_run(run: &Run, model: &PlacementModel, now: Timestamp) -> Vec<Vec<ClusterView>> {
    let Ok(gates) = Gates::of(run, model, now) else { return Vec::new() };
    let failures = model.run(run).recorded_failures();
    let view = |stage: RunStage, record: &ClusterStatus| {
        let state = state(&gates, stage, record, &failures);
        let binding = gates.targets().selected(record);
        let view = ClusterView::new(&record.cluster_name, state, binding, model, now);
        let passed_over = record.conditions.get(IN_MAINTENANCE).map(|resting| resting.message.to_string());
        ClusterView {
            started: started_at(&gates, record),
            finished: record.finished_at(),
            maintenance: view.maintenance.or(passed_over),
            ..view
        }
    };
    gates.stages.all().map(|stage| stage.record.clusters.iter().map(|it| view(stage, it)).collect()).collect()
}

/// Counts a stage's clusters, and adds those in flight, failing or passed over to `view`.
fn tally(gates: &Gates, stage: RunStage, failures: &Failures, view: &mut Rollout) -> Counts {
    let mut counts = Counts { total: stage.record.clusters.len(), ..Counts::default() };
    for record in &stage.record.clusters {
        let cluster = record.cluster_name.clone();
        match state(gates, stage, record, failures) {
            ClusterState::Ahead | ClusterState::Replaced => {}
            ClusterState::Done => counts.done += 1,
            ClusterState::Failing(cause) => {
                counts.failing += 1;
                view.failing.push(Trouble { cluster, cause });
            }
            ClusterState::InFlight => {
                counts.in_flight += 1;
                let own = gates.targets().on_target(record);
                view.add_in_flight(Underway {
                    cluster,
                    since: started_at(gates, record),
                    waiting_for: own.and_then(Binding::trouble_in_full),
                });
            }
            ClusterState::Skipped => {
                counts.skipped += 1;
                if let Some(resting) = record.conditions.get(IN_MAINTENANCE)
                    && !view.maintenance.iter().any(|it| it.cluster == cluster)
                {
                    let cause = format!("{} (when this run came to it)", resting.message).trim_start().into();
                    view.maintenance.push(Trouble { cluster, cause });
                }
            }
        }
    }
    counts
}

fn tasks(
    gates: &Gates,
    stage: RunStage,
    side: Side,
    model: &PlacementModel,
    view_context: ViewContext,
) -> Vec<TaskView> {
    let views = stage.tasks(side).map(|(task, record)| {
        let state = match gates.state(stage, Gate::Task(side, task)) {
            // Nobody can approve before the run has made its request.
            GateState::Waiting(Wait::Request(None)) if !record.has_asked() => TaskState::Ahead,
            GateState::Ahead => TaskState::Ahead,
            GateState::Passed | GateState::Waiting(Wait::Acceptance(_)) => TaskState::Passed,
            GateState::Waiting(Wait::Rejected) => TaskState::Failed,
            GateState::Waiting(_) => TaskState::Waiting,
            GateState::Failed(..) => TaskState::Failed,
        };
        let is_to_come =
            state == TaskState::Ahead && gates.run.is_in_play() && view_context.settings.mode.drives_runs();
        let waiver = if is_to_come {
            waiver::at(gates, model, (stage.id, side), task.task_type)
        } else {
            record.waiver()
        };
        match task.task_type {
            TaskType::Approval => {
                let request = record.approval_request_name.clone();
                let stored = model.stored_run(&gates.run.metadata.name);
                let given = stored
                    .iter()
                    .flat_map(|run| model.history().approvals(run))
                    .filter(|it| it.request == request && !it.is_void);
                let (votes, approval): (Vec<_>, Vec<_>) = given.partition(|it| it.is_vote);
                let approved_by = approval.into_iter().find_map(|it| it.user);
                let votes = votes.into_iter().filter_map(|it| it.user).collect();
                TaskView::Approval { state, request, approved_by, votes, waiver }
            }
            TaskType::TimedWait => TaskView::TimedWait {
                state,
                seconds: task.wait().as_secs(),
                until: stage.end_of_wait(task),
                waiver,
            },
        }
    });
    views.collect()
}

fn message(run: &Run, gates: Option<&Gates>, view: &Rollout) -> String {
    let said = |name| Some(run.status.conditions.get(name)?.message.to_string());
    let message = match (view.phase, run.hold()) {
        (Phase::Succeeded, _) if gates.is_some() => Some(success(run)),
        (Phase::Stuck, _) => {
            let awaited = view.failing.iter().map(|it| &it.cluster).chain(&view.in_flight);
            let names = Some(listed(awaited)).filter(|names| !names.is_empty());
            Some(progress(run) + &names.map(|names| format!("; waiting for {names}")).unwrap_or_default())
        }
        (Phase::Succeeded | Phase::Failed, _) => said(SUCCEEDED).or_else(|| said(INITIALIZED)),
        (Phase::Deleting, _) => Some("the run is being deleted".into()),
        (Phase::NotStarted, _) => Some("it moves nothing until it is started".into()),
        (Phase::Initializing, _) if run.is_initialized() => {
            Some("it starts once its content is checked".into())
        }
        (Phase::Initializing, _) => {
            said(INITIALIZED).or(Some("no controller has taken the run up yet".into()))
        }
        (Phase::Stopped, Some(Hold::Content(_))) if !run.has_moved() => {
            Some("its content was refused, and it has moved no cluster".into())
        }
        (Phase::Stopped | Phase::Superseded, _)
            if !run.is_initialized() || run.spec.state == RunState::Initialize =>
        {
            Some("it has moved no cluster".into())
        }
        (Phase::Stopping, _) if let Some(gates) = gates => {
            let started = gates
                .stages
                .current()
                .record
                .clusters
                .iter()
                .filter(|it| it.has_started() && !it.is_settled());
            Some(format!("{}; {} still in flight", progress(run), started.count()))
        }
        (Phase::Waiting, Some(Hold::Policy { policy, effect })) => {
            Some(format!("policy {} {effect}", quoted(policy)))
        }
        (Phase::Waiting, _) => said(BLOCKED).or_else(|| waiting_at(gates?)).or_else(|| said(PROGRESSING)),
        _ => Some(progress(run)),
    };
    message.unwrap_or_default()
}

/// The waits that are part of a run's usual course. The run's `Blocked` condition has the others.
fn waiting_at(gates: &Gates) -> Option<String> {
    let stage = gates.stages.current();
    if let Some(wait) = gates.state(stage, Gate::RunsAhead).wait() {
        return Some(wait.to_string());
    }
    Side::BOTH.into_iter().find_map(|side| {
        let waits =
            stage.tasks(side).filter_map(|(task, _)| gates.state(stage, Gate::Task(side, task)).wait());
        let told = |wait| match wait {
            Wait::Acceptance(_) => None,
            // What is left of it stands beside the stage.
            Wait::Timer { duration, .. } => Some(format!("{duration:#} to pass")),
            other => Some(other.to_string()),
        };
        let waits: Vec<_> = waits.filter_map(told).collect();
        (!waits.is_empty()).then(|| waiting_for_tasks(&stage.record.stage_name, side, &waits))
    })
}

/// What a run that has succeeded did at the time, whatever its clusters have now.
pub(super) fn success(run: &Run) -> String {
    let having = |has: fn(&ClusterStatus) -> bool| run.status.updated_clusters().filter(move |it| has(it));
    let mut message =
        format!("released to {}", counted(having(ClusterStatus::has_succeeded).count(), "cluster"));
    for (what, clusters) in [
        ("failed", having(ClusterStatus::has_failed)),
        ("skipped", having(ClusterStatus::has_left)),
        ("passed over for maintenance", having(ClusterStatus::is_in_maintenance)),
    ] {
        let names = listed(clusters.map(|it| &it.cluster_name));
        if !names.is_empty() {
            message += &format!("; {what}: {names}");
        }
    }
    message
}
