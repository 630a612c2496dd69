//! Names that Kubernetes accepts, and that KubeFleet cannot build its own from.

use super::finding::Findings;
use super::table::Rule;
use crate::api::Meta;
use crate::api::names::LABEL_LENGTH;
use crate::text::quoted;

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
