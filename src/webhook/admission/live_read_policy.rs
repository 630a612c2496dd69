//! Which writes are not judged from the cache, and what becomes of them if the hub cannot be read.

use crate::api::keys::{
    AUTO_RELEASE, CHECK_EXEMPTED, CHECK_EXEMPTION, FREEZE_EXEMPTED, FREEZE_EXEMPTION, ROLLING_UPDATE,
    SUPERSEDED_BY,
};
use crate::api::{Approval, HasMeta, Object, RolloutPolicy};
use crate::model::PlacementModel;
use crate::rules::{Change, Subject};

/// Whether a write is judged on a live read, and what becomes of it if that read fails.
#[derive(Clone, Copy, PartialEq)]
pub enum LiveReadPolicy {
    /// The cache will do.
    Skip,
    /// Only a warning is at stake, so the write passes.
    FailOpen,
    /// A safeguard is at stake, so the write is refused.
    FailClosed,
}

impl LiveReadPolicy {
    fn when(self, applies: bool) -> Self {
        if applies { self } else { Self::Skip }
    }

    fn closed_unless(is_harmless: bool) -> Self {
        if is_harmless { Self::FailOpen } else { Self::FailClosed }
    }

    /// Even a current cache lags a little, and a wrong yes to these would get past a policy.
    /// `is_behind` says that the cache may lack a policy.
    pub fn under_policy(subject: &Subject, model: &PlacementModel, is_behind: bool) -> Self {
        // A budget often comes just after its placement, which the cache may not have yet.
        if matches!(subject, Subject::Budget(_)) {
            return Self::FailOpen;
        }
        let mut policies = model.rollout_policies.iter();
        // The cache may not have a request's run yet, and then its placement is unknown.
        let may_bind = |policy: &RolloutPolicy| model.key.name.is_empty() || policy.spec.binds(&model.key);
        Self::FailClosed.when(match subject {
            Subject::Run(change) => change.activated().is_some() && (is_behind || policies.any(may_bind)),
            Subject::ApprovalStatus(change) => approves(change) && (is_behind || policies.any(may_bind)),
            Subject::Strategy(change) => {
                writes_spec(change) && policies.any(|policy| policy.spec.requires_approval())
            }
            _ => false,
        })
    }

    /// The safeguards are the writes that are refused while fleetgate is down, as far as other objects bear
    /// on them. A policy is not among them, so that one can always be repaired.
    pub fn without_cache(subject: &Subject, is_own: bool) -> Self {
        match subject {
            Subject::Placement(Change::Delete(old)) => Self::closed_unless(
                old.metadata.deletion_confirmation().is_some() || old.metadata.is_deleting(),
            ),
            Subject::Binding(Change::Delete(old)) => {
                Self::closed_unless(!old.is_selected() || old.metadata.removal_confirmation().is_some())
            }
            Subject::Eviction(change) => {
                Self::closed_unless(change.latest().metadata.removal_confirmation().is_some())
            }
            // It moves nothing until a run does.
            Subject::Placement(Change::Create(new)) if new.is_staged() && new.auto_release().is_none() => {
                Self::Skip
            }
            Subject::Placement(change) => Self::FailClosed.when(
                writes_spec(change)
                    || writes_annotation(change, ROLLING_UPDATE)
                    || writes_annotation(change, AUTO_RELEASE),
            ),
            Subject::Strategy(change) => Self::FailClosed.when(writes_spec(change)),
            Subject::Binding(change) => Self::FailClosed.when(writes_spec(change)),
            Subject::Run(change) => {
                let claims =
                    [SUPERSEDED_BY, FREEZE_EXEMPTION, FREEZE_EXEMPTED, CHECK_EXEMPTION, CHECK_EXEMPTED];
                // The leader writes the first of them in the patch that stops a run.
                let makes_claim = !is_own && claims.iter().any(|key| writes_annotation(change, key));
                Self::FailClosed.when(change.old().is_none() || change.activated().is_some() || makes_claim)
            }
            Subject::RunStatus(_) => Self::FailClosed,
            Subject::Approval(change) => Self::FailClosed.when(change.old().is_none()),
            Subject::ApprovalStatus(change) => {
                Self::FailClosed.when(change.latest().opens_gate() || approves(change))
            }
            Subject::MemberCluster(Change::Update { old, new })
                if old.metadata.labels != new.metadata.labels =>
            {
                Self::FailClosed
            }
            Subject::MemberCluster(Change::Update { old, new }) => Self::FailOpen.when(old.spec != new.spec),
            Subject::MemberCluster(_) | Subject::Budget(_) | Subject::Override(_) => Self::FailOpen,
            Subject::Envelope(_) => Self::Skip,
            Subject::RolloutPolicy(Change::Update { old, new }) => Self::FailOpen.when(old.spec != new.spec),
            Subject::RolloutPolicy(change) => Self::FailOpen.when(change.written().is_some()),
        }
    }
}

fn approves(change: &Change<Approval>) -> bool {
    let new = change.latest();
    (new.opens_gate() && !change.old().is_some_and(Approval::opens_gate))
        || change.old().is_some_and(|old| new.adds_vote_to(old))
}

fn writes_spec<Spec: PartialEq, Status: Default>(change: &Change<Object<Spec, Status>>) -> bool {
    change.written().is_some_and(|new| change.old().is_none_or(|old| old.spec != new.spec))
}

fn writes_annotation<T: HasMeta>(change: &Change<T>, key: &str) -> bool {
    let written = change.written().and_then(|new| new.meta().annotation(key));
    written.is_some() && written != change.old().and_then(|old| old.meta().annotation(key))
}
