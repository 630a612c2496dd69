//! What people are told of a run, and which of it each sink is still owed. All of it is read from stored
//! objects, so it is the same in both modes and under every leader.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::transitions::{Transition, TransitionKind, transitions};
use crate::api::keys::{NOT_ROLLED_BACK, NOTE, NOTIFIED};
use crate::api::names::sha256_hex;
use crate::api::{
    Approval, ConditionKind, GivenApproval, Hold, Meta, NoticeKind, PROGRESSING, Placement, Run, SUCCEEDED,
    Side, StageId, Stop, StoredRun, TaskType, Unreleased, Verdict,
};
use crate::model::PlacementModel;
use crate::model::plan::Plan;
use crate::rollout::checks::gate::{Checks, OpenGate};
use crate::text::quoted;

/// A notice that has not been delivered this long after its event is given up.
pub const MAX_AGE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug)]
pub struct RunEvent {
    /// From the run's uid, the event and the gate. No text goes into it.
    pub id: String,
    pub kind: NoticeKind,
    pub time: Timestamp,
    pub reason: String,
}

impl RunEvent {
    fn new(kind: NoticeKind, occasion: &str, time: Timestamp, reason: String) -> Self {
        Self { id: sha256_hex(format!("{kind:?}/{occasion}").as_bytes())[..32].into(), kind, time, reason }
    }

    /// Stands for its delivery to one sink, in the run's record.
    pub fn mark(&self, sink: &str) -> String {
        sha256_hex(format!("{sink}/{}", self.id).as_bytes())[..10].into()
    }
}

/// The events that a sink is subscribed to and has not had, oldest first.
pub fn owed<'a>(run: &StoredRun, model: &'a PlacementModel, now: Timestamp) -> Vec<(&'a str, RunEvent)> {
    let is_recent = |time: Timestamp| now.duration_since(time) < MAX_AGE;
    // A verdict is not written to the run, so one that is going on may have news at any time.
    if !run.is_going_on() && !run.metadata().last_write().is_some_and(is_recent) {
        return Vec::new();
    }
    unsent(events(run, model), run.metadata(), model, now)
}

/// The same for a change that is not starting, which has no run. The placement has the record of these.
pub fn owed_for_placement(model: &PlacementModel, now: Timestamp) -> Vec<(&str, RunEvent)> {
    let Some(placement) = model.placement() else { return Vec::new() };
    unsent(Vec::from_iter(of_unreleased(placement)), &placement.metadata, model, now)
}

fn of_unreleased(placement: &Placement) -> Option<RunEvent> {
    placement.auto_release()?;
    let Unreleased { reason, message, since } = placement.auto_release_state().unreleased?;
    let occasion = format!("{}/unreleased/{reason:?}/{}", placement.metadata.uid, since.as_second());
    reason.is_announced().then(|| RunEvent::new(NoticeKind::Held, &occasion, since, message))
}

fn unsent<'a>(
    events: Vec<RunEvent>,
    holder: &Meta,
    model: &'a PlacementModel,
    now: Timestamp,
) -> Vec<(&'a str, RunEvent)> {
    let sent: BTreeSet<_> = holder.annotation_list(NOTIFIED).collect();
    let mut owed = Vec::new();
    for event in events.into_iter().filter(|event| now.duration_since(event.time) < MAX_AGE) {
        let mut sinks = BTreeSet::new();
        for policy in model.rollout_policies.iter().filter(|policy| policy.spec.binds(&model.key)) {
            // What happened before the policy was last written is history to its subscribers.
            if policy.metadata.last_write() <= Some(event.time) {
                sinks
                    .extend(policy.spec.notify.iter().filter(|it| it.includes(event.kind)).map(|it| &*it.to));
            }
        }
        sinks.retain(|sink| !sent.contains(&*event.mark(sink)));
        owed.extend(sinks.into_iter().map(|sink| (sink, event.clone())));
    }
    owed
}

/// The record of a run, or of the placement, with one more mark. Marks of events that it no longer shows are dropped.
pub fn record(holder: &Meta, model: &PlacementModel, mark: &str) -> String {
    let events = match model.stored_run(&holder.name).filter(|run| run.metadata().uid == holder.uid) {
        Some(run) => events(run, model),
        None => Vec::from_iter(model.placement().and_then(of_unreleased)),
    };
    let mut possible = BTreeSet::new();
    for subscription in model.policy().each().flat_map(|(_, policy)| &policy.notify) {
        possible.extend(events.iter().map(|event| event.mark(&subscription.to)));
    }
    let kept = holder.annotation_list(NOTIFIED).filter(|it| possible.contains(*it) && *it != mark);
    kept.chain([mark]).collect::<Vec<_>>().join(",")
}

fn events(run: &StoredRun, model: &PlacementModel) -> Vec<RunEvent> {
    let mut events: Vec<_> =
        transitions(run, model).into_iter().filter_map(|it| of_transition(it, run, model)).collect();
    events.extend(of_holds(run));
    events.extend(of_votes(run, model));
    events.extend(run.full().and_then(|run| of_overdue_check(run, model)));
    events.sort_by_key(|event| event.time);
    events
}

