//! The view of a run. It rests on condition types and reasons, so it is the same under either controller.

use std::collections::HashMap;

use jiff::Timestamp;

use super::Commands;
use super::view::{Counts, GateState, GateView, Next, Phase, Rollout, RunDetails, StageView, Trouble};
use crate::api::binding::Binding;
use crate::api::keys::{FOLLOWS, STARTED_BY, SUPERSEDES};
use crate::api::kind::Kind;
use crate::api::run::{
    INITIALIZED, POLICY_HOLD, PROGRESSING, REQUEST_APPROVED, REQUEST_CREATED, Run, RunState, SUCCEEDED,
    StageStatus, WAIT_ELAPSED,
};
use crate::api::snapshot::parse_index;
use crate::api::strategy::{Side, Stage, TaskType};
use crate::fleet::Fleet;
use crate::rollout::drift::is_on_target;
use crate::rollout::gates::{Gate, is_approved_for, open_request, progress};
use crate::rollout::policy::approvals;
use crate::rollout::stage_plan::StagePlan;
use crate::rollout::staged::{BLOCKED, FLEET_CHANGED};
use crate::rollout::succession;
use crate::text::{counted, shell_word};

pub fn view(run: &Run, fleet: &Fleet, now: Timestamp, commands: Commands) -> Rollout {
    let mut view =
        Rollout::new(Kind::Run, &run.metadata, &run.spec.placement_name, phase(run), String::new());
    let (bindings, status) = (fleet.selected_bindings(), &run.status);
    let frozen = status.frozen_strategy.iter().flat_map(|strategy| &strategy.stages);
    let mut stages = Vec::new();
    for (stage, spec) in status.stages.iter().zip(frozen) {
        let clusters = tally(run, stage, &bindings, &mut view);
        view.clusters += clusters;
        let [before, after] = Side::BOTH.map(|side| gates(run, fleet, stage, spec, side));
        stages.push(StageView { name: stage.stage_name.clone(), clusters, before, after });
    }
    let emptying = status.delete_stage.as_ref().map(|stage| tally(run, stage, &HashMap::new(), &mut view));
    view.snapshot = parse_index(run.snapshot_index());
    view.note_policies(fleet, Some(run), now);
    view.message = message(run, fleet, &view, &stages);
    view.next = next(run, fleet, &view, commands);
    let annotation = |key| run.metadata.annotation(key).map(str::to_owned);
    let others = fleet.runs_by_age().into_iter().filter(|other| {
        other.is_open() && !other.is_superseded() && other.metadata.name != run.metadata.name
    });
    view.run = Some(RunDetails {
        strategy: run.spec.strategy_name.clone(),
        started_by: annotation(STARTED_BY),
        hold: run.hold().map(str::to_owned),
        follows: annotation(FOLLOWS),
        supersedes: annotation(SUPERSEDES),
        exemptions: run.exemptions(),
        approvers: approvers(run, fleet).unwrap_or_default(),
        fleet_changes: status.conditions.get(FLEET_CHANGED).map(|changed| changed.message.to_string()),
        stages,
        emptying: emptying.unwrap_or_default(),
        beside: others.map(|other| other.metadata.name.clone()).collect(),
    });
    view
}

fn approvers(run: &Run, fleet: &Fleet) -> Option<Vec<String>> {
    let gate = Gate::of(run, open_request(run, fleet)?)?;
    Some(approvals::approvers(&StagePlan::of(run, fleet)?, fleet, gate.place()))
}

fn phase(run: &Run) -> Phase {
    let reason =
        run.status.conditions.fresh(PROGRESSING, run.metadata.generation).map(|condition| &*condition.reason);
    match (run.spec.state, reason) {
        _ if run.has_succeeded() => Phase::Succeeded,
        _ if run.is_finished() => Phase::Failed,
        _ if run.metadata.is_deleting() => Phase::Deleting,
        (RunState::Stop | RunState::Initialize, _) if run.is_superseded() => Phase::Superseded,
        _ if run.is_held_by_policy() => Phase::Waiting,
        (RunState::Initialize, _) => Phase::NotStarted,
        (RunState::Stop, _) if !run.is_initialized() => Phase::Stopped,
        (RunState::Stop, Some("UpdateRunStopped")) => Phase::Stopped,
        (RunState::Stop, _) => Phase::Stopping,
        (RunState::Run, Some("UpdateRunWaiting")) => Phase::Waiting,
        (RunState::Run, _) if !run.is_initialized() => Phase::Initializing,
        (RunState::Run, Some("UpdateRunStuck")) => Phase::Stuck,
        (RunState::Run, _) => Phase::Running,
    }
}

