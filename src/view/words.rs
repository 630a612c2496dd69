//! The wording that the terminal and the web page share.

use std::collections::BTreeMap;

use jiff::fmt::friendly::{Spacing, SpanPrinter};
use jiff::{RoundMode, Span, SpanRound, Timestamp, Unit};

use super::model::{Phase, Rollout, RunDetails, TaskState, TaskView, Trouble};
use crate::text::{listed, one_line};

/// Each cause with its clusters, the commonest first.
pub fn by_cause(troubles: &[Trouble]) -> Vec<(&str, Vec<&str>)> {
    let mut groups = BTreeMap::<&str, Vec<&str>>::new();
    for trouble in troubles {
        groups.entry(&trouble.cause).or_default().push(&trouble.cluster);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, clusters)| std::cmp::Reverse(clusters.len()));
    groups
}

pub fn capitalized(text: &str) -> String {
    text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).collect()
}

pub fn age(since: Timestamp, now: Timestamp) -> String {
    span(now.duration_since(since).as_secs())
}

/// The two largest units, as kubectl shows ages.
fn span(seconds: i64) -> String {
    let smallest = match seconds {
        86_400.. => Unit::Hour,
        3600.. => Unit::Minute,
        _ => Unit::Second,
    };
    let rounding =
        SpanRound::new().largest(Unit::Day).smallest(smallest).mode(RoundMode::Trunc).days_are_24_hours();
    let span = Span::new().try_seconds(seconds.max(0)).and_then(|span| span.round(rounding));
    SpanPrinter::new().spacing(Spacing::None).span_to_string(&span.unwrap_or_default())
}

impl RunDetails {
    /// Each entry of a policy has its own people.
    pub fn who_approves(&self) -> Option<String> {
        (!self.approvers.is_empty()).then(|| self.approvers.join("; and "))
    }

    pub fn votes_in_words(&self) -> Option<String> {
        let needed =
            self.still_needed.as_ref().map(|who| format!(". Still needed: {who}")).unwrap_or_default();
        (!self.votes.is_empty()).then(|| format!("{}{needed}", listed(&self.votes)))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum GateTone {
    Ahead,
    /// The run waits for a person.
    NeedsPerson,
    /// The run waits for a person, who cannot approve now.
    Barred,
    /// The run waits for a time.
    Counting(Timestamp),
    Passed,
    Waived,
    Rejected,
}

impl TaskView {
    /// In lower case. For a timed wait that is under way, only its length.
    pub fn in_words(&self, view: &Rollout) -> (GateTone, String) {
        use TaskState::{Ahead, Failed, Passed, Waiting};
        let is_over = view.is_placement_deleted
            || matches!(view.phase, Phase::Failed | Phase::Rejected | Phase::Superseded | Phase::Deleting);
        match self {
            Self::Approval { waiver: Some(waiver), .. } => {
                (GateTone::Waived, format!("no approval needed: {}", waiver.cause()))
            }
            Self::Approval { state: Ahead, .. } if is_over => {
                (GateTone::Barred, "approval not reached".into())
            }
            Self::Approval { state: Ahead, .. } => (GateTone::Ahead, "will need approval".into()),
            Self::Approval { state: Waiting, .. } if view.can_be_approved() => {
                (GateTone::NeedsPerson, "needs approval".into())
            }
            Self::Approval { state: Waiting, .. } => {
                (GateTone::Barred, "not approved, and cannot be now".into())
            }
            Self::Approval { state: Failed, .. } => (GateTone::Rejected, "rejected".into()),
            Self::Approval { approved_by: Some(user), votes, .. } => {
                let users = listed(votes.iter().chain([user]).map(|user| one_line(user, 80)));
                (GateTone::Passed, format!("approved by {users}"))
            }
            Self::Approval { .. } => (GateTone::Passed, "approved".into()),
            Self::TimedWait { waiver: Some(waiver), .. } => {
                (GateTone::Waived, format!("no wait: {}", waiver.cause()))
            }
            Self::TimedWait { state: Ahead | Waiting, seconds, .. } if is_over => {
                (GateTone::Barred, format!("wait of {} not completed", span(*seconds)))
            }
            Self::TimedWait { state: Waiting, seconds, until: Some(until), .. } => {
                (GateTone::Counting(*until), span(*seconds))
            }
            Self::TimedWait { state: Passed, seconds, .. } => {
                (GateTone::Passed, format!("waited {}", span(*seconds)))
            }
            Self::TimedWait { seconds, .. } => (GateTone::Ahead, format!("then waits {}", span(*seconds))),
        }
    }
}

/// What becomes of a cluster that is no longer selected.
pub const KEEPS_RELEASE: &str = "it keeps what it has until a run empties it";

pub(super) const VOID_VOTE: &str =
    "does not count: its voter has since resumed the run, or the policy has changed";

pub(super) const NOT_REACHED: &str = "not reached by this run, and failing on what it has";

#[cfg(test)]
mod tests {
    #[test]
    fn a_span_has_its_two_largest_units() {
        let spans = [-5, 0, 59, 61, 3600, 3661, 86_400, 90_061, 400 * 86_400].map(super::span);
        assert_eq!(spans, ["0s", "0s", "59s", "1m1s", "1h", "1h1m", "1d", "1d1h", "400d"]);
    }
}
