//! What an apply makes of a stored object: it sets what the manifest has, and removes what has left it.

use serde_json::{Value, json};

use crate::api::keys::LAST_APPLIED;
use crate::api::quantity::Quantity;

pub fn onto(stored: &Value, content: &Value) -> Value {
    let mut applied = stored.clone();
    for previous in earlier_applies(stored) {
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

/// The same for an object of any kind. The items of a list keep the defaults that the hub gave them.
pub fn onto_workload(stored: &Value, manifest: &Value) -> Value {
    merged(stored, &earlier_applies(stored).iter().collect::<Vec<_>>(), manifest, false)
}

fn earlier_applies(stored: &Value) -> Vec<Value> {
    let metadata = &stored["metadata"];
    let client_side =
        metadata["annotations"][LAST_APPLIED].as_str().and_then(|text| serde_json::from_str(text).ok());
    let managers = metadata["managedFields"].as_array().into_iter().flatten();
    let server_side =
        managers.filter(|manager| manager["operation"] == "Apply").map(|manager| owned(&manager["fieldsV1"]));
    client_side.into_iter().chain(server_side).collect()
}

fn merged(stored: &Value, earlier: &[&Value], written: &Value, is_quantity: bool) -> Value {
    match (stored, written) {
        (Value::Object(stored), Value::Object(written)) => {
            let mut all = stored.clone();
            all.retain(|key, _| earlier.iter().all(|was| was.get(key).is_none()));
            for (key, value) in written {
                let earlier: Vec<_> = earlier.iter().filter_map(|was| was.get(key)).collect();
                let is_quantity = is_quantity || ["limits", "requests", "hard"].contains(&key.as_str());
                all.insert(
                    key.clone(),
                    merged(stored.get(key).unwrap_or(&Value::Null), &earlier, value, is_quantity),
                );
            }
            all.into()
        }
        (Value::Array(_), Value::Array(items)) => {
            let merged_item = |(at, item)| {
                let earlier: Vec<_> = earlier.iter().filter_map(|was| counterpart(was, at, item)).collect();
                merged(counterpart(stored, at, item).unwrap_or(&Value::Null), &earlier, item, false)
            };
            items.iter().enumerate().map(merged_item).collect()
        }
        // The hub respells 0.5 as 500m.
        _ if is_quantity && amount(stored).is_some() && amount(stored) == amount(written) => stored.clone(),
        _ => written.clone(),
    }
}

fn amount(value: &Value) -> Option<Quantity> {
    Quantity::parse(value.to_string().trim_matches('"')).filter(|amount| *amount != Quantity::Huge)
}

/// The item of another version of the list: by what identifies it, or else by its position.
fn counterpart<'a>(list: &'a Value, at: usize, item: &Value) -> Option<&'a Value> {
    match ["mountPath", "name", "containerPort", "port"].into_iter().find(|key| item.get(key).is_some()) {
        Some(key) => list.as_array()?.iter().find(|other| other[key] == item[key]),
        None => list.get(at),
    }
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
