//! Exempting one run from a freeze. A user gives the reason; admission records who did, and which policies let them.

use crate::api::keys::{FREEZE_EXEMPTED, FREEZE_EXEMPTION};
use crate::api::rollout_policy::{Exemption, Freeze};
use crate::api::run::Run;
use crate::rules::finding::Findings;
use crate::rules::links::{field, misrecorded};
use crate::rules::{Change, Context, Rule, hold};
use crate::text::{listed_names, one_line, quoted};

fn freezes<'a>(context: Context<'a>) -> impl Iterator<Item = (&'a str, &'a Freeze)> {
    context.fleet.applicable_policies().filter_map(|(name, policy)| Some((name, policy.freeze.as_ref()?)))
}

/// The reason, if this write gives one. A restore only repeats what someone else once said.
fn new_reason<'a>(change: &'a Change<Run>, context: Context) -> Option<&'a str> {
    let reason = change.latest().metadata.annotation(FREEZE_EXEMPTION);
    reason.filter(|_| {
        reason != change.old().and_then(|old| old.metadata.annotation(FREEZE_EXEMPTION))
            && !hold::is_restore(change, context.settings)
    })
}

/// Exemptions stay for as long as the run has a reason.
fn kept(change: &Change<Run>) -> Vec<Exemption> {
    change
        .old()
        .filter(|_| change.latest().metadata.annotation(FREEZE_EXEMPTION).is_some())
        .map(Run::exemptions)
        .unwrap_or_default()
}

/// With those that the requester may give. Each policy names its own groups, so it may take several people.
fn extended(change: &Change<Run>, context: Context) -> Vec<Exemption> {
    let mut all = kept(change);
    let Some(reason) = change.latest().metadata.annotation(FREEZE_EXEMPTION) else { return all };
    for policy in letting(context).filter(|_| !hold::is_restore(change, context.settings)) {
        all.retain(|earlier| earlier.policy != policy);
        all.push(Exemption {
            policy: policy.into(),
            user: context.user.into(),
            reason: one_line(reason, 500),
        });
    }
    all
}

fn letting<'a>(context: Context<'a>) -> impl Iterator<Item = &'a str> {
    let lets = move |freeze: &Freeze| freeze.exempt_groups.iter().any(|group| context.groups.contains(group));
    freezes(context).filter(move |(_, freeze)| lets(freeze)).map(|(name, _)| name)
}

/// What mutation records. Dropping the record asks for it anew, so that a second person can give the same reason.
pub fn record(change: &Change<Run>, context: Context) -> Vec<Exemption> {
    let is_dropped = change.latest().exemptions().is_empty() && !kept(change).is_empty();
    if is_dropped || new_reason(change, context).is_some() { extended(change, context) } else { kept(change) }
}

pub fn check(change: &Change<Run>, context: Context, out: &mut Findings) {
    let (written, reason_field) = (change.latest().exemptions(), field(FREEZE_EXEMPTION));
    match new_reason(change, context) {
        Some(reason) if reason.trim().is_empty() => out.add(
            Rule::FreezeExemption,
            reason_field,
            "an exemption needs a reason. Say why this run cannot wait",
        ),
        Some(_) if freezes(context).next().is_none() => {
            out.add_excused(
                Rule::FreezeExemption,
                reason_field,
                "no policy freezes this placement, so this exempts the run from nothing",
            );
        }
        Some(_) if letting(context).next().is_none() => {
            let groups = listed_names(freezes(context).flat_map(|(_, freeze)| &freeze.exempt_groups));
            let who = if groups.is_empty() { "nobody".into() } else { format!("only members of {groups}") };
            out.add(
                Rule::FreezeExemption,
                reason_field,
                format!(
                    "{who} may exempt a run from this placement's freezes, and not {}",
                    quoted(context.user)
                ),
            );
        }
        _ => {}
    }
    if written != extended(change, context)
        && (written != kept(change) || new_reason(change, context).is_some())
    {
        out.push(misrecorded(Rule::FreezeExemption, FREEZE_EXEMPTED));
    }
}
