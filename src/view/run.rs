//! The view of a run. It rests on condition types and reasons, so it is the same under either controller.

use jiff::Timestamp;

use super::model::{Counts, Next, Phase, Rollout, RunDetails, StageView, TaskState, TaskView, Trouble};
use crate::api::keys::{FOLLOWS, HOLD, STARTED_BY, SUPERSEDES};
use crate::api::{
    BLOCKED, ConditionKind, FLEET_CHANGED, Hold, INITIALIZED, Kind, PROGRESSING, Run, RunState, SUCCEEDED,
    Side, StageId, TaskType, parse_index,
};
use crate::fleet::{Fleet, PartialFleet};
use crate::rollout::gates::{Gate, GateState, Gates};
use crate::rollout::policy::approvals;
use crate::rollout::run_stages::{NoStages, RunStage, progress};
use crate::rollout::stage_plan::StagePlan;
use crate::rollout::wait::{Wait, waiting_for_tasks};
use crate::rollout::{commands, succession};
use crate::text::{counted, quoted};

pub fn of_run(run: &Run, partial: &PartialFleet, now: Timestamp) -> Rollout {
    let fleet = partial.seen();
    let mut view = Rollout::new(&run.metadata, Some(run), partial, now);
    for kind in [Kind::Run, Kind::Binding, Kind::Approval] {
        view.has_all(partial, kind);
    }
    let annotation = |key| run.metadata.annotation(key).map(str::to_owned);
    let is_beside = |other: &&Run| other.is_in_play() && other.metadata.name != run.metadata.name;
    let mut details = RunDetails {
        strategy: run.spec.strategy_name.clone(),
        started_by: annotation(STARTED_BY),
        hold: annotation(HOLD),
        held_by_policy: run.is_held_by_policy(),
        failure: run.failure(),
        follows: annotation(FOLLOWS),
        supersedes: annotation(SUPERSEDES),
        exemptions: run.exemptions(),
        fleet_changes: run.status.conditions.get(FLEET_CHANGED).map(|changed| changed.message.to_string()),
        beside: fleet
            .runs_by_age()
            .into_iter()
            .filter(is_beside)
            .map(|it| it.metadata.name.clone())
            .collect(),
        ..RunDetails::default()
    };
    let gates = Gates::of(run, fleet, now);
    match &gates {
        Ok(gates) => {
            for stage in gates.stages.all() {
                let clusters = tally(gates, stage, &mut view);
                if stage.id == StageId::Delete {
                    details.emptying = clusters;
                    continue;
                }
                view.clusters += clusters;
                let [before, after] = Side::BOTH.map(|side| tasks(gates, stage, side, fleet));
                details.stages.push(StageView {
                    name: stage.record.stage_name.clone(),
                    clusters,
                    before,
                    after,
                });
            }
            // Whom a required approval takes depends on the clusters' labels.
            if let Some((gate, _)) = gates.open_request()
                && let Some(plan) = StagePlan::of(run, fleet)
                && (!fleet.requires_approval() || view.has_all(partial, Kind::MemberCluster))
            {
                details.approvers = approvals::approvers(&plan, fleet, (gate.stage.id, gate.side));
            }
        }
        Err(NoStages::NotInitialized) => {}
        Err(NoStages::Compacted | NoStages::Mismatch(_) | NoStages::Unreadable(_)) => {
            view.unread.push("the run's stages".into());
            view.clusters_known = false;
        }
    }
    view.phase = phase(run);
    view.snapshot = parse_index(run.snapshot_index());
    view.message = message(run, gates.as_ref().ok(), &view);
    view.next = next(run, gates.as_ref().ok(), fleet, &view, now);
    view.run = Some(details);
    view
}

fn phase(run: &Run) -> Phase {
    let says = |kind: ConditionKind| {
        kind.find(&run.status.conditions).is_some_and(|it| it.observed_generation == run.metadata.generation)
    };
    match run.spec.state {
        _ if run.has_succeeded() => Phase::Succeeded,
        _ if run.is_finished() => Phase::Failed,
        _ if run.metadata.is_deleting() => Phase::Deleting,
        RunState::Run if run.fault().is_some() => Phase::Unknown,
        RunState::Stop | RunState::Initialize if run.is_superseded() => Phase::Superseded,
        _ if run.is_held_by_policy() => Phase::Waiting,
        RunState::Initialize => Phase::NotStarted,
        RunState::Stop if !run.is_initialized() || says(ConditionKind::RUN_STOPPED) => Phase::Stopped,
        RunState::Stop => Phase::Stopping,
        RunState::Run if says(ConditionKind::RUN_WAITING) => Phase::Waiting,
        RunState::Run if !run.is_initialized() => Phase::Initializing,
        RunState::Run if says(ConditionKind::RUN_STUCK) => Phase::Stuck,
        RunState::Run => Phase::Running,
    }
}

/// Counts a stage's clusters, and adds those in flight or failing to `view`.
fn tally(gates: &Gates, stage: RunStage, view: &mut Rollout) -> Counts {
    let mut counts = Counts { total: stage.record.clusters.len(), ..Counts::default() };
    for record in &stage.record.clusters {
        // A cluster that is being emptied has no binding of this run's.
        let binding = stage.spec.and_then(|_| gates.targets().selected(record));
        let is_own = binding.is_some()
            && record.has_started()
            && !record.is_skipped()
            && gates.targets().on_target(record).is_some();
        let cause = match binding {
            Some(binding) if is_own && binding.trouble().is_some() => binding.trouble(),
            Some(binding) if record.has_succeeded() && binding.snapshot_index().is_none() => {
                Some("it was evicted, and no run has bound it again".into())
            }
            Some(_) if !gates.run.is_finished() && !record.has_failed() => None,
            _ => record.trouble(),
        };
        if let Some(cause) = cause {
            counts.failing += 1;
            view.failing.push(Trouble { cluster: record.cluster_name.clone(), cause });
        } else if record.is_skipped() {
            counts.skipped += 1;
        } else if record.has_succeeded() {
            counts.done += 1;
        } else if record.has_started() && (is_own || binding.is_none()) {
            counts.in_flight += 1;
            view.in_flight.push(record.cluster_name.clone());
        }
    }
    counts
}

