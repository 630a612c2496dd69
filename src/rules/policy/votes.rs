//! Who may approve, vote or reject, and how a vote comes to be stored.

use crate::api::{APPROVED, Approval, ApprovalRule, Condition, Run, Stamp, Truth, VOTES_MISSING, Vote};
use crate::model::policy::tally::{Objection, Tally};
use crate::rollout::requests::commands;
use crate::rules::finding::{Finding, Findings};
use crate::rules::request::Context;
use crate::rules::table::Rule;
use crate::text::{one_line, quoted};

const CONDITIONS: &str = "status.conditions";

fn tally<'a>(request: &Approval, context: Context<'a>) -> Option<(&'a Run, Tally<'a>)> {
    let run = context.model.full_run(&request.spec.run)?;
    Some((run, Tally::of(run, request, context.model)?))
}

/// The requester's, with the note that they have put on `Approved`.
fn own_vote(request: &Approval, run: &Run, tally: &Tally, context: Context) -> Vote {
    let is_named = |group: &&String| tally.entries.iter().any(|(_, entry)| entry.groups.contains(group));
    Vote {
        user: context.user.into(),
        groups: context.groups.iter().filter(is_named).cloned().collect(),
        run_uid: run.metadata.uid.clone(),
        time: context.now,
        note: request
            .status
            .conditions
            .get(APPROVED)
            .map(|it| one_line(&it.message, 500))
            .unwrap_or_default(),
    }
}

/// For mutation. It puts back the votes that the write leaves out, as a merge patch does, and stores an approval
/// that is not enough, and is meant as a vote, as one.
pub fn complete(old: &Approval, request: &mut Approval, context: Context) {
    let answer =
        request.status.conditions.get(APPROVED).filter(|it| old.status.conditions.get(APPROVED) != Some(it));
    let withdraws = answer.is_some_and(|it| it.status == Truth::Unknown && it.reason != VOTES_MISSING);
    let conditions = &mut request.status.conditions;
    for stored in old.vote_conditions() {
        if conditions.get(&stored.name).is_none() {
            conditions.0.push(stored.clone());
        }
    }
    if withdraws {
        conditions.remove(&Vote::condition_type(context.user));
    }

    if !request.is_meant_as_vote() || old.opens_gate() || old.is_rejected() {
        return;
    }
    let Some((run, mut tally)) =
        tally(old, context).filter(|(_, it)| it.counts(context.user, context.groups))
    else {
        return;
    };
    let vote = own_vote(request, run, &tally, context);
    tally.add(vote.clone());
    if let Some(missing) = tally.missing() {
        let stamp = Stamp { generation: request.metadata.generation, now: context.now };
        let conditions = &mut request.status.conditions;
        conditions.set(vote.condition(stamp.generation));
        conditions.set(stamp.condition(APPROVED, Truth::Unknown, VOTES_MISSING, missing));
    }
}

/// Nobody writes or removes a vote but their own.
pub fn check_stored(old: &Approval, new: &Approval, context: Context, out: &mut Findings) {
    let own = Vote::condition_type(context.user);
    let is_true = |written: &Condition| {
        let claims = |vote: Vote| {
            vote.user == context.user && vote.groups.iter().all(|it| context.groups.contains(it))
        };
        old.status.conditions.get(&written.name) == Some(written) || Vote::of(written).is_some_and(claims)
    };
    if !new.vote_conditions().all(is_true) {
        let message = format!(
            "a vote is fleetgate's record of who approved, and this request is from {}. Leave the votes as they are stored",
            quoted(context.user)
        );
        out.add(Rule::ActorForged, CONDITIONS, message);
    }
    let is_dropped =
        |stored: &Condition| stored.name != own && new.status.conditions.get(&stored.name).is_none();
    if old.vote_conditions().any(is_dropped) && !new.is_rejected() {
        let message = "this would drop the votes of others, because fleetgate's mutating webhook did not run. Try again";
        out.push(Finding::new(Rule::ActorForged, CONDITIONS, message).lifted_soon());
    }
}

/// For a write that approves or votes.
pub(super) fn check_approver(request: &Approval, context: Context, out: &mut Findings) {
    let Some((run, mut tally)) = tally(request, context) else { return };
    if !tally.counts(context.user, context.groups) {
        for &(policy, entry) in &tally.entries {
            let objection = tally.objection(entry, context.user, context.groups);
            out.extend(objection.map(|it| refusal(it, (policy, entry), request, run, context)));
        }
        return;
    }
    tally.add(own_vote(request, run, &tally, context));
    if let Some(missing) = tally.missing().filter(|_| request.is_approved()) {
        let vote = commands::answer("approve", run, &request.spec.stage);
        let message = format!("besides {}, this gate needs {missing}. To vote: {vote}", quoted(context.user));
        let finding = Finding::new(Rule::Approver, CONDITIONS, message);
        // Mutation did not run, or its cache lacked the run or the policy.
        out.push(if request.is_meant_as_vote() { finding.lifted_soon() } else { finding });
    }
}

/// Whoever an entry names may reject, even their own run. Where no entry names anyone, anyone may.
pub fn check_rejecter(request: &Approval, context: Context, out: &mut Findings) {
    let Some((run, tally)) = tally(request, context) else { return };
    let naming: Vec<_> = tally.entries.iter().filter(|(_, entry)| !entry.names_nobody()).collect();
    if !naming.iter().any(|(_, entry)| entry.names(context.user, context.groups)) {
        out.extend(
            naming.into_iter().map(|&entry| refusal(Objection::NotNamed, entry, request, run, context)),
        );
    }
}

fn refusal(
    objection: Objection,
    (policy, entry): (&str, &ApprovalRule),
    request: &Approval,
    run: &Run,
    context: Context,
) -> Finding {
    let [policy, user, stage] = [policy, context.user, &request.spec.stage].map(quoted);
    let second_person = format!("policy {policy} wants a second person at stage {stage}");
    let message = match objection {
        Objection::NotNamed => {
            let verb = if request.is_rejected() { "reject" } else { "approve" };
            format!(
                "policy {policy} lets only {} {verb} at stage {stage}, and not {user}. Ask one of them",
                entry.approvers()
            )
        }
        Objection::NoStarter => {
            let [stop, start] = ["stop", "start"].map(|verb| commands::on_run(verb, run));
            format!(
                "{second_person}, and nobody is recorded as having started this run. \
                 Have its owner start it again, and then approve: {stop} && {start}"
            )
        }
        Objection::Started => format!("{user} started this run, and {second_person}. Ask someone else"),
        Objection::Created => format!("{user} created this run, and {second_person}. Ask someone else"),
    };
    Finding::new(Rule::Approver, CONDITIONS, message)
}
