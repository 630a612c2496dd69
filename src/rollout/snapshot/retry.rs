//! The work generator gives up on a snapshot that its own cache did not have yet, until the binding's generation changes.

use jiff::{SignedDuration, Timestamp};

use crate::api::binding::Binding;

const NOTE: &str = "; fleetgate retry ";
const MAX_RETRIES: u32 = 6;

/// When to raise the generation of a binding that missed snapshot `index`, and the reworded decision that does so.
pub fn after_miss(binding: &Binding, index: impl std::fmt::Display) -> Option<(Timestamp, String)> {
    let gave_up = binding.missed_snapshot()?;
    let reason = &binding.spec.cluster_decision.reason;
    let (decision, note) = reason.split_once(NOTE).unwrap_or((reason, ""));
    let of_snapshot = format!(" of snapshot {index}");
    let retries: u32 = note.strip_suffix(&of_snapshot).and_then(|count| count.parse().ok()).unwrap_or(0);
    let wait = (retries < MAX_RETRIES).then(|| SignedDuration::from_secs(1 << retries))?;
    Some((gave_up.checked_add(wait).ok()?, format!("{decision}{NOTE}{}{of_snapshot}", retries + 1)))
}
