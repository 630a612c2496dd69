//! Why a rolling update is not moving.

use jiff::Timestamp;

use super::budget::{Limits, Move, grant};
use super::health::Health;
use super::survey::SurveyedBinding;
use crate::api::keys::ROLLING_UPDATE;
use crate::model::PlacementModel;
use crate::model::policy::freeze::{Exempt, Frozen};
use crate::rollout::gates::wait::PolicyWait;
use crate::text::{counted, listed_names, quoted};

#[derive(Clone, Debug, PartialEq)]
pub struct Stall {
    pub reason: StallReason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum StallReason {
    InvalidLimits,
    RunActive,
    Frozen,
    PolicyUnreadable,
    NeedsApproval,
    NoSnapshot,
    ZeroUnavailable,
    TooFewClusters,
    FailingClusters,
    /// The one reason that every healthy rollout has between its steps.
    WaitingForClusters,
}

impl StallReason {
    pub fn because(self, message: String) -> Stall {
        Stall { reason: self, message }
    }
}

/// `None` if some binding may move now, or none has to.
pub fn diagnose(
    limits: Limits,
    surveyed: &[SurveyedBinding],
    model: &PlacementModel,
    now: Timestamp,
) -> Option<Stall> {
    let has_to_move = |entry: &SurveyedBinding| entry.slot.need != Move::Nothing || entry.hindrance.is_some();
    if let Some(halt) = PolicyWait::of_all_clusters(model, None, now)
        && surveyed.iter().any(|entry| has_to_move(entry) || entry.lacks_apply_strategy)
    {
        let is_freeze = matches!(halt, PolicyWait::Freeze(_));
        return Some(
            if is_freeze { StallReason::Frozen } else { StallReason::PolicyUnreadable }
                .because(halt.to_string()),
        );
    }
    if !surveyed.iter().any(has_to_move) {
        return None;
    }
    let granted = grant(limits, &surveyed.iter().map(|entry| entry.slot).collect::<Vec<_>>());
    if granted.contains(&true) {
        return None;
    }
    match freeze_of_some(surveyed, model, now) {
        Some(frozen) if surveyed.iter().all(|entry| entry.slot.need == Move::Nothing) => {
            Some(StallReason::Frozen.because(frozen.to_string()))
        }
        _ => Some(why_nothing_moves(limits, surveyed)),
    }
}

pub fn freeze_of_some<'a>(
    surveyed: &[SurveyedBinding],
    model: &'a PlacementModel,
    now: Timestamp,
) -> Option<Frozen<'a>> {
    let clusters: Vec<_> =
        surveyed.iter().filter(|entry| entry.is_frozen()).map(SurveyedBinding::cluster).collect();
    model.policy().freezes(&Exempt::default(), now).of_each(&clusters)
}

fn why_nothing_moves(limits: Limits, surveyed: &[SurveyedBinding]) -> Stall {
    let clusters = |wanted: fn(&SurveyedBinding) -> bool| -> Vec<&str> {
        surveyed.iter().filter(|entry| wanted(entry)).map(SurveyedBinding::cluster).collect()
    };
    let busy =
        clusters(|entry| entry.slot.is_deleting || matches!(entry.slot.health, Some(Health::Pending(_))));
    let failing =
        surveyed.iter().filter(|entry| entry.slot.health == Some(Health::Failed) && !entry.slot.is_deleting);
    let selected = clusters(|entry| entry.binding.is_selected() && !entry.is_passed_over).len();
    let takes_down = surveyed.iter().any(|entry| matches!(entry.slot.need, Move::Update | Move::Remove));
    let has_too_few = selected < limits.target && selected <= limits.floor();
    // No report from any cluster would let these updates through.
    let is_hopeless = (has_too_few || limits.unavailable == 0)
        && surveyed.iter().any(|entry| entry.slot.need == Move::Update && entry.slot.is_ready());
    if busy.is_empty()
        && let Some(policy) = surveyed.iter().find_map(SurveyedBinding::protector)
    {
        StallReason::NeedsApproval.because(format!(
            "policy {} requires an approval before {}, and a rolling update has none. Make the placement \
             External without annotation {ROLLING_UPDATE}, and release it with a run",
            quoted(policy),
            listed_names(clusters(|entry| entry.protector().is_some()))
        ))
    } else if !busy.is_empty() && !is_hopeless {
        StallReason::WaitingForClusters
            .because(format!("the rollout waits for a report from {}", listed_names(busy)))
    } else if !is_hopeless && let Some(first) = failing.clone().next() {
        StallReason::FailingClusters.because(format!(
            "the rollout waits for {} that failed. Release a fix, which reaches failed clusters outside \
             maxUnavailable. Cluster {} says: {}",
            counted(failing.count(), "cluster"),
            quoted(first.cluster()),
            first.binding.trouble().unwrap_or_else(|| "it has not finished applying".into()),
        ))
    } else if takes_down && has_too_few {
        StallReason::TooFewClusters.because(format!(
            "the placement wants {} and has {selected}, and maxUnavailable requires {} to stay ready. \
             Ask for fewer clusters, or raise maxUnavailable",
            counted(limits.target, "cluster"),
            limits.floor()
        ))
    } else if takes_down && limits.unavailable == 0 {
        StallReason::ZeroUnavailable
            .because("maxUnavailable is 0, so no ready cluster may be changed. Allow at least 1".into())
    } else {
        let stuck = clusters(|entry| entry.hindrance.is_some());
        StallReason::WaitingForClusters
            .because(format!("the rollout waits for the scheduler to settle {}", listed_names(stuck)))
    }
}