fn of_transition(transition: Transition, run: &StoredRun, model: &PlacementModel) -> Option<RunEvent> {
    let Transition { id, kind, mut time, mut message, .. } = transition;
    let conditions = run.conditions();
    let kind = match kind {
        TransitionKind::ApprovalNeeded(stage, side) => {
            time = time.max(approvable_since(run, model, (stage, side))?);
            NoticeKind::ApprovalNeeded
        }
        TransitionKind::Approved(..) => NoticeKind::Approved,
        // The scheduler is seldom waited for longer than a moment.
        TransitionKind::Blocked if ConditionKind::BLOCKED_BY_SCHEDULER.is_in(conditions) => return None,
        TransitionKind::Held | TransitionKind::Blocked | TransitionKind::Rejected => NoticeKind::Held,
        TransitionKind::Stuck => {
            time = conditions.get(PROGRESSING)?.last_transition_time();
            NoticeKind::Stuck
        }
        TransitionKind::Failed(_) => NoticeKind::Failed,
        TransitionKind::Succeeded if run.claims_rollback() => {
            message.extend(run.metadata().annotation(NOTE).map(|note| format!(" ({note})")));
            NoticeKind::RolledBack
        }
        TransitionKind::Succeeded => NoticeKind::Succeeded,
        _ => return None,
    };
    Some(RunEvent::new(kind, &id, time, message))
}

/// A person is needed at a gate once its checks have passed, and not at all if they give the approval.
fn approvable_since(run: &StoredRun, model: &PlacementModel, gate: (StageId, Side)) -> Option<Timestamp> {
    let stage = run.stage_outlines().find(|stage| stage.id == gate.0)?;
    let task = stage.tasks(gate.1).iter().find(|task| task.task_type == TaskType::Approval)?;
    let request = model.approvals.get(&task.approval_request_name);
    if request.is_some_and(|request| request.is_approved_by_checks()) {
        return None;
    }
    if request.is_some_and(|it| it.opens_gate()) {
        return Some(Timestamp::MIN);
    }
    let Some(run) = run.full() else { return Some(Timestamp::MIN) };
    let is_checked = |plan: Plan| Checks::at(run, &plan, model, gate).binding().next().is_some();
    if !model.run(run).plan().is_some_and(is_checked) {
        // Where there is a verdict, a check may have kept the gate shut until an edit or an exemption.
        let edit = model.policy().last_edit();
        let freed = request.and_then(Approval::judgement).and_then(|it| edit.max(Some(it.time)));
        return Some(freed.filter(|_| run.is_in_play()).unwrap_or(Timestamp::MIN));
    }
    let pass = request?.judgement().filter(|judgement| judgement.verdict == Verdict::Passed)?;
    (!OpenGate::of(run, model)?.approves_itself(run, model)).then_some(pass.since)
}

/// Each vote that leaves a gate shut calls for the next.
fn of_votes(run: &StoredRun, model: &PlacementModel) -> Vec<RunEvent> {
    if !run.is_going_on() {
        return Vec::new();
    }
    let approvals = model.history().approvals(run);
    let event = |vote: &GivenApproval| {
        let missing = model.approvals.get(&vote.request)?.missing_votes()?;
        let user = vote.user.as_ref()?;
        let reason = format!("{} has voted at stage {}. Still needed: {missing}", quoted(user), vote.stage);
        let occasion = format!("{}/{}/vote/{user}", run.metadata().uid, vote.request);
        Some(RunEvent::new(NoticeKind::ApprovalNeeded, &occasion, vote.time?, reason))
    };
    approvals.iter().filter(|it| it.is_vote).filter_map(event).collect()
}

/// The stops by people and by checks, and what has come of a rollback that was asked for.
fn of_holds(run: &StoredRun) -> Vec<RunEvent> {
    let uid = &run.metadata().uid;
    let generation = run.metadata().generation;
    let stops = run.stops();
    let held = |occasion: String, time, reason| {
        RunEvent::new(NoticeKind::Held, &format!("{uid}/{occasion}"), time, reason)
    };
    let mut events = Vec::new();
    for Stop { user, time, hold, .. } in &stops {
        if !matches!(hold.as_deref().map(Hold::parse), Some(Hold::Superseded(_))) {
            let reason = hold.clone().unwrap_or_else(|| format!("stopped by {user}"));
            events.push(held(format!("stop/{}", time.as_second()), *time, reason));
        }
    }
    let Some(run) = run.full().filter(|run| !run.is_active() && !run.has_succeeded()) else { return events };
    // The leader's other holds, and a stop while fleetgate was down, are not in that record.
    if let Some(hold @ (Hold::Manual(_) | Hold::Content(_) | Hold::NotResumed(_))) = run.hold()
        && run.is_in_play()
        && run.is_initialized()
        && !stops.last().is_some_and(|stop| stop.came_with(&hold.to_string()))
    {
        events.push(held(
            format!("hold/{generation}"),
            run.metadata.last_write().unwrap_or_default(),
            hold.to_string(),
        ));
    }
    let end = run.status.conditions.get(SUCCEEDED).map(|end| end.last_transition_time());
    if let Some(cause) = run.metadata.annotation(NOT_ROLLED_BACK)
        && let Some(time) = end.or(stops.last().map(|stop| stop.time))
    {
        events.push(held(
            format!("not-rolled-back/{generation}"),
            time,
            format!("the run was not rolled back: {cause}"),
        ));
    }
    events
}

/// The renewal of the verdict is what brings this about.
fn of_overdue_check(run: &Run, model: &PlacementModel) -> Option<RunEvent> {
    if !run.is_active_or_policy_held() {
        return None;
    }
    let gate = OpenGate::of(run, model)?;
    let waiting = gate.request.judgement().filter(|judgement| judgement.verdict == Verdict::Waiting)?;
    let due = gate.overdue_at(waiting.since).filter(|due| *due <= waiting.time)?;
    let occasion =
        format!("{}/{}/{}", run.metadata.uid, gate.request.metadata.name, waiting.since.as_second());
    let reason = format!("a check has neither passed nor failed: {}", waiting.evidence.lines().next()?);
    Some(RunEvent::new(NoticeKind::Stuck, &occasion, due, reason))
}
