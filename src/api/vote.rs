//! One person's vote at a gate that takes several, as it is stored on the approval request.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::approval::{APPROVED, Approval};
use super::condition::{Condition, Stamp, Truth};
use super::names::sha256_hex;

/// The reason of an `Approved=True` that is to count as a vote if others are needed too.
pub const AS_VOTE: &str = "Vote";
/// The reason of the `Approved=Unknown` that admission then stores. Its message says who is needed.
pub const VOTES_MISSING: &str = "VotesMissing";
/// For one entry of a policy, so that all votes fit on a request.
pub const MAX_COUNT: usize = 20;

/// A condition's type cannot hold a user's name, so it ends in a hash of that.
const VOTE: &str = "fleetgate.dev/Vote-";

/// It is the condition's message, as JSON.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Vote {
    pub user: String,
    /// Those of the user's groups that a policy named when they voted.
    pub groups: Vec<String>,
    pub run_uid: String,
    pub time: Timestamp,
    pub note: String,
}

impl Vote {
    pub fn condition_type(user: &str) -> String {
        format!("{VOTE}{}", &sha256_hex(user.as_bytes())[..20])
    }

    pub fn condition(&self, generation: i64) -> Condition {
        let stamp = Stamp { generation, now: self.time };
        stamp.condition(
            &Self::condition_type(&self.user),
            Truth::True,
            "Voted",
            serde_json::json!(self).to_string(),
        )
    }

    /// `None` unless it is stored under its own user's name, so that nobody counts twice.
    pub fn of(condition: &Condition) -> Option<Self> {
        let vote: Self = serde_json::from_str(&condition.message).ok()?;
        (condition.status == Truth::True && condition.name == Self::condition_type(&vote.user))
            .then_some(vote)
    }
}

impl Condition {
    pub fn is_vote(&self) -> bool {
        self.name.starts_with(VOTE)
    }
}

impl Approval {
    pub fn vote_conditions(&self) -> impl Iterator<Item = &Condition> {
        self.status.conditions.0.iter().filter(|condition| condition.is_vote())
    }

    /// Oldest first. Those for an earlier run of the same name are left out.
    pub fn votes_for(&self, run_uid: &str) -> Vec<Vote> {
        let mut votes: Vec<_> =
            self.vote_conditions().filter_map(Vote::of).filter(|it| it.run_uid == run_uid).collect();
        votes.sort_by_key(|vote| vote.time);
        votes
    }

    /// Whether this version has a vote that `old` lacks.
    pub fn adds_vote_to(&self, old: &Self) -> bool {
        self.vote_conditions().any(|vote| old.status.conditions.get(&vote.name) != Some(vote))
    }

    pub fn is_meant_as_vote(&self) -> bool {
        self.is_approved() && self.status.conditions.get(APPROVED).is_some_and(|it| it.reason == AS_VOTE)
    }

    /// Who was still needed at the last vote.
    pub fn missing_votes(&self) -> Option<&str> {
        self.status
            .conditions
            .get(APPROVED)
            .filter(|it| it.reason == VOTES_MISSING)
            .map(|it| it.message.as_str())
    }
}
