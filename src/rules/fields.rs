//! The fields that findings point at, and the checks of `metadata.name` that several kinds share.

use super::finding::Findings;
use super::table::Rule;
use crate::api::Meta;
use crate::api::names::LABEL_LENGTH;
use crate::text::quoted;

pub const PLACEMENT: &str = "spec.placementName";
pub const STRATEGY: &str = "spec.stagedRolloutStrategyName";
pub const INDEX: &str = "spec.resourceSnapshotIndex";
pub const STATE: &str = "spec.state";

pub fn annotation(key: &str) -> String {
    format!("metadata.annotations[{key}]")
}

pub fn check_name_length(meta: &Meta, out: &mut Findings) {
    let length = meta.name.len();
    if length > LABEL_LENGTH {
        let message =
            format!("the name has {length} characters, and must fit a label of {LABEL_LENGTH}. Shorten it");
        out.add(Rule::NameTooLong, "metadata.name", message);
    }
}

/// The scheduler builds binding names, which cannot hold a dot, from the start of this name.
pub fn check_no_dot(name: &str, prefix: usize, field: &str, out: &mut Findings) {
    if name.chars().take(prefix).any(|c| c == '.') {
        let name = quoted(name);
        let message = format!(
            "the dot in {name} would make binding names invalid, so scheduling would fail. Use a dash"
        );
        out.add(Rule::NameHasDot, field, message);
    }
}
