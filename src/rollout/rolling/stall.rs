//! Why a rolling update is not moving.

use super::budget::{Limits, Need};
use super::health::Health;
use super::survey::SurveyedBinding;
use crate::text::{counted, listed_names, quoted};

#[derive(Clone, Debug, PartialEq)]
pub struct Stall {
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    InvalidLimits,
    RunActive,
    Frozen,
    NoSnapshot,
    ZeroUnavailable,
    TooFewClusters,
    FailingClusters,
    /// The one reason that every healthy rollout has between its steps.
    WaitingForClusters,
}

impl Reason {
    pub fn because(self, message: String) -> Stall {
        Stall { reason: self, message }
    }
}

/// For a pass in which something is held back and nothing moves.
pub(super) fn diagnose(limits: Limits, seats: &[SurveyedBinding]) -> Stall {
    let clusters = |wanted: fn(&SurveyedBinding) -> bool| -> Vec<&str> {
        seats.iter().filter(|seat| wanted(seat)).map(SurveyedBinding::cluster).collect()
    };
    let busy = clusters(|seat| seat.slot.is_deleting || matches!(seat.slot.health, Some(Health::Pending(_))));
    let failing =
        seats.iter().filter(|seat| seat.slot.health == Some(Health::Failed) && !seat.slot.is_deleting);
    let selected = clusters(|seat| seat.binding.is_selected()).len();
    let takes_down = seats.iter().any(|seat| matches!(seat.slot.need, Need::Update | Need::Remove));
    let has_too_few = selected < limits.target && selected <= limits.floor();
    // No report from any cluster would let these updates through.
    let is_hopeless = (has_too_few || limits.unavailable == 0)
        && seats.iter().any(|seat| seat.slot.need == Need::Update && seat.slot.is_ready());
    if !busy.is_empty() && !is_hopeless {
        Reason::WaitingForClusters
            .because(format!("the rollout waits for a report from {}", listed_names(busy)))
    } else if let Some(first) = failing.clone().next().filter(|_| !is_hopeless) {
        Reason::FailingClusters.because(format!(
            "the rollout waits for {} that failed. Release a fix, which reaches failed clusters outside maxUnavailable. Cluster {} says: {}",
            counted(failing.count(), "cluster"),
            quoted(first.cluster()),
            first.binding.trouble().unwrap_or_else(|| "it has not finished applying".into()),
        ))
    } else if takes_down && has_too_few {
        Reason::TooFewClusters.because(format!(
            "the placement wants {} and has {selected}, and maxUnavailable requires {} to stay ready. \
             Ask for fewer clusters, or raise maxUnavailable",
            counted(limits.target, "cluster"),
            limits.floor()
        ))
    } else if takes_down && limits.unavailable == 0 {
        Reason::ZeroUnavailable
            .because("maxUnavailable is 0, so no ready cluster may be changed. Allow at least 1".into())
    } else {
        let stuck = clusters(|seat| seat.obstacle.is_some());
        Reason::WaitingForClusters
            .because(format!("the rollout waits for the scheduler to settle {}", listed_names(stuck)))
    }
}
