//! Status conditions.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize};

use super::shared::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Truth {
    True,
    False,
    Unknown,
}

/// Kept small, because a large hub's cache holds half a million.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    #[schemars(with = "String")]
    pub name: Text,
    pub status: Truth,
    /// As in Kubernetes, zero and absent are the same.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub observed_generation: i64,
    #[schemars(with = "Timestamp")]
    last_transition_time: Second,
    #[schemars(with = "String")]
    pub reason: Text,
    #[schemars(with = "String")]
    pub message: Text,
}

impl Condition {
    pub fn last_transition_time(&self) -> Timestamp {
        self.last_transition_time.into()
    }
}

pub(super) fn is_zero(number: &i64) -> bool {
    *number == 0
}

/// A time as Kubernetes keeps it. Seven bytes hold any, and share a word with a condition's status.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(into = "Timestamp")]
struct Second([u8; 7]);

impl From<Timestamp> for Second {
    fn from(time: Timestamp) -> Self {
        let [_, bytes @ ..] = time.as_second().to_be_bytes();
        Self(bytes)
    }
}

impl From<Second> for Timestamp {
    fn from(Second(bytes): Second) -> Self {
        let mut word = [0; 8];
        word[..7].copy_from_slice(&bytes);
        // The shift keeps the sign.
        let second = i64::from_be_bytes(word) >> 8;
        // It was a timestamp before, so it is in range.
        Self::from_second(second).unwrap_or_default()
    }
}

impl<'de> Deserialize<'de> for Second {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        any_time(deserializer).map(Self::from)
    }
}

/// The schema allows the last day of the year 9999, and jiff does not. Such an object must still be readable.
fn any_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
    let text = Text::deserialize(deserializer)?;
    text.parse().or_else(|error| {
        if text.starts_with("9999-12-3") { Ok(Timestamp::MAX) } else { Err(serde::de::Error::custom(error)) }
    })
}

pub fn any_optional_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    Option::<String>::deserialize(deserializer)?.map(|text| any_time(text.into_deserializer())).transpose()
}

/// When, and for which generation of its object, a condition is written.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub generation: i64,
    pub now: Timestamp,
}

impl Stamp {
    /// Kubernetes stores times in whole seconds.
    pub fn time(self) -> Timestamp {
        Second::from(self.now).into()
    }

    pub fn condition(self, name: &str, status: Truth, reason: &str, message: impl Into<Text>) -> Condition {
        Condition {
            name: name.into(),
            status,
            observed_generation: self.generation,
            last_transition_time: self.now.into(),
            reason: reason.into(),
            message: message.into(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.name == name)
    }

    /// The condition, if it speaks of this generation.
    pub fn fresh(&self, name: &str, generation: i64) -> Option<&Condition> {
        self.get(name).filter(|condition| condition.observed_generation == generation)
    }

    /// True or false once the condition says so; `None` while it is absent or unknown.
    pub fn verdict(&self, name: &str) -> Option<bool> {
        match self.get(name)?.status {
            Truth::True => Some(true),
            Truth::False => Some(false),
            Truth::Unknown => None,
        }
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.verdict(name) == Some(true)
    }

    pub fn is_fresh_and_true(&self, name: &str, generation: i64) -> bool {
        self.fresh(name, generation).is_some_and(|condition| condition.status == Truth::True)
    }

    /// Adds or replaces a condition. Its transition time moves only when its status does.
    pub fn set(&mut self, mut condition: Condition) {
        match self.0.iter_mut().find(|old| old.name == condition.name) {
            Some(old) => {
                if old.status == condition.status {
                    condition.last_transition_time = old.last_transition_time;
                }
                *old = condition;
            }
            None => self.0.push(condition),
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|condition| condition.name != name);
    }
}

/// The status of kinds that have nothing else in it that fleetgate reads.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ConditionStatus {
    #[serde(default)]
    pub conditions: Conditions,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_condition_is_written_back_as_kubernetes_would_write_it() {
        let with = |time: &str| {
            json!({
                "type": "A", "status": "True", "reason": "R", "message": "", "lastTransitionTime": time,
            })
        };
        let times = [
            ("2026-01-01T00:00:07Z", "2026-01-01T00:00:07Z"),
            ("2026-01-01T02:00:07.9+02:00", "2026-01-01T00:00:07Z"),
            ("0001-01-01T00:00:00Z", "0001-01-01T00:00:00Z"),
            ("9999-12-31T23:59:59Z", "9999-12-30T22:00:00Z"),
        ];
        for (read, written) in times {
            let condition: Condition = serde_json::from_value(with(read)).unwrap();
            assert_eq!(json!(condition), with(written));
        }
    }
}