/// Counts a stage's clusters, and adds those in flight or failing to `view`.
fn tally(run: &Run, stage: &StageStatus, bindings: &HashMap<&str, &Binding>, view: &mut Rollout) -> Counts {
    let (mut counts, snapshot) =
        (Counts { total: stage.clusters.len(), ..Counts::default() }, run.snapshot_name());
    for record in &stage.clusters {
        let binding = bindings.get(record.cluster_name.as_str());
        let own = binding.filter(|binding| {
            record.has_started() && !record.is_skipped() && is_on_target(run, &snapshot, record, binding)
        });
        let recorded =
            || record.trouble().filter(|_| binding.is_none() || run.is_finished() || record.has_failed());
        let is_emptied =
            record.has_succeeded() && binding.is_some_and(|binding| binding.snapshot_index().is_none());
        let emptied = || is_emptied.then(|| "it was evicted, and no run has bound it again".to_owned());
        if let Some(cause) = own.and_then(|binding| binding.trouble()).or_else(emptied).or_else(recorded) {
            counts.failing += 1;
            view.failing.push(Trouble { cluster: record.cluster_name.clone(), cause });
        } else if record.is_skipped() {
            counts.skipped += 1;
        } else if record.has_succeeded() {
            counts.done += 1;
        } else if record.has_started() && (own.is_some() || binding.is_none()) {
            counts.in_flight += 1;
            view.in_flight.push(record.cluster_name.clone());
        }
    }
    counts
}

fn gates(run: &Run, fleet: &Fleet, stage: &StageStatus, spec: &Stage, side: Side) -> Vec<GateView> {
    let clusters_done = stage.last_finish().filter(|_| stage.is_settled());
    let gates = stage.tasks(side).iter().zip(spec.tasks(side)).map(|(record, task)| {
        let state = |has_passed, is_reached| match (has_passed, is_reached && run.is_open()) {
            (true, _) => GateState::Passed,
            (false, true) => GateState::Waiting,
            (false, false) => GateState::Ahead,
        };
        let holds = |name| record.conditions.is_true(name);
        match task.task_type {
            TaskType::Approval => {
                let (request, has_passed) = (
                    &record.approval_request_name,
                    holds(REQUEST_APPROVED)
                        || (holds(REQUEST_CREATED) && is_approved_for(run, fleet, record)),
                );
                let approver = fleet
                    .approvals
                    .get(request)
                    .and_then(|request| request.approver())
                    .filter(|_| has_passed);
                GateView::Approval {
                    state: state(has_passed, holds(REQUEST_CREATED)),
                    request: request.clone(),
                    approved_by: approver.map(Into::into),
                }
            }
            TaskType::TimedWait => GateView::TimedWait {
                state: state(holds(WAIT_ELAPSED), clusters_done.is_some()),
                seconds: task.wait().as_secs(),
                until: clusters_done.map(|since| since.checked_add(task.wait()).unwrap_or(Timestamp::MAX)),
            },
        }
    });
    gates.collect()
}

