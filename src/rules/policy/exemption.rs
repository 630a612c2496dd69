//! Exempting one run from a freeze. A user gives the reason; admission records who did, and which policies let them.

use crate::api::keys::{FREEZE_EXEMPTED, FREEZE_EXEMPTION};
use crate::api::rollout_policy::{Exemption, Freeze};
use crate::api::run::Run;
use crate::api::text::{listed_names, quoted};
use crate::rules::finding::Findings;
use crate::rules::links::{field, misrecorded};
use crate::rules::{Change, Context, Rule, hold};

fn freezes<'a>(context: Context<'a>) -> impl Iterator<Item = (&'a str, &'a Freeze)> {
    context.fleet.binding_policies().filter_map(|(name, policy)| Some((name, policy.freeze.as_ref()?)))
}

/// The reason, if this write gives one. A restore only repeats what someone else once said.
fn new_reason<'a>(change: &'a Change<Run>, context: Context) -> Option<&'a str> {
    let reason = change.latest().metadata.annotation(FREEZE_EXEMPTION);
    reason.filter(|_| {
        reason != change.old().and_then(|old| old.metadata.annotation(FREEZE_EXEMPTION))
            && !hold::is_restore(change, context.settings)
    })
}

/// What the record should say after this write.
pub fn record(change: &Change<Run>, context: Context) -> Option<Exemption> {
    change.latest().metadata.annotation(FREEZE_EXEMPTION)?;
    if new_reason(change, context).is_none() {
        return change.old()?.exemption();
    }
    let letting = freezes(context)
        .filter(|(_, freeze)| freeze.exempt_groups.iter().any(|group| context.groups.contains(group)));
    let policies: Vec<String> = letting.map(|(name, _)| name.to_owned()).collect();
    (!policies.is_empty()).then(|| Exemption { user: context.user.into(), policies })
}

pub fn check(change: &Change<Run>, context: Context, out: &mut Findings) {
    let (truth, reason_field) = (record(change, context), field(FREEZE_EXEMPTION));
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
        Some(_) if truth.is_none() => {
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
    if change.latest().exemption() != truth {
        out.push(misrecorded(Rule::FreezeExemption, FREEZE_EXEMPTED));
    }
}
