//! A policy that cannot be understood may ask anything, so nothing moves under it.

use crate::api::{FaultKind, Key, Kind, PolicyFault};
use crate::fleet::PlacementModel;

pub struct Unreadable<'a> {
    pub policy: &'a str,
    first: &'a PolicyFault,
}

impl Unreadable<'_> {
    /// The rest of a sentence about the policy.
    pub fn effect(&self) -> String {
        format!("cannot be understood ({})", self.first.fault)
    }

    pub fn way_out(&self) -> String {
        let repair = match self.first.kind {
            FaultKind::Undecodable => "Upgrade fleetgate, or repair",
            FaultKind::Selector | FaultKind::Malformed => "Repair",
        };
        let policy = Key::default().sibling(self.policy).kubectl_args(Kind::RolloutPolicy);
        format!("{repair} or delete the policy: kubectl edit {policy}")
    }
}

/// No exemption counts, since the policy may not allow it.
pub fn unreadable(model: &PlacementModel) -> Option<Unreadable<'_>> {
    model
        .applicable_policies()
        .find_map(|(policy, spec)| Some(Unreadable { policy, first: spec.faults.first()? }))
}
