//! Who started a run and who approved a request. The mutator writes these records; nothing here assumes that it ran.

use super::finding::Findings;
use super::{Change, Context, Rule};
use crate::api::approval::{APPROVED_BY, Approval};
use crate::api::keys::STARTED_BY;
use crate::api::run::Run;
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
        let is_release = context.is_own && change.old().is_some_and(Run::is_held_by_policy);
        let is_act = change.activated().is_some() && !is_release;
        let truth = if is_act { Some(context.user) } else { change.old().and_then(starter) };
        Self { written: starter(change.latest()), truth, is_act }
    }

    pub fn of_approver(old: &'a Approval, new: &'a Approval, user: &'a str) -> Self {
        let is_act = new.is_approved() && !old.opens_gate();
        let truth = if is_act { Some(user) } else { old.approver().filter(|_| new.opens_gate()) };
        Self { written: new.approver(), truth, is_act }
    }

    fn check(&self, field: String, name: &str, out: &mut Findings) {
        let (rule, message) = match (self.written, self.truth) {
            (written, truth) if written == truth => return,
            (None, Some(user)) if self.is_act => (
                Rule::ActorUnrecorded,
                format!(
                    "fleetgate's mutating webhook did not run, so {name} does not record {}",
                    quoted(user)
                ),
            ),
            (Some(written), Some(user)) if self.is_act => (
                Rule::ActorForged,
                format!(
                    "{name} says {}, but this request is from {}. Set it to that name, or remove it",
                    quoted(written),
                    quoted(user)
                ),
            ),
            (_, Some(stored)) => {
                (Rule::ActorForged, format!("{name} is fleetgate's record. Leave it at {}", quoted(stored)))
            }
            (_, None) => (
                Rule::ActorForged,
                format!("{name} is fleetgate's record, and there is nothing to record. Remove it"),
            ),
        };
        out.add(rule, field, message);
    }
}

pub fn check_starter(change: &Change<Run>, context: Context, out: &mut Findings) {
    Record::of_starter(change, context).check(format!("metadata.annotations[{STARTED_BY}]"), STARTED_BY, out);
}

pub fn check_approver(old: &Approval, new: &Approval, user: &str, out: &mut Findings) {
    let record = Record::of_approver(old, new, user);
    // Withdrawing an approval may leave the name of whoever had given it.
    if record.is_act || record.written != old.approver() {
        record.check("status.conditions".into(), APPROVED_BY, out);
    }
}
