//! Who created, started or rejected a run, and who answered a request.
//! The mutator writes these records; nothing here assumes that it ran.

use super::{Change, Context, Findings, Rule, fields};
use crate::api::keys::{ARCHIVED, CREATED_BY, LEADER_RECORDS, REJECTED, STARTED_BY};
use crate::api::{APPROVED_BY, Approval, REJECTED_BY, Run};
use crate::text::quoted;

/// One record, before and after a write.
pub struct Record<'a> {
    pub written: Option<&'a str>,
    /// What it has to say.
    pub truth: Option<&'a str>,
    /// The write is the act to be recorded.
    is_act: bool,
}

impl<'a> Record<'a> {
    pub fn of_starter(change: &'a Change<Run>, context: Context<'a>) -> Self {
        let starter = |run: &'a Run| run.metadata.annotation(STARTED_BY);
        // When the leader lifts its own hold, the run is still that of whoever started it.
        let lifts_own_hold =
            context.is_own && change.old().is_some_and(|old| old.is_held_by_policy() || old.is_starting());
        let is_act = change.activated().is_some() && !lifts_own_hold;
        let truth = if is_act { Some(context.user) } else { change.old().and_then(starter) };
        Self { written: starter(change.latest()), truth, is_act }
    }

    /// For a stored run with no creator, the first starter that is known stands in.
    pub fn of_creator(change: &'a Change<Run>, context: Context<'a>) -> Self {
        let stored = |key| change.old()?.metadata.annotation(key);
        let first = if change.old().is_some() { stored(STARTED_BY) } else { Some(context.user) };
        let written = change.latest().metadata.annotation(CREATED_BY);
        Self { written, truth: stored(CREATED_BY).or(first), is_act: stored(CREATED_BY).is_none() }
    }

    /// The record has yet to be made. That is no fault: a stored run may lack it, and must still be stopped.
    pub fn is_awaited(&self) -> bool {
        self.is_act && self.written.is_none()
    }

    pub fn of_rejection(change: &'a Change<Run>, context: Context<'a>) -> Self {
        let written = change.latest().metadata.annotation(REJECTED);
        let stored = change.old().and_then(|old| old.metadata.annotation(REJECTED));
        Self { written, truth: stored.or(written.filter(|_| context.is_own)), is_act: false }
    }

    pub fn of_leader(key: &str, change: &'a Change<Run>, context: Context<'a>) -> Self {
        let written = change.latest().metadata.annotation(key);
        let stored = change.old().and_then(|old| old.metadata.annotation(key));
        Self { written, truth: if context.is_own { written } else { stored }, is_act: false }
    }

    pub fn of_rejecter(old: &'a Approval, new: &'a Approval, user: &'a str) -> Self {
        let is_act = new.is_rejected() && !old.is_rejected();
        Self { written: new.rejecter(), truth: if is_act { Some(user) } else { old.rejecter() }, is_act }
    }

    pub fn of_approver(old: &'a Approval, new: &'a Approval, user: &'a str) -> Self {
        let is_act = new.is_approved() && !old.opens_gate();
        let truth = match new.opens_gate() {
            true if is_act => Some(user),
            true => old.approver(),
            false => None,
        };
        Self { written: new.approver(), truth, is_act }
    }

    fn check(&self, field: String, name: &str, out: &mut Findings) {
        if self.written == self.truth {
            return;
        }
        let message = match (self.written.map(quoted), self.truth.map(quoted)) {
            (None, Some(user)) if self.is_act => {
                let message =
                    format!("fleetgate's mutating webhook did not run, so {name} does not record {user}");
                return out.add(Rule::ActorUnrecorded, field, message);
            }
            (Some(written), Some(user)) if self.is_act => {
                let fix = "Set it to that name, or remove it";
                format!("{name} says {written}, but this request is from {user}. {fix}")
            }
            (_, Some(stored)) => format!("{name} is fleetgate's record. Leave it at {stored}"),
            (_, None) => format!("{name} is fleetgate's record, and there is nothing to record. Remove it"),
        };
        out.add(Rule::ActorForged, field, message);
    }
}

pub fn check_run(change: &Change<Run>, context: Context, out: &mut Findings) {
    Record::of_starter(change, context).check(fields::annotation(STARTED_BY), STARTED_BY, out);
    Record::of_rejection(change, context).check(fields::annotation(REJECTED), REJECTED, out);
    for key in LEADER_RECORDS {
        Record::of_leader(key, change, context).check(fields::annotation(key), key, out);
    }
    let label = change.latest().metadata.label(ARCHIVED);
    if label.is_some()
        && label != change.old().and_then(|old| old.metadata.label(ARCHIVED))
        && !context.is_own
    {
        let message = format!("{ARCHIVED} hides a run, and only fleetgate may put it on one. Remove it");
        out.add(Rule::ActorForged, format!("metadata.labels[{ARCHIVED}]"), message);
    }
    let creator = Record::of_creator(change, context);
    if !creator.is_awaited() {
        creator.check(fields::annotation(CREATED_BY), CREATED_BY, out);
    }
}

pub fn check_answer(old: &Approval, new: &Approval, user: &str, out: &mut Findings) {
    Record::of_rejecter(old, new, user).check("status.conditions".into(), REJECTED_BY, out);
    let record = Record::of_approver(old, new, user);
    // Withdrawing an approval may leave the name of whoever had given it.
    if record.is_act || record.written != old.approver() {
        record.check("status.conditions".into(), APPROVED_BY, out);
    }
}
