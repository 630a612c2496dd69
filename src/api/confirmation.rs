//! What has become of each reason with which a placement or a member cluster has confirmed something.
//!
//! A reason covers one act. Removing the annotation would not do, because a sync puts it back.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::keys::CONFIRMATIONS;
use super::meta::Meta;
use super::names::sha256_hex;

const KEPT: usize = 20;

/// What is confirmed, with the reason that was given.
#[derive(Clone, Copy)]
pub enum Act<'a> {
    Removal(&'a str),
    Deletion(&'a str),
    Drain(&'a str),
}

impl Act<'_> {
    /// How long before its act a reason may come. A sync applies a removal's and then prunes the objects, while
    /// the others take a person a second step.
    fn notice(self) -> SignedDuration {
        match self {
            Self::Removal(_) => SignedDuration::from_mins(10),
            Self::Deletion(_) | Self::Drain(_) => SignedDuration::from_hours(24),
        }
    }

    fn hash(self) -> String {
        let text = match self {
            Self::Removal(reason) => format!("removal: {reason}"),
            Self::Deletion(reason) => format!("deletion: {reason}"),
            Self::Drain(reason) => format!("drain: {reason}"),
        };
        sha256_hex(text.as_bytes())[..12].to_owned()
    }
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Confirmations(Vec<Confirmation>);

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Confirmation {
    reason_hash: String,
    open_until: Timestamp,
    /// The release of the rolling loop that it was spent on.
    #[serde(skip_serializing_if = "Option::is_none")]
    release: Option<String>,
}

impl Confirmations {
    /// An unreadable record counts as none.
    pub fn of(meta: &Meta) -> Self {
        meta.annotation(CONFIRMATIONS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn annotation(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| serde_json::json!(self).to_string())
    }

    pub fn has(&self, act: Act) -> bool {
        self.0.iter().any(|it| it.reason_hash == act.hash())
    }

    pub fn is_open(&self, act: Act, now: Timestamp) -> bool {
        self.0.iter().any(|it| it.reason_hash == act.hash() && now < it.open_until)
    }

    /// Does nothing for a reason that was given before.
    pub fn open(&mut self, act: Act, now: Timestamp) {
        if self.has(act) {
            return;
        }
        let open_until = now.checked_add(act.notice()).unwrap_or(now);
        self.0.push(Confirmation { reason_hash: act.hash(), open_until, release: None });
        self.0.drain(..self.0.len().saturating_sub(KEPT));
    }

    pub fn close_all(&mut self, now: Timestamp) {
        for it in &mut self.0 {
            it.open_until = it.open_until.min(now);
        }
    }

    /// Returns whether the reason covers `release`, after which it covers no other.
    pub fn spend(&mut self, act: Act, release: &str, now: Timestamp) -> bool {
        let Some(it) = self.0.iter_mut().find(|it| it.reason_hash == act.hash()) else { return false };
        if it.release.is_none() && now < it.open_until {
            it.release = Some(release.into());
        }
        it.release.as_deref() == Some(release)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_covers_one_release_and_only_one_that_comes_soon() {
        let minute = |count: i64| Timestamp::from_second(count * 60).unwrap();
        let mut record = Confirmations::default();
        assert!(!record.spend(Act::Removal("unrecorded"), "1", minute(0)));
        for reason in ["used", "forgotten"] {
            record.open(Act::Removal(reason), minute(0));
        }
        assert!(record.spend(Act::Removal("used"), "1", minute(9)));
        assert!(!record.spend(Act::Removal("used"), "2", minute(9)));
        assert!(
            record.spend(Act::Removal("used"), "1", minute(600)),
            "a slow rollout keeps its confirmation"
        );
        record.open(Act::Removal("forgotten"), minute(10));
        assert!(!record.spend(Act::Removal("forgotten"), "2", minute(10)));

        record.open(Act::Removal("overtaken"), minute(20));
        record.open(Act::Deletion("overtaken"), minute(20));
        assert!(record.is_open(Act::Deletion("overtaken"), minute(600)));
        assert!(!record.is_open(Act::Deletion("overtaken"), minute(1460)));
        record.close_all(minute(21));
        assert!(!record.spend(Act::Removal("overtaken"), "2", minute(21)));
    }
}
