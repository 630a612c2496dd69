//! KubeFleet's work generator gives up on a snapshot that its cache did not have yet. It tries again only
//! when the binding's generation changes, so we edit the free text of the binding's scheduling decision.

use jiff::{SignedDuration, Timestamp};

use crate::api::Binding;

const NOTE: &str = "; fleetgate retry ";
const MAX_RETRIES: u32 = 6;

/// For a binding that missed snapshot `index`: when to retry, and the new text of its decision.
pub fn after_miss(binding: &Binding, index: impl std::fmt::Display) -> Option<(Timestamp, String)> {
    let gave_up = binding.missed_snapshot()?;
    let reason = &binding.spec.cluster_decision.reason;
    let (decision, note) = reason.split_once(NOTE).unwrap_or((reason, ""));
    let of_snapshot = format!(" of snapshot {index}");
    let retries: u32 = note.strip_suffix(&of_snapshot).and_then(|count| count.parse().ok()).unwrap_or(0);
    if retries >= MAX_RETRIES {
        return None;
    }
    let wait = SignedDuration::from_secs(1 << retries);
    Some((gave_up.checked_add(wait).ok()?, format!("{decision}{NOTE}{}{of_snapshot}", retries + 1)))
}