fn tasks(gates: &Gates, stage: RunStage, side: Side, fleet: &Fleet) -> Vec<TaskView> {
    let views = stage.tasks(side).map(|(task, record)| {
        let state = match gates.state(stage, Gate::Task(side, task)) {
            // Nobody can approve before the run has made its request.
            GateState::Waiting(Wait::Request(None)) if !record.has_asked() => TaskState::Ahead,
            GateState::Ahead => TaskState::Ahead,
            GateState::Passed | GateState::Waiting(Wait::Acceptance(_)) => TaskState::Passed,
            GateState::Waiting(_) => TaskState::Waiting,
            GateState::Failed(..) => TaskState::Failed,
        };
        match task.task_type {
            TaskType::Approval => {
                let request = record.approval_request_name.clone();
                let approver = fleet.approvals.get(&request).and_then(|request| request.approver());
                let approved_by = if state == TaskState::Passed { approver.map(Into::into) } else { None };
                TaskView::Approval { state, request, approved_by }
            }
            TaskType::TimedWait => {
                TaskView::TimedWait { state, seconds: task.wait().as_secs(), until: stage.end_of_wait(task) }
            }
        }
    });
    views.collect()
}

fn message(run: &Run, gates: Option<&Gates>, view: &Rollout) -> String {
    let said = |name| Some(run.status.conditions.get(name)?.message.to_string());
    let message = match (view.phase, run.hold()) {
        (Phase::Succeeded, _) if gates.is_some() => {
            Some(format!("released to {}", counted(view.clusters.done, "cluster")))
        }
        (Phase::Succeeded | Phase::Failed, _) => said(SUCCEEDED).or_else(|| said(INITIALIZED)),
        (Phase::Deleting, _) => Some("the run is being deleted".into()),
        (Phase::NotStarted, _) => Some("it moves nothing until it is started".into()),
        (Phase::Initializing, _) => {
            said(INITIALIZED).or(Some("no controller has taken the run up yet".into()))
        }
        (Phase::Stopped | Phase::Superseded, _) if !run.is_initialized() => {
            Some("it has moved no cluster".into())
        }
        (Phase::Stopping, _) if gates.is_some() => Some(format!(
            "{}; {} still in flight",
            progress(run),
            view.clusters.in_flight + view.clusters.failing
        )),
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
        let waits = Vec::from_iter(waits.filter(|wait| !matches!(wait, Wait::Acceptance(_))));
        (!waits.is_empty()).then(|| waiting_for_tasks(&stage.record.stage_name, side, &waits))
    })
}

fn next(run: &Run, gates: Option<&Gates>, fleet: &Fleet, view: &Rollout, now: Timestamp) -> Vec<Next> {
    let (name, placement) = (&run.metadata.name, &run.spec.placement_name);
    let step =
        |aim, verb, name: &str| Next { aim, command: commands::fleetgate(verb, &fleet.key.sibling(name)) };
    let has_moved = gates.is_some_and(|gates| gates.stages.clusters().any(|cluster| cluster.has_started()));
    let current = fleet.current_run().filter(|current| current.metadata.name != *name);
    let halted =
        succession::run_ahead_at(run, fleet, run.status.current_stage()).filter(|it| !it.is_active());
    let mut next = match (view.phase, current, halted) {
        (Phase::Succeeded | Phase::Deleting, ..) => return Vec::new(),
        (Phase::NotStarted, ..) => return vec![step("to start it", "start", name)],
        (Phase::Failed | Phase::Superseded, Some(current), _) => {
            return vec![step("for the current run", "status", &current.metadata.name)];
        }
        (Phase::Stopping | Phase::Stopped, Some(current), _)
            if current.is_active() && !succession::may_run_beside(run, current, true) =>
        {
            return vec![step("for the current run", "status", &current.metadata.name)];
        }
        (Phase::Failed | Phase::Superseded, None, _) => vec![step("for a new run", "start", placement)],
        (Phase::Stopping | Phase::Stopped, ..) if run.is_initialized() => {
            vec![step("to resume", "start", name)]
        }
        (Phase::Stopping | Phase::Stopped, ..) => {
            vec![step("to release it from the first stage", "start", name)]
        }
        (_, _, Some(ahead)) => return vec![step("for the run ahead", "status", &ahead.metadata.name)],
        _ => {
            let approve = succession::runs_ahead(run, fleet).chain([run]).find_map(|run| {
                let (_, request) = Gates::of(run, fleet, now).ok()?.open_request()?;
                Some(Next { aim: "to go on", command: commands::approve(run, &request.spec.stage) })
            });
            let mut next = if view.freeze.is_none() && view.policy_fault.is_none() {
                Vec::from_iter(approve)
            } else {
                Vec::new()
            };
            next.push(step("to stop", "stop", name));
            if view.phase != Phase::Stuck && view.failing.is_empty() {
                return next;
            }
            next
        }
    };
    if has_moved {
        next.push(step("to go back", "rollback", placement));
    }
    next
}
