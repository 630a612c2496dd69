//! How a simulated member answers, as set by annotations on its MemberCluster.

use std::time::Duration;

use jiff::SignedDuration;
use tokio::time::Instant;

use crate::api::{
    APPLIED, AVAILABLE, ApplyStrategy, ApplyType, Condition, Conditions, DIFF_REPORTED, Labels, Stamp, Truth,
};

/// `fail`, `hang` or `diff`.
const BEHAVIOUR: &str = "sandbox.fleetgate.dev/behaviour";
/// How long the member takes to apply or remove anything, such as `5s`.
const DELAY: &str = "sandbox.fleetgate.dev/delay";
const DEFAULT_DELAY: Duration = Duration::from_millis(500);

pub const FAILURE: &str = "the simulated member was told to fail";

pub struct Member {
    pub behaviour: Behaviour,
    delay: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Behaviour {
    Succeed,
    Fail,
    Hang,
    ReportDiff,
}

impl Member {
    pub fn of(annotations: Option<&Labels>) -> Self {
        let setting = |name| annotations?.get(name).map(String::as_str);
        let behaviour = match setting(BEHAVIOUR) {
            Some("fail") => Behaviour::Fail,
            Some("hang") => Behaviour::Hang,
            Some("diff") => Behaviour::ReportDiff,
            _ => Behaviour::Succeed,
        };
        let delay = setting(DELAY).and_then(|text| text.parse::<SignedDuration>().ok()?.try_into().ok());
        Self { behaviour, delay: delay.unwrap_or(DEFAULT_DELAY).min(Duration::from_secs(86_400)) }
    }

    /// Until it answers what it first saw at `seen`; `None` once it is time.
    pub fn time_left(&self, seen: Instant) -> Option<Duration> {
        self.delay.checked_sub(seen.elapsed()).filter(|left| !left.is_zero())
    }
}

impl Behaviour {
    pub fn under(self, apply: Option<ApplyStrategy>) -> Self {
        let reports_diffs = apply.is_some_and(|apply| apply.apply_type == ApplyType::ReportDiff);
        if self == Self::Succeed && reports_diffs { Self::ReportDiff } else { self }
    }

    /// The conditions to report, unless `stored` already has them.
    pub fn owed(self, stored: &Conditions, stamp: Stamp) -> Option<Vec<Condition>> {
        let outcome: &[_] = match self {
            Self::Hang => &[],
            Self::Fail => &[(APPLIED, Truth::False, "NotAllWorkHaveBeenApplied")],
            Self::ReportDiff => &[(DIFF_REPORTED, Truth::True, "AllWorkHaveDiffReported")],
            Self::Succeed => &[
                (APPLIED, Truth::True, "AllWorkHaveBeenApplied"),
                (AVAILABLE, Truth::True, "AllWorkAreAvailable"),
            ],
        };
        let is_stored = |wanted: &Condition| {
            let stored = stored.fresh(&wanted.name, stamp.generation);
            stored.is_some_and(|stored| stored.status == wanted.status && stored.message == wanted.message)
        };
        let condition = |&(name, status, reason)| stamp.condition(name, status, reason, "simulated");
        let owed: Vec<_> = outcome.iter().map(condition).collect();
        (!owed.iter().all(is_stored)).then_some(owed)
    }
}
