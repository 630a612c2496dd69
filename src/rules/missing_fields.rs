//! The JSON patch that adds what a written value lacks.
//!
//! It passes over the written text once and builds no tree of it, which would be the dearest part of a review.

use std::fmt;

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation};
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// Adds what `complete` has and `written`, an object's `field`, leaves out or has as null. Fails where the two
/// differ in shape.
pub fn additions<'a>(
    field: &'a str,
    written: &'a RawValue,
    complete: &impl Serialize,
) -> serde_json::Result<Patch> {
    let mut walk = Walk { path: Vec::with_capacity(4), patch: Patch::default() };
    walk.path.push(Step::Field(field));
    Comparison { complete: serde_json::to_value(complete)?, walk: &mut walk }.deserialize(written)?;
    Ok(walk.patch)
}

enum Step<'a> {
    Field(&'a str),
    Item(usize),
}

struct Walk<'a> {
    path: Vec<Step<'a>>,
    patch: Patch,
}

impl Walk<'_> {
    fn pointer(&self) -> PointerBuf {
        let mut pointer = PointerBuf::new();
        for step in &self.path {
            match step {
                Step::Field(name) => pointer.push_back(*name),
                Step::Item(at) => pointer.push_back(*at),
            }
        }
        pointer
    }

    fn add(&mut self, path: PointerBuf, value: Value) {
        self.patch.0.push(PatchOperation::Add(AddOperation { path, value }));
    }
}

/// Reads the written value at the walk's path, beside what should be there.
struct Comparison<'a, 'walk> {
    complete: Value,
    walk: &'walk mut Walk<'a>,
}

impl<'a> DeserializeSeed<'a> for Comparison<'a, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, written: D) -> Result<(), D::Error> {
        written.deserialize_option(self)
    }
}

impl<'a> Visitor<'a> for Comparison<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a value like {}", self.complete)
    }

    fn visit_none<E>(self) -> Result<(), E> {
        self.walk.add(self.walk.pointer(), self.complete);
        Ok(())
    }

    fn visit_some<D: Deserializer<'a>>(self, written: D) -> Result<(), D::Error> {
        match self.complete {
            Value::Object(_) => written.deserialize_map(self),
            Value::Array(_) => written.deserialize_seq(self),
            _ => IgnoredAny::deserialize(written).map(drop),
        }
    }

    fn visit_map<A: MapAccess<'a>>(self, mut written: A) -> Result<(), A::Error> {
        let Self { complete: Value::Object(mut unwritten), walk } = self else { return Ok(()) };
        // This fails on a name with an escape, which no field that the API server keeps has.
        while let Some(name) = written.next_key::<&str>()? {
            let Some(complete) = unwritten.remove(name) else {
                written.next_value::<IgnoredAny>()?;
                continue;
            };
            walk.path.push(Step::Field(name));
            written.next_value_seed(Comparison { complete, walk })?;
            walk.path.pop();
        }
        for (name, value) in unwritten {
            walk.add(walk.pointer().with_trailing_token(name), value);
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut written: A) -> Result<(), A::Error> {
        let Self { complete: Value::Array(items), walk } = self else { return Ok(()) };
        for (at, complete) in items.into_iter().enumerate() {
            walk.path.push(Step::Item(at));
            written.next_element_seed(Comparison { complete, walk })?;
            walk.path.pop();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use serde_json::value::to_raw_value;

    use super::*;

    fn patched(written: Value, complete: Value) -> serde_json::Result<Value> {
        let patch = additions("spec", &to_raw_value(&written)?, &complete)?;
        let mut object = json!({"spec": written});
        json_patch::patch(&mut object, &patch).unwrap();
        Ok(object["spec"].take())
    }

    #[test]
    fn what_is_absent_or_null_is_added_and_nothing_written_changes() {
        let written = json!({"own": 1, "unknown": [2], "null": null, "items": [{"a": 1}, {}], "deep": {}});
        let complete =
            json!({"own": 9, "null": {"a": 3}, "items": [{"a": 8}, {"a": 4}], "deep": {"a/b": 5}, "new": 6});
        let wanted = json!({
            "own": 1, "unknown": [2], "null": {"a": 3}, "items": [{"a": 1}, {"a": 4}], "deep": {"a/b": 5}, "new": 6,
        });
        assert_eq!(patched(written, complete).unwrap(), wanted);
    }

    #[test]
    fn a_value_of_another_shape_gets_no_patch() {
        let error = patched(json!({"strategy": []}), json!({"strategy": {"type": "External"}})).unwrap_err();
        assert!(error.to_string().starts_with("invalid type: sequence"), "{error}");
    }
}
