//! What an apply makes of a stored object: it sets what the manifest has, and removes what has left it.

use serde_json::{Value, json};

use crate::api::keys::LAST_APPLIED;

pub fn onto(stored: &Value, content: &Value) -> Value {
    let (metadata, mut applied) = (&stored["metadata"], stored.clone());
    let client_side =
        metadata["annotations"][LAST_APPLIED].as_str().and_then(|text| serde_json::from_str(text).ok());
    let managers = metadata["managedFields"].as_array().into_iter().flatten();
    let server_side =
        managers.filter(|manager| manager["operation"] == "Apply").map(|manager| owned(&manager["fieldsV1"]));
    for previous in client_side.into_iter().chain(server_side) {
        for part in ["/spec", "/metadata/labels", "/metadata/annotations"] {
            if let (Some(object), Some(was), Some(is)) =
                (applied.pointer_mut(part), previous.pointer(part), content.pointer(part))
            {
                remove_dropped(object, was, is);
            }
        }
    }
    json_patch::merge(&mut applied, content);
    applied
}

/// A field manager's set of fields, in the shape of the object.
fn owned(fields: &Value) -> Value {
    let Value::Object(fields) = fields else { return json!({}) };
    fields.iter().filter_map(|(key, inner)| Some((key.strip_prefix("f:")?, owned(inner)))).collect()
}

fn remove_dropped(object: &mut Value, was: &Value, is: &Value) {
    let (Value::Object(object), Value::Object(was)) = (object, was) else { return };
    for (key, was) in was {
        match (is.get(key), object.get_mut(key)) {
            (Some(is), Some(inner)) => remove_dropped(inner, was, is),
            _ => drop(object.remove(key)),
        }
    }
}
