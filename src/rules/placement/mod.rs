//! Placements.

mod kinds;
mod properties;
mod reach;
mod removal;
mod rollout;
mod runs;
mod scheduling;
mod selectors;
mod sharing;

use super::{Change, Context, Findings, Level, Rule, check_name_length, check_no_dot};
use crate::api::{Catalog, PLACEMENT_NAME_PREFIX, Placement};

pub fn check(change: &Change<Placement>, context: Context, out: &mut Findings) {
    let Some(new) = change.written() else {
        super::deletion::check_placement(change.latest(), context, out);
        return runs::check_delete(change.latest(), context.model, out);
    };
    let own_faults = Findings::of(|out| {
        out.add_changed(change.old(), new, |placement, out| {
            check_name_length(&placement.metadata, out);
            check_no_dot(&placement.metadata.name, PLACEMENT_NAME_PREFIX, "metadata.name", out);
            check_selection(placement, context.catalog, out);
            if let Some(policy) = &placement.spec.policy {
                scheduling::check(policy, out);
            }
            rollout::check(placement, out);
            rollout::check_rolling(placement, out);
        })
    });
    // What a malformed selector or policy would reach needs no second finding.
    let is_sound =
        own_faults.iter().all(|fault| fault.excused || context.settings.level(fault.rule) != Level::Deny);
    out.extend(selectors::with_overlaps_told_once(own_faults));
    if let Some(cause) = new.unwatched().filter(|_| change.old().is_none()) {
        out.add(
            Rule::PlacementUnwatched,
            "metadata.namespace",
            format!("{cause}. Use another namespace, or runs"),
        );
    }
    if is_sound && !new.metadata.is_deleting() {
        reach::check(change.old(), new, context, out);
        sharing::check(change.old(), new, context, out);
        if let Some(old) = change.old() {
            removal::check(old, new, context, out);
        }
    }

    super::policy::check_placement(change, context, out);
    super::auto_release::check_placement(change, context, out);
    rollout::check_against_fleet(change.old(), new, context, out);
    if let Some(old) = change.old() {
        scheduling::check_update(old.spec.policy.as_ref(), new.spec.policy.as_ref(), out);
        rollout::check_update(old, new, out);
        runs::check_update(old, new, context.model, out);
    }
}

/// Everything about which objects a placement selects.
pub fn check_selection(placement: &Placement, catalog: Option<&Catalog>, out: &mut Findings) {
    selectors::check(placement, out);
    kinds::check(placement, catalog, out);
}
