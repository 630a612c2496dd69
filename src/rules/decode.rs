//! From JSON to typed objects, with a finding for what does not fit.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Finding, Rule};
use crate::api::Kind;
use crate::text::one_line;

const LEGACY_VERSION: &str = "v1alpha1";
const REQUIRED: &str = "this field is required";

pub fn refuse_legacy(kind: Kind, version: &str) -> Result<(), Finding> {
    let loss = match kind {
        _ if version != LEGACY_VERSION => return Ok(()),
        Kind::Run => "has no spec.state, so any write through it resets the run to Initialize",
        Kind::Strategy => {
            "has no beforeStageTasks or maxConcurrency, so any write through it drops them, \
             approval gates included"
        }
        _ => return Ok(()),
    };
    let message = format!("{LEGACY_VERSION} {loss}. Use apiVersion {}/v1", kind.group());
    Err(Finding::new(Rule::LegacyVersion, "apiVersion", message))
}

/// `name` is the field to blame when the fault is in the object as a whole.
pub fn text<T: DeserializeOwned>(json: &str, name: &str) -> Result<T, Finding> {
    // Tracking the path is slow, so it is done only once decoding has failed.
    serde_json::from_str(json).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
            .map_err(|error| undecodable(&error, name))
    })
}

pub fn value<T: DeserializeOwned>(object: &Value) -> Result<T, Finding> {
    T::deserialize(object).or_else(|_| text(&object.to_string(), "object"))
}

fn undecodable(error: &serde_path_to_error::Error<serde_json::Error>, name: &str) -> Finding {
    let text = error.inner().to_string();
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    let missing = cause.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`'));
    let path = error.path().to_string();
    let is_top_level = error.path().iter().next().is_none();
    let (field, message) = match missing {
        Some(missing) if is_top_level => (missing.to_owned(), REQUIRED),
        Some(missing) => (format!("{path}.{missing}"), REQUIRED),
        None if is_top_level => (name.to_owned(), cause),
        None => (path, cause),
    };
    Finding::new(Rule::Undecodable, one_line(&field, 300), one_line(message, 300))
}
