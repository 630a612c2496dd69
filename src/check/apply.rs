//! What an apply makes of a stored object: it sets what the manifest has, and removes what has left it.

use serde_json::{Value, json};

use crate::api::keys::LAST_APPLIED;
use crate::api::quantity::Quantity;
use crate::content::fields;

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
    let group =
        manifest["apiVersion"].as_str().and_then(|it| it.split_once('/')).map_or("", |(group, _)| group);
    let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
    let form = if is_built_in { Form::Fields } else { Form::Verbatim };
    merged(stored, &earlier_applies(stored).iter().collect::<Vec<_>>(), manifest, form)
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

/// How the hub stores a value.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// In a Go struct, which leaves out most fields that are empty.
    Fields,
    Quantities,
    /// As it is written, like a custom resource or the entries of a ConfigMap.
    Verbatim,
}

const QUANTITIES: &str = "limits requests hard sizeLimit divisor capacity overhead min max default defaultRequest maxLimitRequestRatio averageValue";
const MAPS: &str = "data binaryData labels annotations matchLabels nodeSelector parameters";
/// For other numbers and flags, zero differs from absence.
const OMITTED_IF_ZERO: &str = "hostNetwork hostPID hostIPC readOnly stdin stdinOnce tty paused publishNotReadyAddresses globalDefault \
    minReadySeconds initialDelaySeconds hostPort nodePort targetPort timeoutSeconds periodSeconds successThreshold failureThreshold";

fn is_in(list: &str, key: &str) -> bool {
    list.split(' ').any(|it| it == key)
}

/// Whether the hub gives the field this value again when it is left out.
fn is_default(key: &str, value: &Value) -> bool {
    const DEFAULTS: &str = "replicas=1 protocol=TCP imagePullPolicy=IfNotPresent type=Opaque type=ClusterIP type=RollingUpdate \
        podManagementPolicy=OrderedReady restartPolicy=Always dnsPolicy=ClusterFirst sessionAffinity=None scheme=HTTP \
        terminationGracePeriodSeconds=30 revisionHistoryLimit=10 progressDeadlineSeconds=600 concurrencyPolicy=Allow";
    let is_scalar = value.is_string() || value.is_number();
    is_scalar
        && (key == "clusterIP" || is_in(DEFAULTS, &format!("{key}={}", value.to_string().trim_matches('"'))))
}

/// The defaults of a port that joins a list, as far as its sibling shows that the list has them.
fn new_port(port: &Value, sibling: &Value) -> Value {
    let defaults = [("protocol", json!("TCP")), ("targetPort", port["port"].clone())];
    defaults.into_iter().filter(|(key, value)| !sibling[key].is_null() && !value.is_null()).collect()
}

impl Form {
    fn of_field(self, key: &str) -> Self {
        match self {
            Self::Fields if is_in(QUANTITIES, key) => Self::Quantities,
            Self::Fields if is_in(MAPS, key) => Self::Verbatim,
            form => form,
        }
    }

    /// Whether writing this is the same as leaving the field out.
    fn omits(self, key: &str, value: &Value) -> bool {
        self == Self::Fields
            && match value {
                Value::String(text) => text.is_empty() && key != "storageClassName",
                Value::Array(items) => items.is_empty(),
                Value::Object(entries) => entries.is_empty() && self.of_field(key) != Self::Fields,
                _ => (*value == false || *value == 0) && is_in(OMITTED_IF_ZERO, key),
            }
    }
}

fn merged(stored: &Value, earlier: &[&Value], written: &Value, form: Form) -> Value {
    match written {
        Value::Object(written) => {
            let is_set = |key: &str, value: &Value| !value.is_null() && !form.omits(key, value);
            // The owned fields of a server-side apply have no values, and show as empty mappings.
            let was_set = |key: &str| {
                earlier.iter().filter_map(|was| was.get(key)).any(|was| is_set(key, was) || *was == json!({}))
            };
            let mut all = stored.as_object().cloned().unwrap_or_default();
            let has_old_account = all.contains_key("serviceAccount");
            let comes_back = |key: &str, value: &Value| {
                form == Form::Fields
                    && (is_default(key, value) || (key == "serviceAccountName" && has_old_account))
            };
            all.retain(|key, value| !was_set(key) || comes_back(key, value));
            for (key, value) in written {
                let stored = stored.get(key).unwrap_or(&Value::Null);
                let earlier: Vec<_> = earlier.iter().filter_map(|was| was.get(key)).collect();
                if is_set(key, value) {
                    // A LimitRange has a list under a name that is otherwise one of quantities.
                    let form =
                        if value.is_array() && form == Form::Fields { form } else { form.of_field(key) };
                    all.insert(key.clone(), merged(stored, &earlier, value, form));
                } else if value.is_object() {
                    // Entries that others have written stay.
                    let kept = merged(stored, &earlier, value, Form::Verbatim);
                    all.extend((kept != json!({})).then(|| (key.clone(), kept)));
                } else if stored == value
                    || is_default(key, stored)
                    || key == "nodePort"
                    || (fields::is_defaulted(key)
                        && !earlier.iter().any(|was| is_set(key, was) && !was.is_object()))
                {
                    all.extend((!stored.is_null()).then(|| (key.clone(), stored.clone())));
                } else {
                    all.remove(key);
                }
            }
            if written.get("type").is_some_and(|it| it == "Recreate")
                && !written.contains_key("rollingUpdate")
            {
                all.remove("rollingUpdate");
            }
            all.into()
        }
        Value::Array(items) => {
            let merged_item = |(at, item)| {
                let earlier: Vec<_> = earlier.iter().filter_map(|was| counterpart(was, at, item)).collect();
                let base =
                    counterpart(stored, at, item).cloned().unwrap_or_else(|| new_port(item, &stored[0]));
                merged(&base, &earlier, item, form)
            };
            items.iter().enumerate().map(merged_item).collect()
        }
        // The hub respells 0.5 as 500m.
        _ if (form == Form::Quantities || (stored.is_string() && written.is_number()))
            && amount(stored).is_some()
            && amount(stored) == amount(written) =>
        {
            stored.clone()
        }
        _ => written.clone(),
    }
}

fn amount(value: &Value) -> Option<Quantity> {
    Quantity::parse(value.to_string().trim_matches('"')).filter(|amount| *amount != Quantity::Huge)
}

/// The item of another version of the list: by what identifies it, or else by its position.
fn counterpart<'a>(list: &'a Value, at: usize, item: &Value) -> Option<&'a Value> {
    match ["mountPath", "name", "containerPort", "port"].into_iter().find(|key| item.get(key).is_some()) {
        // One port can be listed for two protocols.
        Some(key) if list[at][key] == item[key] => list.get(at),
        Some(key) => list.as_array()?.iter().find(|other| other[key] == item[key]),
        None => list.get(at),
    }
}

/// A field manager's set of fields, in the shape of the object.
fn owned(fields: &Value) -> Value {
    let Value::Object(fields) = fields else { return json!({}) };
    let item = |(key, inner): (&String, &Value)| {
        let mut item = owned(inner);
        let mut identity: Value = serde_json::from_str(key.strip_prefix("k:")?).ok()?;
        // A port is known by its protocol too, even if that is only the default.
        identity.as_object_mut()?.remove("protocol");
        json_patch::merge(&mut item, &identity);
        Some(item)
    };
    let items: Vec<_> = fields.iter().filter_map(item).collect();
    if !items.is_empty() {
        return items.into();
    }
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
