//! From JSON to typed objects, with a finding for what does not fit.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Finding, Rule};
use crate::api::{Fault, Kind, decode_part};

const LEGACY_VERSION: &str = "v1alpha1";

pub fn refuse_legacy(kind: Kind, version: &str) -> Result<(), Finding> {
    if version != LEGACY_VERSION {
        return Ok(());
    }
    let loss = match kind {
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
    decode_part(json, "").map_err(|fault| {
        let field = if fault.field.is_empty() { name } else { &fault.field };
        Finding::new(Rule::Undecodable, field, fault.message)
    })
}

pub fn value<T: DeserializeOwned>(object: &Value) -> Result<T, Finding> {
    T::deserialize(object).or_else(|_| text(&object.to_string(), "object"))
}

/// For a stored run or policy, which is kept with what can be read of it.
pub(super) fn undecodable(fault: &Fault) -> Finding {
    Finding::new(Rule::Undecodable, &fault.field, &fault.message)
}
