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

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    #[schemars(with = "String")]
    pub name: Text,
    pub status: Truth,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(deserialize_with = "any_time")]
    pub last_transition_time: Timestamp,
    #[schemars(with = "String")]
    pub reason: Text,
    #[schemars(with = "String")]
    pub message: Text,
}

/// The schema allows the last day of the year 9999, which jiff does not. An object must not be unreadable for that.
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
        Timestamp::from_second(self.now.as_second()).unwrap_or(self.now)
    }

    pub fn condition(self, name: &str, status: Truth, reason: &str, message: impl Into<Text>) -> Condition {
        Condition {
            name: name.into(),
            status,
            observed_generation: Some(self.generation),
            last_transition_time: self.time(),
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
        self.get(name).filter(|condition| condition.observed_generation == Some(generation))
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
