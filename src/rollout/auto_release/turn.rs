//! Whether a change may start now, going by the newest run. docs/releases.md has this as a table.

use jiff::{SignedDuration, Timestamp};

use crate::api::keys::HOLD;
use crate::api::{
    ConditionKind, DEFAULT_APPROVAL_WINDOW, FailureCause, Hold, INITIALIZED, REQUEST_CREATED, Run, SUCCEEDED,
    Side, StoredRun, TaskStatus, TaskType, Verdict,
};
use crate::model::PlacementModel;
use crate::model::history::Baseline;
use crate::model::plan::Plan;
use crate::model::policy::freeze::Exempt;
use crate::model::proposal::ProposedRun;
use crate::model::run::Attention;
use crate::rollout::checks::gate::OpenGate;
use crate::rollout::gates::{Gates, freeze};
use crate::rollout::requests::{auto_rollback, commands};
use crate::text::quoted;

const AFTER_LAST_VOTE: SignedDuration = SignedDuration::from_hours(1);
/// A run that aborts sooner than this is likely to abort again.
const SHORT_LIFE: SignedDuration = SignedDuration::from_mins(1);

pub enum Turn<'a> {
    /// Nothing starts until a person starts a run. With what to tell them.
    Paused(String),
    /// A change waits for a run, at most `until` then.
    Wait { message: String, until: Option<Timestamp> },
    /// A change starts. With `has_failed`, the same content does not.
    Free { has_failed: bool },
    /// The run has ended through no fault of its content, so another starts even without a change.
    Repeat { run: &'a Run, keeps_content: bool, not_before: Timestamp },
}

/// For a placement that has come from a backup, which may hold content that was given up long ago.
pub fn awaits_first_run(model: &PlacementModel) -> bool {
    // Every restored run is held.
    let is_persons = |run: &StoredRun| run.was_started() && run.metadata().annotation(HOLD).is_none();
    model.placement().is_some_and(|it| it.auto_release_state().is_restored)
        && !model.runs.iter().any(is_persons)
}

pub fn of<'a>(model: &'a PlacementModel, strategy: &str, has_own_loop: bool, now: Timestamp) -> Turn<'a> {
    let start = commands::start(model, strategy);
    if awaits_first_run(model) {
        return Turn::Paused(format!(
            "the placement was restored from a backup, so a person has to start its first run: {start}"
        ));
    }
    let Some(Baseline { record, run }) = model.history().baseline() else {
        return Turn::Free { has_failed: false };
    };
    if record.is_stopped {
        let resume = run
            .filter(|run| run.is_open())
            .map(|run| commands::on_run_named("start", run.name(), &model.key));
        let resume = resume.map(|command| format!(". To resume it: {command}")).unwrap_or_default();
        return Turn::Paused(format!(
            "run {} was stopped, so nothing is released until a person starts a run{resume}. For a new one: {start}",
            quoted(&record.name)
        ));
    }
    if let Some(failure) = auto_rollback::due(model, now) {
        let message = format!("run {} is about to be rolled back", quoted(&failure.run.metadata.name));
        return Turn::Wait { message, until: now.checked_add(SHORT_LIFE).ok() };
    }
    let context = Context { model, strategy, has_own_loop, now };
    if let Some(wait) = model.history().going_on().find_map(|run| context.wait_for(run)) {
        return wait;
    }
    match run {
        Some(StoredRun::Full(run)) if !run.has_succeeded() && !run.is_active_or_policy_held() => {
            context.after(run)
        }
        Some(_) => Turn::Free { has_failed: false },
        None => Turn::Free { has_failed: !record.has_succeeded },
    }
}

struct Context<'a, 's> {
    model: &'a PlacementModel,
    strategy: &'s str,
    has_own_loop: bool,
    now: Timestamp,
}

