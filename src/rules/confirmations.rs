//! What the record of confirmations should say after a write.

use super::{Change, Context};
use crate::api::{Act, Confirmations, MemberCluster, Placement};

pub fn of_placement(change: &Change<Placement>, context: Context) -> Confirmations {
    let new = change.latest();
    if context.is_own {
        return Confirmations::of(&new.metadata);
    }
    let old = change.old();
    let mut record = old.map(|old| Confirmations::of(&old.metadata)).unwrap_or_default();
    let is_redirected = |old: &Placement| {
        old.spec.resource_selectors != new.spec.resource_selectors || !old.spec.schedules_like(&new.spec)
    };
    if old.is_some_and(is_redirected) {
        record.close_all(context.now);
    }
    let was = old.and_then(|old| old.metadata.removal_confirmation());
    if let Some(reason) = new.metadata.removal_confirmation().filter(|reason| Some(*reason) != was) {
        record.open(Act::Removal(reason), context.now);
    }
    if let Some(reason) = new.metadata.deletion_confirmation() {
        record.open(Act::Deletion(reason), context.now);
    }
    // A new placement has nothing to remove, so a reason on it is left over from another time.
    if old.is_none() {
        record.close_all(context.now);
    }
    record
}

pub fn of_member(change: &Change<MemberCluster>, context: Context) -> Confirmations {
    let Change::Update { old, new } = change else { return Confirmations::default() };
    let mut record = Confirmations::of(&old.metadata);
    if old.is_cordoned() && !new.is_cordoned() {
        record.close_all(context.now);
    }
    let was = old.metadata.removal_confirmation();
    if let Some(reason) = new.metadata.removal_confirmation().filter(|reason| Some(*reason) != was) {
        record.open(Act::Drain(reason), context.now);
    }
    record
}
