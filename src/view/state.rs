//! The one word for where a rollout stands, and whether it needs a person.

use super::words::NOT_REACHED;

use super::model::{Phase, Rollout};
use crate::api::Verdict;
use crate::model::run::Attention;

/// Why a rollout needs a person. The most pressing comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    Failed,
    FailingChecks,
    Stuck,
    FailingClusters,
    Outdated,
    OverdueChecks,
    UnreadablePolicy,
    Approval,
    Held,
    /// By a check or a failure, so nobody may have noticed yet.
    RolledBack,
    /// A change does not start by itself.
    Unreleased,
    /// The fleet has changed since the last run, and none will start by itself.
    Incomplete,
    /// The rollout is over, and blocks nothing.
    FailingSince,
}

impl Rollout {
    /// The run's [`Attention`], ranked among what only a view knows: how its clusters and checks are doing.
    pub fn concern(&self) -> Option<Concern> {
        if self.is_placement_deleted {
            return None;
        }
        let is_blocked = self.not_starting().is_some_and(|it| it.reason.needs_person());
        let own = match self.phase {
            Phase::Superseded | Phase::Deleting => None,
            Phase::Succeeded | Phase::Rejected => self.concern_once_over(),
            _ if self.has_rolled_out_to_all() && (1..self.clusters.done).contains(&self.failing.len()) => {
                Some(Concern::FailingSince)
            }
            _ => self.concern_under_way(),
        };
        own.into_iter().chain(is_blocked.then_some(Concern::Unreleased)).min()
    }

    fn concern_once_over(&self) -> Option<Concern> {
        if self.phase == Phase::Rejected {
            (!self.failing.is_empty()).then_some(Concern::FailingClusters)
        } else if self.run.as_ref().is_some_and(|run| run.is_automatic_rollback) {
            Some(Concern::RolledBack)
        } else if !self.failing.is_empty() {
            Some(Concern::FailingSince)
        } else {
            (self.is_incomplete() && self.auto_release.is_none()).then_some(Concern::Incomplete)
        }
    }

    fn concern_under_way(&self) -> Option<Concern> {
        let mut checks = self.run.iter().flat_map(|run| &run.checks);
        if self.attention == Some(Attention::Failed) {
            Some(Concern::Failed)
        } else if checks.any(|checks| checks.verdict == Verdict::Failed && !checks.is_past) {
            Some(Concern::FailingChecks)
        } else if self.attention == Some(Attention::Stuck) {
            Some(Concern::Stuck)
        } else if self.failing.iter().any(|it| !it.cause.starts_with(NOT_REACHED)) {
            Some(Concern::FailingClusters)
        } else if matches!(self.attention, Some(Attention::Held | Attention::HeldByPerson)) {
            Some(Concern::Held)
        } else if self.outdated().is_some() {
            Some(Concern::Outdated)
        } else if self.blocking_checks().is_some_and(|checks| checks.is_overdue) {
            Some(Concern::OverdueChecks)
        } else if self.phase == Phase::Waiting && self.policy_fault.is_some() {
            Some(Concern::UnreadablePolicy)
        } else if self.attention == Some(Attention::Blocked) && self.freeze.is_none() {
            // A freeze ends by itself, and raises the alert only by lasting long.
            Some(Concern::Held)
        } else if self.attention == Some(Attention::AwaitingApproval) && self.can_be_approved() {
            Some(Concern::Approval)
        } else {
            (!self.failing.is_empty()).then_some(Concern::FailingClusters)
        }
    }

    /// A rolling update that has no cluster left to move.
    fn has_rolled_out_to_all(&self) -> bool {
        let counts = self.clusters;
        self.rolling.as_ref().is_some_and(|it| it.to_remove == 0)
            && counts.done + counts.failing + counts.skipped == counts.total
    }

    fn is_incomplete(&self) -> bool {
        self.phase == Phase::Succeeded && !(self.behind.is_empty() && self.deselected.is_empty())
    }

    pub fn state(&self) -> State {
        let is_rollback = self.run.as_ref().is_some_and(|run| run.restores.is_some());
        match self.concern() {
            _ if self.is_placement_deleted => State(Mood::Over, "Placement deleted"),
            Some(Concern::FailingChecks) => State(Mood::Bad, "Checks failing"),
            Some(Concern::FailingClusters | Concern::FailingSince) => State(Mood::Bad, "Clusters failing"),
            Some(Concern::Outdated) => State(Mood::Bad, "Outdated"),
            Some(Concern::OverdueChecks) => State(Mood::Attention, "Checks overdue"),
            Some(Concern::UnreadablePolicy) => State(Mood::Bad, "Blocked"),
            Some(Concern::Approval) => State(Mood::Attention, "Needs approval"),
            Some(Concern::Held) => State(Mood::Attention, "Held"),
            Some(Concern::RolledBack) => State(Mood::Attention, "Rolled back"),
            Some(Concern::Unreleased) => State(Mood::Attention, "Not starting"),
            _ if self.is_incomplete() => State(Mood::Attention, "Incomplete"),
            _ if is_rollback && self.phase == Phase::Succeeded => State(Mood::Good, "Rolled back"),
            _ => self.phase.state(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct State(pub Mood, pub &'static str);

#[derive(Clone, Copy, PartialEq)]
pub enum Mood {
    Good,
    Busy,
    Attention,
    Bad,
    Idle,
    Over,
}

impl Phase {
    pub fn state(self) -> State {
        match self {
            Self::NotStarted => State(Mood::Idle, "Not started"),
            Self::Initializing => State(Mood::Busy, "Initializing"),
            Self::Running => State(Mood::Busy, "Running"),
            Self::Waiting => State(Mood::Busy, "Waiting"),
            Self::Stuck => State(Mood::Bad, "Stuck"),
            Self::Stopping => State(Mood::Attention, "Stopping"),
            Self::Stopped => State(Mood::Attention, "Stopped"),
            Self::Superseded => State(Mood::Over, "Superseded"),
            Self::Rejected => State(Mood::Bad, "Rejected"),
            Self::Succeeded => State(Mood::Good, "Succeeded"),
            Self::Failed => State(Mood::Bad, "Failed"),
            Self::Deleting => State(Mood::Over, "Deleting"),
            Self::Unknown => State(Mood::Idle, "Unknown"),
        }
    }
}