impl<'a> Context<'a, '_> {
    /// For a run that will not go on by itself.
    fn after(&self, run: &'a Run) -> Turn<'a> {
        let is_blameless = match run.hold() {
            _ if self.model.run(run).rejection().is_some() => false,
            Some(Hold::FailedCheck(_) | Hold::Content(_) | Hold::Superseded(_)) => false,
            Some(Hold::NotResumed(_)) => true,
            // KubeFleet's controller ends a run only because the fleet no longer fits its plan.
            _ => matches!(
                run.failure(),
                Some(
                    FailureCause::NotInitialized
                        | FailureCause::PlanOutdated
                        | FailureCause::BindingNotReplaced
                        | FailureCause::Unknown
                )
            ),
        };
        if !is_blameless {
            return Turn::Free { has_failed: true };
        }
        let end = |run: &Run| {
            run.status
                .conditions
                .get(SUCCEEDED)
                .or(run.status.conditions.get(INITIALIZED))
                .map(|it| it.last_transition_time())
        };
        let was_short = |run: &&StoredRun| {
            let life =
                run.full().and_then(|run| Some(end(run)?.duration_since(run.metadata.creation_timestamp?)));
            !run.has_succeeded()
                && life.is_some_and(|life| life < SHORT_LIFE)
                && run
                    .full()
                    .is_some_and(|run| run.is_finished() || matches!(run.hold(), Some(Hold::NotResumed(_))))
        };
        let in_a_row = self.model.history().by_creation().rev().take(10).take_while(was_short).count();
        let not_before =
            end(run).and_then(|end| end.checked_add(SignedDuration::from_secs(1 << in_a_row)).ok());
        Turn::Repeat {
            run,
            keeps_content: run.claims_rollback()
                || has_passed_approval(run)
                || self.was_cut_short(run, end(run)),
            not_before: not_before.unwrap_or(self.now),
        }
    }

    /// Whether it ended while people still had time to approve it.
    fn was_cut_short(&self, run: &Run, end: Option<Timestamp>) -> bool {
        let window = self
            .model
            .placement()
            .and_then(|it| it.approval_window().ok())
            .unwrap_or(DEFAULT_APPROVAL_WINDOW);
        let asked = approval_tasks(run)
            .filter_map(|task| Some(task.conditions.get(REQUEST_CREATED)?.last_transition_time()))
            .max();
        asked.is_some_and(|asked| end.unwrap_or(self.now).duration_since(asked) < window)
    }

    /// `None` if this run, which is going on, gives way to a change.
    fn wait_for(&self, run: &Run) -> Option<Turn<'a>> {
        let name = quoted(&run.metadata.name);
        let wait = |what: String, until| Some(Turn::Wait { message: what, until });
        if run.claims_rollback() {
            return wait(format!("rollback {name} finishes first"), None);
        }
        let Ok(gates) = Gates::of(run, self.model, self.now) else {
            return wait(format!("run {name} is starting"), None);
        };
        if self.is_stuck(run) || self.gives_way_in_freeze(&gates) {
            return None;
        }
        let next_freeze = self.model.policy().freezes(&Exempt::of(run), self.now).next_start();
        if has_passed_approval(run) || gates.approvals().any(|gate| gates.has_approval(gate)) {
            return wait(format!("run {name} has been approved, and finishes first"), next_freeze);
        }
        match self.end_of_asking(&gates) {
            Some(end) if end <= self.now => None,
            Some(end) => wait(
                format!("run {name} may be approved until {}, and then gives way", end.strftime("%F %T UTC")),
                next_freeze.into_iter().chain([end]).min(),
            ),
            None => {
                let timer = gates.stages.current();
                let ends = timer
                    .tasks(Side::After)
                    .filter_map(|(task, _)| timer.end_of_wait(task))
                    .filter(|end| *end > self.now);
                wait(
                    format!("run {name} is under way, and goes on until it ends or asks for an approval"),
                    ends.chain(next_freeze).min(),
                )
            }
        }
    }

    fn is_stuck(&self, run: &Run) -> bool {
        let will_not_pass = [
            ConditionKind::BLOCKED_BY_MISSING_GATE,
            ConditionKind::BLOCKED_BY_HEALTH,
            ConditionKind::BLOCKED_BY_RUN_AHEAD,
        ];
        let has_overdue_check = OpenGate::of(run, self.model).is_some_and(|gate| {
            let waiting = gate.request.judgement().filter(|it| it.verdict == Verdict::Waiting);
            waiting.and_then(|it| gate.overdue_at(it.since)).is_some_and(|due| due <= self.now)
        });
        self.model.run(run).attention() == Some(Attention::Stuck)
            || will_not_pass.iter().any(|kind| kind.is_in(&run.status.conditions))
            || (run.is_held_by_policy()
                && self.model.run(run).ungated(run.status.current_stage()..).is_some())
            || has_overdue_check
    }

    /// A run that has begun with the frozen clusters must not leave them on two versions for longer.
    fn gives_way_in_freeze(&self, gates: &Gates) -> bool {
        let (run, model) = (gates.run, self.model);
        let request = gates.open_request().map(|(_, request)| request);
        let is_barred = (request.is_some() || run.is_held_by_policy())
            && freeze::of_run(run, request, model, self.has_own_loop, self.now).is_some();
        if !is_barred && !ConditionKind::BLOCKED_BY_FREEZE.is_in(&run.status.conditions) {
            return false;
        }
        let freezes = model.policy().freezes(&Exempt::default(), self.now);
        let has_changed_frozen =
            run.status.updated_clusters().any(|it| it.has_started() && freezes.is_frozen(&it.cluster_name));
        let new = ProposedRun::new(&model.key, "", self.strategy.into(), None).run();
        let can_move = Plan::predicted(&new, model).is_ok_and(|plan| {
            let first = plan.updates().find(|(stage, _)| !stage.clusters.is_empty());
            first.is_some_and(|(stage, _)| stage.clusters.iter().any(|cluster| !freezes.is_frozen(cluster)))
        });
        !has_changed_frozen
            && can_move
            && freeze::of_run(&new, None, model, self.has_own_loop, self.now).is_none()
    }

    /// When people have had their time. `None` unless the run waits for nothing but a person.
    fn end_of_asking(&self, gates: &Gates) -> Option<Timestamp> {
        let (gate, request) = gates.open_request()?;
        let mut since = request.metadata.creation_timestamp?;
        for (task, _) in gate.stage.tasks(gate.side).filter(|(task, _)| task.task_type == TaskType::TimedWait)
        {
            since = since.max(gate.stage.end_of_wait(task).filter(|end| *end <= self.now)?);
        }
        if let Some(open) =
            OpenGate::of(gates.run, self.model).filter(|open| open.checks.binding().next().is_some())
        {
            let pass = request
                .judgement()
                .filter(|it| it.verdict == Verdict::Passed && !open.approves_itself(gates.run, self.model))?;
            since = since.max(pass.since);
        }
        let window = self.model.placement()?.approval_window().unwrap_or(DEFAULT_APPROVAL_WINDOW);
        let last_vote = request.votes_for(&gates.run.metadata.uid).pop();
        let end = since.checked_add(window).unwrap_or(Timestamp::MAX);
        Some(
            last_vote
                .and_then(|vote| vote.time.checked_add(AFTER_LAST_VOTE).ok())
                .map_or(end, |later| later.max(end)),
        )
    }
}

fn approval_tasks(run: &Run) -> impl Iterator<Item = &TaskStatus> {
    run.status
        .stages
        .iter()
        .flat_map(|stage| Side::BOTH.map(|side| stage.task(side, TaskType::Approval)))
        .flatten()
}

fn has_passed_approval(run: &Run) -> bool {
    approval_tasks(run).any(TaskStatus::has_passed)
}
