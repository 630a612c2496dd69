//! Exempting one run from a freeze. A user gives the reason; admission records who, and under which policies.

use crate::api::keys::{FREEZE_EXEMPTED, FREEZE_EXEMPTION};
use crate::api::{Exemption, Freeze, Run};
use crate::rules::links::misrecorded;
use crate::rules::{Change, Context, Findings, Rule, fields, hold};
use crate::text::{listed_names, one_line, quoted};

fn freezes<'a>(context: Context<'a>) -> impl Iterator<Item = (&'a str, &'a Freeze)> {
    context.fleet.applicable_policies().filter_map(|(name, policy)| Some((name, policy.freeze.as_ref()?)))
}

fn reason(run: &Run) -> Option<&str> {
    run.metadata.annotation(FREEZE_EXEMPTION)
}

/// The reason, if this write gives one. A restore only repeats what someone else once said.
fn new_reason<'a>(change: &'a Change<Run>, context: Context) -> Option<&'a str> {
    let written = reason(change.latest());
    let is_repeated = written == change.old().and_then(reason) || hold::is_restore(change, context.settings);
    if is_repeated { None } else { written }
}

/// Exemptions stay for as long as the run has a reason.
fn kept(change: &Change<Run>) -> Vec<Exemption> {
    change.old().zip(reason(change.latest())).map(|(old, _)| old.exemptions()).unwrap_or_default()
}

/// The kept exemptions, and those that the requester may give. Each policy names its own groups, so
/// exempting a run from all may take several people.
fn extended(change: &Change<Run>, context: Context) -> Vec<Exemption> {
    let mut all = kept(change);
    if let Some(reason) = reason(change.latest())
        && !hold::is_restore(change, context.settings)
    {
        for policy in letting(context) {
            all.retain(|earlier| earlier.policy != policy);
            let (user, reason) = (context.user.into(), one_line(reason, 500));
            all.push(Exemption { policy: policy.into(), user, reason });
        }
    }
    all
}

/// The policies that let the requester exempt a run.
fn letting<'a>(context: Context<'a>) -> impl Iterator<Item = &'a str> {
    let lets = move |freeze: &Freeze| freeze.exempt_groups.iter().any(|group| context.groups.contains(group));
    freezes(context).filter(move |(_, freeze)| lets(freeze)).map(|(name, _)| name)
}

/// What mutation records. Dropping the record asks for it anew, so a second person can give the same reason.
pub fn record(change: &Change<Run>, context: Context) -> Vec<Exemption> {
    let is_dropped = change.latest().exemptions().is_empty() && !kept(change).is_empty();
    if is_dropped || new_reason(change, context).is_some() { extended(change, context) } else { kept(change) }
}

pub fn check(change: &Change<Run>, context: Context, out: &mut Findings) {
    let (written, field) = (change.latest().exemptions(), fields::annotation(FREEZE_EXEMPTION));
    let given = new_reason(change, context);
    match given {
        Some(reason) if reason.trim().is_empty() => {
            let message = "an exemption needs a reason. Say why this run cannot wait";
            out.add(Rule::FreezeExemption, field, message);
        }
        Some(_) if freezes(context).next().is_none() => {
            let message = "no policy freezes this placement, so this exempts the run from nothing";
            out.add_excused(Rule::FreezeExemption, field, message);
        }
        Some(_) if letting(context).next().is_none() => {
            let groups = listed_names(freezes(context).flat_map(|(_, freeze)| &freeze.exempt_groups));
            let who = if groups.is_empty() { "nobody".into() } else { format!("only members of {groups}") };
            let user = quoted(context.user);
            let message = format!("{who} may exempt a run from this placement's freezes, and not {user}");
            out.add(Rule::FreezeExemption, field, message);
        }
        _ => {}
    }
    // A record that was stored without its reason must not keep the run from being stopped.
    let is_untouched = change.activated().is_none()
        && change
            .old()
            .is_some_and(|old| old.exemptions() == written && reason(old) == reason(change.latest()));
    if !is_untouched && written != extended(change, context) && (written != kept(change) || given.is_some()) {
        out.push(misrecorded(Rule::FreezeExemption, FREEZE_EXEMPTED));
    }
}
