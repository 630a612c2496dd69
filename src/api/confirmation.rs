//! What has become of each reason that a placement's `confirm-removal` has had.
//!
//! A reason covers one act. Removing the annotation would not do, because a sync puts it back.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::keys::CONFIRMATIONS;
use super::meta::Meta;
use super::names::sha256_hex;

/// A reason may come a little before its act, as when a sync applies it and then prunes the objects.
const OPEN_FOR: SignedDuration = SignedDuration::from_mins(10);
const KEPT: usize = 20;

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

fn hash(reason: &str) -> String {
    sha256_hex(reason.as_bytes())[..12].to_owned()
}

impl Confirmations {
    /// An unreadable record confirms nothing.
    pub fn of(placement: &Meta) -> Self {
        placement
            .annotation(CONFIRMATIONS)
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default()
    }

    pub fn annotation(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| serde_json::json!(self).to_string())
    }

    pub fn has(&self, reason: &str) -> bool {
        self.0.iter().any(|it| it.reason_hash == hash(reason))
    }

    /// Does nothing for a reason that was given before.
    pub fn open(&mut self, reason: &str, now: Timestamp) {
        if self.has(reason) {
            return;
        }
        let open_until = now.checked_add(OPEN_FOR).unwrap_or(now);
        self.0.push(Confirmation { reason_hash: hash(reason), open_until, release: None });
        self.0.drain(..self.0.len().saturating_sub(KEPT));
    }

    pub fn close_all(&mut self, now: Timestamp) {
        for it in &mut self.0 {
            it.open_until = it.open_until.min(now);
        }
    }

    /// Returns whether `reason` covers `release`, after which it covers no other.
    pub fn spend(&mut self, reason: &str, release: &str, now: Timestamp) -> bool {
        let Some(it) = self.0.iter_mut().find(|it| it.reason_hash == hash(reason)) else { return false };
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
        assert!(!record.spend("unrecorded", "1", minute(0)));
        for reason in ["used", "forgotten"] {
            record.open(reason, minute(0));
        }
        assert!(record.spend("used", "1", minute(9)));
        assert!(!record.spend("used", "2", minute(9)));
        assert!(record.spend("used", "1", minute(600)), "a slow rollout keeps its confirmation");
        record.open("forgotten", minute(10));
        assert!(!record.spend("forgotten", "2", minute(10)));

        record.open("overtaken", minute(20));
        record.close_all(minute(21));
        assert!(!record.spend("overtaken", "2", minute(21)));
    }
}