fn message(run: &Run, fleet: &Fleet, view: &Rollout, stages: &[StageView]) -> String {
    let conditions = &run.status.conditions;
    let said = |names: &[&str]| names.iter().find_map(|name| Some(conditions.get(name)?.message.to_string()));
    let at = run.status.current_stage();
    match view.phase {
        Phase::Succeeded => format!("released to {}", counted(view.clusters.done, "cluster")),
        Phase::Failed => said(&[SUCCEEDED, INITIALIZED]).unwrap_or_default(),
        Phase::Deleting => "the run is being deleted".into(),
        Phase::NotStarted => "it moves nothing until it is started".into(),
        Phase::Initializing => {
            said(&[INITIALIZED]).unwrap_or_else(|| "no controller has taken the run up yet".into())
        }
        Phase::Stopped | Phase::Superseded if !run.is_initialized() => "it has moved no cluster".into(),
        Phase::Stopping => {
            format!("{}; {} still in flight", progress(run), view.clusters.in_flight + view.clusters.failing)
        }
        Phase::Stopped | Phase::Superseded | Phase::Running | Phase::Stuck => progress(run),
        Phase::Waiting if run.is_held_by_policy() => {
            run.hold().unwrap_or_default().trim_start_matches(POLICY_HOLD).into()
        }
        Phase::Waiting => said(&[BLOCKED])
            .or_else(|| succession::holding_stage(run, fleet, at).map(succession::wait_behind))
            .or_else(|| stages.get(at).and_then(waits_at))
            .or_else(|| said(&[PROGRESSING]))
            .unwrap_or_default(),
    }
}

fn waits_at(stage: &StageView) -> Option<String> {
    [(Side::Before, &stage.before), (Side::After, &stage.after)].into_iter().find_map(|(side, gates)| {
        let waits = gates.iter().filter_map(|gate| match gate {
            GateView::Approval { state: GateState::Waiting, .. } => Some("an approval".to_owned()),
            GateView::TimedWait { state: GateState::Waiting, until: Some(until), .. } => {
                Some(format!("time to pass, until {until:.0}"))
            }
            _ => None,
        });
        let waits = waits.collect::<Vec<_>>().join(" and ");
        (!waits.is_empty()).then(|| format!("waiting {} stage {} for {waits}", side.word(), stage.name))
    })
}

fn next(run: &Run, fleet: &Fleet, view: &Rollout, commands: Commands) -> Vec<Next> {
    let (name, placement) = (&run.metadata.name, &run.spec.placement_name);
    let step =
        |aim, verb, name: &str| Next { aim, command: commands.on(verb, &run.metadata.key().sibling(name)) };
    let with = |next: Next, flags: String| Next { command: next.command + &flags, ..next };
    let has_moved = run.status.clusters().any(|cluster| cluster.has_started());
    let go_back = has_moved.then(|| step("to go back", "rollback", placement));
    let current = fleet.current_run().filter(|current| current.metadata.name != *name);
    let halted =
        succession::holding_stage(run, fleet, run.status.current_stage()).filter(|ahead| !ahead.is_active());
    match (view.phase, current, halted) {
        (Phase::Succeeded | Phase::Deleting, ..) => Vec::new(),
        (Phase::Failed | Phase::Superseded, Some(current), _) => {
            vec![step("for the current run", "status", &current.metadata.name)]
        }
        (Phase::Failed | Phase::Superseded, None, _) => {
            [step("for a new run", "start", placement)].into_iter().chain(go_back).collect()
        }
        (Phase::NotStarted, ..) => vec![step("to start it", "start", name)],
        (Phase::Stopping | Phase::Stopped, Some(current), _)
            if current.is_active() && !succession::may_run_beside(run, current, true) =>
        {
            vec![step("for the current run", "status", &current.metadata.name)]
        }
        (Phase::Stopping | Phase::Stopped, ..) => {
            let aim = if run.is_initialized() { "to resume" } else { "to release it from the first stage" };
            [step(aim, "start", name)].into_iter().chain(go_back).collect()
        }
        (_, _, Some(ahead)) => vec![step("for the run ahead", "status", &ahead.metadata.name)],
        _ => {
            let gated =
                succession::runs_ahead(run, fleet).chain([run]).find_map(|run| open_request(run, fleet));
            let approve = gated.filter(|_| view.freeze.is_none()).map(|request| {
                with(
                    step("to go on", "approve", &request.spec.run),
                    format!(" --stage {}", shell_word(&request.spec.stage)),
                )
            });
            let is_troubled = view.phase == Phase::Stuck || !view.failing.is_empty();
            approve
                .into_iter()
                .chain([step("to stop", "stop", name)])
                .chain(go_back.filter(|_| is_troubled))
                .collect()
        }
    }
}
