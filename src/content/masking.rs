//! Hides the values of Secrets in what people are shown.

use serde_json::Value;

use crate::api::Manifest;

/// Every other field of a Secret is hidden, since a misspelt or misplaced one in a file holds values too.
const SHOWN_FIELDS: [&str; 4] = ["apiVersion", "kind", "type", "immutable"];
const SHOWN_METADATA: [&str; 4] = ["name", "generateName", "namespace", "labels"];

/// A value that differs in `other` gets the mark.
pub fn masked(object: &Manifest, other: Option<&Manifest>, mark: &str) -> Manifest {
    let mut shown = object.clone();
    mask_secrets(&mut shown.0, other.map_or(&Value::Null, |other| &other.0), mark);
    shown
}

/// Looks at every depth, for envelopes and other objects that wrap a Secret. Returns whether there was one.
fn mask_secrets(value: &mut Value, other: &Value, mark: &str) -> bool {
    if is_secret(value) {
        mask_secret(value, other, mark);
        return true;
    }
    let mut has_secret = false;
    match value {
        Value::Array(items) => {
            for (at, item) in items.iter_mut().enumerate() {
                has_secret |= mask_secrets(item, &other[at], mark);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                has_secret |= mask_secrets(field, &other[name], mark);
            }
        }
        _ => {}
    }
    // Tools copy a whole object into an annotation of its own.
    if has_secret && let Some(annotations) = value.pointer_mut("/metadata/annotations") {
        hide_values(annotations, &other["metadata"]["annotations"], mark);
    }
    has_secret
}

/// Also with a slip in its kind or version. Another project's kind of that name has a dot in its group.
fn is_secret(value: &Value) -> bool {
    let kind = value["kind"].as_str().unwrap_or_default();
    let api_version = value["apiVersion"].as_str().unwrap_or_default();
    // A mere reference to a Secret has a kind too.
    let is_object = ["metadata", "data", "stringData"].iter().any(|field| value.get(field).is_some());
    kind.eq_ignore_ascii_case("Secret") && !api_version.contains('.') && is_object
}

fn mask_secret(secret: &mut Value, other: &Value, mark: &str) {
    for (name, field) in secret.as_object_mut().into_iter().flatten() {
        if name == "metadata"
            && let Value::Object(metadata) = field
        {
            for (name, field) in metadata {
                if !SHOWN_METADATA.contains(&name.as_str()) {
                    hide_values(field, &other["metadata"][name], mark);
                }
            }
        } else if !SHOWN_FIELDS.contains(&name.as_str()) {
            hide_values(field, &other[name], mark);
        }
    }
}

/// A mapping keeps its keys.
fn hide_values(field: &mut Value, other: &Value, mark: &str) {
    let Value::Object(values) = field else { return hide(field, other, mark) };
    for (key, value) in values {
        hide(value, &other[key], mark);
    }
}

fn hide(value: &mut Value, other: &Value, mark: &str) {
    let differs = !other.is_null() && other != value;
    *value = format!("***{}", if differs { mark } else { "" }).into();
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(object: &Value) -> Value {
        masked(&Manifest(object.clone()), None, "").0
    }

    #[test]
    fn a_secret_is_hidden_in_spite_of_slips_and_inside_another_object() {
        let secret = |value: &str| {
            let metadata = json!({"name": "db", "labels": {"app": "shop"}, "annotations": {"copy": value}});
            json!({"apiVersion": "core/v1", "kind": "secret", "metadata": metadata, "stringdata": {"key": value}, "key": value})
        };
        let wrapper = |value: &str| json!({"kind": "Template", "metadata": {"annotations": {"copy": value}}, "objects": [secret(value)]});
        assert_eq!(shown(&secret("hunter2")), secret("***"));
        assert_eq!(shown(&wrapper("hunter2")), wrapper("***"));
    }

    #[test]
    fn a_reference_and_another_projects_kind_are_shown() {
        let reference = json!({"apiVersion": "v1", "kind": "Secret", "name": "db"});
        let metadata = json!({"annotations": {"team": "shop"}});
        let object = json!({"apiVersion": "example.com/v1", "kind": "Secret", "metadata": metadata, "spec": {"from": reference}});
        assert_eq!(shown(&object), object);
    }
}
