//! The verdict of a gate's checks, as it is stored on the gate's approval request.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

use super::{Approval, Condition, Conditions, Stamp, Truth};

/// Its message has a line of evidence for each check.
const CHECKS: &str = "fleetgate.dev/Checks";
/// What programs need beside it. Its time is that of the last judgement, its reason a [`Consequence`], and
/// its message a digest of the checks that were judged.
const CHECKS_JUDGED: &str = "fleetgate.dev/ChecksJudged";

/// The leader writes an unchanged verdict again after this long, to show that it still holds.
pub const VERDICT_RENEWAL: SignedDuration = SignedDuration::from_mins(5);
/// Leaves room for a slow query and a change of leader after the renewal is due.
const VERDICT_LIFE: SignedDuration = SignedDuration::from_mins(7);

/// From best to worst. The names are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Verdict {
    Passed,
    Waiting,
    Failed,
}

/// What a verdict leads to, from least to most. The names are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum Consequence {
    Nothing,
    Hold,
    /// A rollback is asked for, but clusters that the run has not reached are as bad.
    HoldAsOthersAreBad,
    RollBack,
}

/// One line of a verdict's evidence. It is stored, and given in JSON, as it is displayed.
#[derive(Clone, Debug, Serialize)]
#[serde(into = "String")]
pub struct Evidence {
    /// Its name, and whether it has no effect.
    pub check: String,
    pub findings: String,
}

impl Evidence {
    /// A check's name has no colon.
    pub fn parse(line: &str) -> Self {
        let (check, findings) = line.split_once(": ").unwrap_or(("", line));
        Self { check: check.into(), findings: findings.into() }
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.check.is_empty() {
            f.write_str(&self.findings)
        } else {
            write!(f, "{}: {}", self.check, self.findings)
        }
    }
}

impl From<Evidence> for String {
    fn from(evidence: Evidence) -> Self {
        evidence.to_string()
    }
}

#[derive(Clone, Copy)]
pub struct Judgement<'a> {
    pub verdict: Verdict,
    pub consequence: Consequence,
    pub evidence: &'a str,
    pub basis: &'a str,
    /// When the verdict became what it is.
    pub since: Timestamp,
    pub time: Timestamp,
}

impl Judgement<'_> {
    pub fn expiry(&self) -> Timestamp {
        self.time.checked_add(VERDICT_LIFE).unwrap_or(self.time)
    }

    /// A verdict that is already stored keeps its `since`.
    pub fn write_into(&self, conditions: &mut Conditions, generation: i64) {
        let status = match self.verdict {
            Verdict::Passed => Truth::True,
            Verdict::Waiting => Truth::Unknown,
            Verdict::Failed => Truth::False,
        };
        let stamp = Stamp { generation, now: self.time };
        conditions.set(stamp.condition(CHECKS, status, &format!("{:?}", self.verdict), self.evidence));
        conditions.remove(CHECKS_JUDGED);
        let consequence = format!("{:?}", self.consequence);
        conditions.set(stamp.condition(CHECKS_JUDGED, Truth::True, &consequence, self.basis));
    }
}

impl Approval {
    pub const VERDICT_CONDITIONS: [&str; 2] = [CHECKS, CHECKS_JUDGED];

    pub fn verdict_conditions(&self) -> [Option<&Condition>; 2] {
        Self::VERDICT_CONDITIONS.map(|name| self.status.conditions.get(name))
    }

    pub fn judgement(&self) -> Option<Judgement<'_>> {
        let [Some(checks), Some(judged)] = self.verdict_conditions() else { return None };
        Some(Judgement {
            verdict: match checks.status {
                Truth::True => Verdict::Passed,
                Truth::Unknown => Verdict::Waiting,
                Truth::False => Verdict::Failed,
            },
            consequence: Consequence::deserialize(StrDeserializer::<Error>::new(&judged.reason)).ok()?,
            evidence: &checks.message,
            basis: &judged.message,
            since: checks.last_transition_time(),
            time: judged.last_transition_time(),
        })
    }
}
