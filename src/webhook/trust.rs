//! Whose writes are not validated. `registration` says the same to the API server in CEL, so that
//! they also pass while fleetgate is down.

use super::review::User;
use crate::api::FleetObject;
use crate::api::keys::GUARDED_ANNOTATIONS;
use crate::rules::{Change, Subject, hold};

pub const BREAK_GLASS_GROUP: &str = "fleetgate:break-glass";
pub const HUB_AGENT_GROUP: &str = "system:serviceaccounts:fleet-system";

#[derive(Clone, Debug, Default)]
pub struct Trust {
    pub users: Vec<String>,
    pub groups: Vec<String>,
    /// Our own user name while a loop runs. It is trusted only for what the loop writes.
    pub own_user: Option<String>,
}

pub fn breaks_glass(user: &User) -> bool {
    user.groups.iter().any(|group| group == BREAK_GLASS_GROUP)
}

impl Trust {
    pub fn includes(&self, user: &User) -> bool {
        self.users.contains(&user.username) || user.groups.iter().any(|group| self.groups.contains(group))
    }

    pub fn exempts(&self, user: &User, subject: &Subject) -> bool {
        let trusted = self.includes(user);
        match subject {
            Subject::Placement(change) => trusted && !is_always_judged(change),
            Subject::Strategy(change) => trusted && !is_always_judged(change),
            Subject::Budget(change) => trusted && !is_always_judged(change),
            Subject::Override(change) => trusted && !is_always_judged(change),
            Subject::Envelope(change) => trusted && !is_always_judged(change),
            Subject::Run(change) => {
                let keeps_index = change.old().map(|old| &old.spec.resource_snapshot_index)
                    == Some(&change.latest().spec.resource_snapshot_index);
                let could_start = change.activated().is_some() || hold::writes_policy_hold(change);
                trusted && !is_always_judged(change) && !could_start && keeps_index
            }
            Subject::Binding(_)
            | Subject::RunStatus(_)
            | Subject::Approval(_)
            | Subject::ApprovalStatus(_) => trusted || self.own_user.as_ref() == Some(&user.username),
            Subject::MemberCluster(_) | Subject::Eviction(_) => trusted,
            Subject::RolloutPolicy(_) => false,
        }
    }
}

fn is_always_judged<T: FleetObject>(change: &Change<T>) -> bool {
    let Some(old) = change.old() else { return true };
    GUARDED_ANNOTATIONS.iter().any(|key| old.meta().annotation(key) != change.latest().meta().annotation(key))
}
