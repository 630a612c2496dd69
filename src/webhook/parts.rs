//! A review's object, split and not yet parsed. A status can be a megabyte, and is best passed over only once.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::api::condition::Conditions;
use crate::rules::mutate::Part;

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Parts<'a> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    metadata: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spec: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'a RawValue>,
}

impl<'a> Parts<'a> {
    pub fn get(self, part: Part) -> Option<&'a str> {
        let raw = match part {
            Part::Metadata => self.metadata,
            Part::Spec => self.spec,
            Part::Status => self.status,
        };
        raw.map(RawValue::get)
    }

    pub fn without_status(self) -> Self {
        Self { status: None, ..self }
    }

    pub fn to_json(self) -> String {
        serde_json::to_string(&self).unwrap_or_default()
    }

    /// Decodes straight from the parts. The error does not name the field.
    pub fn decode<T: DeserializeOwned>(self) -> serde_json::Result<T> {
        let parts = [("metadata", self.metadata), ("spec", self.spec), ("status", self.status)];
        T::deserialize(MapDeserializer::new(parts.into_iter().filter_map(|(name, raw)| Some((name, raw?)))))
    }

    /// Reads no further than the status's conditions. The API server sorts keys, so a run's clusters come later.
    pub fn conditions(self) -> Option<Conditions> {
        let (Some(status), mut found) = (self.status, None) else { return Some(Conditions::default()) };
        // Stopping early is an error to the parser.
        let ended = status.deserialize_map(UpToConditions(&mut found));
        found.or(ended.ok().map(|()| Conditions::default()))
    }

    /// What is no object has no parts, so that its review still has a uid to be refused with.
    pub fn leniently<D: Deserializer<'a>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        deserializer.deserialize_any(Lenient)
    }
}

struct UpToConditions<'f>(&'f mut Option<Conditions>);

impl<'a> Visitor<'a> for UpToConditions<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a status")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<&str>()? {
            if key == "conditions" {
                return map.next_value().map(|conditions| *self.0 = Some(conditions));
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

struct Lenient;

macro_rules! no_parts {
    ($($visit:ident: $value:ty),+) => {
        $(fn $visit<E>(self, _: $value) -> Result<Self::Value, E> {
            Ok(Some(Parts::default()))
        })+
    };
}

impl<'a> Visitor<'a> for Lenient {
    type Value = Option<Parts<'a>>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, map: A) -> Result<Self::Value, A::Error> {
        Parts::deserialize(MapAccessDeserializer::new(map)).map(Some)
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, items: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Some(Parts::default()))
    }

    no_parts!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_are_found_wherever_they_stand_and_unreadable_ones_are_not_taken_for_none() {
        let one = r#"[{"type":"A","status":"True","reason":"R","message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}]"#;
        let cases = [
            (format!(r#"{{"status":{{"conditions":{one},"z":[1]}}}}"#), Some(1)),
            (format!(r#"{{"status":{{"a":{{"conditions":[]}},"conditions":{one}}}}}"#), Some(1)),
            (format!(r#"{{"status":{{"stages":[{{"conditions":{one}}}]}}}}"#), Some(0)),
            ("{}".into(), Some(0)),
            (r#"{"status":{"conditions":[1]}}"#.into(), None),
            (r#"{"status":7}"#.into(), None),
        ];
        for (object, count) in cases {
            let conditions = serde_json::from_str::<Parts>(&object).unwrap().conditions();
            assert_eq!(conditions.map(|Conditions(list)| list.len()), count, "{object}");
        }
    }
}
