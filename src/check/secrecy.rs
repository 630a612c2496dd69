//! Which documents a report may quote. Reports end up in CI logs, which many more people can read.

use serde_json::Value;

use super::node::{Data, Node};

/// Where a Secret keeps its values, and an envelope its objects.
const DATA_FIELDS: [&str; 2] = ["data", "stringData"];

/// Whether any part may be a Secret's value: in the document itself, in an envelope, or in a patch.
///
/// The document may be malformed, or two that have run together, so this goes by signs at any depth.
pub fn may_hold_secret(document: &Node) -> bool {
    // A placement names the Secrets that it selects, and has no field for their values.
    let only_selects = document.text(&["kind"]).ends_with("ResourcePlacement");
    any_part(document, is_data) || (!only_selects && any_part(document, names_secret))
}

fn any_part(node: &Node, test: fn(&Node) -> bool) -> bool {
    let values = node.entries().iter().map(|entry| &entry.value);
    test(node) || values.chain(node.items()).any(|child| any_part(child, test))
}

/// A mapping with a field for data, or the path of a patch that leads into one.
fn is_data(node: &Node) -> bool {
    let is_data_field = |name: &str| DATA_FIELDS.iter().any(|field| field.eq_ignore_ascii_case(name));
    match &node.data {
        Data::Map(entries) => entries.iter().any(|entry| is_data_field(&entry.key)),
        Data::Scalar(Value::String(text)) => text.contains('/') && text.split('/').take(2).any(is_data_field),
        _ => false,
    }
}

fn names_secret(node: &Node) -> bool {
    node.text(&["kind"]).eq_ignore_ascii_case("Secret")
}
