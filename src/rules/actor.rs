//! Who started a run and who approved a request.
//! The mutator writes these records; nothing here assumes that it ran.

use super::{Change, Context, Findings, Rule, fields};
use crate::api::keys::STARTED_BY;
use crate::api::{APPROVED_BY, Approval, Run};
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
        let lifts_own_hold = context.is_own && change.old().is_some_and(Run::is_held_by_policy);
        let is_act = change.activated().is_some() && !lifts_own_hold;
        let truth = if is_act { Some(context.user) } else { change.old().and_then(starter) };
        Self { written: starter(change.latest()), truth, is_act }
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
        let message = match (self.written.map(quoted), self.truth.map(quoted)) {
            _ if self.written == self.truth => return,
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

pub fn check_starter(change: &Change<Run>, context: Context, out: &mut Findings) {
    Record::of_starter(change, context).check(fields::annotation(STARTED_BY), STARTED_BY, out);
}

pub fn check_approver(old: &Approval, new: &Approval, user: &str, out: &mut Findings) {
    let record = Record::of_approver(old, new, user);
    // Withdrawing an approval may leave the name of whoever had given it.
    if record.is_act || record.written != old.approver() {
        record.check("status.conditions".into(), APPROVED_BY, out);
    }
}
