//! Overrides. KubeFleet checks only their shape, and passes over in silence one that aims at nothing.

mod aim;
mod approved;
mod effect;
mod shape;

use super::finding::Findings;
use super::{Change, Context, Level, Rule};
use crate::api::Override;

pub use effect::check_member;

pub fn check(change: &Change<Override>, context: Context, out: &mut Findings) {
    let Some(new) = change.written() else { return };
    let own_faults = Findings::of(|out| out.add_changed(change.old(), new, shape::check));
    let is_sound = own_faults.iter().all(|fault| context.settings.level(fault.rule) != Level::Deny);
    out.extend(own_faults);
    if change.old().is_some_and(|old| old.spec.placement != new.spec.placement) {
        let message = "an override keeps the placement that it was created with. Create a new one";
        out.add(Rule::OverridePlacementChange, "spec.placement", message);
    }
    if is_sound && change.old().is_none_or(|old| old.spec != new.spec) {
        aim::check_against_others(change.old(), new, context, out);
        let has_kinds = aim::check_kinds(new, context, out);
        let placements = aim::placements(new, context, out).filter(|_| has_kinds);
        effect::check(change.old(), new, placements.as_deref(), context, out);
    }
}
