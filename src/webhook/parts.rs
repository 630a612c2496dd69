//! A review's object, split and not yet parsed. A status can be a megabyte, so it is passed over only once.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::rules::mutate::Part;

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Parts<'a> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    metadata: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spec: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'a RawValue>,
    /// An envelope has this in place of a spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<&'a RawValue>,
}

impl<'a> Parts<'a> {
    pub fn get(self, part: Part) -> Option<&'a RawValue> {
        match part {
            Part::Metadata => self.metadata,
            Part::Spec => self.spec,
            Part::Status => self.status,
        }
    }

    pub fn without_status(self) -> Self {
        Self { status: None, ..self }
    }

    pub fn to_json(self) -> String {
        serde_json::to_string(&self).unwrap_or_default()
    }

    /// Decodes straight from the parts. The error does not name the field.
    pub fn decode<T: DeserializeOwned>(self) -> serde_json::Result<T> {
        let parts =
            [("metadata", self.metadata), ("spec", self.spec), ("status", self.status), ("data", self.data)];
        T::deserialize(MapDeserializer::new(parts.into_iter().filter_map(|(name, raw)| Some((name, raw?)))))
    }

    /// What is no object has no parts, so that its review still has a uid to be refused with.
    pub fn leniently<D: Deserializer<'a>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        deserializer.deserialize_any(Lenient)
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
