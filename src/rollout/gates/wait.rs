//! Everything that a run can be waiting for, and how that is told.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use crate::api::{Approval, ConditionKind, Run, RunState, Side};
use crate::model::PlacementModel;
use crate::model::plan::progress::progress;
use crate::model::policy::Unreadable;
use crate::model::policy::approvals::Ungated;
use crate::model::policy::freeze::{Exempt, Frozen};
use crate::rollout::checks::gate::Unpassed;
use crate::text::quoted;

pub enum Wait<'a> {
    /// The run has yet to ask. A request that is there already is not known to be its own.
    Request(Option<&'a Approval>),
    /// A request of the same name is being deleted.
    OldRequest(&'a Approval),
    /// A person has to approve.
    Approval(&'a Approval),
    /// The request is approved, and the run's controller has yet to go on.
    Acceptance(&'a Approval),
    /// For good.
    Rejected,
    Timer {
        duration: SignedDuration,
        until: Timestamp,
    },
    /// A run that this one follows has not passed the stage.
    RunAhead(&'a Run),
    /// Both runs were stored active while admission was off, and the other goes first.
    Rival(&'a Run),
    Scheduler(String),
    UnhealthyClusters(String),
    Policy(PolicyWait<'a>),
}

/// A wait that binds KubeFleet's controller too: in guard mode the leader holds the run for it.
pub enum PolicyWait<'a> {
    Unreadable(Unreadable<'a>),
    Freeze(Frozen<'a>),
    Ungated(Ungated<'a>),
    /// The run was approved on a pass, and the verdict has changed before it went on.
    Check(Unpassed<'a>),
}

impl<'a> PolicyWait<'a> {
    /// Why no cluster of the placement may move at all, under `run` or in a rolling update.
    pub fn of_all_clusters(model: &'a PlacementModel, run: Option<&Run>, now: Timestamp) -> Option<Self> {
        model.policy().unreadable().map(Self::Unreadable).or_else(|| {
            model
                .policy()
                .freezes(&run.map(Exempt::of).unwrap_or_default(), now)
                .of_all_clusters()
                .map(Self::Freeze)
        })
    }

    /// The policy, and the rest of a sentence about it.
    pub fn cause(&self) -> (&str, String) {
        match self {
            Self::Unreadable(unreadable) => (unreadable.policy, unreadable.effect()),
            Self::Freeze(frozen) => (frozen.policy, frozen.effect()),
            Self::Ungated(ungated) => (ungated.policy, ungated.effect.clone()),
            Self::Check(unpassed) => (unpassed.policy, unpassed.effect.clone()),
        }
    }

    /// When to look again, if the wait ends by itself.
    pub fn review_at(&self) -> Option<Timestamp> {
        match self {
            Self::Freeze(frozen) => Some(frozen.review_at),
            Self::Unreadable(_) | Self::Ungated(_) | Self::Check(_) => None,
        }
    }
}

impl fmt::Display for PolicyWait<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (policy, effect) = self.cause();
        write!(f, "policy {} {effect}", quoted(policy))?;
        match self {
            Self::Unreadable(unreadable) => {
                write!(f, ", so nothing moves under it. {}", unreadable.way_out())
            }
            Self::Freeze(_) | Self::Check(_) => Ok(()),
            Self::Ungated(_) => f.write_str(". Replace the run with one that has the gate"),
        }
    }
}

impl<'a> Wait<'a> {
    /// The run's own request, if that is what it waits on.
    pub fn request(&self) -> Option<&'a Approval> {
        match self {
            Self::Approval(request) | Self::Acceptance(request) => Some(request),
            _ => None,
        }
    }

    /// The `Blocked` condition, for a wait that is not part of a run's usual course.
    pub fn blocked_condition(&self) -> Option<ConditionKind> {
        match self {
            Self::Request(_) | Self::OldRequest(_) | Self::Approval(_) | Self::Acceptance(_) => None,
            Self::Timer { .. } | Self::Rejected => None,
            Self::RunAhead(ahead) if ahead.is_active() => None,
            Self::RunAhead(_) => Some(ConditionKind::BLOCKED_BY_RUN_AHEAD),
            Self::Rival(_) => Some(ConditionKind::BLOCKED_BY_RIVAL),
            Self::Scheduler(_) => Some(ConditionKind::BLOCKED_BY_SCHEDULER),
            Self::UnhealthyClusters(_) => Some(ConditionKind::BLOCKED_BY_HEALTH),
            Self::Policy(PolicyWait::Unreadable(_)) => Some(ConditionKind::BLOCKED_BY_UNREADABLE_POLICY),
            Self::Policy(PolicyWait::Freeze(_)) => Some(ConditionKind::BLOCKED_BY_FREEZE),
            Self::Policy(PolicyWait::Ungated(_)) => Some(ConditionKind::BLOCKED_BY_MISSING_GATE),
            Self::Policy(PolicyWait::Check(_)) => Some(ConditionKind::BLOCKED_BY_CHECK),
        }
    }
}

/// The wait for a task reads as the object of [`waiting_for_tasks`]. Any other is a clause of its own.
impl fmt::Display for Wait<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request(_) | Self::Approval(_) | Self::Acceptance(_) => f.write_str("an approval"),
            Self::Rejected => f.write_str("an approval, which was refused"),
            Self::OldRequest(old) => {
                write!(f, "the old approval request {} to be deleted", old.metadata.name)
            }
            Self::Timer { duration, until } => write!(f, "{duration:#} to pass, until {until:.0}"),
            Self::RunAhead(ahead) => f.write_str(&waiting_behind(ahead)),
            Self::Rival(first) => write!(
                f,
                "run {} is active on the same placement ({}). This one waits until that ends or stops",
                quoted(&first.metadata.name),
                progress(first)
            ),
            Self::Scheduler(cause) | Self::UnhealthyClusters(cause) => f.write_str(cause),
            Self::Policy(wait) => wait.fmt(f),
        }
    }
}

pub fn waiting_for_tasks(stage: &str, side: Side, waits: &[impl ToString]) -> String {
    let waits: Vec<_> = waits.iter().map(ToString::to_string).collect();
    format!("waiting {} stage {stage} for {}", side.word(), waits.join(" and "))
}

fn waiting_behind(ahead: &Run) -> String {
    let name = quoted(&ahead.metadata.name);
    let (state, way_out) = match ahead.spec.state {
        _ if ahead.is_finished() => ("has failed", "deleted or superseded"),
        _ if ahead.rejection().is_some() => ("was rejected", "deleted or superseded"),
        RunState::Run => return format!("waiting behind run {name} ({})", progress(ahead)),
        RunState::Stop => ("is stopped", "resumed, deleted or superseded"),
        RunState::Initialize => ("has not been started", "started, deleted or superseded"),
    };
    format!("waiting behind run {name}, which {state}, until that is {way_out}")
}
