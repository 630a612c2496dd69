//! Decoding the API server's JSON, and the parts of it that this version cannot understand.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::de::DeserializeOwned;

use crate::text::one_line;

const REQUIRED: &str = "this field is required";

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// Empty if the fault is in the object as a whole.
    pub field: String,
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// Decodes the JSON of an object's `part`, which is empty for the whole object.
pub fn decode_part<T: DeserializeOwned>(json: &str, part: &str) -> Result<T, Fault> {
    // Tracking the path is slow, so it is done only once decoding has failed.
    serde_json::from_str(json).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
            .map_err(|error| located(&error, part))
    })
}

fn located(error: &serde_path_to_error::Error<serde_json::Error>, part: &str) -> Fault {
    let text = error.inner().to_string();
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    let missing = cause.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`'));
    let path = if error.path().iter().next().is_some() { error.path().to_string() } else { String::new() };
    let mut steps = vec![part, &path, missing.unwrap_or_default()];
    steps.retain(|step| !step.is_empty());
    let message = if missing.is_some() { REQUIRED } else { cause };
    Fault { field: one_line(&steps.join("."), 300), message: one_line(message, 300) }
}

/// An object that begins with the key that serde_json reserves for itself, as the API server would encode it.
const RESERVED: &str = r#"{"$serde_json::private::RawValue""#;
const RENAMED: &str = r#"{"$serde_json::private::RawValue ""#;

/// Adds a space to that key. Anyone can store it in a selector, and serde_json would then refuse the whole
/// text or replace the object. No valid label or property has that name, so no verdict changes.
pub fn parsable(json: &[u8]) -> Cow<'_, [u8]> {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(RESERVED));
    match FINDER.find(json).and_then(|_| str::from_utf8(json).ok()) {
        Some(text) => text.replace(RESERVED, RENAMED).into_bytes().into(),
        None => json.into(),
    }
}

/// Whether `parsable` has changed what this was made from, so that it must not be copied anywhere.
pub fn was_altered(json: &str) -> bool {
    json.contains(&RENAMED[1..])
}
